//go:build external

package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

const kafkaACLs = "org.apache.kafka.tools.AclCommand"

func TestApacheToolsManageACLs(t *testing.T) {
	nodes := testcluster.Start(t, 3, changeSchema("orders"))
	ca := secure(t, nodes)
	a := apache{&cluster{tb: t}, apacheClassPath(t, "tools"), strings.Join(nodes.Kafka, ",")}
	as := func(user, password string) string {
		path := filepath.Join(t.TempDir(), "login.properties")
		testkit.Check(t, os.WriteFile(path, fmt.Appendf(nil, `security.protocol=SASL_SSL
ssl.truststore.type=PEM
ssl.truststore.location=%s
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=%q password=%q;
`, ca.File, user, password), 0o600))
		return "--command-config " + path + " "
	}
	ann, bob := as("ann", adminPassword), as("bob", bobPassword)
	bobs := testkit.Must(client.New(client.Config{Servers: nodes.HTTP, TLS: ca.Trust(), User: "bob", Password: bobPassword}))(t)
	defer bobs.Close()
	expectGet := func(want client.Code) {
		t.Helper()
		if _, err := client.Table[client.Fields]("orders").Get(t.Context(), bobs, client.Key{ShardKey: "k", ID: "none"}); !errors.Is(err, want) {
			t.Fatalf("over HTTP, bob got %v, want %v", err, want)
		}
	}
	const (
		consumer = "--allow-principal User:bob --consumer --topic orders --group billing"
		producer = "--allow-principal User:bob --producer --topic out- --resource-pattern-type prefixed"
		resource = "Current ACLs for resource `ResourcePattern\\(resourceType=%s, name=%s, patternType=%s\\)`:"
		entry    = `\(principal=User:bob, host=\*, operation=%s, permissionType=ALLOW\)`
	)
	expectGet(client.ErrForbidden)
	a.tool(kafkaACLs, ann+"--add "+consumer).lacks("Error.*")
	a.tool(kafkaACLs, ann+"--add "+producer).lacks("Error.*")
	expectGet(client.ErrNotFound)
	a.tool(kafkaACLs, ann+"--list").has(
		fmt.Sprintf(resource, "TOPIC", "orders", "LITERAL"), fmt.Sprintf(resource, "GROUP", "billing", "LITERAL"), fmt.Sprintf(entry, "READ"),
		fmt.Sprintf(resource, "TOPIC", "out-", "PREFIXED"), fmt.Sprintf(entry, "WRITE"))

	a.tool(kafkaACLs, bob+"--add --allow-principal User:bob --operation All --cluster").has(".*ClusterAuthorizationException.*")
	a.tool(kafkaACLs, ann+"--add --deny-principal User:bob --operation Read --topic orders").has(".*whatever none allows is denied")

	a.tool(kafkaACLs, ann+"--remove --force "+consumer).is()
	a.tool(kafkaACLs, ann+"--remove --force "+producer).is()
	expectGet(client.ErrForbidden)
	left := a.tool(kafkaACLs, ann+"--list")
	left.has(".*User:ann.*")
	left.lacks(".*User:bob.*")
}

// lacks requires that no line matches the pattern.
func (o toolOutput) lacks(pattern string) {
	o.tb.Helper()
	if slices.ContainsFunc(o.lines, regexp.MustCompile("^(?:"+pattern+")$").MatchString) {
		o.tb.Fatalf("%s printed %q:\n%s", o.command, pattern, strings.Join(o.lines, "\n"))
	}
}
