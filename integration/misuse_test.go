//go:build external && linux

package integration

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/batch/batchtest"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

// misuse is the clients that TestOverload's node has to bear. Each load runs until
// its context ends, and reports what it did.
type misuse struct {
	t           *testing.T
	http, kafka string
	// These count the batches that were acknowledged, that got 429, and that had no answer.
	served, refused, unknown atomic.Int64
	throttled                throttles
}

const floodMutations = 500

var (
	// floodBatch counts itself, and inserts rows of about 250 bytes.
	floodBatch = sync.OnceValue(func() string {
		mutations := []string{`{"shardKey":"counter","ops":[{"op":"upsert","table":"flood","id":"batches","doc":{"key":"counter"},"inc":{"n":1}}]}`}
		for i := 1; i < floodMutations; i++ {
			mutations = append(mutations, fmt.Sprintf(`{"ops":[{"op":"insert","table":"flood","doc":{"key":"k%d","pad":"%0230d"}}]}`, i, i))
		}
		return `{"mutations":[` + strings.Join(mutations, ",") + `]}`
	})
	floodTransport = &http.Transport{MaxIdleConnsPerHost: 1000}
)

// writeBatch reports whether the batch was served.
func (m *misuse) writeBatch() (served bool) {
	req, _ := http.NewRequestWithContext(testkit.Context(m.t), http.MethodPost, "http://"+m.http+"/v1/mutations/batch", strings.NewReader(floodBatch()))
	resp, err := floodTransport.RoundTrip(req)
	if err != nil {
		m.unknown.Add(1)
		return false
	}
	defer resp.Body.Close()
	switch reply, err := io.ReadAll(resp.Body); {
	case err != nil, resp.StatusCode == http.StatusOK && strings.Contains(string(reply), `"outcome_unknown"`):
		m.unknown.Add(1)
	case resp.StatusCode == http.StatusOK && !strings.Contains(string(reply), `"error"`):
		m.served.Add(1)
		return true
	case resp.StatusCode != http.StatusTooManyRequests || resp.Header.Get("Retry-After") == "":
		m.t.Errorf("a batch got %s: %.300s", resp.Status, reply)
	default:
		m.refused.Add(1)
	}
	return false
}

// together repeats step in so many goroutines.
func together(ctx context.Context, goroutines int, step func(goroutine int)) {
	var all sync.WaitGroup
	for i := range goroutines {
		all.Go(func() {
			for ctx.Err() == nil {
				step(i)
			}
		})
	}
	all.Wait()
}

// writeInTurns finds how many batches a second the node can serve.
func (m *misuse) writeInTurns(ctx context.Context) (rate float64, report string) {
	began, before := time.Now(), m.served.Load()
	together(ctx, 16, func(int) { m.writeBatch() })
	rate = float64(m.served.Load()-before) / time.Since(began).Seconds()
	return rate, fmt.Sprintf("16 writers were served %.0f mutations/s", rate*floodMutations)
}

// writeAtRate sends batches by the clock, whatever becomes of the earlier ones.
func (m *misuse) writeAtRate(ctx context.Context, rate float64) string {
	var requests sync.WaitGroup
	began, offered, before, lost := time.Now(), 0, m.served.Load(), m.unknown.Load()
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		for ; float64(offered) < rate*time.Since(began).Seconds(); offered++ {
			requests.Go(func() { m.writeBatch() })
		}
	}
	perSecond, servedInTime := floodMutations/time.Since(began).Seconds(), m.served.Load()-before
	requests.Wait()
	lost = m.unknown.Load() - lost
	return fmt.Sprintf("offered %.0f mutations/s and served %.0f; of %d batches, %d got 429 and %d no answer",
		float64(offered)*perSecond, float64(servedInTime)*perSecond, offered, int64(offered)-(m.served.Load()-before)-lost, lost)
}

// throttles counts the responses that told a producer to pause.
type throttles struct{ atomic.Int64 }

func (t *throttles) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) { t.Add(1) }

func (m *misuse) produce(ctx context.Context) string {
	var produced atomic.Int64
	producers, value := make([]*kgo.Client, 32), make([]byte, 500<<10)
	for i := range producers {
		producers[i] = testcluster.Kafka(m.t, []string{m.kafka}, kgo.WithHooks(&m.throttled), kgo.ProducerBatchCompression(kgo.NoCompression()))
		defer producers[i].Close()
	}
	together(ctx, len(producers), func(i int) {
		if err := producers[i].ProduceSync(testkit.Context(m.t), &kgo.Record{Topic: "flood", Value: value}).FirstErr(); err != nil {
			m.t.Errorf("a producer was handed an error: %v", err)
		}
		produced.Add(1)
	})
	return fmt.Sprintf("%d producers wrote %d records of 500 KiB, and were throttled %d times", len(producers), produced.Load(), m.throttled.Load())
}

// probe asks on a new connection each time, as an orchestrator does.
func (m *misuse) probe(ctx context.Context) string {
	var took []time.Duration
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
			began := time.Now()
			if reply := exchange(m.http, "GET "+path+" HTTP/1.1\r\nHost: localhost\r\n\r\n"); !strings.HasPrefix(reply, "HTTP/1.1 200") {
				m.t.Errorf("%s gave %.200q", path, reply)
			}
			took = append(took, time.Since(began))
		}
	}
	slices.Sort(took)
	return fmt.Sprintf("%d probes and scrapes took %s", len(took), spread(took))
}

// open sends text on a new connection, for as long as the node takes it.
func open(ctx context.Context, address, text string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = socket.Close() })
		_, _ = io.WriteString(socket, text)
	}
	return socket, err
}

