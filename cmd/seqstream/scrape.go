package main

import (
	"context"
	"fmt"
	"io"
	"iter"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/link"
)

// scrape is one node's metrics at one moment. The zero value has none.
type scrape struct {
	at       time.Time
	families map[string]*dto.MetricFamily
}

// scraper reads any node's metrics, with a client's TLS settings and credentials.
type scraper struct {
	link.Link
	http *http.Client
}

func newScraper(c *client.Client) scraper {
	l := link.Of(c)
	return scraper{l, &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: l.TLS}}}
}

func (s scraper) scrape(ctx context.Context, address string) (scrape, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL(address)+"/metrics", nil)
	if err != nil {
		return scrape{}, err
	}
	s.Authorize(req)
	at := time.Now() // counters are read first, whatever the rest waits for
	resp, err := s.http.Do(req)
	if err != nil {
		return scrape{}, err
	}
	defer resp.Body.Close()
	page := io.LimitReader(resp.Body, limits.RequestBytes)
	var failure api.Failure
	switch {
	case resp.StatusCode == http.StatusOK:
		return parseScrape(at, page)
	case json.UnmarshalRead(page, &failure) == nil && failure.Error != nil:
		return scrape{}, &client.Error{Code: client.Code(failure.Error.Code), Message: failure.Error.Message}
	}
	return scrape{}, fmt.Errorf("%s answers %s", req.URL, resp.Status)
}

func parseScrape(at time.Time, page io.Reader) (scrape, error) {
	families, err := new(expfmt.TextParser).TextToMetricFamilies(page)
	if err != nil {
		return scrape{}, err
	}
	return scrape{at, families}, nil
}

// each yields the labels and the value of each series of a counter or a gauge.
func (s scrape) each(name string) iter.Seq2[map[string]string, float64] {
	return func(yield func(map[string]string, float64) bool) {
		for _, m := range s.families[name].GetMetric() {
			labels := make(map[string]string)
			for _, label := range m.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			if !yield(labels, m.GetCounter().GetValue()+m.GetGauge().GetValue()) {
				return
			}
		}
	}
}

func (s scrape) sum(name string) float64 { return s.sumExcept(name, "") }

// sumExcept leaves out the series in which a label has one of some values.
func (s scrape) sumExcept(name, label string, values ...string) (sum float64) {
	for labels, value := range s.each(name) {
		if !slices.Contains(values, labels[label]) {
			sum += value
		}
	}
	return sum
}

// interval is two scrapes of one node.
type interval struct{ from, to scrape }

// between counts from zero if the node has restarted, and sees no change in a node
// that it has not seen before.
func between(from, to scrape) interval {
	const started, requests = "process_start_time_seconds", "seqstream_http_requests_total"
	switch {
	case from.at.IsZero():
		from = to
	case math.Abs(to.sum(started)-from.sum(started)) > 1, to.sum(requests) < from.sum(requests):
		from.families = nil
	}
	return interval{from, to}
}

// rate is a counter's growth in a second, without the series that sumExcept leaves out.
func (i interval) rate(name, label string, except ...string) float64 {
	return perSecond(i.to.sumExcept(name, label, except...)-i.from.sumExcept(name, label, except...), i.to.at.Sub(i.from.at))
}

func perSecond(growth float64, over time.Duration) float64 {
	if growth <= 0 || over <= 0 {
		return 0
	}
	return math.Round(growth/over.Seconds()*10) / 10
}

// histogram gives the number of observations up to each bound, in seconds.
type histogram map[float64]float64

// add counts what a node observed in an interval.
func (h histogram) add(i interval, name string) {
	for sign, s := range map[float64]scrape{1: i.to, -1: i.from} {
		for _, m := range s.families[name].GetMetric() {
			for _, bucket := range m.GetHistogram().GetBucket() {
				h[bucket.GetUpperBound()] += sign * float64(bucket.GetCumulativeCount())
			}
		}
	}
}

// millis estimates a quantile as Prometheus does. It is nil if nothing was observed.
func (h histogram) millis(quantile float64) *float64 {
	rank := quantile * h[math.Inf(1)]
	if rank <= 0 {
		return nil
	}
	var seconds, below float64
	for _, bound := range slices.Sorted(maps.Keys(h)) {
		if math.IsInf(bound, 1) {
			break
		}
		if h[bound] >= rank {
			seconds += (bound - seconds) * (rank - below) / (h[bound] - below)
			break
		}
		seconds, below = bound, h[bound]
	}
	return new(math.Round(seconds*1e6) / 1e3)
}
