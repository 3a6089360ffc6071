package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/schema"
)

var demoSchema = schema.Schema{
	Tables: map[string]schema.Table{"orders": {
		Fields:  schema.Fields{"desk": schema.String(), "item": schema.String(), "status": schema.String()},
		ShardBy: "desk", CommitOrdered: true, SoftDelete: true,
	}},
	Events: map[string]schema.Event{"order-events": {}},
}

const demoMutation = `{"ops":[{"op":"insert","table":"orders","doc":{"desk":"mine","item":"tea","status":"new"}}]}`

type demoOrder struct {
	Desk   string `json:"desk"`
	Item   string `json:"item"`
	Status string `json:"status"`
}

func runDemo(ctx context.Context, r remote) error {
	if !r.asJSON {
		r.linef("A Kafka consumer is reading %s while orders are committed:\n", catalog.ChangesTopic)
	}
	both, ctx := errgroup.WithContext(ctx)
	subscribed := make(chan struct{})
	both.Go(func() error {
		return tail{topic: catalog.ChangesTopic, from: "end", shard: -1, started: func() { close(subscribed) }}.run(ctx, r)
	})
	both.Go(func() error {
		select {
		case <-subscribed:
			return placeOrders(ctx, r.Client)
		case <-ctx.Done():
			return nil
		}
	})
	return both.Wait()
}

// placeOrders commits two changes at a time: a desk's new order, and the end of
// its previous one.
func placeOrders(ctx context.Context, c *client.Client) error {
	const orders = client.Table[demoOrder]("orders")
	desks, items := []string{"oslo", "lima", "pune", "kobe", "cork"}, []string{"copper", "cocoa", "wheat", "tin"}
	open := make(map[string]string)
	for n, tick := time.Now().Unix()%1e6*1e3, time.Tick(time.Second); ; n++ {
		desk, id := desks[rand.N(len(desks))], fmt.Sprint("o", n)
		ops := []client.Op{orders.Upsert(id, demoOrder{desk, items[rand.N(len(items))], "new"})}
		if previous := open[desk]; previous != "" {
			ops = append(ops, orders.Patch(previous, client.Fields{"status": "filled"}))
		} else {
			ops = append(ops, client.Publish("order-events", client.Event[client.Fields]{Key: desk, Value: client.Fields{"type": "desk-opened"}}))
		}
		if _, err := c.Write(ctx, desk, ops...); err != nil {
			return err
		}
		open[desk] = id
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		}
	}
}
