//go:build external

package integration

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/seqstream/internal/testkit"
)

// apache runs Apache Kafka's own programs against a cluster.
type apache struct {
	*cluster
	classPath, brokers string
}

// apacheClassPath installs a profile of testdata/apache/pom.xml.
func apacheClassPath(tb testing.TB, profile string) string {
	listing := filepath.Join(tb.TempDir(), "classpath")
	run(tb, "", "mvn", "--quiet", "--batch-mode", "--file", "testdata/apache/pom.xml", "--activate-profiles", profile,
		"dependency:build-classpath", "-Dmdep.outputFile="+listing)
	return string(testkit.Must(os.ReadFile(listing))(tb))
}

// startApache installs a profile, and starts three nodes.
func startApache(tb testing.TB, profile, schemaText string) apache {
	classPath, c := apacheClassPath(tb, profile), startCluster(tb, 3, schemaText)
	return apache{c, classPath, strings.Join(c.kafka, ",")}
}

// jvm returns the arguments for java. Its options suit programs that live for seconds.
func (a apache) jvm(args ...string) []string {
	return append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", a.classPath,
	}, args...)
}

// background starts a Java program. Stopping it waits for its shutdown hooks.
func (a apache) background(stdout io.Writer, args ...string) (stop func()) {
	cmd := start(a.tb, stdout, testkit.Transcript(a.tb, args[0]), "java", a.jvm(args...)...)
	return func() {
		testkit.Check(a.tb, cmd.Process.Signal(syscall.SIGTERM))
		_ = cmd.Wait() // the status is that of the signal
	}
}

// The classes behind Kafka's shell scripts.
const (
	kafkaTopics          = "org.apache.kafka.tools.TopicCommand"
	kafkaConfigs         = "org.apache.kafka.tools.ConfigCommand"
	kafkaGetOffsets      = "org.apache.kafka.tools.GetOffsetShell"
	kafkaConsumerGroups  = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
	kafkaConsoleProducer = "org.apache.kafka.tools.ConsoleProducer"
	kafkaConsoleConsumer = "org.apache.kafka.tools.consumer.ConsoleConsumer"
)

func (a apache) toolArgs(class, args string) []string {
	return append([]string{class, "--bootstrap-server", a.brokers}, strings.Fields(args)...)
}

// toolOutput is what a tool printed, with one space between columns. Several
// tools exit with 0 after a failure, so their status would prove nothing.
type toolOutput struct {
	tb      testing.TB
	command string
	lines   []string
}

func (a apache) tool(class, args string, input ...string) toolOutput {
	cmd := exec.CommandContext(testkit.Context(a.tb), "java", a.jvm(a.toolArgs(class, args)...)...)
	cmd.Stdin = strings.NewReader(strings.Join(input, "\n"))
	text, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		a.tb.Fatalf("%s %s: %v\n%s", class, args, err, text)
	}
	output := toolOutput{tb: a.tb, command: class + " " + args}
	for line := range strings.Lines(string(text)) {
		// A client warns of each retry, and any election causes some.
		if columns := strings.Fields(line); len(columns) > 0 && !strings.Contains(line, "] WARN ") {
			output.lines = append(output.lines, strings.Join(columns, " "))
		}
	}
	return output
}

// has requires a line for each pattern, in any order.
func (o toolOutput) has(patterns ...string) {
	o.tb.Helper()
	for _, pattern := range patterns {
		if !slices.ContainsFunc(o.lines, regexp.MustCompile("^(?:"+pattern+")$").MatchString) {
			o.tb.Fatalf("%s did not print %q:\n%s", o.command, pattern, strings.Join(o.lines, "\n"))
		}
	}
}

// is requires those lines and no others.
func (o toolOutput) is(patterns ...string) {
	o.tb.Helper()
	if o.has(patterns...); len(o.lines) != len(patterns) {
		o.tb.Fatalf("%s printed more than %q:\n%s", o.command, patterns, strings.Join(o.lines, "\n"))
	}
}

func TestApacheTools(t *testing.T) {
	a := startApache(t, "tools", "tables: {orders: {commitOrdered: true}}")
	a.cli("", "put", "orders", "o1", `{"city":"São Paulo"}`)
	a.cli("", "put", "orders", "o2", `{"city":"Oslo"}`)

	a.makeAndConfigureATopic()
	a.produceAndConsume()
	a.manageAnIdleGroup()
	for _, protocol := range []string{"classic", "consumer"} {
		a.describeALiveGroup(protocol)
	}
	a.tool(kafkaTopics, "--delete --topic notes").is()
	a.tool(kafkaTopics, "--list").is("__consumer_offsets", "orders", "seqstream.changes")
}

