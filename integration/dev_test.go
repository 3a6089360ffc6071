package integration

import (
	"net/http"
	"os"
	"regexp"
	"testing"

	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

// The first command of the README, and the line that it says to try.
func TestDemoShowsCommitsAndCleansUp(t *testing.T) {
	n, address := &node{log: testkit.Transcript(t, "dev")}, testkit.Address(t)
	n.process = start(t, n.log, n.log, binary, "dev", "--demo", "--http", address, "--kafka", testkit.Address(t), "--peer", testkit.Address(t))
	n.await(t, "row 2/2  publish  order-events")

	suggested := regexp.MustCompile(`curl http://(\S+?)(/v1/\S+) -d '(.*)'`).FindStringSubmatch(n.log.String())
	testcluster.Send(t, http.MethodPost, suggested[1], suggested[2], suggested[3])
	n.await(t, "insert   orders  mine/")

	testkit.Check(t, n.process.Process.Signal(os.Interrupt))
	testkit.Check(t, n.process.Wait())
	if _, err := os.Stat(regexp.MustCompile(`data +(\S+)`).FindStringSubmatch(n.log.String())[1]); !os.IsNotExist(err) {
		t.Errorf("the data directory is still there: %v", err)
	}
}
