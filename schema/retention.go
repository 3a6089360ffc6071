package schema

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"

	"go.yaml.in/yaml/v4"
)

// Retention says how long change topics keep their records. What a table or an
// event topic leaves at zero, it takes from the schema.
type Retention struct {
	// Keep is how long a record is kept in any case. The default is 7 days.
	Keep Duration `json:"retention,omitzero"`
	// Max is the age by which a record is gone, whoever has yet to read it. A
	// table's also binds seqstream.changes and seqstream.commits, which repeat its rows.
	Max Duration `json:"maxRetention,omitzero"`
	// HoldBytes bounds what a partition keeps beyond Keep, for groups that have yet
	// to read it. The default is 16 GiB.
	HoldBytes Size `json:"holdBytes,omitzero"`
	// HoldFor is how long a group with no members still holds records. The default
	// is 14 days.
	HoldFor Duration `json:"holdFor,omitzero"`
	// OnOverrun is "fail", the default, to stop a Kafka client whose position has
	// been trimmed, or "reset" to leave it to its auto.offset.reset.
	OnOverrun string `json:"onOverrun,omitzero"`
}

var retentionKeys = []string{"retention", "maxRetention", "holdBytes", "holdFor", "onOverrun"}

// Duration is a time.Duration of whole seconds, spelt as in 90s, 30m, 12h or 7d.
type Duration time.Duration

// Forever is the Duration that is spelt "forever".
const Forever Duration = math.MaxInt64

// Size is a number of bytes, spelt as in 512MiB or 16GiB.
type Size int64

type unit struct {
	name string
	size int64
}

var (
	timeUnits = []unit{{"d", int64(24 * time.Hour)}, {"h", int64(time.Hour)}, {"m", int64(time.Minute)}, {"s", int64(time.Second)}}
	sizeUnits = []unit{{"TiB", 1 << 40}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"B", 1}}
	quantity  = regexp.MustCompile(`^(\d+) ?(\pL+)$`)
)

// spell uses the largest unit that fits, or else the last.
func spell(n int64, units []unit) string {
	for len(units) > 1 && n%units[0].size != 0 {
		units = units[1:]
	}
	return fmt.Sprint(n/units[0].size, units[0].name)
}

// measure returns 0 for anything but a positive number of one of the units.
func measure(text string, units []unit) int64 {
	parts := quantity.FindStringSubmatch(text)
	for _, u := range units {
		if parts != nil && parts[2] == u.name {
			if n, err := strconv.ParseInt(parts[1], 10, 64); err == nil && n < math.MaxInt64/u.size {
				return n * u.size
			}
		}
	}
	return 0
}

func (d Duration) String() string {
	switch d {
	case 0:
		return ""
	case Forever:
		return "forever"
	}
	return spell(int64(d), timeUnits)
}

// MarshalText writes the duration as a schema file spells it.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (s Size) String() string {
	if s == 0 {
		return ""
	}
	return spell(int64(s), sizeUnits)
}

// MarshalText writes the size as a schema file spells it.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (d *decoder) retention(where path, key string, node *yaml.Node, into *Retention) {
	switch where = where.at(key); key {
	case "retention":
		into.Keep = d.duration(where, node)
	case "maxRetention":
		into.Max = d.duration(where, node)
	case "holdFor":
		into.HoldFor = d.duration(where, node)
	case "holdBytes":
		if into.HoldBytes = Size(measure(node.Value, sizeUnits)); into.HoldBytes == 0 {
			d.add(where, "expected a size in B, KiB, MiB, GiB or TiB, as in 16GiB")
		}
	default:
		if into.OnOverrun = node.Value; node.Value == "" {
			d.add(where, "expected fail or reset")
		}
	}
}

func (d *decoder) duration(where path, node *yaml.Node) Duration {
	if node.Value == Forever.String() {
		return Forever
	}
	parsed := Duration(measure(node.Value, timeUnits))
	if parsed == 0 {
		d.add(where, "expected forever, or a time in s, m, h or d, as in 7d")
	}
	return parsed
}

func (p *problems) checkRetention(where path, r Retention) {
	for _, d := range []Duration{r.Keep, r.Max, r.HoldFor} {
		if d < 0 || d != Forever && d%Duration(time.Second) != 0 {
			p.add(where, "a time is a positive number of whole seconds, not %s", time.Duration(d))
		}
	}
	if r.Max > 0 && r.Keep > r.Max {
		p.add(where.at("maxRetention"), "it is shorter than the retention, %s", r.Keep)
	}
	if r.OnOverrun != "" && r.OnOverrun != "fail" && r.OnOverrun != "reset" {
		p.add(where.at("onOverrun"), "expected fail or reset")
	}
}

func (d *differ) retention(where path, old, now Retention) {
	const trims = "a lower value can delete records at once"
	alter(d, where.at("retention"), old.Keep, now.Keep, trims)
	alter(d, where.at("maxRetention"), old.Max, now.Max, trims+", read or not")
	alter(d, where.at("holdBytes"), old.HoldBytes, now.HoldBytes, trims+", read or not")
	alter(d, where.at("holdFor"), old.HoldFor, now.HoldFor, trims+", read or not")
	alter(d, where.at("onOverrun"), old.OnOverrun, now.OnOverrun, "")
}
