package store

// A schema change reaches every shard or none. Each shard prepares it, checks
// its rows in steps, and gives a verdict. Writes must suit both schemas from
// Prepare on, so a verdict stays true, and whoever drives the change after a
// failover gets the same verdicts and finishes it the same way.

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
	e.view.Fail(pendingCatalogKey, err)
	e.fx.state.pending = next
	e.fx.state.Change = SchemaChange{Attempt: c.Attempt, Force: c.Force, LastID: next.LastID}
	e.fx.set(pendingCatalogKey, c.Catalog)
	return command.Outcome{}
}

// pendingTable returns what the change in progress makes of table, if it keeps it.
func (s *state) pendingTable(table catalog.Table) (catalog.Table, bool) {
	if s.pending == nil {
		return catalog.Table{}, false
	}
	next, ok := s.pending.Table(table.Name)
	return next, ok && next.ID == table.ID
}

// mustBeEmpty reports whether the change in progress rests on table having no rows.
func (s *state) mustBeEmpty(table catalog.Table) bool {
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

func (s *state) isDropping(table catalog.Table) bool {
	return s.mustBeEmpty(table) || table.CommitOrdered && s.isDroppingTopic(table.Name)
}

func (e evaluator) step(c *command.Step) command.Outcome {
	change := &e.fx.state.Change
	if c.Attempt != change.Attempt {
		return outOfTurn(c.Attempt)
	}
	if e.before.pending != nil && change.Failure == "" && !e.checkSome(change) {
		return command.Outcome{More: true}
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
		check := e.rowCheck(table)
		if check == nil {
			continue
		}
		rows := kv.Prefix(rowPrefix(table.ID))
		rows.From = max(rows.From, string(change.NextRow))
		for key, stored := range e.view.Scan(rows) {
			if read.Exceeds(stepLimit) {
				change.NextRow = []byte(key)
				return false
			}
			read = read.Plus(kv.Cost{Bytes: len(stored), Entries: 1})
			change.Checked++
			if err := check(key, decodeRow(e.view, key, stored)); err != nil {
				change.Failure = fmt.Sprintf("table %q: %v", table.Name, err)
				return true
			}
		}
	}
	change.Failure = e.checkTopics()
	return true
}

// rowCheck returns what each row of table has to pass, or nil.
func (e evaluator) rowCheck(table catalog.Table) func(key string, r row) error {
	next, kept := e.before.pendingTable(table)
	switch {
	case e.before.mustBeEmpty(table) && next.ID != 0:
		return func(string, row) error {
			return errors.New("shardBy and global cannot change once there are rows; make a new table and copy them")
		}
	case e.before.mustBeEmpty(table):
		return func(string, row) error { return errors.New("dropping it would delete its rows; " + forceHint) }
	case !kept || e.before.Change.Force || next.Fields == nil || reflect.DeepEqual(next.Fields, table.Fields):
		return nil
	}
	return func(key string, r row) error {
		if err := next.Validate(r.doc); err != nil && r.live() {
			return fmt.Errorf("%s does not suit the new fields: %w; %s", describeRow(key), err, forceHint)
		}
		return nil
	}
}

func describeRow(key string) string {
	shardKey, id := splitRowKey(key)
	if shardKey == "" || shardKey == id {
		return fmt.Sprintf("row %q", id)
	}
	return fmt.Sprintf("row %q of shard key %q", id, shardKey)
}

func (e evaluator) checkTopics() (failure string) {
	for _, name := range e.before.active.TopicNames() {
		if e.before.isDroppingTopic(name) && e.hasRecords(e.before.active.Topics[name]) {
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
	for _, name := range lost.TableNames() {
		if id := lost.Tables[name]; kept.Tables[name] != id {
			s.discard(tablePrefix(id))
		}
	}
	for _, name := range lost.TopicNames() {
		if id := lost.Topics[name]; kept.Topics[name] != id {
			s.discard(segmentPrefix(id))
		}
	}
	return command.Outcome{}
}
