package broker_test

import (
	"bytes"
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

	"github.com/go-json-experiment/json"

	"example.com/seqstream/broker"
	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

const firstPassword, secondPassword = "the first password", "the second password"

func secretOf(t *testing.T, dir string) string {
	var identity datadir.Identity
	testkit.Check(t, json.Unmarshal(testkit.Must(os.ReadFile(filepath.Join(dir, "node.json")))(t), &identity))
	return identity.Charter.Secret
}

// exposed has the node judge its loopback ports as it would any others.
func exposed(c *broker.Config) { c.DistrustLoopback() }

func logsIn(t *testing.T, node *broker.Node, password string) bool {
	testkit.Check(t, node.Ready(testkit.Context(t)))
	c := testkit.Must(client.New(client.Config{Servers: []string{node.HTTPAddr()}, User: "admin", Password: password}))(t)
	defer c.Close()
	_, err := c.Schema(testkit.Context(t))
	if !errors.Is(err, client.ErrUnauthenticated) {
		testkit.Check(t, err)
	}
	return err == nil
}

func TestStartRefusesToBeOpenToANetwork(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*broker.Config){
		"the HTTP address 0.0.0.0:0 is beyond loopback, where a node needs users": func(c *broker.Config) { c.HTTP, c.AdvertiseHTTP = "0.0.0.0:0", "localhost:1" },
		"the Kafka address :0 is beyond loopback":                                 func(c *broker.Config) { c.Kafka, c.AdvertiseKafka = ":0", "localhost:1" },
		"the HTTP address localhost:0 is beyond loopback":                         func(c *broker.Config) { c.HTTP = "localhost:0"; exposed(c) },
		"where it needs mutual TLS":                                               func(c *broker.Config) { c.AdminPassword = firstPassword; exposed(c) },
		"--reset-admin needs the new password":                                    func(c *broker.Config) { c.ResetAdmin = true },
		"the admin password: a password has 8 to 512 bytes":                       func(c *broker.Config) { c.AdminPassword = "short" },
	} {
		config := loneConfig(t)
		change(&config)
		refusesNewDirectory(t, config, want)
	}
}

func TestLoneNodeGainsAnAdmin(t *testing.T) {
	t.Parallel()
	config := loneConfig(t)
	config.Shards = 1
	peerTLS(testkit.NewCA(t))(&config)
	exposed(&config)
	run := func(change func(*broker.Config), warning string) *broker.Node {
		changed := config
		change(&changed)
		node, log := startLogged(t, changed)
		awaitLine(t, log, warning)
		return node
	}
	testkit.Check(t, run(func(c *broker.Config) { c.Insecure = true }, "whoever reaches this node may do anything").Close())

	node, log := startLogged(t, config)
	wantRefusal(t, node.Ready(testkit.Context(t)), "this cluster has no users, and the HTTP address")
	if wantRefusal(t, node.Close(), "--insecure"); strings.Contains(log.String(), "msg=serving") {
		t.Error("it served meanwhile")
	}

	for _, step := range []struct {
		given, works string
		reset        bool
	}{{firstPassword, firstPassword, false}, {secondPassword, firstPassword, false}, {secondPassword, secondPassword, true}, {"", secondPassword, false}} {
		node := run(func(c *broker.Config) { c.AdminPassword, c.ResetAdmin = step.given, step.reset }, "cross the network in the clear")
		for _, password := range []string{firstPassword, secondPassword} {
			if logsIn(t, node, password) != (password == step.works) {
				t.Errorf("after %+v, %q is judged wrongly", step, password)
			}
		}
		testkit.Check(t, node.Close())
	}
}

func TestOnlyMembersLearnTheSecret(t *testing.T) {
	t.Parallel()
	log, ca := testkit.Transcript(t, "log"), testkit.NewCA(t)
	c := testcluster.Start(t, 3, notesSchema, quick, testcluster.Secured(ca, firstPassword), func(c *broker.Config) {
		if c.Logger, c.Shards = log.Logger(), 1; c.ID > 1 { // a founder needs no password
			c.AdminPassword = ""
		}
	})
	writeNotes(t, c, "a", 3)
	secret := secretOf(t, c.Config(1).Dir)

	for password, want := range map[string]string{"": "joins it with the password of the user admin", secondPassword: "refuses this node's admin password"} {
		config := loneConfig(t)
		testcluster.Secured(ca, password)(&config)
		config.ID, config.Join = 4, []string{c.PeerOf(2)}
		node, _ := startLogged(t, config)
		wantRefusal(t, node.Ready(testkit.Context(t)), want)
	}

	// A node whose data is condemned has the secret, and needs no password. An empty one does.
	c.Stop(3)
	dir := testkit.Must(datadir.Open(c.Config(3).Dir, 3))(t)
	testkit.Check(t, errors.Join(dir.Condemn(errors.New("damaged")), dir.Close()))
	c.Resume(3)
	c.Healthy(3)
	c.Wipe(2)
	c.Resume(2)
	wantRefusal(t, c.Exit(2), "joins it with the password")
	c.Config(2).AdminPassword = firstPassword
	c.Resume(2)
	c.Settle()

	var backup bytes.Buffer
	testkit.Check(t, c.Client.Backup(testkit.Context(t), &backup))
	for _, hidden := range []string{secret, firstPassword, secondPassword} {
		if strings.Contains(log.String()+backup.String(), hidden) {
			t.Errorf("%q is in the log or the backup", hidden)
		}
	}
	restored := loneConfig(t)
	testkit.Must(broker.Restore(t.Context(), &backup, restored))(t)
	if next := secretOf(t, restored.Dir); next == "" || next == secret {
		t.Errorf("the restored cluster has the secret %q", next)
	}
}

