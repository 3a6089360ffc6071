package verify

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"example.com/seqstream/client"
	"example.com/seqstream/cmd/seqstream/internal/history"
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

// transact reads a range of one key's cells through an index. Most go on to write two
// cells, in the same transaction, by what they have read.
func (r *run) transact(ctx context.Context, id int) {
	random := r.source(ofTransactions, id)
	t := history.Transaction{Key: id / perKey, Span: history.Span{Began: r.now()}, Low: 1, High: math.MaxInt64}
	if random.IntN(3) > 0 {
		t.Low = (1 + random.Int64N(ranks/2)) * perRank
		t.High = t.Low + ranks/2*perRank
	}
	key, targets, rank, deletes := fmt.Sprint("c", t.Key), random.Perm(len(t.Read))[:2], 1+random.Int64N(ranks), random.IntN(4) == 0
	read := func(from client.Reader) error {
		page, err := cells.Query(ctx, from, client.Query{ShardKey: key, Where: client.And(client.Gte("value", t.Low), client.Lt("value", t.High))})
		t.Read, t.Wrote = history.Cells{}, history.Cells{}
		for _, row := range page.Rows {
			place, _ := strconv.Atoi(row.ID) // any other would show as a wrong cell 0
			t.Read[place] = row.Doc.Value
		}
		return err
	}
	var err error
	if random.IntN(3) == 0 {
		err = read(r.client)
	} else {
		_, err = r.client.Mutate(ctx, key, func(tx *client.Tx) error {
			if err := read(tx); err != nil {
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
