package broker_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"example.com/seqstream/broker"
	"example.com/seqstream/client"
)

func ExampleStart() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "seqstream")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	const freePort = "127.0.0.1:0"
	node, err := broker.Start(ctx, broker.Config{Dir: dir, HTTP: freePort, Kafka: freePort, Peer: freePort, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		panic(err)
	}
	defer node.Close()
	if err := node.Ready(ctx); err != nil {
		panic(err)
	}

	c, err := client.New(client.Config{Servers: []string{node.HTTPAddr()}})
	if err != nil {
		panic(err)
	}
	defer c.Close()
	cluster, err := c.Cluster(ctx)
	fmt.Println(len(cluster.Shards), "shards, healthy:", cluster.Healthy, err)
	// Output: 4 shards, healthy: true <nil>
}
