package main

import (
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"seqstream": main}) }

type kafkaKey struct{}

// TestScripts runs the command as the files in testdata say. Each has a node of
// its own in $SEQSTREAM_SERVER, and free addresses in $FREE1 to $FREE3.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			tb, _ := env.T().(testing.TB)
			cluster := testcluster.Start(tb, 1, "")
			env.Setenv("SEQSTREAM_SERVER", cluster.HTTP[0])
			env.Values[kafkaKey{}] = testcluster.Kafka(tb, cluster.Kafka, kgo.RecordPartitioner(kgo.ManualPartitioner()))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			for _, name := range []string{"FREE1", "FREE2", "FREE3"} {
				env.Setenv(name, testkit.Address(tb))
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// "produce TOPIC AGE FILE" writes the file to partition 0, as a record of that age.
			"produce": func(ts *testscript.TestScript, _ bool, args []string) {
				kafka, _ := ts.Value(kafkaKey{}).(*kgo.Client)
				age, err := time.ParseDuration(args[1])
				ts.Check(err)
				record := &kgo.Record{Topic: args[0], Value: []byte(ts.ReadFile(args[2])), Timestamp: time.Now().Add(-age)}
				ts.Check(kafka.ProduceSync(t.Context(), record).FirstErr())
			},
			// "bytes FILE TEXT" writes TEXT with Go's escapes undone.
			"bytes": func(ts *testscript.TestScript, _ bool, args []string) {
				text, err := strconv.Unquote(`"` + args[1] + `"`)
				ts.Check(err)
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
			},
		},
	})
}
