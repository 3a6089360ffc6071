package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"example.com/seqstream/internal/browser"
)

// diagnostics is how a node's process can be looked into: its log and its profiles.
type diagnostics struct {
	level         slog.Level
	format, pprof string
}

// errLogged ends the process after a failure that is already in the log.
var errLogged = errors.New("see the log")

func (d *diagnostics) addFlags(flags *pflag.FlagSet) {
	flags.TextVar(&d.level, "log-level", slog.LevelInfo, "`LEVEL` to log from: debug, info, warn or error")
	flags.StringVar(&d.format, "log-format", "text", "`FORMAT` of the log: text or json")
	flags.StringVar(&d.pprof, "pprof", "", "`ADDR` at which to serve Go's profiles, under /debug/pprof/ (default: off)")
}

// around runs a node with its log, and with the profiler if that was asked for.
func (d *diagnostics) around(ctx context.Context, to io.Writer, insecure bool, run func(*slog.Logger) error) error {
	options := &slog.HandlerOptions{Level: d.level, ReplaceAttr: spellDurations}
	switch strings.ToLower(d.format) {
	case "text":
		return d.profiled(ctx, slog.New(slog.NewTextHandler(to, options)), insecure, run)
	case "json":
		log := slog.New(slog.NewJSONHandler(to, options))
		if err := d.profiled(ctx, log, insecure, run); err != nil {
			log.Error("stopped", "error", err) // the line that matters most must parse too
			return errLogged
		}
		return nil
	}
	return fmt.Errorf("--log-format is text or json, not %q", d.format)
}

// spellDurations gives JSON "1.5s" where it would have a bare number of nanoseconds.
func spellDurations(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() == slog.KindDuration {
		return slog.String(a.Key, a.Value.String())
	}
	return a
}

// profiled gives the profiles a port of their own, since they show the node's memory.
func (d *diagnostics) profiled(ctx context.Context, log *slog.Logger, insecure bool, run func(*slog.Logger) error) error {
	if d.pprof == "" {
		return run(log)
	}
	listener, err := d.listen(ctx, insecure)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/debug/pprof/", pprof.Index)
	routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
	routes.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	routes.HandleFunc("/debug/pprof/trace", pprof.Trace)
	server := &http.Server{Handler: d.withoutWebPages(routes), ReadHeaderTimeout: 10 * time.Second, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn)}
	go func() { _ = server.Serve(listener) }() // the node is worth running without it
	log.Info("serving profiles", "url", "http://"+listener.Addr().String()+"/debug/pprof/")
	return errors.Join(run(log), server.Close())
}

func (d *diagnostics) listen(ctx context.Context, insecure bool) (listener net.Listener, _ error) {
	address, err := net.ResolveTCPAddr("tcp", d.pprof)
	if err == nil {
		if !address.IP.IsLoopback() && !insecure {
			return nil, fmt.Errorf("--pprof %s is beyond loopback, and that port asks for no password; use 127.0.0.1, or give --insecure", d.pprof)
		}
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	}
	if err != nil {
		return nil, fmt.Errorf("--pprof needs a free HOST:PORT, such as 127.0.0.1:6060: %w", err)
	}
	return listener, nil
}

func (d *diagnostics) withoutWebPages(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := cmp.Or(browser.CheckOrigin(r), browser.CheckHost(r, []string{d.pprof})); err != nil {
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
