package main

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"seqstream": main}) }

type kafkaKey struct{}

// TestScripts runs the command as the files in testdata say. Each has a node of
// its own in $SEQSTREAM_SERVER, and free addresses in $FREE1 to $FREE4. $CERT and $KEY
// are files that $CA has signed, and $OTHER_CA has not.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			tb, _ := env.T().(testing.TB)
			cluster := testcluster.Start(tb, 1, "")
			env.Setenv("SEQSTREAM_SERVER", cluster.HTTP[0])
			env.Values[kafkaKey{}] = testcluster.Kafka(tb, cluster.Kafka, kgo.RecordPartitioner(kgo.ManualPartitioner()))
			for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} { // where profiles are, on any system
				env.Setenv(name, env.WorkDir)
			}
			ca := testkit.NewCA(tb)
			certFile, keyFile := ca.Issue()
			for name, path := range map[string]string{"CA": ca.File, "CERT": certFile, "KEY": keyFile, "OTHER_CA": testkit.NewCA(tb).File} {
				env.Setenv(name, path)
			}
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			for _, name := range []string{"FREE1", "FREE2", "FREE3", "FREE4"} {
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
			// "json" checks that the last command printed JSON, a value on each line.
			"json": func(ts *testscript.TestScript, _ bool, _ []string) {
				for line := range strings.SplitSeq(strings.TrimSpace(ts.ReadFile("stdout")), "\n") {
					if !jsontext.Value(line).IsValid() {
						ts.Fatalf("%q is not JSON", line)
					}
				}
			},
			// "http ADDRESS PATH" prints the status and the body of a GET.
			"http": func(ts *testscript.TestScript, _ bool, args []string) {
				status, body := testcluster.Send(t, http.MethodGet, args[0], args[1], "")
				fmt.Fprintf(ts.Stdout(), "%d\n%s", status, body)
			},
			// "capture NAME PATTERN" sets a variable to the pattern's group in the last output.
			"capture": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))[1])
			},
			// "mode FILE" prints the file's permissions.
			"mode": func(ts *testscript.TestScript, _ bool, args []string) {
				info, err := os.Stat(ts.MkAbs(args[0]))
				ts.Check(err)
				fmt.Fprintln(ts.Stdout(), info.Mode())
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
