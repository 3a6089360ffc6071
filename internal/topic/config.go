package topic

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/suggest"
)

// Setting is one of a topic's configs. Apply reads some of them, so a default
// never changes.
type Setting struct {
	Default string
	Type    kmsg.ConfigType
	check   func(string) error
}

const (
	cleanupPolicy = "cleanup.policy"
	retentionMs   = "retention.ms"

	week    = "604800000"
	forever = "9223372036854775807"
)

// Settings lists every config that a topic takes.
var Settings = map[string]Setting{
	cleanupPolicy:               {"delete", kmsg.ConfigTypeList, checkPolicy},
	retentionMs:                 whole(week, -1),
	"retention.bytes":           whole("-1", -1),
	"segment.bytes":             small("67108864", 14),
	"segment.ms":                whole(week, 1),
	"max.message.bytes":         small("1048588", 0),
	"message.timestamp.type":    oneOf("CreateTime", "LogAppendTime"),
	"min.compaction.lag.ms":     whole("0", 0),
	"max.compaction.lag.ms":     whole(forever, 1),
	"delete.retention.ms":       whole("86400000", 0),
	"min.cleanable.dirty.ratio": {"0.5", kmsg.ConfigTypeDouble, checkRatio},

	// Programs set these as a matter of course. They change nothing here: a write
	// is always synced on a majority, and a batch is stored as it was sent.
	"min.insync.replicas":             small("1", 1),
	"unclean.leader.election.enable":  flag(),
	"preallocate":                     flag(),
	"compression.type":                oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
	"flush.messages":                  whole(forever, 1),
	"flush.ms":                        whole(forever, 0),
	"file.delete.delay.ms":            whole("60000", 0),
	"index.interval.bytes":            small("4096", 0),
	"segment.index.bytes":             small("10485760", 4),
	"segment.jitter.ms":               whole("0", 0),
	"message.timestamp.before.max.ms": whole(forever, 0),
	"message.timestamp.after.max.ms":  whole(forever, 0),
}

func whole(fallback string, least int64) Setting {
	return Setting{fallback, kmsg.ConfigTypeLong, between(least, math.MaxInt64)}
}

func small(fallback string, least int64) Setting {
	return Setting{fallback, kmsg.ConfigTypeInt, between(least, math.MaxInt32)}
}

func between(least, most int64) func(string) error {
	return func(value string) error {
		if n, err := strconv.ParseInt(value, 10, 64); err != nil || n < least || n > most {
			return fmt.Errorf("a whole number from %d to %d", least, most)
		}
		return nil
	}
}

func oneOf(choices ...string) Setting {
	return Setting{choices[0], kmsg.ConfigTypeString, func(value string) error {
		if !slices.Contains(choices, value) {
			return errors.New(strings.Join(choices, " or "))
		}
		return nil
	}}
}

func flag() Setting { return Setting{"false", kmsg.ConfigTypeBoolean, oneOf("false", "true").check} }

func checkRatio(value string) error {
	if ratio, err := strconv.ParseFloat(value, 64); err != nil || !(ratio >= 0 && ratio <= 1) {
		return errors.New("a number from 0 to 1")
	}
	return nil
}

func checkPolicy(value string) error {
	if slices.ContainsFunc(listOf(value), func(item string) bool { return item != "delete" && item != "compact" }) {
		return errors.New("delete, compact, or both with a comma")
	}
	return nil
}

func listOf(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
}

func checkConfig(name, value string) error {
	setting, known := Settings[name]
	if !known {
		return fmt.Errorf("a topic has no config %.80q%s", name, suggest.Closest(name, slices.Sorted(maps.Keys(Settings))))
	}
	if err := setting.check(value); err != nil || len(value) > 64 {
		return fmt.Errorf("%s must be %w, not %.40q", name, cmp.Or(err, errors.New("shorter")), value)
	}
	return nil
}

// Config returns the value of a setting.
func (t *Topic) Config(name string) string {
	if value, set := t.Configs[name]; set {
		return value
	}
	return Settings[name].Default
}

// Number returns the value of a setting that is a whole number.
func (t *Topic) Number(name string) int64 {
	n, _ := strconv.ParseInt(t.Config(name), 10, 64) // it was checked when it was set
	return n
}

// Compacts reports whether the topic keeps only each key's latest record.
func (t *Topic) Compacts() bool { return strings.Contains(t.Config(cleanupPolicy), "compact") }

// Expires reports whether retention applies to the topic.
func (t *Topic) Expires() bool { return strings.Contains(t.Config(cleanupPolicy), "delete") }
