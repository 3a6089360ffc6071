package seq_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/seq"
)

func TestShardOfMatchesKafkasPartitioner(t *testing.T) {
	kafka := kgo.StickyKeyPartitioner(nil).ForTopic("t")
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		key := make([]byte, random.IntN(40))
		for i := range key {
			key[i] = byte(random.Uint32())
		}
		shards := 1 + random.IntN(256)
		if got, want := seq.ShardOf(string(key), shards), kafka.Partition(&kgo.Record{Key: key}, shards); got != want {
			t.Fatalf("ShardOf(%q, %d) = %d, want %d", key, shards, got, want)
		}
	}
}

func TestTimestampJSON(t *testing.T) {
	for text, want := range map[string]seq.Timestamp{
		`"1798200000123456789"`: 1798200000123456789,
		`{"$commitTs":true}`:    seq.Pending,
	} {
		var got seq.Timestamp
		if err := json.Unmarshal([]byte(text), &got); err != nil || got != want {
			t.Errorf("reading %s gave %d, %v", text, got, err)
		}
		if back, err := json.Marshal(want); err != nil || string(back) != text {
			t.Errorf("writing %d gave %s, %v", want, back, err)
		}
	}
	for _, text := range []string{`1798200000123456789`, `""`, `"soon"`, `"1.5"`} {
		if err := json.Unmarshal([]byte(text), new(seq.Timestamp)); err == nil {
			t.Errorf("%s was read as a timestamp", text)
		}
	}
}

func ExampleShardOf() {
	fmt.Println(seq.ShardOf("a", 4), seq.ShardOf("c", 4), seq.ShardOf("d", 4))
	// Output: 0 2 1
}
