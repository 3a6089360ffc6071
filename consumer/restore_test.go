package consumer_test

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"example.com/seqstream/broker"
	"example.com/seqstream/client"
	"example.com/seqstream/consumer"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

// backUp returns a function that takes a cluster of one node back to now.
func backUp(t *testing.T, c *testcluster.Cluster) (restore func()) {
	var backup bytes.Buffer
	testkit.Check(t, c.Client.Backup(t.Context(), &backup))
	return func() {
		c.Wipe(1)
		testkit.Must(broker.Restore(t.Context(), &backup, *c.Config(1)))(t)
		c.Resume(1)
		c.Settle()
	}
}

// pausing is a Store that calls pause before each save.
type pausing struct {
	memory
	pause func(shard int)
}

func (p *pausing) Save(ctx context.Context, shard int, previous, next consumer.Position) error {
	p.pause(shard)
	return p.memory.Save(ctx, shard, previous, next)
}

func TestPageFromLostHistoryIsReadAgain(t *testing.T) {
	t.Parallel()
	kafka := testkit.Address(t) // only the restored node listens there, so no lost commit is fetched
	c := testcluster.Start(t, 1, tables, func(config *broker.Config) { config.AdvertiseKafka = kafka })
	note(t, c, "kept")
	restore := backUp(t, c)
	note(t, c, "lost")

	saves, pageRead, restored := 0, make(chan bool), make(chan bool)
	store := &pausing{memory{positions: map[int]string{0: "1 copy:began=1&id=&key=&table=notes", 1: "0", 2: "0", 3: "0"}}, func(shard int) {
		if shard != 0 {
			return
		}
		if saves++; saves == 2 {
			close(pageRead)
			<-restored
		}
	}}
	r := consume(t, c, consumer.Config{Store: store, Tables: []string{"notes"}}, nil)
	receive(t, pageRead)
	c.Config(1).Kafka = kafka
	restore()
	note(t, c, "new")
	close(restored)
	if got := ids(r.await(2)); got != "[[new] [kept new]]" {
		t.Errorf("got %s", got)
	}
}

func TestProjectionStopsAtAMarkerFromLostHistory(t *testing.T) {
	t.Parallel()
	source, target := testcluster.Start(t, 1, tables), testcluster.Start(t, 1, tables)
	project := func(name string) *running {
		return consume(t, source, consumer.Config{Group: name, Tables: []string{"notes"}}, consumer.Projection{
			Name: name, Markers: "markers",
			Keys:  func(change consumer.Change) ([]string, error) { return []string{change.ID}, nil },
			Apply: func(context.Context, *client.Tx, string, consumer.Commit) error { return nil },
		}.Handler(target.Client))
	}
	feed := func(name string, commits int) {
		r := project(name)
		r.await(commits)
		r.stop()
	}
	note(t, source, "kept")
	feed("behind", 1)
	restore := backUp(t, source)
	lost := note(t, source, "lost")
	feed("ahead", 2)
	restore()
	testkit.Must(source.Client.Write(t.Context(), "", client.Publish("alerts", client.Event[int]{Key: "unwanted"})))(t)
	note(t, source, "new")

	feed("behind", 1)
	if got, _ := errors.AsType[*consumer.LostError](project("ahead").end()); got == nil || got.Position.Seq != lost.Seq {
		t.Errorf("got %v, want commit %d to be lost", got, lost.Seq)
	}
}
