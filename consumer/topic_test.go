package consumer_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"example.com/seqstream/client"
	"example.com/seqstream/consumer"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/schema"
)

// noteAndAlert makes a commit whose _commitSeq is no offset in the topic of notes.
func noteAndAlert(t *testing.T, c *testcluster.Cluster, ops ...client.Op) client.Commit {
	t.Helper()
	return testkit.Must(c.Client.Write(t.Context(), "", append(ops, client.Publish("alerts", client.Event[int]{Key: "k"}))...))(t)
}

func expectStop(t *testing.T, r *running, words string) error {
	t.Helper()
	err := r.end()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want it to say %q", err, words)
	}
	return err
}

func TestOwnTopicGivesWholeCommitsAndResumes(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, tables)
	noteAndAlert(t, c, notes.Insert("a", nil), notes.Insert("b", nil))
	second := noteAndAlert(t, c, notes.Delete("a"))
	configs := []consumer.Config{{Topic: "notes", Group: "g"}, {Topic: "notes", Store: new(memory)}}
	for _, config := range configs {
		r := consume(t, c, config, nil)
		r.await(2)
		if got := r.stop(); ids(got) != "[[a b] [a]]" || got[1].Seq != second.Seq || got[1].Changes[0].Op != consumer.Delete {
			t.Errorf("got %+v", got)
		}
	}
	noteAndAlert(t, c, notes.Insert("c", nil), notes.Insert("d", nil))
	for _, config := range configs {
		if got := ids(consume(t, c, config, nil).await(1)); got != "[[c d]]" {
			t.Errorf("after a restart, got %s", got)
		}
	}
	if got := consume(t, c, consumer.Config{Topic: "alerts"}, nil).await(3); got[1].Seq != second.Seq {
		t.Errorf("the events are %+v", got)
	}
}

func TestPositionsDoNotCrossBetweenTopics(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, tables)
	noteAndAlert(t, c, notes.Insert("a", nil))
	ofChanges, ofNotes := new(memory), new(memory)
	for _, config := range []consumer.Config{{Group: "g", Store: ofChanges}, {Topic: "notes", Group: "own", Store: ofNotes}} {
		r := consume(t, c, config, nil)
		r.await(1)
		r.stop()
	}
	for words, config := range map[string]consumer.Config{
		"another topic than notes":                   {Topic: "notes", Store: ofChanges},
		"another topic than seqstream.changes":       {Store: ofNotes},
		"take another Group":                         {Topic: "notes", Group: "g"},
		`in "notes" and none in "seqstream.changes"`: {Tables: []string{"notes"}, Group: "own", From: consumer.FromLatest},
		"FromLatest would skip":                      {Topic: "notes", Group: "new", From: consumer.FromLatest},
		"not both":                                   {Topic: "notes", Tables: []string{"notes"}},
		"in place of Topic":                          {Topic: "notes", From: consumer.FromSnapshot},
		`did you mean "notes"`:                       {Topic: "notse"},
	} {
		_ = expectStop(t, consume(t, c, config, nil), words)
	}

	live := consume(t, c, consumer.Config{Topic: "notes"}, nil)
	live.await(1)
	testkit.Must(c.Client.ApplySchema(t.Context(), schema.Schema{}, client.ApplyOptions{Force: true}))(t)
	c.Apply(`tables: {notes: {commitOrdered: true}, latest: {commitOrdered: true, compact: true}}`)
	note(t, c, "x")
	note(t, c, "y")
	_ = expectStop(t, consume(t, c, consumer.Config{Topic: "notes", Store: ofNotes}, nil), "that was dropped")
	if got := ids(consume(t, c, consumer.Config{Topic: "notes", Group: "own"}, nil).await(2)); got != "[[x] [y]]" {
		t.Errorf("a group of the dropped table got %s of the new one", got)
	}
	_ = expectStop(t, consume(t, c, consumer.Config{Topic: "latest"}, nil), "is compacted")
	if err := live.end(); err == nil || ids(live.commits) != "[[a]]" {
		t.Errorf("a consumer of the dropped table got %s, and %v", ids(live.commits), err)
	}
}

func TestOwnTopicAcrossARestore(t *testing.T) {
	t.Parallel()
	source, target := testcluster.Start(t, 1, tables), testcluster.Start(t, 1, tables)
	project := func(name string) *running {
		return consume(t, source, consumer.Config{Group: name, Topic: "notes"}, consumer.Projection{
			Name: name, Markers: "markers",
			Keys:  func(consumer.Change) ([]string, error) { return []string{"key"}, nil },
			Apply: func(context.Context, *client.Tx, string, consumer.Commit) error { return nil },
		}.Handler(target.Client))
	}
	feed := func(name string, commits int) string {
		r := project(name)
		r.await(commits)
		return ids(r.stop())
	}
	noteAndAlert(t, source, notes.Insert("kept", nil))
	feed("behind", 1)
	restore := backUp(t, source)
	noteAndAlert(t, source, notes.Insert("lost", nil))
	feed("ahead", 2)
	restore()
	note(t, source, "new")
	if got, err := feed("behind", 1), project("ahead").end(); got != "[[new]]" || !errors.Is(err, client.ErrCursorLost) {
		t.Errorf("behind the gap, got %s; in it, %v", got, err)
	}
}
