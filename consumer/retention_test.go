package consumer_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"example.com/seqstream/client"
	"example.com/seqstream/consumer"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/seq"
)

// awaitTrim waits for shard 0 of a topic to start at an offset.
func awaitTrim(t *testing.T, c *testcluster.Cluster, topic string, offset seq.Seq) {
	t.Helper()
	testkit.Eventually(t, func() error {
		kafka := testcluster.Kafka(t, c.Kafka)
		defer kafka.Close()
		starts, err := kadm.NewClient(kafka).ListStartOffsets(t.Context(), topic)
		if start, _ := starts.Lookup(topic, 0); err != nil || start.Offset != int64(offset) {
			return fmt.Errorf("%s starts at %d (%w)", topic, start.Offset, errors.Join(err, start.Err))
		}
		return nil
	})
}

func wantHold(t *testing.T, c *testcluster.Cluster, state, metric string) {
	t.Helper()
	if holds := testkit.Must(c.Client.Holds(t.Context(), "billing"))(t); len(holds) != 4 || holds[0].State != state {
		t.Errorf("the holds are %+v", holds)
	}
	testkit.Eventually(t, func() error {
		_, metrics := testcluster.Send(t, "GET", c.HTTP[c.Leader(0)-1], "/metrics", "")
		return map[bool]error{false: errors.New("no " + metric)}[strings.Contains(metrics, metric)]
	})
}

func TestGroupHoldsItsCommitsUntilItIsOverrun(t *testing.T) {
	t.Parallel()
	c, config := testcluster.Start(t, 3, tables), consumer.Config{Group: "billing"}
	if seq.ShardOf(config.Group, 4) == 0 {
		t.Fatal("the group must live on another shard than its records")
	}
	note(t, c, "read")
	r := consume(t, c, config, nil)
	r.await(1)
	r.stop()
	unread := note(t, c, "unread")
	c.Apply(tables + "retention: 1s")
	c.Restart()
	awaitTrim(t, c, "notes", unread.Seq) // which no group reads
	wantHold(t, c, "holding", `seqstream_group_hold_limit_bytes{group="billing",shard="0",topic="seqstream.changes"} 1.7179869184e+10`)
	r = consume(t, c, config, nil)
	if got := ids(r.await(1)); got != "[[unread]]" {
		t.Error(got)
	}
	awaitTrim(t, c, "seqstream.changes", unread.Seq)
	r.stop()

	lost := note(t, c, "lost")
	c.Apply(tables + "retention: 1s\nholdFor: 1s")
	awaitTrim(t, c, "seqstream.changes", lost.Seq)
	wantHold(t, c, "overrun", `seqstream_group_overrun{group="billing",shard="0",topic="seqstream.changes"} 1`)
	for _, setting := range []string{"", "onOverrun: reset"} {
		c.Apply(tables + setting)
		note(t, c, "later")
		r = consume(t, c, config, nil)
		if gap, ok := errors.AsType[*consumer.LostError](r.end()); !ok || gap.Position.Seq != unread.Seq || !errors.Is(gap, client.ErrCursorLost) || len(r.commits) > 0 {
			t.Errorf("with %q it got %s, and %v", setting, ids(r.commits), gap)
		}
	}
}

func TestIdleTableHoldsBackNothing(t *testing.T) {
	t.Parallel()
	c, placed := testcluster.Start(t, 1, tables+"retention: 1s"), make(chan struct{})
	consume(t, c, consumer.Config{Group: "g", Tables: []string{"sales"}, OnConsistent: func() { close(placed) }}, nil)
	receive(t, placed)
	awaitTrim(t, c, "seqstream.changes", note(t, c, "a", "b").Seq)
}

func TestPositionFromAnotherClusterIsLost(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, tables)
	for _, position := range []string{"7", "7 copy:began=7&id=&key=&table=notes"} {
		for _, merge := range []bool{false, position == "7"} {
			err := consume(t, c, consumer.Config{Merge: merge, Store: &memory{positions: map[int]string{0: position}}}, nil).end()
			if !errors.Is(err, client.ErrCursorLost) {
				t.Errorf("%s gave %v", position, err)
			}
		}
	}
}
