package deploy

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/seq"
)

const (
	alerts    = "prometheus/alerts.yml"
	dashboard = "grafana/seqstream.json"
	manual    = "../docs/monitoring.md"
)

// matches returns what the pattern's group matches in a text.
func matches(pattern, text string) map[string]bool {
	found := make(map[string]bool)
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found[match[1]] = true
	}
	return found
}

func read(t *testing.T, path string) string { return string(testkit.Must(os.ReadFile(path))(t)) }

// busyCluster has three nodes, and a group that is behind by 2 records of a change
// topic and by 5 of an ordinary one.
func busyCluster(t *testing.T) *testcluster.Cluster {
	c := testcluster.Start(t, 3, "tables: {notes: {commitOrdered: true, softDelete: true}}")
	ctx, kafka := testkit.Context(t), testcluster.Kafka(t, c.Kafka, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for range 3 {
		testkit.Must(c.Client.Write(ctx, "", client.Table[struct{}]("notes").Insert("", struct{}{})))(t)
	}
	admin := kadm.NewClient(kafka)
	testkit.Must(admin.CreateTopic(ctx, 2, -1, nil, "jobs"))(t)
	for i := range 8 {
		testkit.Check(t, kafka.ProduceSync(ctx, &kgo.Record{Topic: "jobs", Partition: int32(i % 2)}).FirstErr())
	}
	var offsets kadm.Offsets
	offsets.AddOffset("notes", 0, 1, -1)
	offsets.AddOffset("jobs", 0, 1, -1)
	offsets.AddOffset("jobs", 1, 2, -1)
	testkit.Check(t, admin.CommitAllOffsets(ctx, "billing", offsets))
	return c
}

func scrape(t *testing.T, addresses ...string) (pages string) {
	for _, address := range addresses {
		_, page := testcluster.Send(t, http.MethodGet, address, "/metrics", "")
		pages += page
	}
	return pages
}

// await waits until the nodes' pages have a line for each pattern.
func await(t *testing.T, addresses []string, patterns ...string) {
	t.Helper()
	testkit.Eventually(t, func() (err error) {
		pages := scrape(t, addresses...)
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)^seqstream_" + pattern + "$").MatchString(pages) {
				err = errors.Join(err, errors.New("no "+pattern))
			}
		}
		return err
	})
}

func TestFilesNameTheMetricsThatAreServed(t *testing.T) {
	t.Parallel()
	c := busyCluster(t)
	named := `\b((?:seqstream|process|go)_[a-z_]*[a-z])\b`
	if runtime.GOOS != "linux" {
		named = `\b(seqstream_[a-z_]*[a-z])\b`
	}
	testkit.Eventually(t, func() (err error) {
		pages := scrape(t, c.HTTP...)
		served, families := matches(`(?m)^(\w+)`, pages), matches(`# TYPE (seqstream_\w+)`, pages)
		for _, path := range []string{alerts, dashboard} {
			for name := range matches(named, read(t, path)) {
				if !served[name] {
					err = errors.Join(err, fmt.Errorf("%s names %s, which no node serves", path, name))
				}
			}
		}
		documented := matches("`(seqstream_\\w+)`", read(t, manual))
		for name := range families {
			if !documented[name] {
				err = errors.Join(err, fmt.Errorf("%s lacks %s", manual, name))
			}
		}
		for name := range documented {
			if !families[name] {
				err = errors.Join(err, fmt.Errorf("%s names %s, which no node serves", manual, name))
			}
		}
		return err
	})
}

func TestEveryAlertHasARunbookAndATest(t *testing.T) {
	names := matches(`alert: (\w+)`, read(t, alerts))
	if len(names) == 0 {
		t.Fatal("there are no alerts")
	}
	for name := range names {
		for path, want := range map[string]string{manual: "`" + name + "`", "prometheus/alerts_test.yml": "alertname: " + name + "\n"} {
			if !strings.Contains(read(t, path), want) {
				t.Errorf("%s lacks %s", path, name)
			}
		}
	}
}

func TestMetricsFollowAClusterAsItFails(t *testing.T) {
	t.Parallel()
	c := busyCluster(t)
	lags := []string{`group_lag_records{group="billing",topic="notes"} 2`, `group_lag_records{group="billing",topic="jobs"} 5`}
	await(t, c.HTTP, lags...)
	testcluster.Send(t, http.MethodGet, c.HTTP[0], "/v1/tables/notes/docs/missing", "")
	testcluster.Send(t, "BREW", c.HTTP[0], "/coffee", "")
	await(t, c.HTTP,
		`http_requests_total{code="404",route="GET /v1/tables/{table}/docs/{id...}"} 1`, `http_requests_total{code="404",route="other"} 1`,
		`kafka_produced_records_total [1-9]\d*`, `kafka_request_seconds_count{api="OffsetCommit"} [1-9]`, `kafka_connections [1-9]`,
		`shard_replicas_available{shard="0"} 3`, `shard_follower_lag_entries{peer="\d",shard="0"} 0`, `data_bytes{part="topics"} [1-9].*`)

	first := c.Leader(0)
	second, last := first%3+1, c.HTTP[(first+1)%3:][:1]
	c.Stop(first)
	await(t, last, fmt.Sprintf(`peer_up{peer="%d"} 0`, first), `shard_leader_changes_total{shard="0"} [1-9]`,
		`shard_has_leader{shard="0"} 1`, `shard_replicas_available{shard="0"} 2`, `shard_replicas{shard="0"} 3`)

	c.Stop(second)
	await(t, last, append(lags, `ready 0`, `shard_has_leader{shard="0"} 0`, `shard_replicas_available{shard="0"} 1`)...)
}

func TestHoldsAndLagsOutliveAnotherShard(t *testing.T) {
	t.Parallel()
	c, ctx := testcluster.Start(t, 5, ""), testkit.Context(t)
	shards := testkit.Must(c.Client.Cluster(ctx))(t).Shards
	const group = "billing"
	own := shards[seq.ShardOf(group, len(shards))]
	stopped := pairToStop(t, shards, own)
	var running, kafka []string
	for i := range c.HTTP {
		if slices.Contains(stopped, i+1) {
			c.Stop(i + 1)
		} else {
			running, kafka = append(running, c.HTTP[i]), append(kafka, c.Kafka[i])
		}
	}
	var offsets kadm.Offsets
	offsets.AddOffset("seqstream.changes", int32(own.ID), 0, -1)
	admin := kadm.NewClient(testcluster.Kafka(t, kafka))
	testkit.Eventually(t, func() error { return admin.CommitAllOffsets(ctx, group, offsets) })
	await(t, running, `shard_has_leader{shard="\d"} 0`, `group_lag_records{group="billing",.*} 0`, `group_overrun{group="billing",.*} 0`)
}

// pairToStop returns two nodes that are a majority of some shard, but not of spared.
func pairToStop(t *testing.T, shards []client.Shard, spared client.Shard) []int {
	for _, s := range shards {
		for i, a := range s.Replicas {
			for _, b := range s.Replicas[:i] {
				if !slices.Contains(spared.Replicas, a) || !slices.Contains(spared.Replicas, b) {
					return []int{a, b}
				}
			}
		}
	}
	t.Fatal("every shard is on the same nodes")
	return nil
}
