//go:build external

package integration

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

// The worker makes its own three topics, with their default settings.
const connectProperties = `
bootstrap.servers=%s
listeners=http://%s
group.id=workers
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
offset.flush.interval.ms=200
plugin.discovery=service_load
`

// A sink keeps its offsets in a consumer group, and a source in the worker's own
// topic. So a file source feeds the sink too, beside a change topic.
func TestApacheConnect(t *testing.T) {
	a, dir, rest := startApache(t, "connect", salesSchema), t.TempDir(), connectAPI{t, testkit.Address(t)}
	properties, input, output := filepath.Join(dir, "worker.properties"), filepath.Join(dir, "input"), filepath.Join(dir, "output")
	testkit.Check(t, os.WriteFile(properties, fmt.Appendf(nil, connectProperties, a.brokers, rest.address), 0o600))
	worker := func() (stop func()) {
		return a.background(io.Discard, "org.apache.kafka.connect.cli.ConnectDistributed", properties)
	}
	notes, sales := "", generateSales(200)
	write := func(from, to int) {
		a.cli(strings.Join(sales[from:to], ""), "put")
		for i := from; i < to; i++ {
			notes += fmt.Sprintln("note", i)
		}
		testkit.Check(t, os.WriteFile(input, []byte(notes), 0o600))
	}
	// The sink flushes its file before it commits, so the offsets say when to look.
	checkOutput := func() {
		t.Helper()
		want := slices.Collect(strings.Lines(notes))
		for _, record := range slices.Concat(testcluster.Read(t, a.kafka, "invoices")...) {
			want = append(want, string(record.Value)+"\n")
		}
		rest.awaitOffsets("source", "position", len(notes))
		rest.awaitOffsets("sink", "kafka_offset", len(want))
		got := slices.Sorted(strings.Lines(string(testkit.Must(os.ReadFile(output))(t))))
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Fatalf("the sink wrote %d lines, which are not the %d records, once each:\n%s", len(got), len(want), got)
		}
	}

	write(0, 100)
	stop := worker()
	rest.configure("source", fmt.Sprintf(`{"connector.class": "FileStreamSource", "file": %q, "topic": "notes",
		"topic.creation.default.partitions": 2, "topic.creation.default.replication.factor": -1}`, input))
	rest.awaitOffsets("source", "position", len(notes)) // or the sink would not see the topic for five minutes
	rest.configure("sink", fmt.Sprintf(`{"connector.class": "FileStreamSink", "file": %q, "topics": "invoices,notes"}`, output))
	checkOutput()
	stop()

	// The new worker is told nothing, and the nodes know only what was on their disks.
	a.kill(1, 2, 3)
	for id := 1; id <= 3; id++ {
		a.resume(id)
	}
	a.settle()
	write(100, 200)
	stop = worker()
	checkOutput()
	stop()
}

// connectAPI is a worker's REST API, which refuses calls while it starts or rebalances.
type connectAPI struct {
	tb      testing.TB
	address string
}

func (c connectAPI) call(method, path, body string) (string, error) {
	req := testkit.Must(http.NewRequestWithContext(testkit.Context(c.tb), method, "http://"+c.address+"/connectors/"+path, strings.NewReader(body)))(c.tb)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		return "", fmt.Errorf("%s %s: %s", method, path, reply)
	}
	return string(reply), err
}

func (c connectAPI) configure(connector, config string) {
	c.tb.Helper()
	testkit.Eventually(c.tb, func() error {
		_, err := c.call(http.MethodPut, connector+"/config", config)
		return err
	})
}

// awaitOffsets waits until a field of the connector's stored offsets adds up to want.
func (c connectAPI) awaitOffsets(connector, field string, want int) {
	c.tb.Helper()
	testkit.Eventually(c.tb, func() error {
		reply, err := c.call(http.MethodGet, connector+"/offsets", "")
		sum := 0
		for _, offset := range gjson.Get(reply, "offsets.#.offset."+field).Array() {
			sum += int(offset.Int())
		}
		if err == nil && sum != want {
			return fmt.Errorf("the offsets of the %s add up to %d, not %d: %s", connector, sum, want, reply)
		}
		return err
	})
}
