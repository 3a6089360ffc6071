package broker_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/schema"
)

// The node that drives the change goes away, along with the caller who asked for
// it. A shard that has lost its majority holds the change open until then.
func TestIndexBuildSurvivesAFailover(t *testing.T) {
	t.Parallel()
	c, ctx := testcluster.Start(t, 5, `{tables: {notes: {shardBy: k}}}`), testkit.Context(t)
	for _, key := range []string{"a", "c", "d", "50%/50%"} {
		ops := make([]client.Op, 2500)
		for i := range ops {
			ops[i] = notes.Insert("", client.Fields{"k": key, "n": i})
		}
		testkit.Must(c.Client.Write(ctx, key, ops...))(t)
	}
	driver := metadataLeader(t, c)
	down := []int{1, 2} // two of shard 0's three
	if driver <= 2 {
		down = []int{3, 4} // or of shard 2's
	}
	c.Stop(down[0])
	c.Stop(down[1])

	caller := testkit.Must(client.New(client.Config{Servers: c.HTTP}))(t)
	indexed := testkit.Must(schema.Parse([]byte(`{tables: {notes: {shardBy: k, indexes: {by_n: [n]}}}}`)))(t)
	go func() { _, _ = caller.ApplySchema(ctx, indexed, client.ApplyOptions{}) }()
	testkit.Eventually(t, func() error {
		current, err := c.Client.Schema(ctx)
		if err == nil && (current.Change == nil || current.Version != 1 || fmt.Sprint(current.Change.Indexes) != "[notes.by_n]") {
			return fmt.Errorf("the schema is %+v", current)
		}
		return err
	})
	caller.Close()
	c.Stop(driver)
	c.Resume(down[0])
	c.Resume(down[1])

	testkit.Eventually(t, func() error {
		current, err := c.Client.Schema(ctx)
		return errors.Join(err, map[bool]error{true: errors.New("the change has not ended")}[current.Version != 2])
	})
	q := client.Query{Where: client.Gte("n", 2490)}
	if found, plans := testkit.Must(notes.Query(ctx, c.Client, q))(t), testkit.Must(notes.Explain(ctx, c.Client, q))(t); len(found.Rows) != 40 || strings.Count(fmt.Sprint(plans), "by_n") != 4 {
		t.Errorf("the plans %v found %d rows", plans, len(found.Rows))
	}
	c.Resume(driver)
	testcluster.Agree(t, c.HTTP)
}

func metadataLeader(t *testing.T, c *testcluster.Cluster) (id int) {
	testkit.Eventually(t, func() error {
		for id = 1; id <= len(c.HTTP); id++ {
			if _, reply := testcluster.Send(t, http.MethodGet, c.HTTP[id-1], "/v1/replicas", ""); strings.Contains(reply, fmt.Sprintf(`"shard":%d,"leading":true`, route.Meta)) {
				return nil
			}
		}
		return errors.New("the metadata group has no leader")
	})
	return id
}
