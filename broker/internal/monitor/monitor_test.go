package monitor

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"example.com/seqstream/broker/internal/cluster"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/testkit"
)

func wantLines(t *testing.T, registry *prometheus.Registry, lines ...string) (page string) {
	t.Helper()
	var text strings.Builder
	for _, family := range testkit.Must(registry.Gather())(t) {
		testkit.Must(expfmt.MetricFamilyToText(&text, family))(t)
	}
	for _, line := range lines {
		if !strings.Contains(text.String(), "\nseqstream_"+line+"\n") {
			t.Errorf("there is no %s", line)
		}
	}
	return text.String()
}

func frame(words ...uint32) []byte {
	out := binary.BigEndian.AppendUint32(nil, uint32(4*len(words)))
	for _, word := range words {
		out = binary.BigEndian.AppendUint32(out, word)
	}
	return out
}

// trickle is a socket that gives its bytes a few at a time.
type trickle struct {
	net.Conn
	left []byte
	step int
}

func (s *trickle) Read(p []byte) (int, error) {
	if len(s.left) == 0 {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), s.step)], s.left)
	s.left = s.left[n:]
	return n, nil
}

func (*trickle) Write(p []byte) (int, error) { return len(p), nil }

func TestKafkaFramesAreCountedHoweverTheyAreCut(t *testing.T) {
	const produce, fetch, nonsense = 0 << 16, 1 << 16, 9999 << 16
	unacknowledged := slices.Repeat(frame(produce, 1, 0), 2*maxUnanswered)
	stream := slices.Concat(unacknowledged, frame(), frame(fetch), frame(nonsense, 2), frame(fetch, 3, 0, 0), []byte("GET / HTTP/1.1\r\n"))
	for _, step := range []int{1, 3, 5, 13, len(stream)} {
		t.Run(strconv.Itoa(step), func(t *testing.T) {
			registry := prometheus.NewRegistry()
			conn := &kafkaConn{Conn: &trickle{left: stream, step: step}, traffic: new(newKafkaTraffic(registry))}
			if got := testkit.Must(io.ReadAll(conn))(t); !slices.Equal(got, stream) || len(conn.unanswered) > maxUnanswered {
				t.Errorf("read %d of %d bytes, and remembers %d requests", len(got), len(stream), len(conn.unanswered))
			}
			for piece := range slices.Chunk(frame(3, 0, 0, 0, 0), step) {
				testkit.Must(conn.Write(piece))(t)
			}
			wantLines(t, registry,
				`kafka_requests_total{api="Produce"} 2048`, `kafka_received_bytes_total{api="Produce"} 32768`, `kafka_sent_bytes_total{api="Produce"} 0`,
				`kafka_requests_total{api="Fetch"} 1`, `kafka_received_bytes_total{api="Fetch"} 20`, `kafka_sent_bytes_total{api="Fetch"} 24`,
				`kafka_request_seconds_count{api="Fetch"} 1`, `kafka_requests_total{api="Unknown"} 1`)
		})
	}
}

func TestTooManyGroupsLeaveOutTheBestOff(t *testing.T) {
	var lags []cluster.Lag
	var holds []api.Hold
	for i := range maxLags + 2 {
		lags = append(lags, cluster.Lag{Group: fmt.Sprint("g", i), Topic: "t", Records: int64(i)})
	}
	for i := range maxHolds {
		holds = append(holds, api.Hold{Group: fmt.Sprint("g", i), Topic: "t", State: "clear"})
	}
	holds = append(holds, api.Hold{Group: "z", Topic: "t", State: "overrun"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(groupLags(func() []cluster.Lag { return lags }), groupHolds(func() []api.Hold { return holds }))
	page := wantLines(t, registry, `group_series_omitted{kind="lag"} 2`, `group_lag_records{group="g2",topic="t"} 2`,
		`group_series_omitted{kind="hold"} 1`, `group_overrun{group="z",shard="0",topic="t"} 1`)
	if n := strings.Count(page, "\nseqstream_group_lag_records"); n != maxLags {
		t.Errorf("there are %d lags", n)
	}
}

func TestACostlyReadingIsReusedForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := 0
		read := paced(func() int {
			time.Sleep(time.Second)
			reads++
			return reads
		})
		got := []int{read(), read()}
		time.Sleep(11 * time.Second)
		if got = append(got, read()); !slices.Equal(got, []int{1, 1, 2}) {
			t.Error(got)
		}
	})
}
