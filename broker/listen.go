package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/broker/internal/certs"
	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/broker/internal/roster"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/budget"
)

// port is an address to listen on, and the address that others are told.
type port struct {
	// Listener is set by listen.
	net.Listener
	name string
	// given is resolved once, so that what is judged is what is bound.
	given      string
	resolved   *net.TCPAddr
	advertised string
	isExposed  bool
	// keeper is nil without TLS. refusal is what a client without TLS is sent.
	keeper  *certs.Keeper
	refusal []byte
	// limited is beneath TLS, and keeps up to limit connections.
	limit   int
	limited *budget.Port
}

type ports struct{ http, kafka, peer port }

func (p *ports) all() []*port { return []*port{&p.http, &p.kafka, &p.peer} }

// plan settles a node's ports and checks them, without opening any. known is nil
// for a node that has never been a member.
func (c *Config) plan(id int, known *roster.Roster) (p ports, err error) {
	listed := c.Peers[id]
	if len(c.Peers) > 0 && listed == "" {
		return p, notAmongPeers(id)
	}
	if listed == "" && c.Peer == "" && known != nil && len(known.Nodes) > 1 && known.Entry(id) != nil {
		listed = known.Entry(id).Peer
	}
	p.http = port{name: "HTTP", given: c.HTTP, advertised: c.AdvertiseHTTP}
	p.kafka = port{name: "Kafka", given: c.Kafka, advertised: c.AdvertiseKafka}
	p.peer = port{name: "peer", given: cmp.Or(c.Peer, listed, "127.0.0.1:9081"), advertised: cmp.Or(c.AdvertisePeer, listed)}
	for _, each := range p.all() {
		if err := each.resolve(); err != nil {
			return p, err
		}
		each.isExposed = !c.isLoopback(each.resolved.IP)
	}
	if err := c.checkExposure(&p, known == nil); err != nil {
		return p, err
	}
	return p, c.loadCertificates(&p)
}

func (p *port) flag() string { return strings.ToLower(p.name) }

// host returns the host that others are told. A name stays a name.
func (p *port) host() string {
	host, _, _ := net.SplitHostPort(cmp.Or(p.advertised, p.given)) // resolve has checked both
	return host
}

func (p *port) resolve() (err error) {
	if p.resolved, err = net.ResolveTCPAddr("tcp", p.given); err != nil {
		return fmt.Errorf("the %s address: %w", p.name, err)
	}
	if p.advertised != "" {
		err = checkReachable(p.advertised)
	} else if p.resolved.IP == nil || p.resolved.IP.IsUnspecified() {
		err = unreachable(p.given)
	}
	if err != nil {
		return fmt.Errorf("the %s address %w; give one with --advertise-%s", p.name, err, p.flag())
	}
	return nil
}

func (c *Config) loadCertificates(p *ports) (err error) {
	source := certs.Source{Cert: certs.File{Flag: "tls-cert", Path: c.TLSCert}, Key: certs.File{Flag: "tls-key", Path: c.TLSKey}}
	if c.TLSCert != "" {
		source.Hosts = []string{p.http.host(), p.kafka.host()}
		if p.http.keeper, err = certs.Load(source, c.Logger.With("for", "clients")); err != nil {
			return err
		}
		body, _ := json.Marshal(api.Failure{Error: api.Errorf(api.Invalid, "this port speaks TLS; use https://")})
		p.kafka.keeper, p.http.refusal = p.http.keeper, httpAnswer(http.StatusBadRequest, string(body))
	}
	if c.PeerCA == "" {
		return nil
	}
	if c.PeerCert != "" {
		source.Cert, source.Key = certs.File{Flag: "peer-cert", Path: c.PeerCert}, certs.File{Flag: "peer-key", Path: c.PeerKey}
	}
	source.CA, source.Hosts = certs.File{Flag: "peer-ca", Path: c.PeerCA}, []string{p.peer.host()}
	p.peer.refusal = httpAnswer(peer.PlaintextRefusal())
	p.peer.keeper, err = certs.Load(source, c.Logger.With("for", "peers"))
	return err
}

func httpAnswer(status int, body string) []byte {
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s\n", status, http.StatusText(status), len(body)+1, body)
}

func (p *port) listen(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.resolved.String())
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("the %s address %s is in use; stop what listens there, or choose another with --%s", p.name, p.given, p.flag())
	}
	if err != nil {
		return fmt.Errorf("the %s address: %w", p.name, err)
	}
	if bound, ok := listener.Addr().(*net.TCPAddr); ok && p.advertised == "" { // port 0 becomes the real port
		p.advertised = net.JoinHostPort(p.host(), strconv.Itoa(bound.Port))
	}
	p.limited = budget.NewPort(listener, p.limit)
	if p.Listener = p.limited; p.keeper != nil {
		p.Listener = p.keeper.Listen(p.limited, p.name, p.refusal)
	}
	return nil
}
