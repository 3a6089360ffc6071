package schema_test

import (
	"fmt"
	"os"
	"reflect"
	"testing"

	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/schema"
)

func TestGoGivesTheSameSchemaAsTheFile(t *testing.T) {
	built := schema.Schema{
		Tables: map[string]schema.Table{
			"order-lines": {
				Fields: schema.Fields{
					"deskId": schema.String(), "id": schema.Int64(), "price": schema.Number(), "updatedAt": schema.CommitTs(), "2nd": schema.Any(),
					"paid": schema.Optional(schema.Bool()), "photo": schema.Optional(schema.Bytes()), "tags": schema.Array(schema.String()),
					"state": schema.Union(schema.Literal("new"), schema.Literal("done")),
					"due":   schema.Union(schema.CommitTs(), schema.Literal("never")),
					"note":  schema.Union(schema.String(), schema.Null()),
					"ship to": schema.Optional(schema.Object(schema.Fields{
						"city": schema.String(), "stops": schema.Array(schema.Object(schema.Fields{"at": schema.CommitTs()})),
					})),
				},
				ShardBy: "deskId", CommitOrdered: true, SoftDelete: true,
				Indexes: map[string]schema.Index{
					"by_city": {Fields: []string{"deskId", "ship to.city"}},
					"by_id":   {Fields: []string{"deskId", "id"}, Unique: true},
				},
			},
			"desks":    {Global: true, Fields: schema.Fields{"name": schema.String()}},
			"anything": {},
		},
		Events: map[string]schema.Event{"order-events": {}},
	}
	parsed := testkit.Must(schema.Parse(testkit.Must(os.ReadFile("testdata/shop.yaml"))(t)))(t)
	if !reflect.DeepEqual(built, parsed) || len(built.Diff(parsed)) > 0 {
		t.Errorf("they differ: %v", built.Diff(parsed))
	}
}

func ExampleSchema_Diff() {
	before := schema.Schema{Tables: map[string]schema.Table{"orders": {}, "drafts": {}}}
	after := schema.Schema{Tables: map[string]schema.Table{
		"orders": {CommitOrdered: true, Indexes: map[string]schema.Index{"by_desk": {Fields: []string{"desk"}}}},
	}}
	for _, change := range after.Diff(before) {
		fmt.Println(change.Action, change.Path+":", change.Effect)
	}
	// Output:
	// drop tables.drafts: deletes its rows; refused without force if it has any
	// alter tables.orders.commitOrdered: rewrites nothing; rows get a _commitSeq when next written
	// add tables.orders.indexes.by_desk: indexes every row, while writes go on
}
