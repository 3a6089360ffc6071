package gateway

import (
	"context"
	"net/http"
	"time"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/backupfile"
)

// backup streams the file. A failure after the first byte is told in the file itself.
func (r *request) backup(w http.ResponseWriter) error {
	if p := r.params(); p.err != nil {
		return p.err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	if r.Method == http.MethodHead {
		return nil
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(r.closing, cancel)()
	pinned, err := r.cluster.Backup(ctx)
	if err != nil {
		return err
	}
	defer pinned.Close()
	w = r.exchange.ResponseWriter // a backup holds no pool, and has a patience of its own
	if err := pinned.Send(impatient{w, r}); err != nil {
		r.log.Warn("a backup was given up", "error", err)
		panic(http.ErrAbortHandler) // so that any HTTP client sees a failure
	}
	r.log.Info("sent a backup", "to", r.RemoteAddr, "user", r.login.User)
	return http.NewResponseController(w).SetWriteDeadline(time.Time{})
}

// impatient drops a client that has stopped reading, whose pins would fill the disks,
// and one that is no longer an admin.
type impatient struct {
	w http.ResponseWriter
	r *request
}

func (i impatient) Write(p []byte) (int, error) {
	if err := i.r.need(api.Admin, api.OnCluster, ""); err != nil {
		return 0, err
	}
	control := http.NewResponseController(i.w)
	if err := control.SetWriteDeadline(time.Now().Add(backupfile.Patience)); err != nil {
		return 0, err
	}
	n, err := i.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, control.Flush()
}
