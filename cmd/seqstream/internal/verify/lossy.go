package verify

// Clients that lose some acknowledgements: the node has answered, and the connection breaks
// before the caller has read it.

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var errLost = errors.New("the reply was lost on purpose")

func (r *run) loses() bool {
	if r.losing.Load() && rand.N(8) == 0 {
		r.lost.Add(1)
		return true
	}
	return false
}

type lossyTransport struct {
	http.Transport
	loses func() bool
}

func newTransport(loses func() bool) *lossyTransport {
	return &lossyTransport{http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}, loses}
}

func (t *lossyTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.Transport.RoundTrip(req)
	if err == nil && t.loses() {
		return nil, errors.Join(errLost, resp.Body.Close())
	}
	return resp, err
}

type lossyConn struct {
	net.Conn
	loses func() bool
}

func (c lossyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err == nil && c.loses() {
		_ = c.Close()
		return 0, &net.OpError{Op: "read", Err: net.ErrClosed}
	}
	return n, err
}

func (r *run) kafkaOptions(more ...kgo.Opt) []kgo.Opt {
	var seeds []string
	for _, node := range r.founders {
		seeds = append(seeds, node.Kafka)
	}
	return append([]kgo.Opt{kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(250 * time.Millisecond), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart())}, more...)
}

func (r *run) lossyKafka(options ...kgo.Opt) *kgo.Client {
	kafka, err := kgo.NewClient(r.kafkaOptions(append(options, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return lossyConn{conn, r.loses}, err
	}))...)...)
	if err != nil {
		panic(err) // the options are fixed
	}
	return kafka
}
