//go:build external && linux

package integration

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

var overloadNodes = flag.Int("overload-nodes", 1, "how many nodes TestOverload has; all its load goes to the first")

const (
	capMiB         = 2048
	overloadSchema = `{tables: {rows: {shardBy: key, commitOrdered: true, appendOnly: true}, flood: {shardBy: key}, large: {}}}`
	phaseLength    = 12 * time.Second
)

// TestOverload keeps one well-behaved client at work on a node of 2 GiB, through
// phases of misuse and of overload.
func TestOverload(t *testing.T) {
	c := startCluster(t, *overloadNodes, overloadSchema)
	kafka := testcluster.Kafka(t, c.kafka, kgo.ProducerBatchCompression(kgo.NoCompression()))
	peaks, elections := capMemory(t, c.nodes[0]), c.metric(`shard_leader_changes_total`)
	testkit.Must(kadm.NewClient(kafka).CreateTopics(t.Context(), 4, -1, nil, "large", "flood"))(t)
	for i := range 64 {
		testkit.Check(t, kafka.ProduceSync(t.Context(), &kgo.Record{Topic: "large", Key: []byte{byte(i)}, Value: make([]byte, 900<<10)}).FirstErr())
		testkit.Must(c.Write(t.Context(), "", client.Table[padded]("large").Insert(rowID(i), pad(200<<10))))(t)
	}
	m, until := &misuse{t: t, http: c.http[0], kafka: c.kafka[0]}, c.follow()
	var acks []ack
	phase := func(name string, length time.Duration, loads ...func(context.Context) string) time.Duration {
		ctx, cancel := context.WithTimeout(t.Context(), length)
		defer cancel()
		var running sync.WaitGroup
		for _, load := range loads {
			running.Go(func() { t.Logf("%s: %s", name, load(ctx)) })
		}
		defer running.Wait()
		written, delivered := c.behave(ctx, &acks, until)
		t.Logf("%s: the good client made %d writes; to commit %s; to consume %s", name, len(written), spread(written), spread(delivered))
		return written[len(written)/2]
	}

	before := phase("before", phaseLength/4)
	var rate float64
	phase("capacity", phaseLength/2, func(ctx context.Context) (report string) {
		rate, report = m.writeInTurns(ctx)
		return report
	})
	if rate == 0 {
		t.Fatal("the node served no batch, so there is no rate to exceed")
	}
	fivefold := func(ctx context.Context) string { return m.writeAtRate(ctx, 5*rate) }
	m.leaveIdle(2000)
	nonsense() // takes a while to make
	phase("misuse", phaseLength, m.sendNonsense, m.stopReading, m.stopSending)
	phase("flood", phaseLength, fivefold, m.probe)
	// With everything at once, the node is too slow to lead, and the others may rightly take over.
	if now := c.metric(`shard_leader_changes_total`); now != elections {
		t.Errorf("there were %.0f elections", now-elections)
	}
	phase("all", phaseLength, fivefold, m.probe, m.sendNonsense, m.stopReading, m.stopSending, m.produce)
	// The bound is loose, and only tells a queue that has drained from one that has not.
	if after := phase("after", phaseLength/4); after > 10*before+50*time.Millisecond {
		t.Errorf("the median write took %v before, and takes %v after", before, after)
	}

	if refused, throttled := m.refused.Load(), m.throttled.Load(); refused == 0 || throttled == 0 {
		t.Errorf("%d batches got 429 and producers were throttled %d times; an overload must bring both", refused, throttled)
	}
	history{acks, until(len(acks))}.check(t)
	_, counter := testcluster.Send(t, "GET", c.http[0], "/v1/tables/flood/docs/batches?shardKey=counter", "")
	if counted, served, unknown := gjson.Get(counter, "n").Int(), m.served.Load(), m.unknown.Load(); counted < served || counted > served+unknown {
		t.Errorf("%d batches have committed, but %d were acknowledged and %d had no answer", counted, served, unknown)
	}
	t.Logf("the first node saw %.0f changes of leader", c.metric(`shard_leader_changes_total`)-elections)
	t.Logf("the node refused %.0f requests, reclaimed %.0f holds and evicted %.0f connections; %s",
		c.metric("pool_refused_total"), c.metric("pool_reclaimed_total"), c.metric("port_evicted_total"), peaks())
}

