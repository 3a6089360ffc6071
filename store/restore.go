package store

// A restore installs a shard's snapshot, opens a gap, reconciles the shards, and gives
// each to a new Raft group. Nothing else uses them meanwhile.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/seq"
	"example.com/seqstream/store/internal/partlog"
)

// amend changes the shard outside its log, durably.
func (s *Shard) amend(change func(*state)) error {
	if err := s.Checkpoint(); err != nil { // so that the layer has room
		return err
	}
	s.applying.Lock()
	s.mu.Lock()
	change(&s.state)
	s.unsealed.dirty = true
	s.publish()
	s.mu.Unlock()
	s.applying.Unlock()
	return s.Checkpoint()
}

// OpenGap passes over whatever a lost cluster may have issued by now. Sequences and
// offsets go on from the time in microseconds, which no partition outruns for long,
// and which stays below 2^53. It returns the two ends of the sequence's gap.
func (s *Shard) OpenGap(now time.Time) (from, to seq.Seq, err error) {
	floor := now.UnixMicro()
	for _, log := range s.published.Load().logs {
		if log.Next() >= floor {
			return 0, 0, fmt.Errorf("this machine's clock says %s, which is before an earlier restore; set it right, since new sequence numbers go by it", now.UTC().Format(time.RFC3339))
		}
	}
	err = s.amend(func(st *state) {
		for id, log := range s.logs {
			start, end := log.Bounds()
			log.SetGaps(log.Gaps().With(partlog.Gap{From: end, To: floor}))
			s.active.Set(logGapsKey(id), log.Gaps().Encode())
			s.active.Set(logStartKey(id), encodeOffset(start)) // or it would move with the floor
		}
		from, to = st.LastSeq, seq.Seq(floor)
		st.Gaps, st.RestoredAt = st.Gaps.With(partlog.Gap{From: int64(from), To: floor}), now.UnixMilli()
		// A watermark may have promised this much.
		st.LastTs = max(st.LastTs, seq.Timestamp(now.Add(2*limits.ClockSkew).UnixNano()))
	})
	return from, to, err
}

// gapsOfNewLog is for a log that was made after the last restore. A reader below its
// start has read one of that name in the lost cluster.
func (s *state) gapsOfNewLog() partlog.Gaps {
	if len(s.Gaps) == 0 {
		return nil
	}
	return partlog.Gaps{{To: s.Gaps.Floor()}}
}

func errLostCursor(gap partlog.Gap) *api.Error {
	return api.Errorf(api.CursorLost, "the cursor is from history that was lost: the shard was restored as of commit %d; "+
		"start anew, or accept the loss and go on from there", gap.From)
}

// Refound makes the shard the first checkpoint of a new group, which knows nothing of
// the old one's nodes.
func (s *Shard) Refound(term uint64, membership []byte) error {
	return s.amend(func(st *state) {
		index := st.Position.Index + 1
		st.Position, st.Roster = Position{Index: index, Term: term, Membership: membership, MembershipIndex: index}, Revised{}
	})
}

// Reconcile gives all shards the newest schema and topics that any has. Survivors may
// have stopped at different times. A change of schema that no shard has finished was
// never acknowledged, and is rolled back.
func Reconcile(shards []*Shard) error {
	newest, topics, change := catalog.Empty(), new(topic.Registry), SchemaChange{Decided: true}
	for _, s := range shards {
		status := s.Status()
		if status.Catalog.Version > newest.Version {
			newest = status.Catalog
		}
		if status.Topics.Revision > topics.Revision {
			topics = status.Topics
		}
		change.Attempt, change.LastID = max(change.Attempt, status.Change.Attempt), max(change.LastID, status.Change.LastID)
	}
	for _, s := range shards {
		if err := s.catchUp(newest, topics); err != nil {
			return fmt.Errorf("shard %d is too far behind the others to take their schema and topics: %w", s.id, err)
		}
		if err := s.amend(func(st *state) { st.Change = change }); err != nil {
			return err
		}
	}
	return nil
}

func (s *Shard) catchUp(newest *catalog.Catalog, topics *topic.Registry) error {
	status := s.Status()
	attempt := status.Change.Attempt
	delta, badTopics := json.Marshal(topics.Since(status.Topics.Revision))
	encoded, badCatalog := newest.Encode()
	if err := cmp.Or(badTopics, badCatalog); err != nil {
		return err
	}
	commands := []command.Command{&command.Finish{Attempt: attempt, Failure: "the cluster was restored"}}
	if status.Pending != nil && status.Catalog.Version < newest.Version {
		// The indexes that it has begun may be those of newest, and what a rollback discards is never written again.
		if pending, _ := status.Pending.Encode(); pending == encoded || status.Pending.Version < newest.Version && keepsAnyOf(newest, status.Pending, status.Catalog) {
			commands = []command.Command{&command.Step{Attempt: attempt}, &command.Finish{Attempt: attempt}}
			status.Catalog = status.Pending
		}
	}
	commands = append(commands, &command.Topics{Delta: string(delta)})
	if attempt++; status.Catalog.Version < newest.Version {
		commands = append(commands, &command.Prepare{Attempt: attempt, Catalog: encoded, Force: true}, &command.Step{Attempt: attempt}, &command.Finish{Attempt: attempt})
	}
	for len(commands) > 0 {
		at := s.Status().Position
		switch outcomes, err := s.Apply(Entry{Index: at.Index + 1, Term: at.Term, Entry: command.Entry{Commands: commands[:1]}}); {
		case err != nil:
			return err
		case outcomes[0].Err != nil:
			return outcomes[0].Err
		case !outcomes[0].More:
			commands = commands[1:]
		}
	}
	return nil
}

// keepsAnyOf reports whether c has a number that next gave out on top of previous,
// which shows that next was once active.
func keepsAnyOf(c, next, previous *catalog.Catalog) bool {
	had, has := numbersOf(previous), numbersOf(c)
	return slices.ContainsFunc(numbersOf(next), func(id catalog.ID) bool { return !slices.Contains(had, id) && slices.Contains(has, id) })
}

func numbersOf(c *catalog.Catalog) []catalog.ID {
	all := slices.AppendSeq(slices.Collect(maps.Values(c.Tables)), maps.Values(c.Topics))
	for _, indexes := range c.Indexes {
		all = slices.AppendSeq(all, maps.Values(indexes))
	}
	return all
}
