//go:build external

package integration

import (
	"cmp"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/testkit"
)

const franzPackage = "github.com/twmb/franz-go/pkg/kgo"

// franzLeftOut says why each of these tests is not run. Every other must pass:
// one that skips itself is a failure.
var franzLeftOut = map[string]string{
	"TestTxnEtl": "transactions",

	"TestConsumeRegexShareSkipsInternal": "share groups",
	"TestShareGroup":                     "share groups",
	"TestShareGroupAckOnClose":           "share groups",
	"TestShareGroupETL":                  "share groups",
	"TestShareGroupOffsetsAdmin":         "share groups",

	"TestOAuthAuth":               "a SASL listener, apart from KGO_SEEDS",
	"TestSCRAMAuth":               "a SASL listener, apart from KGO_SEEDS",
	"TestSCRAMAuthBadCredentials": "a SASL listener, apart from KGO_SEEDS",

	"TestIssueProduceBrokerTooOldFailsRecords": "a broker that does not advertise Produce 0, without which librdkafka does not compress",
}

// TestFranzGoSuite runs the tests of the franz-go in go.mod. It needs
// -timeout 30m unless KGO_TEST_RECORDS=20000 shortens it.
func TestFranzGoSuite(t *testing.T) {
	known, leftOut := strings.Fields(run(t, "", "go", "test", "-list", ".", franzPackage)), slices.Sorted(maps.Keys(franzLeftOut))
	for _, name := range leftOut {
		if t.Logf("left out %s, which needs %s", name, franzLeftOut[name]); !slices.Contains(known, name) {
			t.Errorf("franz-go has no %s", name)
		}
	}
	t.Setenv("KGO_SEEDS", strings.Join(startCluster(t, 3, "tables: {}").kafka, ","))

	// The suite must time out first, to say which of its tests hung.
	limit := time.Hour
	if deadline, ok := t.Deadline(); ok {
		limit = time.Until(deadline) * 9 / 10
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", "-json", "-count=1", "-timeout", limit.String(), "-skip", "^("+strings.Join(leftOut, "|")+")$", franzPackage)
	cmd.Stderr = testkit.Transcript(t, "go test")
	events, err := cmd.Output()

	passed, output := 0, make(map[string][]string)
	for line := range strings.Lines(string(events)) {
		event := gjson.Parse(line)
		switch name, action := cmp.Or(event.Get("Test").Str, franzPackage), event.Get("Action").Str; action {
		case "output":
			output[name] = append(output[name], event.Get("Output").Str)
		case "skip":
			t.Errorf("%s skipped itself", name)
		case "pass":
			if delete(output, name); name != franzPackage && !strings.Contains(name, "/") {
				passed++
			}
		}
	}
	for name, lines := range output {
		t.Errorf("%s did not pass:\n%s", name, strings.Join(lines[max(0, len(lines)-200):], ""))
	}
	if t.Logf("%d passed, %d left out", passed, len(leftOut)); passed == 0 || err != nil {
		t.Errorf("the suite failed: %v", err)
	}
}
