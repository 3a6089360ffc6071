//go:build external

package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/testkit"
)

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(testkit.Context(t), "promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, output)
	}
}

func TestPromtoolPassesTheRules(t *testing.T) {
	promtool(t, "", "check", "config", "prometheus/prometheus.yml")
	promtool(t, "", "test", "rules", "prometheus/alerts_test.yml")
}

func TestPromtoolPassesTheMetrics(t *testing.T) {
	for _, address := range busyCluster(t).HTTP {
		promtool(t, scrape(t, address), "check", "metrics")
	}
}

func TestPromtoolParsesTheDashboard(t *testing.T) {
	queries := gjson.Get(read(t, dashboard), "panels.#.targets.#.expr|@flatten").Array()
	if !gjson.Valid(read(t, dashboard)) || len(queries) == 0 {
		t.Fatal("the dashboard is not JSON with queries")
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range queries {
		rules += fmt.Sprintf("  - {record: query%d, expr: %s}\n", i, strconv.Quote(strings.ReplaceAll(query.String(), "$__rate_interval", "1m")))
	}
	path := filepath.Join(t.TempDir(), "rules.yml")
	testkit.Check(t, os.WriteFile(path, []byte(rules), 0o600))
	promtool(t, "", "check", "rules", path)
}
