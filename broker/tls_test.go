package broker_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/broker"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

// peerTLS leaves the clients' ports in plaintext.
func peerTLS(ca *testkit.CA) func(*broker.Config) {
	return func(c *broker.Config) {
		c.PeerCA = ca.File
		c.PeerCert, c.PeerKey = ca.Issue()
	}
}

// startLogged runs a node until the test ends, and returns its log.
func startLogged(t *testing.T, config broker.Config) (*broker.Node, *testkit.Buffer) {
	t.Helper()
	log := testkit.Transcript(t, "log")
	config.Logger = log.Logger()
	node := testkit.Must(broker.Start(t.Context(), config))(t)
	t.Cleanup(func() { _ = node.Close() })
	return node, log
}

func awaitLine(t *testing.T, log *testkit.Buffer, text string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if !strings.Contains(log.String(), text) {
			return fmt.Errorf("the log lacks %q", text)
		}
		return nil
	})
}

func TestClientsOverTLSAcrossARenewal(t *testing.T) {
	t.Parallel()
	// The files lie as Kubernetes mounts a secret: each behind one link, which it swaps.
	mount, config := t.TempDir(), loneConfig(t)
	config.TLSCert, config.TLSKey = filepath.Join(mount, "..data", "tls.crt"), filepath.Join(mount, "..data", "tls.key")
	publish := func(ca *testkit.CA) {
		cert, key := ca.Issue()
		next, link := t.TempDir(), filepath.Join(mount, "..data_tmp")
		testkit.Check(t, errors.Join(os.Rename(cert, filepath.Join(next, "tls.crt")), os.Rename(key, filepath.Join(next, "tls.key")),
			os.Symlink(next, link), os.Rename(link, filepath.Join(mount, "..data"))))
	}
	first, second := testkit.NewCA(t), testkit.NewCA(t)
	publish(first)
	node, log := startLogged(t, config)
	reach := func(ca *testkit.CA) *kgo.Broker {
		web := http.Transport{TLSClientConfig: ca.Trust(), ForceAttemptHTTP2: true, DisableKeepAlives: true}
		resp := testkit.Must(web.RoundTrip(testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+node.HTTPAddr()+"/healthz", nil))(t)))(t)
		if testkit.Check(t, resp.Body.Close()); resp.StatusCode != http.StatusOK || resp.Proto != "HTTP/1.1" {
			t.Errorf("got %s over %s", resp.Status, resp.Proto)
		}
		kafka := testcluster.Kafka(t, []string{node.KafkaAddr()}, kgo.DialTLSConfig(ca.Trust())).SeedBrokers()[0]
		testkit.Must(kafka.Request(testkit.Context(t), new(kmsg.ApiVersionsRequest)))(t)
		return kafka
	}
	early := reach(first)
	publish(second)
	awaitLine(t, log, "reloaded the TLS files")
	reach(second)
	testkit.Must(early.Request(testkit.Context(t), new(kmsg.ApiVersionsRequest)))(t) // it could not connect again

	for range 20 {
		if status, reply := testcluster.Send(t, http.MethodGet, node.HTTPAddr(), "/healthz", ""); status != http.StatusBadRequest || !strings.Contains(reply, "use https://") {
			t.Fatalf("plaintext got %d %s", status, reply)
		}
		probe := testkit.Must(new(net.Dialer).DialContext(t.Context(), "tcp", node.KafkaAddr()))(t)
		testkit.Check(t, probe.Close())
	}
	if lines := strings.Count(log.String(), "handshake"); lines != 1 {
		t.Errorf("the log has %d lines about handshakes", lines)
	}
	outdated := tls.Dialer{Config: second.Trust()}
	outdated.Config.MinVersion, outdated.Config.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	if _, err := outdated.DialContext(t.Context(), "tcp", node.HTTPAddr()); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("TLS 1.1 got %v", err)
	}
}