// Node 3 answers the others, but cannot reach them until they have made the admin.
func TestLateFounderNeedsNoPassword(t *testing.T) {
	t.Parallel()
	peers := map[int]string{1: testkit.Address(t), 2: testkit.Address(t), 3: testkit.Address(t)}
	configs := []broker.Config{loneConfig(t), loneConfig(t), loneConfig(t)}
	var nodes []*broker.Node
	for i := range configs {
		config := &configs[i]
		config.ID, config.Peer, config.Peers, config.Shards, config.AdminPassword = i+1, "", peers, 1, firstPassword
		if quick(config); config.ID == 3 {
			config.Peers, config.AdminPassword = map[int]string{1: testkit.Address(t), 2: testkit.Address(t), 3: peers[3]}, ""
		}
		node, _ := startLogged(t, *config)
		nodes = append(nodes, node)
	}
	testkit.Check(t, errors.Join(nodes[0].Ready(testkit.Context(t)), nodes[2].Close()))
	configs[2].Peers = peers
	if late, _ := startLogged(t, configs[2]); !logsIn(t, late, firstPassword) {
		t.Error("the admin is unknown to node 3")
	}
}

func TestLocalProcessGetsNothingFromThePeerPort(t *testing.T) {
	t.Parallel()
	config := loneConfig(t)
	config.Peer, config.AdminPassword, config.Shards = testkit.Address(t), firstPassword, 1
	config.ElectionTimeout = 100 * time.Millisecond
	testkit.Check(t, os.Chmod(config.Dir, 0o755))
	node, _ := startLogged(t, config)
	testkit.Check(t, node.Ready(testkit.Context(t)))

	ctx, outsider := testkit.Context(t), peer.NewClient(nil)
	hello := testkit.Must(peer.Call[struct {
		Charter datadir.Charter `json:"charter"`
	}](ctx, outsider, peer.Target{Name: "node 1", Address: config.Peer}, "hello", struct{}{}))(t)
	if hello.Charter.Secret != "" || len(hello.Charter.Founders) > 0 {
		t.Errorf("hello gave %+v", hello)
	}
	member := peer.Target{Name: "node 1 of cluster " + hello.Charter.Cluster, Address: config.Peer}
	_, called := peer.Call[struct{}](ctx, outsider, member, "rows", struct{}{})
	_, dialled := outsider.Dial(ctx, member, "backup/0")
	if !errors.Is(called, peer.ErrMistrust) || !errors.Is(dialled, peer.ErrMistrust) {
		t.Errorf("the call gave %v, and the stream %v", called, dialled)
	}
	for _, entry := range testkit.Must(os.ReadDir(config.Dir))(t) {
		if mode := testkit.Must(entry.Info())(t).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has the mode %v", entry.Name(), mode)
		}
	}
}

func TestWebPagesAreKeptOut(t *testing.T) {
	t.Parallel()
	config := loneConfig(t)
	config.HTTP, config.AdvertiseHTTP, config.AllowHosts, config.Shards = testkit.Address(t), "proxy.test:80", []string{"Service.test"}, 1
	node, _ := startLogged(t, config)
	testkit.Check(t, node.Ready(testkit.Context(t)))
	send := func(address, request string) string {
		conn := testkit.Must(new(net.Dialer).DialContext(t.Context(), "tcp", address))(t)
		defer conn.Close()
		testkit.Check(t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
		testkit.Must(fmt.Fprintf(conn, "%s\r\nConnection: close\r\n\r\n", strings.ReplaceAll(request, "\n", "\r\n")))(t)
		answer, err := io.ReadAll(conn)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
		return string(answer)
	}
	check := func(headers string, want int) {
		t.Helper()
		if answer := send(config.HTTP, "GET /v1/schema HTTP/1.1\n"+headers); !strings.HasPrefix(answer, fmt.Sprint("HTTP/1.1 ", want)) {
			t.Errorf("%q got %s", headers, answer)
		}
	}
	for _, headers := range []string{
		"Host: 127.0.0.1:9080", "Host: [::1]:9080", "Host: LOCALHOST.", "Host: db.localhost", "Host: proxy.test", "Host: service.test:9080",
		"Host: localhost\nSec-Fetch-Site: none", "Host: localhost\nOrigin: http://localhost",
		"Host: 127.0.0.1\nOrigin: http://proxy.test\nSec-Fetch-Site: same-origin",
	} {
		check(headers, http.StatusOK)
	}
	for _, headers := range []string{
		"Host: page.test:9080", "Host: page.test\nSec-Fetch-Site: same-origin", "Host: localhost.page.test", "Host: 127.0.0.1.page.test",
		"Host: 0.0.0.0:9080", "Host: [::]:9080", "Host: [::ffff:7f00:1]:9080",
		"Host: localhost\nSec-Fetch-Site: cross-site", "Host: localhost\nSec-Fetch-Site: same-site",
		"Host: localhost:9080\nOrigin: http://localhost:3000", "Host: localhost\nOrigin: null", "Host: localhost\nReferer: http://page.test/",
	} {
		check(headers, http.StatusForbidden)
	}
	// Read as a Kafka frame's length, any method is far over the limit.
	if answer := send(node.KafkaAddr(), "POST / HTTP/1.1\nHost: localhost"); answer != "" {
		t.Errorf("the Kafka port answered %q", answer)
	}

	if status, reply := testcluster.Send(t, http.MethodPost, config.HTTP, "/v1/users", `{"name":"ann","password":"`+firstPassword+`","admin":true}`); status != http.StatusOK {
		t.Fatal(reply)
	}
	check("Host: page.test", http.StatusUnauthorized)
	check("Host: localhost\nSec-Fetch-Site: cross-site", http.StatusForbidden)
}
