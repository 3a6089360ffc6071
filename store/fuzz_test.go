package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/batch/batchtest"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/schema"
)

const fuzzedSchema = `commitsTopic: true
events: {e: {}}
tables:
  r: {commitOrdered: true, softDelete: true, debezium: true, indexes: {i: [a], u: {fields: [b.c], unique: true}}}
  s: {shardBy: k, commitOrdered: true, fields: {k: string, a: number?}}
`

// populated returns a replica whose checkpoint has some of everything.
func populated(f *testing.F) *replica {
	r := newReplica(f)
	r.applySchema(fuzzedSchema)
	r.must(unsharded(op(command.Insert, "r", "1", `{"a":1,"b":{"c":"x"}}`), op(command.Insert, "r", "2", `{"a":1.0}`), op(command.Insert, "r", "3", `{"a":"7"}`)))
	r.must(unsharded(op(command.Delete, "r", "3", ""), op(command.Publish, "e", "k", `1`)))
	once := sharded("k", op(command.Insert, "s", "1", `{"k":"k"}`))
	once.IdempotencyKey = "once"
	r.must(once)
	r.must(produce(r.editTopic(topic.Create), batch.Producer{ID: 1}, batch.Record{Key: "k", Value: "v"}))
	testkit.Check(f, r.Checkpoint())
	return r
}

// rewound is the shard as a crash leaves it, which costs far less than a new store.
func (r *replica) rewound(t *testing.T) *replica {
	testkit.Check(t, r.Retire(errors.New("rewound")))
	r.Shard = testkit.Must(r.db.OpenShard(0))(t)
	if int(r.Durable().Index) != len(r.log) {
		t.Fatal("an earlier input wrote a checkpoint")
	}
	return &replica{Shard: r.Shard, tb: t, log: slices.Clip(r.log), now: r.now}
}

// maxFuzzedBytes keeps an input from filling a layer.
const maxFuzzedBytes = 8 << 10

// checkReadable reads every row and record, and requires that a checkpoint could be made.
func (r *replica) checkReadable() {
	r.checkIndexes()
	testkit.Must(r.state.encode())(r.tb)
	for id := range r.logs {
		for _, record := range r.records(id, r.start(id)) {
			if r.state.topics.ByID[id.Topic] == nil && record.Value != nil {
				testkit.Must(document.Normalize(record.Value))(r.tb)
			}
		}
	}
}

// FuzzSchemaChange writes a document before, during and after a change of schema.
func FuzzSchemaChange(f *testing.F) {
	f.Add(fuzzedSchema+"  n: {}", `{"a":[1]}`, false)
	f.Add("tables: {r: {commitOrdered: true, indexes: {u: {fields: [a], unique: true}}}}", `{"a":2}`, true)
	f.Add("tables: {r: {commitOrdered: true, compact: true, debezium: {schema: true}, fields: {a: commitTs?, b: {optional: {object: {c: bytes}}}}, indexes: {i: [a, _deletedAt]}},"+
		" s: {shardBy: k, commitOrdered: true, fields: {k: int64}, debezium: {schema: true}}}", `{"a":{"$commitTs":true}}`, true)
	base := populated(f)
	f.Fuzz(func(t *testing.T, text, raw string, force bool) {
		parsed, badSchema := schema.Parse([]byte(text))
		doc, badDoc := document.Normalize([]byte(raw))
		if badSchema != nil || badDoc != nil || !document.IsObject(document.Resolve(doc, "0")) || len(text+raw) > maxFuzzedBytes ||
			slices.ContainsFunc(slices.Collect(maps.Keys(maps.Collect(document.Members(document.Resolve(doc, "0"))))), document.IsSystem) {
			return
		}
		r := base.rewound(t)
		before := r.Status()
		next := testkit.Must(before.Catalog.Next(parsed, before.Change.LastID))(t)
		encoded := testkit.Must(next.Encode())(t)
		if again := testkit.Must(testkit.Must(catalog.Decode(encoded))(t).Encode())(t); again != encoded {
			t.Fatalf("%s came back as %s", encoded, again)
		}
		write := func(id string) {
			r.commit(unsharded(op(command.Upsert, "r", id, doc)), unsharded(op(command.Patch, "r", "1", doc)), unsharded(op(command.Purge, "r", "2", "")),
				sharded("k", op(command.Patch, "s", "1", doc)), sharded("k", op(command.Republish, "s", "1", "")))
		}
		write("before")
		if refusal := r.commit(&command.Prepare{Attempt: before.Change.Attempt + 1, Catalog: encoded, Force: force})[0].Err; refusal != nil {
			t.Fatal(refusal)
		}
		write("during")
		if failure := r.finishSchema(); (failure == "") != (r.Status().Catalog.Version > before.Catalog.Version) {
			t.Fatalf("the verdict was %q, and the version is %d", failure, r.Status().Catalog.Version)
		}
		write("after")
		r.sweepAll(0)
		r.checkReadable()
	})
}