func (a apache) makeAndConfigureATopic() {
	a.tool(kafkaTopics, "--create --topic notes --partitions 2 --replication-factor 3 --config retention.ms=86400000").is("Created topic notes.")
	a.tool(kafkaTopics, "--create --topic notes").has("Error while executing topic command : .*notes.* exists.*")
	a.tool(kafkaTopics, "--alter --topic notes --partitions 3").is()
	const replicas = " Leader: [123] Replicas: [123],[123],[123] Isr: [123,]+ .*"
	a.tool(kafkaTopics, "--describe --topic notes").is(
		`Topic: notes TopicId: \S{22} PartitionCount: 3 ReplicationFactor: 3 Configs: .*retention.ms=86400000.*`,
		"Topic: notes Partition: 0"+replicas, "Topic: notes Partition: 1"+replicas, "Topic: notes Partition: 2"+replicas)

	a.tool(kafkaConfigs, "--alter --topic notes --add-config cleanup.policy=[compact,delete] --delete-config retention.ms").is("Completed updating config for topic notes.")
	a.tool(kafkaConfigs, "--alter --topic notes --add-config retention.ms=soon").has(".*InvalidConfigurationException: .*retention.ms.*")
	a.tool(kafkaConfigs, "--describe --topic notes").is("Dynamic configs for topic notes are:", "cleanup.policy=compact,delete sensitive=false .*")
	a.tool(kafkaConfigs, "--describe --topic notes --all").has("retention.ms=604800000 sensitive=false .*")
}

func (a apache) produceAndConsume() {
	const keyed, columns = " --reader-property parse.key=true", " --formatter-property print.key=true --formatter-property print.offset=true"
	a.tool(kafkaConsoleProducer, "--topic notes --reader-property parse.headers=true"+keyed, "h:1\ta\tone", "h:2\tb\ttwo", "h:3\ta\tthree").is()
	a.tool(kafkaConsoleProducer, "--topic orders"+keyed, "o3\t{}").has(".*Exception: .*/v1/mutations.*")

	a.tool(kafkaGetOffsets, "--topic notes|orders").is("notes:0:0", "notes:1:2", "notes:2:1", "orders:0:2")
	a.tool(kafkaGetOffsets, "--topic notes --time earliest").is("notes:0:0", "notes:1:0", "notes:2:0")
	a.tool(kafkaGetOffsets, "--topic-partitions notes:2,orders:0 --time 1").is("notes:2:0", "orders:0:0")
	a.tool(kafkaGetOffsets, "--topic notes --partitions 2 --time max-timestamp").is("notes:2:0")

	a.tool(kafkaConsoleConsumer, "--include notes|orders --group readers --from-beginning --max-messages 5 --formatter-property print.headers=true"+columns).has(
		"Offset:0 h:1 a one", "Offset:0 h:2 b two", "Offset:1 h:3 a three",
		`Offset:0 table:orders,op:insert,\S+ o1 {.*"city":"São Paulo".*}`, `Offset:1 table:orders,op:insert,\S+ o2 {.*"city":"Oslo".*}`)
}

func (a apache) manageAnIdleGroup() {
	const idle, header = "Consumer group 'readers' has no active members.", "GROUP TOPIC PARTITION .*"
	a.tool(kafkaConsumerGroups, "--list --state --type").is("GROUP TYPE STATE", "readers Classic Empty")
	a.tool(kafkaConsumerGroups, "--reset-offsets --group readers --topic orders --shift-by -1 --execute").is(header, "readers orders 0 1")
	a.tool(kafkaConsumerGroups, "--delete-offsets --group readers --topic notes:0").has("notes 0 Successful")
	a.tool(kafkaConsumerGroups, "--describe --group readers").is(idle, header,
		"readers notes 1 2 2 0 - - -", "readers notes 2 1 1 0 - - -", "readers orders 0 1 2 1 - - -")
	a.tool(kafkaConsoleConsumer, "--topic orders --group readers --from-beginning --max-messages 1").has(`{.*"city":"Oslo".*}`)
	a.tool(kafkaConsumerGroups, "--delete --group readers").is(`Deletion of requested consumer groups \('readers'\) was successful.`)
	a.tool(kafkaConsumerGroups, "--list").is()
}

// describeALiveGroup names the group after its protocol.
func (a apache) describeALiveGroup(protocol string) {
	var consumed testkit.Buffer
	stop := a.background(&consumed, a.toolArgs(kafkaConsoleConsumer, "--topic orders --from-beginning --group "+protocol+" --command-property group.protocol="+protocol)...)
	testkit.Eventually(a.tb, func() error {
		if !strings.Contains(consumed.String(), "Oslo") {
			return fmt.Errorf("the %s group has read only %q", protocol, &consumed)
		}
		return nil
	})
	a.tool(kafkaConsumerGroups, "--describe --members --verbose --group "+protocol).is(
		"GROUP CONSUMER-ID HOST CLIENT-ID #PARTITIONS .*", protocol+` \S+ /127.0.0.1 console-consumer 1 \S+ orders:0 .*`)
	a.tool(kafkaConsumerGroups, "--delete --group "+protocol).has(".*GroupNotEmptyException.*")
	stop()
	a.tool(kafkaConsumerGroups, "--describe --group "+protocol).has(protocol + " orders 0 2 2 0 - - -")
}
