package verify

import (
	"context"
	"fmt"
	"math"
	"net"
	"strconv"
	"sync"
	"time"

	"example.com/seqstream/client"
	"example.com/seqstream/cmd/seqstream/internal/history"
	"example.com/seqstream/cmd/seqstream/internal/lab"
	"example.com/seqstream/internal/notify"
)

const (
	cells client.Table[cell] = "cells"
	// perKey keeps each key's history short enough to search.
	perKey = 100
	// A value is a random rank, and the number of the transaction that wrote it.
	ranks, perRank = 10, 1e12
)

type cell struct {
	Key   string `json:"key"`
	Value int64  `json:"value"`
}

func cellsKey(n int) string { return fmt.Sprint("c", n) }

// readCells reads t's range, and forgets what an earlier attempt did.
func readCells(ctx context.Context, from client.Reader, t *history.Transaction) error {
	page, err := cells.Query(ctx, from, client.Query{ShardKey: cellsKey(t.Key), Where: client.And(client.Gte("value", t.Low), client.Lt("value", t.High))})
	t.Read, t.Wrote = history.Cells{}, history.Cells{}
	for _, row := range page.Rows {
		place, _ := strconv.Atoi(row.ID) // any other would show as a wrong cell 0
		t.Read[place] = row.Doc.Value
	}
	return err
}

// readKey notes all of a key's cells.
func (r *run) readKey(ctx context.Context, from client.Reader, key int) error {
	t := history.Transaction{Key: key, Span: history.Span{Began: r.now()}, Low: 1, High: math.MaxInt64}
	err := readCells(ctx, from, &t)
	if t.Ended = r.now(); err == nil {
		r.note(func(h *history.History) { h.Transactions = append(h.Transactions, t) })
	}
	return err
}

// readFrom asks one node whatever happens to it, where other clients follow the leaders. No
// read waits for another, so a deposed leader is asked about what its successor has written.
func (r *run) readFrom(ctx context.Context, node *lab.Node) {
	transport := newTransport(r.loses)
	transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, node.HTTP)
	}
	pinned, err := client.New(client.Config{Servers: []string{node.HTTP}, Transport: transport})
	if err != nil {
		panic(err) // the address is the lab's
	}
	defer pinned.Close()
	var reads sync.WaitGroup
	defer reads.Wait()
	for notify.Sleep(ctx, 200*time.Millisecond) {
		reads.Go(func() {
			brief, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			_ = r.readKey(brief, pinned, int(r.transactions.Load())/perKey) // the node may be down
		})
	}
}

// transact reads a range of one key's cells through an index. Most go on to write two
// cells, in the same transaction, by what they have read.
func (r *run) transact(ctx context.Context, id int) {
	random := r.source(ofTransactions, id)
	t := history.Transaction{Key: id / perKey, Span: history.Span{Began: r.now()}, Low: 1, High: math.MaxInt64}
	if random.IntN(3) > 0 {
		t.Low = (1 + random.Int64N(ranks/2)) * perRank
		t.High = t.Low + ranks/2*perRank
	}
	key, targets, rank, deletes := cellsKey(t.Key), random.Perm(len(t.Read))[:2], 1+random.Int64N(ranks), random.IntN(4) == 0
	var err error
	if random.IntN(3) == 0 {
		err = readCells(ctx, r.client, &t)
	} else {
		_, err = r.client.Mutate(ctx, key, func(tx *client.Tx) error {
			if err := readCells(ctx, tx, &t); err != nil {
				return err
			}
			for _, place := range targets {
				if deletes && t.Read[place] != 0 {
					t.Wrote[place] = history.Gone
					tx.Write(cells.Delete(strconv.Itoa(place)))
				} else {
					t.Wrote[place] = rank*perRank + int64(id)
					tx.Write(cells.Upsert(strconv.Itoa(place), cell{key, t.Wrote[place]}))
				}
			}
			return nil
		})
	}
	outcome := r.outcomeOf(err, client.ErrConflict)
	if t.Ended, t.Unknown = r.now(), outcome == history.Unknown; outcome != history.Refused {
		r.note(func(h *history.History) { h.Transactions = append(h.Transactions, t) })
	}
}