// FuzzPartition runs a script on an ordinary topic. The first byte of each line says
// what the rest is: a batch, a config, an offset to trim to, or the hours to wait
// before a cleaning.
func FuzzPartition(f *testing.F) {
	sent := func(from batch.Producer, records ...batch.Record) string {
		return "b" + string(batchtest.Sent(from, records...))
	}
	first := sent(batch.Producer{ID: 2}, batch.Record{Key: "a", TimeMillis: 1<<63 - 1}, batch.Record{Key: "k", NullValue: true, TimeMillis: -1 << 63}, batch.Record{Key: "a", TimeMillis: 5})
	second := "b" + batchtest.Gzipped(sent(batch.Producer{}, batch.Record{Key: "b", TimeMillis: 9}, batch.Record{Key: "b", Value: "v", TimeMillis: 7})[1:])
	for _, script := range [][]string{
		{"csegment.bytes=14", first, first, second, "ccleanup.policy=compact", second, "w\x01", "t\x03", "w\xff"},
		{"cmessage.timestamp.type=LogAppendTime", first, "csegment.ms=1", "w\x01", second, "cretention.bytes=1", "w\x01", "t\xff", second},
	} {
		f.Add(strings.Join(script, lineBreak))
	}
	base := populated(f)
	f.Fuzz(func(t *testing.T, script string) {
		if len(script) > maxFuzzedBytes {
			return
		}
		r := base.rewound(t)
		log := command.Log{Topic: r.Status().Topics.IDs()[0]}
		appended := r.records(log, 0)
		for line := range strings.SplitSeq(script, lineBreak) {
			switch rest := line[min(1, len(line)):]; {
			case rest == "":
			case line[0] == 'b':
				appended = append(appended, r.tryProduce(log, []byte(rest))...)
			case line[0] == 'c':
				r.tryConfig(rest)
			case line[0] == 't':
				r.must(&command.Trim{Log: log, Offset: int64(rest[0])})
			default:
				r.wait(time.Duration(rest[0]) * time.Hour)
				r.clean()
			}
		}
		r.checkPartition(log, appended)
	})
}

const lineBreak = "\n\n\n"

// tryProduce mends the batch's length and checksum, and returns the records that it added.
func (r *replica) tryProduce(log command.Log, sent []byte) []batch.Stored {
	b, err := new(batch.Intake).Accept(batchtest.Mended(sent), r.state.compacts(log.Topic))
	if err != nil {
		return nil
	}
	end, count := r.bounds(log)[1], b.Next()-b.Base()
	outcome := r.must(&command.Produce{Log: log, Batch: string(b)})
	if outcome.KafkaCode != 0 || outcome.Replayed {
		count = 0
	}
	added := r.records(log, end)
	if int64(len(added)) != count || count > 0 && outcome.Offset != end {
		r.tb.Fatalf("%d records gave %+v, and added %d at %d", count, outcome, len(added), end)
	}
	return added
}

func (r *replica) tryConfig(config string) {
	name, value, _ := strings.Cut(config, "=")
	before := r.Status().Topics
	next, _ := before.Edit([]topic.Edit{{Action: topic.Configure, Name: "t", Configs: []topic.ConfigEdit{{Name: name, Value: &value}}}}, 1, r.Status().InSchema)
	r.must(&command.Topics{Delta: string(testkit.Must(json.Marshal(next.Since(before.Revision)))(r.tb))})
}

// checkPartition requires what is left to be as it was appended, to lack only what
// compaction may take, and to be found by its time.
func (r *replica) checkPartition(log command.Log, appended []batch.Stored) {
	start := r.start(log)
	left := r.records(log, start)
	for _, record := range left {
		if was := appended[record.Offset]; !bytes.Equal(record.Key, was.Key) || !bytes.Equal(record.Value, was.Value) || record.TimeMillis != was.TimeMillis {
			r.tb.Fatalf("%+v has become %+v", was, record)
		}
		millis := max(record.TimeMillis, 0)
		want := int64(-1)
		if at := slices.IndexFunc(left, func(s batch.Stored) bool { return s.TimeMillis >= millis }); at >= 0 {
			want = left[at].Offset
		}
		p, _ := r.Partition(log)
		if got, _, err := p.FindTime(millis); got != want || err != nil {
			r.tb.Fatalf("time %d gave offset %d (%v), want %d", millis, got, err, want)
		}
	}
	if got, want := latestValues(left, map[string]string{}), latestValues(appended[start:], map[string]string{}); !maps.Equal(got, want) {
		r.tb.Fatalf("the keys end as %q, want %q", got, want)
	}
}

// FuzzSnapshot installs a stream with a true checksum. That gives a shard that sends
// what it took, or a refusal that leaves it as it was.
func FuzzSnapshot(f *testing.F) {
	whole := populated(f).snapshot()
	content := whole[len(snapshotHeader) : len(whole)-crc32.Size]
	f.Add(content)
	f.Add(bytes.Replace(content, []byte(`"shards":1`), []byte(`"shards":0`), 1))
	f.Add([]byte("\x0al\x00\x00\x00\x00\x00\x00\x00\x00g\x01\x09\x00")) // gaps that do not decode
	f.Add([]byte("\x01s\x02{}\x00"))
	f.Add([]byte("\x80\x80\x80\x04"))
	node := newReplica(f)
	f.Fuzz(func(t *testing.T, content []byte) {
		stream := append([]byte(snapshotHeader), content...)
		stream = binary.BigEndian.AppendUint32(stream, crc32.Checksum(stream, castagnoli))
		r := &replica{Shard: testkit.Must(node.db.OpenShard(1))(t), tb: t}
		defer func() {
			testkit.Check(t, errors.Join(r.Retire(errors.New("done")), r.db.Discard(1), r.db.Reclaim(1, nil)))
		}()
		empty := r.digest()
		if err := r.Install(bytes.NewReader(stream)); err != nil {
			if r.failed() != nil || r.digest() != empty {
				t.Fatalf("the refusal changed the shard: %v", err)
			}
			return
		}
		pinned := r.pin()
		defer pinned.Close()
		// Segments are checked as they are read, and not as they are installed.
		var again bytes.Buffer
		if err := pinned.Send(&again); err == nil {
			digest := r.digest()
			if testkit.Check(t, r.Install(&again)); r.digest() != digest {
				t.Fatal("a copy of the shard differs")
			}
		} else if _, damaged := errors.AsType[Damage](err); !damaged {
			t.Fatal(err)
		}
	})
}
