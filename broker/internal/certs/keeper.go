package certs

// The files are read by name and compared by content. So it does not matter how they
// are replaced: in place, by a rename, or by swapping a symbolic link as Kubernetes does.

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	readEvery = time.Second
	// A warning starts in the last fifth of a certificate's life, which is after tools
	// renew it, and no sooner than longestNotice before its end.
	longestNotice = 30 * 24 * time.Hour
	remindEvery   = 24 * time.Hour
)

// Keeper holds the last contents of a source that were usable.
type Keeper struct {
	source  Source
	log     *slog.Logger
	current atomic.Pointer[material]

	// Only Watch uses these. refused is what it has last complained of.
	refused  *contents
	remindAt time.Time
}

// Load fails unless the source is usable now.
func Load(source Source, log *slog.Logger) (*Keeper, error) {
	found, err := source.read()
	if err != nil {
		return nil, err
	}
	m, err := source.parse(found)
	if err != nil {
		return nil, err
	}
	k := &Keeper{source: source, log: log}
	k.current.Store(m)
	return k, nil
}

// Watch follows the files until ctx ends. Connections that are open stay as they are.
func (k *Keeper) Watch(ctx context.Context) {
	for tick := time.Tick(readEvery); ctx.Err() == nil; {
		k.reload()
		k.warnOfExpiry()
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
}

// reload tries refused contents again each time, since a certificate may become valid.
func (k *Keeper) reload() {
	found, err := k.source.read()
	if err == nil && found == k.current.Load().from {
		k.refused = nil
		return
	}
	var next *material
	if err == nil {
		next, err = k.source.parse(found)
	}
	switch {
	case err == nil:
		k.current.Store(next)
		k.refused, k.remindAt = nil, time.Time{}
		k.log.Info("reloaded the TLS files", "certificate", k.source.Cert.Path, "expires", next.weakest.NotAfter)
	case k.refused == nil || *k.refused != found:
		k.refused = &found
		k.log.Warn("the TLS files have changed and cannot be used, so the old ones stay in use", "error", err)
	}
}

func (k *Keeper) warnOfExpiry() {
	cert, now := k.current.Load().weakest, time.Now()
	left := cert.NotAfter.Sub(now)
	if left > min(cert.NotAfter.Sub(cert.NotBefore)/5, longestNotice) || now.Before(k.remindAt) {
		return
	}
	log := k.log.With("chain", k.source.Cert.Path, "subject", cert.Subject.String(), "expires", cert.NotAfter)
	if left > 0 {
		log.Warn("a certificate expires soon; replace its file")
		k.remindAt = now.Add(min(left, remindEvery))
	} else {
		log.Error("a certificate has expired, so new connections fail; replace its file")
		k.remindAt = now.Add(remindEvery)
	}
}

// Client returns the configuration for one connection to a peer.
func (k *Keeper) Client(host string) *tls.Config {
	m := k.current.Load()
	return &tls.Config{
		ServerName: host, RootCAs: m.roots, MinVersion: tls.VersionTLS13,
		// Sent even if the peer names other authorities, so that its refusal says why.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &m.pair, nil },
	}
}

// server offers no ALPN, so HTTP stays at 1.1, and no resumption, so each connection
// is judged by the files of its moment.
func (k *Keeper) server() *tls.Config {
	m := k.current.Load()
	config := &tls.Config{Certificates: []tls.Certificate{m.pair}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if m.roots != nil {
		config.ClientAuth, config.ClientCAs, config.MinVersion = tls.RequireAndVerifyClientCert, m.roots, tls.VersionTLS13
	}
	return config
}