// exchange returns the start of the answer to text, which is empty if the node hangs up.
func exchange(address, text string) string {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	socket, err := open(ctx, address, text)
	if err != nil {
		return err.Error()
	}
	reply := make([]byte, 1000)
	n, _ := socket.Read(reply)
	return string(reply[:n])
}

func httpRequest(route string, claimed int, body string) string {
	return fmt.Sprintf("%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", route, claimed, body)
}

func whole(route, body string) string { return httpRequest(route, len(body), body) }

func kafkaRequest(req kmsg.Request) string {
	return string(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1))
}

// leaveIdle opens so many connections on each port, which make one request and stay.
func (m *misuse) leaveIdle(connections int) {
	for range connections {
		testkit.Must(open(m.t.Context(), m.http, whole("GET /healthz", "")))(m.t)
		testkit.Must(open(m.t.Context(), m.kafka, kafkaRequest(new(kmsg.ApiVersionsRequest))))(m.t)
	}
}

// abandon keeps opening connections that send their text, and then do nothing more.
func (m *misuse) abandon(ctx context.Context, each int, toHTTP, toKafka string) {
	var opening sync.WaitGroup
	for range each {
		opening.Go(func() { _, _ = open(ctx, m.http, toHTTP) })
		opening.Go(func() { _, _ = open(ctx, m.kafka, toKafka) })
		time.Sleep(phaseLength / 2 / time.Duration(each))
	}
	opening.Wait()
	<-ctx.Done()
}

func (m *misuse) stopReading(ctx context.Context) string {
	const clients = 300
	fetch := &kmsg.FetchRequest{Version: 11, MaxBytes: 1 << 30, SessionEpoch: -1, Topics: []kmsg.FetchRequestTopic{{Topic: "large"}}}
	for i := range int32(4) {
		fetch.Topics[0].Partitions = append(fetch.Topics[0].Partitions, kmsg.FetchRequestTopicPartition{Partition: i, CurrentLeaderEpoch: -1, PartitionMaxBytes: 1 << 30})
	}
	m.abandon(ctx, clients, whole("POST /v1/query", `{"table":"large"}`), strings.Repeat(kafkaRequest(fetch), 5))
	return fmt.Sprintf("%d clients on each port asked for all that they could, and read none of it", clients)
}

func (m *misuse) stopSending(ctx context.Context) string {
	const clients = 30
	most := strings.Repeat("\x00", limits.RequestBytes-1)
	m.abandon(ctx, clients, httpRequest("POST /v1/mutations", limits.RequestBytes, most), string(kbin.AppendInt32(nil, limits.RequestBytes))+most)
	return fmt.Sprintf("%d clients on each port sent all but the last byte of 32 MiB", clients)
}

var nonsense = sync.OnceValues(func() (toHTTP, toKafka []string) {
	bomb := []byte(batchtest.Gzipped(string(batchtest.Sent(batch.Producer{}, batch.Record{Value: strings.Repeat("x", 40<<20)}))))
	var tagged kmsg.JoinGroupRequestProtocol
	tagged.UnknownTags.Set(9, nil)
	unsets := `{"op":"patch","table":"large","id":"x","unset":[` + strings.Repeat(`"",`, limits.UnsetFields-1) + `""]},`
	return []string{
			"\x16\x03\x01 no HTTP\r\n\r\n",
			"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX: " + strings.Repeat("x", 1<<20) + "\r\n\r\n",
			httpRequest("POST /v1/mutations", 1<<40, "{"),
			whole("POST /v1/mutations", `{"ops":[{"doc":`+strings.Repeat("[", 30<<20)),
			whole("POST /v1/mutations", `{"ops":[`+strings.Repeat(unsets, 1000)+`null]}`),
			whole("POST /v1/mutations/batch", `{"mutations":[`+strings.Repeat("0,", 15<<20)+`0]}`),
			whole("POST /v1/query", `{"table":"large","where":{"a":{"in":[`+strings.Repeat("0,", 1<<20-100)+`0]}}}`),
			whole("PUT /v1/schema", "tables: ["+strings.Repeat("a,", 500_000)+"]"),
		}, []string{
			"GET / HTTP/1.1\r\n\r\n",
			"\x00\x00\x00\x0e\x00\x03\x00\x01\x00\x00\x00\x01\xff\xff\x7f\xff\xff\xff",
			kafkaRequest(&kmsg.MetadataRequest{Version: 1, Topics: make([]kmsg.MetadataRequestTopic, 2<<20)}),
			kafkaRequest(&kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, 1_000_000)}),
			kafkaRequest(&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, limits.KafkaEntries)}),
			kafkaRequest(&kmsg.JoinGroupRequest{Version: 9, Protocols: slices.Repeat([]kmsg.JoinGroupRequestProtocol{tagged}, 600_000)}),
			kafkaRequest(&kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: make([]kmsg.ProduceRequestTopic, 2<<20)}),
			kafkaRequest(&kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: []kmsg.ProduceRequestTopic{
				{Topic: "flood", Partitions: slices.Repeat([]kmsg.ProduceRequestTopicPartition{{Records: bomb}}, 100)},
			}}),
		}
})

func (m *misuse) sendNonsense(ctx context.Context) string {
	var sent atomic.Int64
	toHTTP, toKafka := nonsense()
	together(ctx, 2*(len(toHTTP)+len(toKafka)), func(goroutine int) {
		if i := goroutine / 2; i >= len(toHTTP) {
			exchange(m.kafka, toKafka[i-len(toHTTP)])
		} else if reply := exchange(m.http, toHTTP[i]); reply != "" && !strings.HasPrefix(reply, "HTTP/1.1 4") {
			m.t.Errorf("%.60q gave %.200q", toHTTP[i], reply)
		}
		sent.Add(1)
		time.Sleep(100 * time.Millisecond)
	})
	return fmt.Sprintf("%d requests were oversized or malformed", sent.Load())
}
