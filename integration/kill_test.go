package integration

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

func TestLeaderKilledUnderLoad(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, loadSchema)
	consumed := c.follow()
	l := c.startLoad(32, 100)
	for shard := range 2 {
		l.advance(200)
		leader := c.leader(shard)
		c.kill(leader)
		l.advance(200)
		c.resume(leader)
		c.settle()
	}
	c.kill(1, 2, 3)
	for id := 1; id <= 3; id++ {
		c.resume(id)
	}
	l.advance(200)

	acks, records := l.stop()
	live := consumed(records)
	history{acks, live}.check(t)
	if afterwards := c.read(); !live.equal(afterwards) || live.size() != records {
		t.Errorf("%d records were acknowledged, %d were read live, and %d afterwards, or at other offsets", records, live.size(), afterwards.size())
	}
	testcluster.Agree(t, c.http)
	t.Logf("%d mutations, %d records", len(acks), records)
}

func TestNodeThatMissedTheLogGetsASnapshot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, loadSchema)
	c.kill(3)
	// A shard keeps at most 32 MiB of log, and drops half of it then.
	var acks []ack
	for i := range 48 {
		id := fmt.Sprint("large", i)
		commit := testkit.Must(c.Write(t.Context(), "a", rows.Insert(id, client.Fields{"key": "a", "pad": strings.Repeat("x", 1000<<10)})))(t)
		acks = append(acks, ack{commit, []string{"a/" + id}})
	}
	for _, n := range c.nodes[:2] {
		n.await(t, "truncated the Raft log")
	}
	l := c.startLoad(8, 100)
	c.resume(3)
	c.nodes[2].await(t, "installed a snapshot")
	c.settle()
	c.kill(1) // so that nothing commits without node 3
	l.advance(50)
	c.resume(1)
	c.settle()

	more, _ := l.stop()
	history{append(acks, more...), c.read()}.check(t)
	testcluster.Agree(t, c.http)
}

func TestFrozenNodesHoldUpNoRequest(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, loadSchema)
	l := c.startLoad(4, 10)
	l.advance(20)
	first := c.leader(0)
	c.signal(first, syscall.SIGSTOP)
	l.advance(20)
	c.signal(first, syscall.SIGCONT)
	c.settle()
	acks, _ := l.stop()

	// With a majority frozen, no new leader ends the wait for the old one.
	leader := c.leader(0)
	follower, survivor := leader%3+1, (leader+1)%3+1
	c.signal(leader, syscall.SIGSTOP)
	c.signal(follower, syscall.SIGSTOP)
	if status, reply := testcluster.Send(t, http.MethodGet, c.http[survivor-1], "/v1/tables/rows/docs/1?shardKey=a", ""); status != http.StatusServiceUnavailable {
		t.Errorf("got %d %s", status, reply)
	}
	c.signal(leader, syscall.SIGCONT)
	c.signal(follower, syscall.SIGCONT)
	history{acks, c.read()}.check(t)
}
