package main

import (
	"os"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"seqstream": main}) }

// TestScripts runs the command as the files in testdata say. Each has a node of
// its own in $SEQSTREAM_SERVER, and free addresses in $FREE1 to $FREE3.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			tb, _ := env.T().(testing.TB)
			env.Setenv("SEQSTREAM_SERVER", testcluster.Start(tb, 1, "").HTTP[0])
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			for _, name := range []string{"FREE1", "FREE2", "FREE3"} {
				env.Setenv(name, testkit.Address(tb))
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// "bytes FILE TEXT" writes TEXT with Go's escapes undone.
			"bytes": func(ts *testscript.TestScript, _ bool, args []string) {
				text, err := strconv.Unquote(`"` + args[1] + `"`)
				ts.Check(err)
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
			},
		},
	})
}
