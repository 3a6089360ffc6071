package store

// A schema change reaches every shard or none. Each shard prepares it, checks
// and indexes its rows in steps, and gives a verdict. From Prepare on, writes must
// suit both schemas and keep up the indexes of both. So a verdict stays true, and
// whoever drives the change after a failover finishes it the same way.

import (
	"errors"
	"fmt"
	"reflect"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/store/internal/kv"
)

const forceHint = "apply with force to do it anyway"

func outOfTurn(attempt uint64) command.Outcome {
	return command.Outcome{Err: api.Errorf(api.Conflict, "schema change %d is not the one in turn", attempt)}
}

func (e evaluator) prepare(c *command.Prepare) command.Outcome {
	if e.before.pending != nil || c.Attempt != e.before.Change.Attempt+1 {
		return outOfTurn(c.Attempt)
	}
	next, err := catalog.Decode(c.Catalog)
	if e.fx.fault = err; err != nil {
		return command.Outcome{}
	}
	if taken := e.checkNamesAreFree(next); taken != nil {
		return command.Outcome{Err: taken}
	}
	e.fx.state.pending = next
	e.fx.state.Change = SchemaChange{Attempt: c.Attempt, Force: c.Force, LastID: next.LastID}
	e.fx.set(pendingCatalogKey, c.Catalog)
	return command.Outcome{}
}

// pendingTable returns what the change in progress makes of table, if it keeps it.
func (s *state) pendingTable(table *catalog.Table) (*catalog.Table, bool) {
	if s.pending == nil {
		return nil, false
	}
	next, ok := s.pending.Table(table.Name)
	return next, ok && next.ID == table.ID
}

// mustBeEmpty reports whether the change in progress rests on table having no rows.
func (s *state) mustBeEmpty(table *catalog.Table) bool {
	if s.pending == nil {
		return false
	}
	next, ok := s.pending.Table(table.Name)
	return ok && next.ID != table.ID || !ok && !s.Change.Force
}

// isDroppingTopic reports whether the change rests on topic having no records.
func (s *state) isDroppingTopic(topic string) bool {
	return s.pending != nil && !s.Change.Force && s.pending.Topics[topic] != s.active.Topics[topic]
}

func (s *state) isDropping(table *catalog.Table) bool {
	return s.pending != nil && (s.mustBeEmpty(table) || table.CommitOrdered && s.isDroppingTopic(table.Name) ||
		table.Envelope != nil && s.isDroppingTopic(table.Name+catalog.DebeziumSuffix))
}

func (e evaluator) step(c *command.Step) command.Outcome {
	change := &e.fx.state.Change
	if c.Attempt != change.Attempt {
		return outOfTurn(c.Attempt)
	}
	if e.before.pending != nil && !change.Decided {
		if change.Decided = e.checkSome(change); !change.Decided {
			return command.Outcome{More: true}
		}
	}
	if change.Failure != "" {
		return command.Outcome{Err: api.Errorf(api.Invalid, "%s", change.Failure)}
	}
	return command.Outcome{}
}

// checkSome moves the check forward, and reports whether there is a verdict.
func (e evaluator) checkSome(change *SchemaChange) bool {
	names := e.before.active.TableNames()
	var read kv.Cost
	for ; change.TablesDone < len(names); change.TablesDone, change.NextRow = change.TablesDone+1, nil {
		table, _ := e.before.active.Table(names[change.TablesDone])
		visit := e.rowWork(table)
		if visit == nil {
			continue
		}
		rows := kv.Prefix(rowPrefix(table.ID))
		rows.From = max(rows.From, string(change.NextRow))
		for key, stored := range e.view.Scan(rows) {
			if read.Exceeds(stepLimit) || e.fx.cost.Bytes > stepLimit.Bytes {
				change.NextRow = []byte(key)
				return false
			}
			read = read.Plus(kv.Cost{Bytes: len(stored), Entries: 1})
			change.Checked++
			if err := visit(decodeRow(e.view, key, stored)); err != nil {
				change.Failure = fmt.Sprintf("table %q: %v", table.Name, err)
				return true
			}
		}
	}
	change.Failure = e.checkTopics()
	return true
}

// rowWork returns what the change has to do with each row of table, or nil.
func (e evaluator) rowWork(table *catalog.Table) func(*row) error {
	next, kept := e.before.pendingTable(table)
	switch {
	case e.before.mustBeEmpty(table) && next != nil:
		return func(*row) error {
			return errors.New("shardBy and global cannot change once there are rows; make a new table and copy them")
		}
	case e.before.mustBeEmpty(table):
		return func(*row) error { return errors.New("dropping it would delete its rows; " + forceHint) }
	case !kept:
		return nil
	}
	validate := !e.before.Change.Force && next.Fields != nil && !reflect.DeepEqual(next.Fields, table.Fields)
	build := indexBuild{evaluator: e, table: next, indexes: table.Lacks(next), claimed: map[string]string{}}
	if !validate && len(build.indexes) == 0 {
		return nil
	}
	return func(r *row) error {
		if validate && r.live() {
			if err := next.Validate(r.Doc); err != nil {
				return fmt.Errorf("%s does not suit the new fields: %w; %s", describeRow(r.ShardKey, r.ID), err, forceHint)
			}
		}
		return build.add(r)
	}
}

func (e evaluator) checkTopics() (failure string) {
	for _, name := range e.before.active.TopicNames() {
		if e.before.isDroppingTopic(name) && e.shard.hasRecords(e.before.active.Topics[name]) {
			return fmt.Sprintf("topic %q: dropping it would delete its records; %s", name, forceHint)
		}
	}
	return ""
}

func (e evaluator) finish(c *command.Finish) command.Outcome {
	s := &e.fx.state
	if c.Attempt != s.Change.Attempt {
		return outOfTurn(c.Attempt)
	}
	if s.pending == nil {
		return command.Outcome{}
	}
	kept, lost := s.active, s.pending
	if s.Change.Failure = c.Failure; c.Failure == "" {
		kept, lost = lost, kept
		e.fx.set(catalogKey, e.view.Get(pendingCatalogKey))
	}
	e.fx.delete(pendingCatalogKey)
	s.active, s.pending = kept, nil
	s.Fences++ // a trim that was planned under the old retention must not follow
	for _, name := range lost.TableNames() {
		gone, _ := lost.Table(name)
		heir, ok := kept.Table(name)
		if !ok || heir.ID != gone.ID {
			s.discard(tablePrefix(gone.ID))
			continue
		}
		for _, x := range heir.Lacks(gone) {
			s.discard(indexPrefix(gone.ID, x))
		}
	}
	for _, name := range lost.TopicNames() {
		if id := lost.Topics[name]; kept.Topics[name] != id {
			s.discard(topicLogsPrefix(id))
		}
	}
	return command.Outcome{}
}
