package history

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"
)

// Cells are the rows of one shard key. Each value is written once, and 0 is no row.
type Cells [4]int64

// Gone is the write that deletes a cell.
const Gone = -1

// Transaction reads the cells whose values are from Low up to High, and then writes some.
// One that was refused, or a read that failed, is left out.
type Transaction struct {
	Span
	Key         int
	Unknown     bool
	Low, High   int64
	Read, Wrote Cells
}

// run reports whether t would read what it did, and returns the cells after it.
func (t *Transaction) run(cells Cells) (bool, Cells) {
	after := cells
	for i, value := range cells {
		if value < t.Low || value >= t.High {
			value = 0
		}
		if value != t.Read[i] {
			return t.Unknown, cells // if it was tried here, it was refused
		}
		after[i] = max(cmp.Or(t.Wrote[i], cells[i]), 0)
	}
	return true, after
}

var model = porcupine.Model{
	Init: func() any { return Cells{} },
	Step: func(state, input, _ any) (bool, any) {
		return input.(*Transaction).run(state.(Cells)) //nolint:forcetypeassert // Init and isSerial give them
	},
}

func isSerial(transactions []Transaction) bool {
	operations := make([]porcupine.Operation, len(transactions))
	for i := range transactions {
		t := &transactions[i]
		if operations[i] = (porcupine.Operation{Input: t, Call: int64(t.Began), Return: int64(t.Ended)}); t.Unknown {
			operations[i].Return = math.MaxInt64 // and after all the rest is the same as never
		}
	}
	return porcupine.CheckOperations(model, operations)
}

func (c *checker) serializable(v *Verdict) {
	byKey := make(map[int][]Transaction)
	for _, t := range c.Transactions {
		byKey[t.Key] = append(byKey[t.Key], t)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		v.Checks += len(byKey[key]) - 1
		v.require(isSerial(byKey[key]), func() string { return describe(shrink(byKey[key])) })
	}
	for _, commits := range c.commits {
		var earliest *Write // the first to be acknowledged, of those later in the log
		for _, next := range slices.Backward(commits) {
			w := c.writes[next.write]
			if w == nil {
				continue
			}
			v.require(earliest == nil || earliest.Ended >= w.Began, func() string {
				return fmt.Sprintf("%+v ended before %+v began, and is later in the log", *earliest, *w)
			})
			if w.Outcome == Acknowledged && (earliest == nil || w.Ended < earliest.Ended) {
				earliest = w
			}
		}
	}
}

// shrink keeps what it takes to show that there is no order: the history up to the first
// answer that cannot be, less each read that plays no part. A write stays, since the rest
// could be impossible only for want of it.
func shrink(transactions []Transaction) []Transaction {
	slices.SortFunc(transactions, func(a, b Transaction) int { return cmp.Compare(a.Ended, b.Ended) })
	for _, last := range transactions {
		known := slices.DeleteFunc(slices.Clone(transactions), func(t Transaction) bool { return t.Began > last.Ended })
		for i := range known {
			known[i].Unknown = known[i].Unknown || known[i].Ended > last.Ended
		}
		if !isSerial(known) {
			transactions = known
			break
		}
	}
	for i, t := range slices.Backward(transactions) {
		if without := slices.Delete(slices.Clone(transactions), i, i+1); t.Wrote == (Cells{}) && !isSerial(without) {
			transactions = without
		}
	}
	return transactions
}

func describe(transactions []Transaction) string {
	const shown = 8
	lines := []string{fmt.Sprintf("no order explains the first %d transactions of key %d, of which the last are:", len(transactions), transactions[0].Key)}
	for _, t := range transactions[max(len(transactions)-shown, 0):] {
		lines = append(lines, fmt.Sprintf("%+v", t))
	}
	return strings.Join(lines, "\n")
}
