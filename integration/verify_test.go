//go:build external

package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/seqstream/internal/testkit"
)

// verdicts is what seqstream verify prints.
type verdicts struct {
	Verdicts []struct {
		Guarantee, Evidence string
		Checks, Violations  int
	}
	Untried map[string]string
}

func verify(t *testing.T, dir string, flags ...string) (report verdicts, exit error) {
	cmd := exec.CommandContext(t.Context(), binary, append([]string{"verify", "-o", "json", "--dir", dir, "--duration", "0s", "--calm", "1s", "--rate", "200"}, flags...)...)
	cmd.Stderr = testkit.Transcript(t, "its progress")
	printed, exit := cmd.Output()
	testkit.Check(t, json.Unmarshal(printed, &report))
	return report, exit
}

func TestVerifyFindsNoViolationUnderEachFault(t *testing.T) {
	dir := t.TempDir()
	report, exit := verify(t, dir, "--seed", "1")
	for _, v := range report.Verdicts {
		if v.Violations > 0 || v.Checks == 0 {
			t.Errorf("%+v", v)
		}
	}
	if left := testkit.Must(os.ReadDir(dir))(t); exit != nil || len(report.Verdicts) != 10 || len(report.Untried) > 0 || len(left) > 0 {
		t.Errorf("it ended with %v, left %v, and reported %+v", exit, left, report)
	}
}

func TestVerifyFindsTheWritesThatAMissingSyncLoses(t *testing.T) {
	dir := t.TempDir()
	// With this seed, each disk drops all that was not synced, so no journal looks damaged.
	report, exit := verify(t, dir, "--seed", "18", "--faults", "power-loss-all", "--skip-syncs", "journal")
	kept := testkit.Must(filepath.Glob(filepath.Join(dir, "*", "[hn]*.*")))(t)
	if durable := report.Verdicts[0]; exit == nil || !strings.Contains(durable.Evidence, "is in no log") || len(kept) != 4 {
		t.Errorf("it ended with %v, kept %q, and reported %+v", exit, kept, report)
	}
}
