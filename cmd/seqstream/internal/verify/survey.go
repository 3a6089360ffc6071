package verify

// What is read once the faults and the writes have ended.

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/client"
	"example.com/seqstream/cmd/seqstream/internal/history"
	"example.com/seqstream/cmd/seqstream/internal/lab"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/notify"
	"example.com/seqstream/internal/route"
)

func (r *run) survey(ctx context.Context, copied replica) error {
	var final history.History
	for shard := route.Meta; shard < shards; shard++ {
		digests, err := r.digests(ctx, shard)
		if err != nil {
			return err
		}
		final.Digests = append(final.Digests, digests)
	}
	keeping := map[string]history.Keeping{
		catalog.ChangesTopic: history.Whole, string(ledger): history.Whole, notesTopic: history.Whole, feedTopic: history.Whole,
		string(latest): history.Compacted, string(brief): history.Trimmed,
	}
	for _, topic := range slices.Sorted(maps.Keys(keeping)) {
		for shard := range shards {
			log := history.Log{Partition: history.Partition{Topic: topic, Index: shard}, Ordinary: topic == feedTopic, Keeping: keeping[topic]}
			if err := r.readLog(ctx, &log); err != nil {
				return err
			}
			if r.note(func(*history.History) { log.Cuts = append(log.Cuts, r.cuts[log.Partition]...) }); topic == catalog.ChangesTopic {
				final.Changes = append(final.Changes, log)
			} else {
				final.Topics = append(final.Topics, log)
			}
		}
	}
	for name, query := range map[string]client.Query{"a scan of the tables": {}, "a query by index": {Where: client.Gt("write", 0), OrderBy: []client.Order{client.Asc("write")}}} {
		view, err := r.view(ctx, name, query)
		if err != nil {
			return err
		}
		final.Views = append(final.Views, view)
	}
	for key := range int(r.transactions.Load())/perKey + 1 {
		if err := r.readKey(ctx, r.operator, key); err != nil {
			return err
		}
	}
	r.awaitReaders(ctx, &final)
	r.note(func(h *history.History) {
		h.Changes, h.Topics, h.Digests = final.Changes, final.Topics, final.Digests
		h.Views = slices.Concat(final.Views, []history.View{{Name: "the copy from the stream", Rows: slices.Collect(maps.Values(copied))}})
	})
	return nil
}

// digests waits until every replica gives one.
func (r *run) digests(ctx context.Context, shard int) (d history.Digests, _ error) {
	d = history.Digests{Shard: shard, ByNode: make(map[int]string)}
	return d, until(ctx, patience, func() error {
		check, err := r.operator.CheckShard(ctx, shard)
		clear(d.ByNode)
		for _, replica := range check.Replicas {
			if d.ByNode[replica.Node] = replica.Digest; replica.Error != "" {
				err = fmt.Errorf("node %d gives no digest of shard %d: %s", replica.Node, shard, replica.Error)
			}
		}
		return err
	})
}

func (r *run) view(ctx context.Context, name string, query client.Query) (history.View, error) {
	view := history.View{Name: name}
	query.Limit = 5000
	for _, table := range []client.Table[entry]{ledger, latest, brief} {
		for row, err := range table.All(ctx, r.operator, query) {
			if err != nil {
				return view, fmt.Errorf("%s: %w", name, err)
			}
			view.Rows = append(view.Rows, rowOf(table, row))
		}
	}
	return view, nil
}

// awaitReaders gives up once they have all stood still for long. The checkers then name one.
func (r *run) awaitReaders(ctx context.Context, final *history.History) {
	const stalled = 30 * time.Second // several sessions of a group
	for behind, last, movedAt := true, 0, r.now(); behind && r.now()-movedAt < stalled && notify.Sleep(ctx, 100*time.Millisecond); {
		r.note(func(h *history.History) {
			seen := len(h.Stream) + len(h.Merged)
			for _, reading := range h.Readings {
				seen += len(reading.Seen)
			}
			if behind = isBehind(h, final); seen > last {
				last, movedAt = seen, r.now()
			}
		})
	}
}

// isBehind reports whether some reader has yet to reach the end of the final logs.
func isBehind(h, final *history.History) bool {
	for _, log := range slices.Concat(final.Changes, final.Topics) {
		if len(log.Records) == 0 {
			continue
		}
		last := log.Records[len(log.Records)-1]
		for _, reading := range h.Readings {
			if reading.Partition == log.Partition && !slices.ContainsFunc(reading.Seen, func(s history.Sighting) bool { return s.Offset == last.Offset }) {
				return true
			}
		}
		for _, stream := range [][]history.Delivery{h.Stream, h.Merged} {
			if log.Topic == catalog.ChangesTopic && !slices.ContainsFunc(stream, func(d history.Delivery) bool { return d.Shard == log.Index && d.Seq == last.Seq }) {
				return true
			}
		}
	}
	return false
}

// terms adds up the groups' Raft terms, which every election raises.
func (r *run) terms(ctx context.Context) (sum uint64, _ error) {
	var held api.Replicas
	err := get(ctx, r.founders[0], "/v1/replicas", &held)
	for _, replica := range held.Replicas {
		sum += replica.Term
	}
	return sum, err
}

// get asks one node, once.
func get[Reply any](ctx context.Context, node *lab.Node, path string, reply *Reply) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+node.HTTP+path, nil)
	if err != nil {
		return err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("node %d answers %s", node.ID, resp.Status)
	}
	return json.UnmarshalRead(resp.Body, reply)
}