func TestPlaintextClusterMovesToTLS(t *testing.T) {
	t.Parallel()
	c, ca := testcluster.Start(t, 3, notesSchema, quick, func(c *broker.Config) { c.Shards = 1 }), testkit.NewCA(t)
	logs := make(map[int]*testkit.Buffer)
	restart := func(id int, edit func(*broker.Config)) {
		c.Stop(id)
		logs[id] = testkit.Transcript(t, fmt.Sprint("node ", id))
		c.Config(id).Logger = logs[id].Logger()
		edit(c.Config(id))
		c.Resume(id)
	}
	restart(1, peerTLS(ca))
	awaitLine(t, logs[1], "this node speaks TLS to its peers, and that port does not")
	writeNotes(t, c, "before", 5)
	restart(2, peerTLS(ca))
	restart(3, quick)
	awaitLine(t, logs[3], "that peer port speaks TLS, and this caller does not")
	restart(3, peerTLS(testkit.NewCA(t)))
	awaitLine(t, logs[3], "this node refuses that node's certificate")
	writeNotes(t, c, "during", 5)
	restart(3, peerTLS(ca))
	c.Settle()
	testcluster.Agree(t, c.HTTP)
	wantRecords(t, c, 10)
}

func TestStartExplainsUnusableCertificates(t *testing.T) {
	t.Parallel()
	ca := testkit.NewCA(t)
	cert, key := ca.Issue()
	_, otherKey := ca.Issue()
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	issued := func(edit func(*x509.Certificate)) func(*broker.Config) {
		return func(c *broker.Config) { c.TLSCert, c.TLSKey = ca.Issue(edit) }
	}
	authority := string(testkit.Must(os.ReadFile(ca.File))(t))
	for want, change := range map[string]func(*broker.Config){
		"give both --tls-cert and --tls-key":   func(c *broker.Config) { c.TLSKey = "" },
		"give both --peer-cert and --peer-key": func(c *broker.Config) { c.PeerKey = key },
		"--peer-cert needs --peer-ca":          func(c *broker.Config) { c.PeerCert, c.PeerKey, c.PeerCA = cert, key, "" },
		"--peer-ca needs a certificate":        func(c *broker.Config) { c.TLSCert, c.TLSKey = "", "" },
		"--tls-key: open " + key + ".gone":     func(c *broker.Config) { c.TLSKey += ".gone" },
		"has no certificate in PEM form":       func(c *broker.Config) { c.TLSCert, c.TLSKey = key, cert },
		"is not the key of":                    func(c *broker.Config) { c.TLSKey = otherKey },
		"is encrypted":                         func(c *broker.Config) { c.TLSKey = file("-----BEGIN ENCRYPTED PRIVATE KEY-----\n") },
		"is cut short":                         func(c *broker.Config) { c.PeerCA = file(authority + authority[:100]) },
		"does not vouch for --tls-cert":        func(c *broker.Config) { c.PeerCA = testkit.NewCA(t).File },
		"does not name kafka.test":             func(c *broker.Config) { c.AdvertiseKafka = "kafka.test:9092" },
		"does not name peer.test":              func(c *broker.Config) { c.AdvertisePeer = "peer.test:9081" },
		"usage clientAuth":                     issued(func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[:1] }),
		"usage serverAuth":                     issued(func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[1:] }),
		"expired at":                           issued(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }),
		"is not valid until":                   issued(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }),
	} {
		config := loneConfig(t)
		config.TLSCert, config.TLSKey, config.PeerCA = cert, key, ca.File
		change(&config)
		refusesNewDirectory(t, config, want)
	}
}

func refusesNewDirectory(t *testing.T, config broker.Config, want string) {
	t.Helper()
	config.Dir = filepath.Join(config.Dir, "new")
	refusesToStart(t, config, want)
	if _, err := os.Stat(config.Dir); err == nil {
		t.Errorf("the refusal %q left a directory", want)
	}
}
