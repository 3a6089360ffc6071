package broker_test

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/testkit"
)

// franz-go retries after a reset, and gives up if a new connection simply ends.
func TestStoppingNodeResetsKafkaConnectionsThatItHasNotServed(t *testing.T) {
	t.Parallel()
	for _, secure := range []bool{false, true} {
		config, dial := loneConfig(t), new(net.Dialer).DialContext
		if ca := testkit.NewCA(t); secure {
			config.TLSCert, config.TLSKey = ca.Issue()
			dial = (&tls.Dialer{Config: ca.Trust()}).DialContext
		}
		node, _ := startLogged(t, config)
		connect := func(answered ...kmsg.Request) net.Conn {
			socket := testkit.Must(dial(t.Context(), "tcp", node.KafkaAddr()))(t)
			t.Cleanup(func() { _ = socket.Close() })
			for _, req := range answered {
				var size int32
				testkit.Must(socket.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)))(t)
				testkit.Check(t, binary.Read(socket, binary.BigEndian, &size))
				testkit.Must(io.CopyN(io.Discard, socket, int64(size)))(t)
			}
			return socket
		}
		expect := func(name string, socket net.Conn, want error) {
			if _, err := socket.Read(make([]byte, 1)); !errors.Is(err, want) {
				t.Errorf("the %s connection ended with %v (TLS: %t)", name, err, secure)
			}
		}
		// The answer to the last request shows that the node has finished with the one before.
		versions := new(kmsg.ApiVersionsRequest)
		fresh, served, refused := connect(versions), connect(new(kmsg.MetadataRequest), versions), connect(versions)
		testkit.Must(refused.Write(make([]byte, 4)))(t)
		expect("refused", refused, io.EOF)
		testkit.Check(t, node.Close())
		expect("fresh", fresh, syscall.ECONNRESET)
		expect("served", served, io.EOF)
	}
}
