package generated

import (
	"os"
	"reflect"
	"testing"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/schema"
	"example.com/seqstream/seq"
)

func shop(t *testing.T) []byte { return testkit.Must(os.ReadFile("../../testdata/shop.yaml"))(t) }

func TestFilesAreCurrent(t *testing.T) {
	parsed := testkit.Must(schema.Parse(shop(t)))(t)
	for file, want := range map[string][]byte{"tables.go": testkit.Must(parsed.GenerateGo("generated"))(t), "tables.ts": parsed.GenerateTypeScript()} {
		if got := testkit.Must(os.ReadFile(file))(t); string(got) != string(want) {
			t.Errorf("%s is out of date; run go generate", file)
		}
	}
}

func TestGeneratedTypesSuitTheirSchema(t *testing.T) {
	c, ctx := testcluster.Start(t, 1, string(shop(t))).Client, testkit.Context(t)
	for _, want := range []OrderLines{
		{ID: "least", DeskID: "d", Price: "0", State: "new", Due: "never", Tags: []string{}},
		{
			ID: "most", DeskID: "d", ID2: 9007199254740993, Price: "0.123456789012345678901234567890", Paid: new(false), Photo: new([]byte{1}),
			State: "done", Due: "7", Note: new(""), Tags: []string{"a"}, ShipTo: &OrderLinesShipTo{"Oslo", []OrderLinesShipToStopsItem{{At: 7}}}, X2nd: true,
		},
	} {
		want.UpdatedAt = seq.Pending
		commit := testkit.Must(c.Write(ctx, "d", OrderLinesTable.Insert("", want)))(t)
		got := testkit.Must(OrderLinesTable.Get(ctx, c, client.Key{ShardKey: "d", ID: want.ID}))(t)
		if want.UpdatedAt, want.CommitSeq, want.CreationTime = commit.Ts, commit.Seq, got.CreationTime; !reflect.DeepEqual(got.Doc, want) {
			t.Errorf("got  %+v\nwant %+v", got.Doc, want)
		}
	}
}
