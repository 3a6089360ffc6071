package gateway

// A request is refused as overloaded only before it has done anything, and as a whole.

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/budget"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/store"
)

const (
	// A write waits briefly, since a long queue would outlast the overload that made it.
	writePatience, readPatience = time.Second, 5 * time.Second
	// writeBytes is what a write costs beside its body.
	writeBytes = 2 << 10
	// streamBytes is the size from which a page is sent as it is encoded.
	streamBytes = 128 << 10
	// modestBytes is the room that a page is first tried in.
	modestBytes = 1 << 20
)

// exchange is what a request holds of the node's budget, and the way to its client.
type exchange struct {
	http.ResponseWriter
	body, turn, reply *budget.Hold
	// reserved is what reserve has put into reply.
	reserved int
	// rowBytes is the size of the rows that the reply will have, if that is known.
	rowBytes int
}

// hurry bounds the time that a client can take over a request that is refused unread.
func hurry(w http.ResponseWriter, r *http.Request) {
	control, deadline := http.NewResponseController(w), time.Now().Add(limits.Stall)
	if _ = control.SetWriteDeadline(deadline); r.ContentLength != 0 {
		_ = control.SetReadDeadline(deadline)
	}
}

// begin shares the budget out by user or, while there are none, by host.
func (r *request) begin(w http.ResponseWriter) *exchange {
	b, owner := r.budget, cmp.Or(r.login.User, budget.HostOf(r.RemoteAddr))
	r.exchange = &exchange{
		ResponseWriter: w, body: b.Requests.Hold(owner, writePatience), turn: b.Writes.Hold(owner, writePatience), reply: b.Pages.Hold(owner, readPatience),
	}
	return r.exchange
}

// keepOnly gives back all but a reply, since its client may be slow to read it.
func (e *exchange) keepOnly(replyBytes int) {
	e.body.Release()
	e.turn.Release()
	e.reply.Set(budget.Charge(replyBytes))
}

func (e *exchange) Write(p []byte) (int, error) {
	if err := e.reply.Send(e.ResponseWriter, p, http.NewResponseController(e.ResponseWriter).SetWriteDeadline); err != nil {
		return 0, err
	}
	return len(p), nil
}

// expect notes a reply's rows.
func (e *exchange) expect(rows []jsontext.Value) {
	for _, row := range rows {
		e.rowBytes += len(row)
	}
}

// replyStreaming is for a large page, whose text would take several times its size to
// build, all for nothing if the client does not read it.
func replyStreaming[Body any](e *exchange, body Body) {
	e.keepOnly(e.rowBytes)
	e.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriterSize(e, streamBytes)
	if json.MarshalWrite(out, body, replyOptions) != nil || out.WriteByte('\n') != nil || out.Flush() != nil {
		panic(http.ErrAbortHandler) // so that a client that is still there sees a failure
	}
}

func overloaded(what string) *api.Error {
	return api.Errorf(api.Overloaded, "the node has more %s than it can take; nothing was done, so slow down and send it again", what)
}

// receive reads a body of up to most bytes.
func (r *request) receive(what string, most int) ([]byte, error) {
	tooLarge := func() error { return api.Errorf(api.TooLarge, "%s has at most %d bytes", what, most) }
	size := int(r.ContentLength)
	if r.ContentLength > int64(most) {
		return nil, tooLarge()
	} else if size < 0 {
		size = most + 1
	}
	body, err := r.exchange.body.Receive(r.Context(), r.Body, size, http.NewResponseController(r.exchange.ResponseWriter).SetReadDeadline)
	switch {
	case errors.Is(err, budget.ErrFull):
		r.exchange.body.Release()
		_, _ = io.CopyN(io.Discard, r.Body, int64(size)) // or the client may see only a broken connection
		return nil, overloaded("requests")
	case errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.Canceled): // a deadline also cancels the request
		return nil, api.Errorf(api.Overloaded, "the request came too slowly for the node to keep room for it; nothing was done")
	case err != nil:
		return nil, api.Errorf(api.Invalid, "could not read the request: %v", err)
	case len(body) > most:
		return nil, tooLarge()
	}
	return body, nil
}

// mutations returns the body of a write once it is its turn.
func (r *request) mutations() ([]byte, error) {
	body, err := r.receive("a request", limits.RequestBytes)
	if err == nil && r.exchange.turn.Take(r.Context(), len(body)+writeBytes) != nil {
		err = overloaded("writes")
	}
	if api.Is(err, api.Overloaded) {
		r.metrics.mutations.WithLabelValues(string(api.Overloaded)).Inc()
	}
	return body, err
}

// reserve waits for room to answer in. The room is not held through an election of
// the shards that will be read, since it is every shard's.
func (r *request) reserve(bytes int, shards ...int) error {
	for _, shard := range shards {
		if err := r.cluster.AwaitLeader(r.Context(), shard); err != nil {
			return err
		}
	}
	if r.exchange.reply.Take(r.Context(), bytes) != nil {
		return overloaded("reads")
	}
	r.exchange.reserved += bytes
	return nil
}

// inRoom reads a page that may come to most bytes. Few do, so it reserves that much
// only for a second try, after the page has outgrown a modest room.
func inRoom[Page any](r *request, most int, shards []int, read func(store.Room) (Page, error)) (none Page, _ error) {
	if most > modestBytes {
		if err := r.reserve(modestBytes, shards...); err != nil {
			return none, err
		}
		if page, err := read(modestBytes); !store.IsOutOfRoom(err) {
			return page, err
		}
		r.exchange.reserved -= modestBytes // or those who wait would fill the pool
		r.exchange.reply.Set(r.exchange.reserved)
	}
	if err := r.reserve(most, shards...); err != nil {
		return none, err
	}
	return read(0)
}

// pageBytes is the most that a page of so many rows comes to.
func pageBytes(rows int) int {
	return min(rows, limits.PageBytes/limits.DocumentBytes) * limits.DocumentBytes
}
