package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"example.com/seqstream/broker"
	"example.com/seqstream/client"
	"example.com/seqstream/consumer"
	"example.com/seqstream/schema"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// embedded gives an example a node of its own, with one commit of three sales.
func embedded() (_ *client.Client, stop func()) {
	const freePort = "127.0.0.1:0"
	ctx, dir := context.Background(), must(os.MkdirTemp("", "seqstream"))
	node := must(broker.Start(ctx, broker.Config{Dir: dir, HTTP: freePort, Kafka: freePort, Peer: freePort, Logger: slog.New(slog.DiscardHandler)}))
	c := must(client.New(client.Config{Servers: []string{node.HTTPAddr()}}))
	must(c.ApplySchema(ctx, must(schema.Parse([]byte(tables))), client.ApplyOptions{}))
	must(c.Write(ctx, "web", sales.Insert("s1", Sale{"web", "NO", 10}), sales.Insert("s2", Sale{"web", "PT", 7}), sales.Insert("s3", Sale{"web", "NO", 5})))
	return c, func() {
		c.Close()
		must(0, errors.Join(node.Close(), os.RemoveAll(dir)))
	}
}

func Example() {
	c, stopNode := embedded()
	defer stopNode()
	ctx, stop := context.WithCancel(context.Background())

	err := consumer.Run(ctx, c, consumer.Config{Group: "billing", Tables: []string{"sales"}}, func(_ context.Context, commit consumer.Commit) error {
		rows, err := consumer.Rows(commit, sales)
		for _, row := range rows {
			fmt.Println(commit.Seq, row.Op, row.ID, row.Doc.Amount)
		}
		stop()
		return err
	})
	fmt.Println(err)
	// Output:
	// 3 insert s1 10
	// 3 insert s2 7
	// 3 insert s3 5
	// <nil>
}

func ExampleProjection() {
	c, stopNode := embedded()
	defer stopNode()
	ctx, stop := context.WithCancel(context.Background())

	const totals = client.Table[client.Fields]("totals")
	byCountry := consumer.Projection{
		Name:    "by-country",
		Markers: "markers",
		Keys: func(change consumer.Change) ([]string, error) {
			if change.Op != consumer.Insert && change.Op != consumer.Copy {
				return nil, errors.New("a sale is never changed, or its old amount would have to come off")
			}
			sale, err := consumer.Decode(change, sales)
			return []string{sale.Doc.Country}, err
		},
		Apply: func(_ context.Context, tx *client.Tx, country string, commit consumer.Commit) error {
			rows, err := consumer.Rows(commit, sales)
			for _, sale := range rows {
				tx.Write(totals.Upsert(country, nil).Inc("sum", sale.Doc.Amount))
			}
			return err
		},
	}
	config := consumer.Config{Group: "by-country", Tables: []string{"sales"}, From: consumer.FromSnapshot, OnConsistent: stop}
	must(0, consumer.Run(ctx, c, config, byCountry.Handler(c)))

	fmt.Println(must(totals.Get(context.Background(), c, client.Key{ID: "NO"})).Doc["sum"])
	// Output: 15
}
