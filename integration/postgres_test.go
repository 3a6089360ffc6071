//go:build external

package integration

import (
	"flag"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/testkit"
)

var roundLength = flag.Duration("round", 20*time.Second, "how long each system writes in a round of BenchmarkBesidePostgres")

const (
	benchClients = "64"

	outboxTables = `
		CREATE TABLE rows (id bigserial PRIMARY KEY, key text NOT NULL, doc jsonb NOT NULL);
		CREATE TABLE outbox (id bigserial PRIMARY KEY, key text NOT NULL, payload jsonb NOT NULL);`
	// One prepared statement is the cheapest way for PostgreSQL to do this: one
	// round trip and one commit. The document has about 256 bytes.
	outboxWrite = `\set k random(100000, 199999)
		WITH written AS (
			INSERT INTO rows (key, doc)
			VALUES ('k' || :k, jsonb_build_object('key', 'k' || :k, 'sentAt', 1000000000000000000, 'pad', repeat('x', 201)))
			RETURNING key, doc)
		INSERT INTO outbox (key, payload) SELECT key, doc FROM written;`
)

// BenchmarkBesidePostgres gives the figures in docs/benchmarks.md. The systems
// take turns, each on fresh data, and each figure is the median of three rounds.
func BenchmarkBesidePostgres(b *testing.B) {
	figures := make(map[string][]float64)
	note := func(b *testing.B, unit string, value float64) {
		b.ReportMetric(value, unit)
		name := filepath.Base(b.Name()) + " " + unit
		figures[name] = append(figures[name], value)
	}
	for round := range 3 {
		b.Run(fmt.Sprint(round, "/postgres"), func(b *testing.B) { note(b, "writes/s", benchPostgres(b)) })
		for _, nodes := range []int{1, 3} {
			b.Run(fmt.Sprint(round, "/seqstream-", nodes), func(b *testing.B) { benchSeqstream(b, nodes, note) })
		}
	}
	for _, name := range slices.Sorted(maps.Keys(figures)) {
		slices.Sort(figures[name])
		fmt.Printf("median %-40s %10.2f  of %.2f\n", name, figures[name][len(figures[name])/2], figures[name])
	}
}

func benchSeqstream(b *testing.B, nodes int, note func(*testing.B, string, float64)) {
	c := startCluster(b, nodes, "tables: {}")
	noteMemory := func(when string, idleFor time.Duration) {
		time.Sleep(idleFor)
		for _, line := range []string{"VmRSS", "RssAnon"} {
			note(b, when+"-"+line+"-MiB", memory(b, c.nodes[0].process, line))
		}
	}
	noteMemory("new", 2*time.Second)
	defer noteMemory("used", time.Minute) // by then it has swept the table that bench drops
	for load, rate := range []string{"1000", "0"} {
		report := gjson.Parse(c.cli("", "bench", "-o", "json", "--clients", benchClients, "--rate", rate, "--duration", roundLength.String()))
		name := []string{"paced", "full"}[load]
		note(b, name+"-writes/s", report.Get("mutationsPerSecond").Num)
		for _, percentile := range []string{"p50", "p99"} {
			note(b, name+"-to-consumer-"+percentile+"-ms", report.Get("commitToConsumerMs."+percentile).Num)
		}
	}
}

// benchPostgres runs a server with its default settings, which sync each commit.
func benchPostgres(b *testing.B) (perSecond float64) {
	bin := strings.TrimSpace(run(b, "", "pg_config", "--bindir"))
	dir := testkit.Must(os.MkdirTemp("", "seqstream-postgres-"))(b) //nolint:usetesting // another user must reach it
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	var asOwner []string
	if os.Getuid() == 0 { // the server refuses to run as root
		asOwner = []string{"runuser", "-u", "postgres", "--"}
		testkit.Check(b, os.Chown(dir, testkit.Must(strconv.Atoi(testkit.Must(user.Lookup("postgres"))(b).Uid))(b), -1))
	}
	server := func(program string, args ...string) *exec.Cmd {
		line := slices.Concat(asOwner, []string{filepath.Join(bin, program), "--pgdata", dir}, args)
		return exec.Command(line[0], line[1:]...) //nolint:noctx // stopping comes after the benchmark's context has ended
	}
	host, port, _ := net.SplitHostPort(testkit.Address(b))
	testkit.Check(b, server("initdb", "--username", "bench", "--auth", "trust").Run())
	testkit.Check(b, server("pg_ctl", "start", "--wait", "--log", filepath.Join(dir, "log"), "--options", "-h "+host+" -p "+port+" -k "+dir).Run())
	defer func() { testkit.Check(b, server("pg_ctl", "stop", "--mode", "immediate").Run()) }()

	url := "postgres://bench@" + net.JoinHostPort(host, port) + "/postgres"
	run(b, outboxTables, filepath.Join(bin, "psql"), "--set", "ON_ERROR_STOP=1", url)
	report := run(b, outboxWrite, filepath.Join(bin, "pgbench"), "--no-vacuum", "--protocol", "prepared", "--file", "-",
		"--client", benchClients, "--jobs", "2", "--time", fmt.Sprint(int(roundLength.Seconds())), url)
	return testkit.Must(strconv.ParseFloat(regexp.MustCompile(`tps = ([\d.]+)`).FindStringSubmatch(report)[1], 64))(b)
}
