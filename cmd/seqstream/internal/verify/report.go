package verify

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"

	"example.com/seqstream/cmd/seqstream/internal/history"
)

// Report is the result of a run.
type Report struct {
	Seed     uint64            `json:"seed"`
	Seconds  float64           `json:"seconds"`
	Verdicts []history.Verdict `json:"verdicts"`
	// Operations and Faults are counts by kind. Untried says why a kind could not be made.
	Operations map[string]int    `json:"operations"`
	Faults     map[string]int    `json:"faults"`
	Untried    map[string]string `json:"untried"`
	Calm       Calm              `json:"calm"`
	// Writes and Consumers say how soon they moved again after a leader was killed.
	Writes    Outages `json:"writeOutages"`
	Consumers Outages `json:"consumerOutages"`

	history *history.History
}

// Calm is the time of full load before the first fault.
type Calm struct {
	Seconds   float64 `json:"seconds"`
	Mutations int     `json:"mutations"`
	Elections int     `json:"elections"`
}

// Outages are in seconds.
type Outages struct {
	Count  int     `json:"count"`
	Median float64 `json:"median"`
	P95    float64 `json:"p95"`
	Worst  float64 `json:"worst"`
}

func outagesOf(sorted []history.Time) Outages {
	if len(sorted) == 0 {
		return Outages{}
	}
	at := func(share float64) float64 { return sorted[int(math.Ceil(share*float64(len(sorted))))-1].Seconds() }
	return Outages{len(sorted), at(0.5), at(0.95), at(1)}
}

// complete judges only the incidents of a run whose logs could not be read back.
func (report *Report) complete(r *run, surveyed bool) {
	h := report.history
	report.Seconds, report.Faults = r.now().Seconds(), make(map[string]int)
	if surveyed {
		report.Verdicts = history.Check(h)
	} else {
		report.Verdicts = history.Check(&history.History{Faults: h.Faults, Incidents: h.Incidents})
	}
	report.Operations = map[string]int{
		"transactions and range reads": len(h.Transactions), "pages by cursor": len(h.Pages), "records produced": len(h.Produced),
		"commits streamed": len(h.Stream), "commits merged": len(h.Merged), "offsets read back": len(h.Positions),
	}
	for _, w := range h.Writes {
		report.Operations["mutations "+string(w.Outcome)]++
	}
	for _, reading := range h.Readings {
		report.Operations["records read by "+reading.Reader] += len(reading.Seen)
	}
	for _, f := range h.Faults {
		report.Faults[f.Kind]++
	}
	writes, consumers := h.Outages()
	report.Writes, report.Consumers = outagesOf(writes), outagesOf(consumers)
}

// Failed reports whether any guarantee was violated.
func (report *Report) Failed() bool {
	return slices.ContainsFunc(report.Verdicts, func(v history.Verdict) bool { return v.Violations > 0 })
}

// SaveHistory writes all that the clients saw, as gzipped JSON.
func (report *Report) SaveHistory(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	packed := gzip.NewWriter(file)
	return errors.Join(json.NewEncoder(packed).Encode(report.history), packed.Close(), file.Close())
}
