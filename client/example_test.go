package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"example.com/seqstream/broker"
	"example.com/seqstream/client"
	"example.com/seqstream/schema"
	"example.com/seqstream/seq"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// embedded gives an example a node of its own, with the tables.
func embedded(tables map[string]schema.Table) (_ *client.Client, stop func()) {
	const freePort = "127.0.0.1:0"
	ctx, dir := context.Background(), must(os.MkdirTemp("", "seqstream"))
	node := must(broker.Start(ctx, broker.Config{Dir: dir, HTTP: freePort, Kafka: freePort, Peer: freePort, Logger: slog.New(slog.DiscardHandler)}))
	c := must(client.New(client.Config{Servers: []string{node.HTTPAddr()}}))
	must(c.ApplySchema(ctx, schema.Schema{Tables: tables}, client.ApplyOptions{}))
	return c, func() {
		c.Close()
		must(0, errors.Join(node.Close(), os.RemoveAll(dir)))
	}
}

func Example() {
	type Order struct {
		Desk      string        `json:"desk"`
		Status    string        `json:"status"`
		UpdatedAt seq.Timestamp `json:"updatedAt"`
	}
	const orders = client.Table[Order]("orders")
	ctx := context.Background()
	c, stop := embedded(map[string]schema.Table{"orders": {ShardBy: "desk", CommitOrdered: true, SoftDelete: true}})
	defer stop()

	commit := must(c.Write(ctx, "d1",
		orders.Insert("o1", Order{Desk: "d1", Status: "new", UpdatedAt: seq.Pending}),
		orders.Insert("o2", Order{Desk: "d1", Status: "new"}),
	))
	row := must(orders.Get(ctx, c, client.Key{ShardKey: "d1", ID: "o1"}))
	fmt.Println(row.Doc.Status, "at _commitSeq", row.CommitSeq, row.Doc.UpdatedAt == commit.Ts)

	_, err := c.Write(ctx, "d1", orders.Patch("o3", client.Fields{"status": "done"}))
	fmt.Println(errors.Is(err, client.ErrNotFound), err)
	// Output:
	// new at _commitSeq 2 true
	// true not_found: ops[0]: patch on table "orders": no row has _id "o3"
}

func ExampleTable_Changes() {
	const jobs = client.Table[client.Fields]("jobs")
	ctx := context.Background()
	c, stop := embedded(map[string]schema.Table{"jobs": {CommitOrdered: true, AppendOnly: true}})
	defer stop()
	must(c.Write(ctx, "", jobs.Insert("a", nil), jobs.Insert("b", nil)))
	must(c.Write(ctx, "", jobs.Insert("c", nil)))

	for feed, more := (client.Feed{Limit: 1}), true; more; {
		page := must(jobs.Changes(ctx, c, feed))
		fmt.Println(len(page.Rows), "up to", page.Cursor)
		feed.After, more = page.Cursor, page.More
	}
	// Output:
	// 2 up to 2
	// 1 up to 3
}

func ExampleClient_Mutate() {
	type Seat struct {
		Show   string `json:"show"`
		Holder string `json:"holder"`
	}
	const seats = client.Table[Seat]("seats")
	ctx := context.Background()
	c, stop := embedded(map[string]schema.Table{"seats": {
		ShardBy: "show", Indexes: map[string]schema.Index{"by_holder": {Fields: []string{"show", "holder"}}},
	}})
	defer stop()

	// However many of these run at once, no one gets a third seat.
	book := func(tx *client.Tx) error {
		held, err := seats.Query(ctx, tx, client.Query{Where: client.Eq("holder", "ada")})
		if err != nil {
			return err
		}
		if len(held.Rows) == 2 {
			return errors.New("two seats each")
		}
		tx.Write(seats.Insert("", Seat{"hamlet", "ada"}))
		return nil
	}
	for range 3 {
		_, err := c.Mutate(ctx, "hamlet", book)
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// <nil>
	// two seats each
}

func ExampleOp_If() {
	const stock = client.Table[client.Fields]("stock")
	ctx := context.Background()
	c, stop := embedded(map[string]schema.Table{"stock": {}})
	defer stop()
	must(c.Write(ctx, "", stock.Insert("tea", client.Fields{"left": 1})))

	takeOne := stock.Patch("tea", nil).Inc("left", -1).If(client.Gt("left", 0))
	for range 2 {
		_, err := c.Write(ctx, "", takeOne)
		fmt.Println("sold out:", errors.Is(err, client.ErrConditionFailed))
	}
	// Output:
	// sold out: false
	// sold out: true
}
