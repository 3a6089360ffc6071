// Package testcluster runs a cluster inside a test's own process.
package testcluster

import (
	"fmt"
	"os"
	"testing"

	"example.com/seqstream/broker"
	"example.com/seqstream/client"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/schema"
)

// Cluster is stopped when its test ends. Nodes are numbered from 1.
type Cluster struct {
	// Client knows every node.
	Client *client.Client
	// HTTP and Kafka list the nodes' addresses.
	HTTP, Kafka []string

	tb      testing.TB
	configs []broker.Config
	nodes   []*broker.Node
}

// Start returns a ready cluster of four shards, with the schema unless it is empty.
func Start(tb testing.TB, nodes int, schemaText string, edits ...func(*broker.Config)) *Cluster {
	tb.Helper()
	c := &Cluster{tb: tb, nodes: make([]*broker.Node, nodes)}
	log, peers := testkit.Logger(tb), make(map[int]string)
	for id := 1; id <= nodes; id++ {
		peers[id], c.HTTP, c.Kafka = testkit.Address(tb), append(c.HTTP, testkit.Address(tb)), append(c.Kafka, testkit.Address(tb))
		c.configs = append(c.configs, broker.Config{
			Dir: tb.TempDir(), ID: id, HTTP: c.HTTP[id-1], Kafka: c.Kafka[id-1], Peers: peers, Logger: log.With("self", id),
		})
		for _, edit := range edits {
			edit(&c.configs[id-1])
		}
	}
	for id := 1; id <= nodes; id++ {
		tb.Cleanup(func() { c.Stop(id) })
		c.Resume(id)
	}
	c.Client = testkit.Must(client.New(client.Config{Servers: c.HTTP}))(tb)
	tb.Cleanup(c.Client.Close)
	if c.Settle(); schemaText != "" {
		c.Apply(schemaText)
	}
	return c
}

// Apply makes text the schema.
func (c *Cluster) Apply(text string) {
	c.tb.Helper()
	parsed := testkit.Must(schema.Parse([]byte(text)))(c.tb)
	testkit.Must(c.Client.ApplySchema(testkit.Context(c.tb), parsed, client.ApplyOptions{}))(c.tb)
}

// Stop closes a node, if it runs.
func (c *Cluster) Stop(id int) {
	c.tb.Helper()
	if node := c.nodes[id-1]; node != nil {
		c.nodes[id-1] = nil
		testkit.Check(c.tb, node.Close())
	}
}

// Wipe stops a node and deletes its data.
func (c *Cluster) Wipe(id int) {
	c.tb.Helper()
	c.Stop(id)
	testkit.Check(c.tb, os.RemoveAll(c.configs[id-1].Dir))
}

// Resume starts a node that is stopped.
func (c *Cluster) Resume(id int) {
	c.tb.Helper()
	c.nodes[id-1] = testkit.Must(broker.Start(c.tb.Context(), c.configs[id-1]))(c.tb)
}

// Restart stops every node, and then starts them all.
func (c *Cluster) Restart() {
	c.tb.Helper()
	for i := range c.nodes {
		c.Stop(i + 1)
	}
	for i := range c.nodes {
		c.Resume(i + 1)
	}
	c.Settle()
}

// Settle waits until every running node is ready.
func (c *Cluster) Settle() {
	c.tb.Helper()
	for _, node := range c.nodes {
		if node != nil {
			testkit.Check(c.tb, node.Ready(testkit.Context(c.tb)))
		}
	}
}

// Leader waits for a running node to lead the shard, and returns it.
func (c *Cluster) Leader(shard int) (id int) {
	c.tb.Helper()
	testkit.Eventually(c.tb, func() error {
		status, err := c.Client.Cluster(c.tb.Context())
		if err != nil {
			return err
		}
		if id = status.Shards[shard].Leader; id == 0 || c.nodes[id-1] == nil {
			return fmt.Errorf("shard %d has no leader", shard)
		}
		return nil
	})
	return id
}
