package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/seqstream/internal/testkit"
)

// answerAt is a node that started at one second, and has committed n mutations by
// another. Half of them took up to 2 ms, and the rest up to 4.
func answerAt(t *testing.T, node int, started, second int64, n int) answer {
	page := fmt.Sprintf(`# TYPE process_start_time_seconds gauge
process_start_time_seconds %d
# TYPE seqstream_mutations_total counter
seqstream_mutations_total{result="committed"} %d
# TYPE seqstream_mutation_request_seconds histogram
seqstream_mutation_request_seconds_bucket{le="0.002"} %d
seqstream_mutation_request_seconds_bucket{le="0.004"} %[2]d
seqstream_mutation_request_seconds_bucket{le="+Inf"} %[2]d
`, started, n, n/2)
	return answer{node: node, scrape: testkit.Must(parseScrape(time.Unix(second, 0), strings.NewReader(page)))(t)}
}

func TestTopRatesSurviveGapsAndRestarts(t *testing.T) {
	down := answer{node: 2, err: errors.New("refused")}
	var m sampler
	for i, round := range []struct {
		answers []answer
		want    string
	}{
		{[]answer{answerAt(t, 1, 0, 10, 1000), down}, "0 - -"},
		{[]answer{answerAt(t, 1, 0, 12, 1200), answerAt(t, 2, 0, 12, 5000)}, "100 2.0 ms 4.0 ms"},
		{[]answer{answerAt(t, 1, 0, 14, 1200), down}, "0 - -"},
		{[]answer{answerAt(t, 1, 0, 16, 1200), answerAt(t, 2, 0, 16, 5400)}, "100 2.0 ms 4.0 ms"},
		{[]answer{answerAt(t, 1, 17, 18, 40), answerAt(t, 2, 17, 18, 6000)}, "3,020 2.0 ms 4.0 ms"},
	} {
		s := m.next(time.Unix(0, 0), round.answers)
		if got := amount(s.Mutations) + " " + milliseconds(orNaN(s.P50)) + " " + milliseconds(orNaN(s.P99)); got != round.want {
			t.Errorf("round %d gives %s, not %s", i, got, round.want)
		}
	}
}

func troubledView() *topView {
	v := new(topView)
	for i, leader := range []int{1, 1, 1, 0, 2} {
		s := sample{Time: time.Unix(0, 0).UTC(), Cluster: "C", traffic: traffic{Mutations: float64(1000 * i)}}
		s.Nodes = []nodeSample{{ID: 1, Ready: true, traffic: s.traffic}, {ID: 2, Error: "refused\x1b[2J"}}
		for id := range 40 {
			s.Shards = append(s.Shards, shardSample{ID: id, Leader: leader, Replicas: 3, Available: 3 - id/39})
		}
		s.Groups = []groupSample{{"\x1b]0;title\a\n", "t", int64(i)}, {strings.Repeat("請求", 100), "t", 0}}
		v.add(s)
	}
	return v
}

func TestTopFitsAnyScreen(t *testing.T) {
	v := troubledView()
	for _, width := range []int{1, 2, 10, 39, 52, 80, 500} {
		for _, height := range []int{1, 2, 5, 24, 100} {
			lines := v.draw(width, height)
			for _, line := range lines {
				if textWidth(line) > width || len(lines) > height || printable(line) != line {
					t.Fatalf("a screen of %d by %d has %d lines, and %q", width, height, len(lines), line)
				}
			}
		}
	}
}

func TestTopShowsTroubleFirst(t *testing.T) {
	screen := strings.Join(strings.Fields(strings.Join(troubledView().draw(100, 24), " ¶ ")), " ")
	for _, want := range []string{"is NOT healthy", "mutations/s 4,000 ▃▅▆█ peak 4,000", "¶ 2 down refused", "more ¶ 39 2/3 2 11!2 "} {
		if !strings.Contains(screen, want) {
			t.Errorf("there is no %q in %s", want, screen)
		}
	}
}
