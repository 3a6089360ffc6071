//go:build external

package integration

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"example.com/seqstream/internal/testkit"
)

// kafkaClient is a row of the matrix. testdata/clients has its driver, and
// describes the protocol that all drivers speak.
type kafkaClient struct {
	name string
	// driver is a command, in which $BUILT, $CACHE and $JARS are expanded.
	driver string
	// consuming, cooperating and acknowledged are the settings, if any are needed, to
	// consume, to rebalance incrementally, and to have a broker answer a write.
	consuming, cooperating, acknowledged string
	// lacks names the features and codecs that the client does not have.
	lacks []string
}

const (
	javaDriver   = "java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp $BUILT:$JARS Driver" // the flags halve the cost of a start
	pythonDriver = "$CACHE/venv/bin/python -B testdata/clients/python/"
	sticky       = "partition.assignment.strategy=cooperative-sticky"
)

// sameProducer spares a row the tests of a producer that the row before it has.
var sameProducer = []string{"produce", "refusal", "transactions"}

var kafkaClients = []kafkaClient{
	{name: "java", driver: javaDriver, cooperating: sticky},
	{name: "java_848", driver: javaDriver, consuming: "group.protocol=consumer", lacks: sameProducer},
	{name: "kcat", driver: pythonDriver + "drive_kcat.py", cooperating: sticky},
	{name: "confluent_kafka", driver: pythonDriver + "drive_confluent.py", cooperating: sticky},
	{name: "confluent_kafka_848", driver: pythonDriver + "drive_confluent.py", consuming: "group.protocol=consumer", lacks: sameProducer},
	{name: "kafka_python", driver: pythonDriver + "drive_kafka_python.py", cooperating: sticky},
	{name: "aiokafka", driver: pythonDriver + "drive_aiokafka.py", lacks: []string{"cooperative"}},
	{name: "kafkajs", driver: "env NODE_PATH=$CACHE/node_modules node testdata/clients/kafkajs.js", lacks: []string{"groupless", "cooperative", "static", "snappy", "lz4", "zstd"}},
	{name: "franz_go", driver: "$BUILT/clients franz-go"},
	{name: "sarama", driver: "$BUILT/clients sarama", cooperating: sticky},
	{name: "kafka_go", driver: "$BUILT/clients kafka-go", acknowledged: "acks=-1", lacks: []string{"cooperative", "static", "transactions"}},
}

func (k kafkaClient) has(feature string) bool { return !slices.Contains(k.lacks, feature) }

// withEveryClient runs a subtest for each client that has the feature, all at
// once. They mostly wait for heartbeats, so t.Parallel's limit would waste minutes.
func withEveryClient(t *testing.T, feature string, test func(*testing.T, kafkaClient)) {
	t.Run(feature, func(t *testing.T) {
		var subtests sync.WaitGroup
		for _, k := range kafkaClients {
			if k.has(feature) {
				subtests.Go(func() { t.Run(k.name, func(t *testing.T) { test(t, k) }) })
			}
		}
		subtests.Wait()
	})
}

func javaClassPath(tb testing.TB) string {
	listing := filepath.Join(tb.TempDir(), "classpath")
	run(tb, "", "mvn", "--quiet", "--batch-mode", "--file", "testdata/pom.xml", "dependency:build-classpath", "-Dmdep.outputFile="+listing)
	return string(testkit.Must(os.ReadFile(listing))(tb))
}

// driverPaths has the variables of kafkaClient.driver, once the clients are installed.
var driverPaths map[string]string

// installClients keeps the libraries in the user's cache, where the installers
// leave them alone while they match the pins. The drivers are built for each run.
func installClients(tb testing.TB) {
	if driverPaths != nil {
		return
	}
	built, cache := filepath.Dir(binary), filepath.Join(testkit.Must(os.UserCacheDir())(tb), "seqstream", "clients")
	testkit.Check(tb, os.MkdirAll(cache, 0o700))
	lock := flock.New(filepath.Join(cache, "lock"))
	testkit.Check(tb, lock.Lock())
	defer lock.Close()

	pip := filepath.Join(cache, "venv", "bin", "pip")
	if _, err := os.Stat(pip); err != nil {
		run(tb, "", "python3", "-m", "venv", filepath.Join(cache, "venv"))
	}
	run(tb, "", pip, "install", "--requirement", "testdata/clients/python/requirements.txt")
	run(tb, "", "cp", "testdata/clients/package.json", cache)
	run(tb, "", "npm", "install", "--prefix", cache, "--prefer-offline", "--no-audit", "--no-package-lock", "--ignore-scripts")
	jars := javaClassPath(tb)
	run(tb, "", "javac", "-cp", jars, "-d", built, "testdata/clients/Driver.java")
	run(tb, "", "go", "build", "-C", "testdata/clients/go", "-buildvcs=false", "-o", filepath.Join(built, "clients"))
	driverPaths = map[string]string{"BUILT": built, "CACHE": cache, "JARS": jars}
}

