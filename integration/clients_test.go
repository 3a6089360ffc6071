//go:build external

package integration

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"example.com/seqstream/internal/testkit"
)

var (
	schemaFile    = flag.String("schema", "", "schema `FILE` for TestEveryClientReadsTheSameRecords")
	mutationsFile = flag.String("mutations", "", "JSON Lines `FILE` of inserts with idempotency keys, for the same test")
)

func javaClassPath(tb testing.TB) string {
	listing := filepath.Join(tb.TempDir(), "classpath")
	run(tb, "", "mvn", "--quiet", "--batch-mode", "--file", "testdata/pom.xml", "dependency:build-classpath", "-Dmdep.outputFile="+listing)
	return string(testkit.Must(os.ReadFile(listing))(tb))
}

// followWithEveryClient is follow for each client that is to be tested.
func (c *cluster) followWithEveryClient() map[string]func(records int) *feed {
	const topic = "seqstream.changes"
	brokers := strings.Join(c.kafka, ",")
	return map[string]func(int) *feed{
		"franz-go": c.follow(),
		"kcat":     c.followWith("kcat", "-C", "-u", "-q", "-E", "-b", brokers, "-t", topic, "-o", "beginning", "-f", `record\t%p\t%o\t%k\t%h\t%s\n`),
		"Java":     c.followWith("java", "-cp", javaClassPath(c.tb), "testdata/Consume.java", brokers, topic),
	}
}

// followWith starts a program that prints a line for each record.
func (c *cluster) followWith(program string, args ...string) func(records int) *feed {
	var output testkit.Buffer
	start(c.tb, &output, testkit.Transcript(c.tb, program), program, args...)
	return func(records int) *feed {
		return awaitFeed(c.tb, records, func() *feed {
			f := new(feed)
			for line := range strings.Lines(output.String()) {
				if line, whole := strings.CutSuffix(line, "\n"); whole {
					f.addLine(strings.Split(line, "\t"))
				}
			}
			return f
		})
	}
}

func (f *feed) addLine(fields []string) {
	shard, _ := strconv.ParseInt(fields[1], 10, 32)
	offset, _ := strconv.ParseInt(fields[2], 10, 64)
	f.add(int32(shard), offset, fields[3], fields[5], func(name string) string {
		_, after, _ := strings.Cut(","+fields[4], ","+name+"=")
		value, _, _ := strings.Cut(after, ",")
		return value
	})
}

func sampleMutations() string {
	var lines strings.Builder
	for i := range 400 {
		ops := make([]string, 1+i%12)
		for row := range ops {
			ops[row] = fmt.Sprintf(`{"op":"insert","table":"rows","doc":{"key":"k%d","city":"São Paulo","at":{"$commitTs":true}}}`, i%59)
		}
		fmt.Fprintf(&lines, `{"idempotencyKey":"m%d","ops":[%s]}`+"\n", i, strings.Join(ops, ","))
	}
	return lines.String()
}

func TestEveryClientReadsTheSameRecords(t *testing.T) {
	schemaText, mutations := loadSchema, sampleMutations()
	if *schemaFile != "" {
		schemaText, mutations = string(testkit.Must(os.ReadFile(*schemaFile))(t)), string(testkit.Must(os.ReadFile(*mutationsFile))(t))
	}
	c, lines, records := startCluster(t, 3, schemaText), strings.Count(mutations, "\n"), strings.Count(mutations, `"op":"insert"`)
	for _, want := range []string{"%d committed, 0 already committed, 0 failed\n", "0 committed, %d already committed, 0 failed\n"} {
		if got := c.cli(mutations, "put"); got != fmt.Sprintf(want, lines) {
			t.Fatalf("put printed %q", got)
		}
	}
	stored := c.read()
	history{feed: stored}.check(t)
	for name, consumed := range c.followWithEveryClient() {
		got := consumed(records)
		if t.Logf("%s read %d records", name, got.size()); got.size() != records || !got.equal(stored) {
			t.Errorf("%s did not read the %d records that were written", name, records)
		}
	}
}

func TestEveryClientFollowsThroughLeaderKills(t *testing.T) {
	c := startCluster(t, 3, loadSchema)
	consumers, l := c.followWithEveryClient(), c.startLoad(2, 10)
	for _, consumed := range consumers {
		consumed(1)
	}
	for shard := range 3 {
		leader := c.leader(shard)
		c.kill(leader)
		l.advance(50)
		c.resume(leader)
		c.settle()
	}
	acks, records := l.stop()
	for name, consumed := range consumers {
		got := consumed(records)
		t.Run(name, func(t *testing.T) { history{acks, got}.check(t) })
	}
}