// behave writes a row, waits until the consumer has it, and pauses. It returns the sorted
// times to the acknowledgement and to the record. Any failure fails the test.
func (c *cluster) behave(ctx context.Context, acks *[]ack, until func(int) *feed) (written, delivered []time.Duration) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		began, key, id := time.Now(), fmt.Sprint("k", len(*acks)%100), rowID(len(*acks))
		commit := testkit.Must(c.Write(testkit.Context(c.tb), key, rows.Insert(id, client.Fields{"key": key})))(c.tb)
		*acks, written = append(*acks, ack{commit, []string{key + "/" + id}}), append(written, time.Since(began))
		until(len(*acks))
		delivered = append(delivered, time.Since(began))
	}
	slices.Sort(written)
	slices.Sort(delivered)
	return written, delivered
}

func spread(sorted []time.Duration) string {
	at := func(percent int) time.Duration {
		return sorted[(len(sorted)-1)*percent/100].Round(100 * time.Microsecond)
	}
	return fmt.Sprintf("p50 %v, p99 %v, max %v", at(50), at(99), at(100))
}

// metric sums the first node's series of that name.
func (c *cluster) metric(name string) (sum float64) {
	_, page := testcluster.Send(c.tb, "GET", c.http[0], "/metrics", "")
	for _, match := range regexp.MustCompile(`(?m)^seqstream_`+name+`\{.*\} (.*)$`).FindAllStringSubmatch(page, -1) {
		sum += testkit.Must(strconv.ParseFloat(match[1], 64))(c.tb)
	}
	return sum
}

// capMemory has the kernel kill the node at the cap, where it may. In any case, peaks
// fails the test if the node has been past it.
func capMemory(t *testing.T, n *node) (peaks func() string) {
	capped := "a cgroup held it to 2 GiB"
	if err := confine(t, n.process.Process.Pid); err != nil {
		capped = fmt.Sprintf("it had no cgroup (%v)", err)
	}
	var anonymous float64
	ctx, stop := context.WithCancel(t.Context())
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			status, _ := os.ReadFile(fmt.Sprint("/proc/", n.process.Process.Pid, "/status")) // its death fails the clients
			var kib float64
			_, rest, _ := strings.Cut(string(status), "RssAnon:")
			_, _ = fmt.Sscan(rest, &kib)
			anonymous = max(anonymous, kib/1024)
		}
	})
	return func() string {
		stop()
		sampler.Wait()
		resident := memory(t, n.process, "VmHWM")
		if resident > capMiB {
			t.Error("the node went past its cap")
		}
		return fmt.Sprintf("it peaked at %.0f MiB resident and %.0f MiB anonymous, and %s", resident, anonymous, capped)
	}
}

// confine moves a process into a new memory cgroup below the test's own, until the test ends.
func confine(t *testing.T, pid int) error {
	own := string(testkit.Must(os.ReadFile("/proc/self/cgroup"))(t))
	root, limit, path := "/sys/fs/cgroup/memory", "memory.limit_in_bytes", regexp.MustCompile(`(?m):memory:(.*)$`).FindStringSubmatch(own)
	if path == nil {
		root, limit, path = "/sys/fs/cgroup", "memory.max", regexp.MustCompile(`(?m)^0::(.*)$|\z`).FindStringSubmatch(own)
	}
	dir := filepath.Join(root, path[1], fmt.Sprint("seqstream-test-", pid))
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	t.Cleanup(func() { testkit.Eventually(t, func() error { return os.Remove(dir) }) }) // once the node has gone
	if err := os.WriteFile(filepath.Join(dir, limit), fmt.Append(nil, capMiB<<20), 0); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "cgroup.procs"), fmt.Append(nil, pid), 0)
}
