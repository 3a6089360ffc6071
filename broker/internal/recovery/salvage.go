package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/broker/internal/roster"
	"example.com/seqstream/internal/backupfile"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/raftshard"
	"example.com/seqstream/store"
)

// Salvage writes a backup of the most that stopped nodes know of each shard. It changes
// their directories no more than a start would.
func Salvage(out io.Writer, paths []string, log *slog.Logger) (err error) {
	var survivors []*node
	defer func() {
		for _, n := range survivors {
			err = cmp.Or(err, errors.Join(n.close(), n.dir.Close()))
		}
	}()
	for _, path := range paths {
		n, err := openSurvivor(path, log)
		if err != nil {
			return err
		}
		survivors = append(survivors, n)
		if own, first := n.dir.Charter().Cluster, survivors[0].dir.Charter().Cluster; own != first {
			return fmt.Errorf("%s is of cluster %s, but %s is of cluster %s", path, own, paths[0], first)
		}
		if format := n.dir.Identity().Roster.Format; format > command.Format {
			return fmt.Errorf("data directory %s has format %d, from a newer release; this one reads %d", path, format, command.Format)
		}
		if err := n.db.Verify(); err != nil {
			return fmt.Errorf("data directory %s is damaged: %w", path, err)
		}
	}
	if len(survivors) == 0 {
		return errors.New("name the data directory of at least one node")
	}
	return salvage(out, survivors, log)
}

func openSurvivor(path string, log *slog.Logger) (*node, error) {
	dir, err := datadir.OpenChartered(path)
	if err != nil {
		return nil, err
	}
	n, err := open(dir, log)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", path, err), dir.Close())
	}
	return n, nil
}

func salvage(out io.Writer, survivors []*node, log *slog.Logger) error {
	charter := survivors[0].dir.Charter()
	var found []*remains
	var missing []string
	for id := route.Meta; id < charter.Shards; id++ {
		r, err := gather(survivors, id)
		if err != nil {
			return fmt.Errorf("%s: %w", roster.GroupName(id), err)
		}
		if found = append(found, r); r.shard == nil {
			missing = append(missing, roster.GroupName(id))
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("no replica of %s is in these directories; add those of other nodes, or restore an earlier backup", strings.Join(missing, ", "))
	}
	w, err := backupfile.NewWriter(out, backupfile.Manifest{Cluster: charter.Cluster, Shards: charter.Shards, Format: command.Format, TakenAt: time.Now().UTC(), Salvaged: true})
	if err != nil {
		return err
	}
	for _, r := range found {
		tail, err := r.tail()
		if err == nil {
			err = r.write(w, tail, log)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", roster.GroupName(r.id), err)
		}
	}
	return w.End()
}

// remains is the latest checkpoint of a shard, and the logs that lead on from it.
type remains struct {
	id int
	// shard is nil if no replica is left. from is its node.
	shard   *store.Shard
	from    *node
	holders []*node
}

func gather(survivors []*node, id int) (*remains, error) {
	r := &remains{id: id}
	for _, n := range survivors {
		if _, named := n.dir.Identity().Replicas[id]; !named {
			continue
		}
		shard, err := n.openShard(id)
		if err != nil {
			return nil, err
		}
		if shard.Durable().Index == 0 && !n.host.HasLog(id) { // it was still waiting for its copy
			continue
		}
		if r.holders = append(r.holders, n); r.shard == nil || isAhead(shard.Durable(), r.shard.Durable()) {
			r.shard, r.from = shard, n
		}
	}
	return r, nil
}

func isAhead(a, b store.Position) bool {
	return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Done, b.Done)) > 0
}

// tail returns the log that would win an election, which has all that any knows to be committed.
func (r *remains) tail() (best raftshard.Tail, _ error) {
	var committed uint64
	for _, n := range r.holders {
		tail, err := n.host.Tail(r.id, n.dir.Identity().Replicas[r.id], r.shard.Durable())
		if err != nil {
			return best, fmt.Errorf("node %d: %w", n.dir.Self().Node, err)
		}
		if committed = max(committed, tail.Committed); cmp.Or(cmp.Compare(tail.LastTerm, best.LastTerm), cmp.Compare(tail.LastIndex, best.LastIndex)) > 0 {
			best = tail
		}
	}
	best.Committed = committed
	return best, nil
}

func (r *remains) write(w backupfile.Writer, tail raftshard.Tail, log *slog.Logger) error {
	snapshot, err := r.shard.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close() //nolint:errcheck // Send checks each read
	header := backupfile.Shard{ID: r.id, Node: r.from.dir.Self().Node, CommitSeq: int64(snapshot.CommitSeq()), Entries: len(tail.Entries), AsOf: snapshot.Time()}
	// The entries up to numbered keep their numbers. written is the last so far with a mutation.
	numbered, written := tail.Committed, uint64(0)
	for _, raw := range tail.Entries {
		entry, err := command.DecodeEntry(raw.Data)
		if err != nil {
			return fmt.Errorf("read Raft entry %d: %w", raw.Index, err)
		}
		// New numbers for what it read would make it fail, and it may have been acknowledged.
		if header.AsOf = entry.Now.Time().UTC(); written > numbered && slices.ContainsFunc(entry.Commands, r.mayRestOnTail) {
			numbered = written
		}
		if slices.ContainsFunc(entry.Commands, isMutation) {
			written = raw.Index
		}
	}
	if numbered > tail.Committed {
		log.Warn("writes that may not have committed keep their numbers, since a later one may rest on them; "+
			"if the lost nodes went on without this survivor, rebuild every reader that is past this commit, for it may get no error",
			"shard", r.id, "commitSeq", header.CommitSeq)
	}
	if err := w.Shard(header); err != nil {
		return err
	}
	err = snapshot.Send(w)
	for _, raw := range tail.Entries {
		if err == nil {
			err = w.Entry(backupfile.Entry{Index: raw.Index, Term: raw.Term, Doubtful: raw.Index > numbered, Data: raw.Data})
		}
	}
	return err
}

func isMutation(c command.Command) bool {
	_, is := c.(*command.Mutation)
	return is
}

var numbers = regexp.MustCompile(`\d+(\.\d+)?([eE][-+]?\d+)?`)

// mayRestOnTail reports whether c may depend on a _commitSeq or timestamp from after the
// checkpoint. Reads that hold there do not, nor does an if without so high a number.
func (r *remains) mayRestOnTail(c command.Command) bool {
	m, ok := c.(*command.Mutation)
	if !ok {
		return false
	}
	for _, op := range m.Ops {
		for _, text := range numbers.FindAllString(op.If, -1) {
			if n, _ := strconv.ParseFloat(text, 64); n > float64(r.shard.Status().CommitSeq) { // one out of range is infinite
				return true
			}
		}
	}
	draft, err := r.shard.Draft(store.DraftRequest{Mutation: command.Mutation{Reads: m.Reads}})
	return err != nil || draft.Err != nil
}
