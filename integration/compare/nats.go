//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const natsSettings = `
server_name: %s
listen: %s
jetstream { store_dir: %q, sync_interval: always }
cluster { name: compare, listen: %s, routes: ["nats://%s"] }
`

// natsCluster has one stream, which keeps the documents as bytes and has no index.
func natsCluster(ctx context.Context, r *rig) (*system, error) {
	const nodes = 3
	binary, err := r.build(ctx, "nats-server", ".", "github.com/nats-io/nats-server/v2")
	if err != nil {
		return nil, err
	}
	addresses, routes, named := r.addresses(nodes), r.addresses(nodes), make(map[string]string)
	for i, address := range addresses {
		name := fmt.Sprint("nats-", i)
		settings, err := r.file(name+".conf", natsSettings, name, address, r.data(name), routes[i], strings.Join(routes, `", "nats://`))
		if named[name] = address; err == nil {
			err = r.serve(name, exec.CommandContext(ctx, binary, "--config", settings), syscall.SIGKILL)
		}
		if err != nil {
			return nil, err
		}
	}
	var leader string
	err = await(ctx, func(ctx context.Context) error {
		js, err := dialNATS(r, addresses[0])
		if err != nil {
			return err
		}
		stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "docs", Replicas: nodes, Storage: jetstream.FileStorage})
		if err == nil {
			leader = named[stream.CachedInfo().Cluster.Leader]
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	js, err := dialNATS(r, leader) // to save a hop, as package client does
	return &system{write: func(ctx context.Context, batch []document) error {
		if len(batch) != 1 {
			return fmt.Errorf("a publish takes one document, not %d", len(batch))
		}
		_, err := js.Publish(ctx, "docs", batch[0].json())
		return err
	}}, err
}

func dialNATS(r *rig, address string) (jetstream.JetStream, error) {
	conn, err := nats.Connect("nats://"+address, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, conn.Close)
	return jetstream.New(conn)
}
