//go:build external

package integration

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

// survivor is the programs of one client that live through the kills.
type survivor struct {
	members []*driver
	// loner consumes without a group. It and producer are nil if the client lacks them.
	loner, producer *driver
	// pending holds the keys of the producer's batch in flight.
	pending, acknowledged []string
}

// TestEveryClientSurvivesKills keeps each node down until every client has
// caught up and committed without it.
func TestEveryClientSurvivesKills(t *testing.T) {
	installClients(t)
	c := startCluster(t, 3, changeSchema("rows"))
	topic := &changeTopic{cluster: c, name: "rows"}
	news, survivors, spared := topic.write(t, 3), make(map[string]*survivor), make(map[string]bool)
	for _, k := range kafkaClients {
		s := &survivor{members: []*driver{topic.join(t, k), topic.join(t, k)}}
		if k.has("groupless") {
			s.loner = topic.seek(t, k, 1)
		}
		if k.has("produce") {
			s.producer = c.drive(t, k, "produce", c.ordinaryTopic(t, k.name), k.acknowledged)
		}
		s.send("start")
		survivors[k.name], spared[topic.group(k)] = s, true
	}
	// A round ends with every offset committed, so the next may repeat none of its records.
	round := func(name string) {
		withEveryClient(t, name, func(t *testing.T, k kafkaClient) {
			s := survivors[k.name]
			if s.producer != nil {
				s.awaitRecovery(t, name)
				c.awaitProduced(t, k.name, s.acknowledged)
			}
			if s.loner != nil {
				expectRecords(t, news, exactlyOnce, s.loner)
			}
			topic.awaitCommits(t, k, s.members)
			awaitShares(t, s.members...)
			expectRecords(t, news, atLeastOnce, s.members...)
		})
		if t.Failed() {
			t.FailNow()
		}
	}
	round("start")

	// The first victim leads a partition. The others are whichever nodes
	// coordinate groups that have been spared the loss of their coordinator.
	for kill := 1; len(spared) > 0; kill++ {
		var coordinators kadm.FindCoordinatorResponses
		admin := kadm.NewClient(testcluster.Kafka(t, c.kafka))
		testkit.Eventually(t, func() error {
			coordinators = admin.FindGroupCoordinators(t.Context(), slices.Collect(maps.Keys(spared))...)
			return coordinators.Error()
		})
		name, victim := fmt.Sprint("kill_", kill), int(coordinators.Sorted()[0].NodeID)
		if kill == 1 {
			victim = c.leader(0)
		}
		maps.DeleteFunc(spared, func(group string, _ bool) bool { return int(coordinators[group].NodeID) == victim })

		// The clients are in the middle of these when the node dies.
		rows := topic.spread(t, 50)
		for _, s := range survivors {
			s.send(name)
		}
		c.kill(victim)
		news = topic.news(t, rows+topic.spread(t, 3))
		round(name)
		c.resume(victim)
		c.settle()
		c.awaitPreferredLeaders()
	}
}

func (s *survivor) send(prefix string) {
	if s.producer != nil {
		s.pending = producerKeys(prefix)
		s.producer.send(s.pending...)
	}
}

// awaitRecovery settles the batch in flight, and sends until another is
// acknowledged. Some clients give up before an election is over, which is fair as
// long as they say so.
func (s *survivor) awaitRecovery(t *testing.T, round string) {
	settle := func() error {
		if outcome := s.producer.outcome(t); outcome != "sent" {
			return errors.New(outcome)
		}
		s.acknowledged = append(s.acknowledged, s.pending...)
		return nil
	}
	if err := settle(); err != nil {
		t.Logf("%.300s", err)
	}
	attempts := 0
	testkit.Eventually(t, func() error {
		attempts++
		s.send(fmt.Sprint(round, "-again", attempts))
		return settle()
	})
}