// driver is a running driver.
type driver struct {
	input io.WriteCloser
	log   *testkit.Buffer
	pid   int
	// exited is closed once failure is set.
	exited  chan struct{}
	failure error

	mu      sync.Mutex
	partial []byte
	said    driverReport
}

// driverReport is what a driver has said.
type driverReport struct {
	// records and outcomes hold the lines that the test has yet to take.
	records, outcomes []string
	owned             map[string]bool
	revocations       int
}

// drive starts a client's driver, which is killed if it outlives the test.
func (c *cluster) drive(tb testing.TB, k kafkaClient, command, topic string, settings ...string) *driver {
	tb.Helper()
	args := strings.Fields(k.driver)
	for i, arg := range args {
		args[i] = os.Expand(arg, func(name string) string { return driverPaths[name] })
	}
	settings = strings.Fields(strings.Join(settings, " "))
	args = slices.Concat(args, []string{command, topic, "bootstrap.servers=" + strings.Join(c.kafka, ",")}, settings)

	cmd := exec.CommandContext(tb.Context(), args[0], args[1:]...)
	d := &driver{input: testkit.Must(cmd.StdinPipe())(tb), exited: make(chan struct{}), said: driverReport{owned: make(map[string]bool)}}
	d.log = testkit.Transcript(tb, fmt.Sprint(k.name, " ", command, " ", settings))
	cmd.Stdout, cmd.Stderr = d, d.log
	// kcat is its driver's child, and must go with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	testkit.Check(tb, cmd.Start())
	d.pid = cmd.Process.Pid
	go func() {
		d.failure = cmd.Wait()
		close(d.exited)
	}()
	tb.Cleanup(func() { <-d.exited })
	return d
}

// Write takes the driver's output.
func (d *driver) Write(output []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for piece := range strings.Lines(string(output)) {
		text, whole := strings.CutSuffix(piece, "\n")
		if d.partial = append(d.partial, text...); whole {
			d.said.add(string(d.partial))
			d.partial = nil
		}
	}
	return len(output), nil
}

func (r *driverReport) add(line string) {
	switch kind, rest, _ := strings.Cut(line, "\t"); kind {
	case "record":
		r.records = append(r.records, rest)
	case "assigned":
		for partition := range strings.FieldsSeq(rest) {
			r.owned[partition] = true
		}
	case "revoked":
		for partition := range strings.FieldsSeq(rest) {
			delete(r.owned, partition)
			r.revocations++
		}
	default:
		r.outcomes = append(r.outcomes, line)
	}
}

// takeRecords returns the records that were consumed since the last call.
func (d *driver) takeRecords() (records []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	records, d.said.records = d.said.records, nil
	return records
}

// assignment returns a member's partitions, and how many it has ever given up.
func (d *driver) assignment() (owned []string, revocations int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.said.owned)), d.said.revocations
}

// mustRun ends the test if the driver has exited, so that no wait is sat out in vain.
func (d *driver) mustRun(tb testing.TB) {
	tb.Helper()
	select {
	case <-d.exited:
		tb.Fatalf("the driver exited by itself: %v", d.failure)
	default:
	}
}

// send has a producer write a record for each key.
func (d *driver) send(keys ...string) *driver {
	fmt.Fprintln(d.input, strings.Join(keys, " ")) // this fails only if the driver has gone, which outcome reports
	return d
}

// outcome waits for a producer's next verdict.
func (d *driver) outcome(tb testing.TB) (outcome string) {
	tb.Helper()
	testkit.Eventually(tb, func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		if len(d.said.outcomes) == 0 {
			d.mustRun(tb)
			return errors.New("the producer has neither sent nor failed")
		}
		outcome, d.said.outcomes = d.said.outcomes[0], d.said.outcomes[1:]
		return nil
	})
	return outcome
}

// stop has the driver close its client, which commits and leaves its group.
func (d *driver) stop(tb testing.TB) {
	tb.Helper()
	d.mustRun(tb)
	testkit.Check(tb, d.input.Close())
	select {
	case <-d.exited:
		testkit.Check(tb, d.failure)
	case <-testkit.Context(tb).Done():
		tb.Fatal("the client does not close")
	}
}
