package gateway

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/broker/internal/cluster"
	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/broker/internal/roster"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/query"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/schema"
	"example.com/seqstream/seq"
	"example.com/seqstream/store"
)

const everyFeature = `commitsTopic: true
events: {e: {}}
tables:
  o:
    shardBy: k
    commitOrdered: true
    softDelete: true
    debezium: {schema: true}
    fields: {k: string, n: number?, i: int64?, b: bytes?, at: commitTs?, u: {union: [bool?, {literal: x}, {array: {object: {p: any}}}]}}
    indexes: {n: {fields: [k, n], unique: true}, at: [at, i], feed: [k, _commitSeq]}
  d: {shardBy: _id, commitOrdered: true, debezium: true, appendOnly: true}
  f: {commitOrdered: true, indexes: {u: {fields: [a.b], unique: true}, ab: [a, b], t: [_creationTime]}}
  g: {global: true}
`

var firstMutations = []string{
	`{"ops":[{"op":"insert","table":"o","id":"1","doc":{"k":"k","n":1,"i":2}},{"op":"insert","table":"o","id":"2","doc":{"k":"k","n":2.5,"at":{"$commitTs":true}}},
		{"op":"insert","table":"o","id":"3","doc":{"k":"k","n":3,"u":"x"}}],"idempotencyKey":"once"}`,
	`{"ops":[{"op":"delete","table":"o","id":"3"}],"shardKey":"k","session":{"id":"s","seq":2}}`,
	`{"ops":[{"op":"insert","table":"o","id":"1","doc":{"k":"7","n":1}}]}`,
	`{"ops":[{"op":"insert","table":"f","id":"1","doc":{"a":{"b":1},"b":"x"}},{"op":"insert","table":"f","id":"2","doc":{"a":1,"b":[2]}},
		{"op":"insert","table":"f","id":"3","doc":{"a":1.0}},{"op":"insert","table":"f","id":"4","doc":{"a":"x","b":-1}},{"op":"insert","table":"f","id":"5","doc":{}}]}`,
}

// bench is the gateway's checks, and then a real store that stands for every shard.
type bench struct {
	request
	tb    testing.TB
	db    *store.DB
	shard *store.Shard
}

// stoppedCluster has one shard, which is all that routing asks of it.
func stoppedCluster(f *testing.F) *cluster.Cluster {
	dir := testkit.Must(datadir.Open(f.TempDir(), 1))(f)
	options := cluster.Options{
		Dir: dir, Self: roster.Node{Member: dir.Self()}, Shards: 1, Format: command.Format, Server: new(peer.Server), Client: peer.NewClient(nil),
		Log: testkit.Logger(f), OnFailure: func(error) {}, ElectionTimeout: time.Second, IdempotencyWindow: time.Hour, WallClock: time.Now, FreeBytes: disk.Free,
	}
	c := testkit.Must(cluster.Start(options, testkit.Must(cluster.Form(f.Context(), options, ""))(f)))(f)
	testkit.Check(f, errors.Join(c.Close(), dir.Close()))
	return c
}

func newBench(f *testing.F) *bench {
	db := testkit.Must(store.Open(f.TempDir(), store.Options{Log: testkit.Logger(f), OnFailure: func(error) {}, CheckpointEvery: time.Hour}))(f)
	c := stoppedCluster(f)
	b := &bench{request{cluster: c, login: c.Guard().Anonymous()}, f, db, testkit.Must(db.OpenShard(0))(f)}
	f.Cleanup(func() { testkit.Check(f, errors.Join(b.shard.Retire(errors.New("done")), db.Close())) })
	next := testkit.Must(catalog.Empty().Next(testkit.Must(schema.Parse([]byte(everyFeature)))(f), 0))(f)
	b.apply(&command.Prepare{Attempt: 1, Catalog: testkit.Must(next.Encode())(f)})
	b.apply(&command.Finish{Attempt: 1})
	for _, text := range firstMutations {
		if _, result := b.mutation(text); result.Error != nil {
			f.Fatal(result.Error)
		}
	}
	testkit.Check(f, b.shard.Checkpoint())
	return b
}

// rewind goes back to the checkpoint as a crash does, which costs far less than a new store.
func (b *bench) rewind(t *testing.T) {
	testkit.Check(t, b.shard.Retire(errors.New("rewound")))
	b.tb, b.shard = t, testkit.Must(b.db.OpenShard(0))(t)
}

func (b *bench) apply(c command.Command) command.Outcome {
	entry := testkit.Must(command.DecodeEntry(command.EncodeEntry(1e18, [][]byte{command.Encode(c)})))(b.tb)
	return testkit.Must(b.shard.Apply(store.Entry{Index: b.shard.Status().Position.Index + 1, Term: 1, Entry: entry}))(b.tb)[0]
}

// isRefusal requires an error to be the client's fault.
func (b *bench) isRefusal(err *api.Error) bool {
	b.tb.Helper()
	if err != nil && err.Code.Status() >= 500 {
		b.tb.Fatal(err)
	}
	return err != nil
}

// mutation returns nil for one that does not reach the log.
func (b *bench) mutation(text string) (*compiled, api.Result) {
	var m api.Mutation
	var c *compiled
	bad := api.Decode([]byte(text), &m)
	if bad == nil {
		c, bad = compile(&m)
	}
	if bad == nil {
		bad = b.route(b.shard.Status().Catalog, m.ShardKey, c)
	}
	if b.isRefusal(bad) {
		return nil, api.Result{Error: bad}
	}
	c.BeganMicros = 1e15
	outcome := b.apply(&c.Mutation)
	if b.isRefusal(outcome.Err) {
		return c, api.Result{Error: outcome.Err}
	}
	return c, api.Result{Commit: c.commitOf(outcome)}
}

// pages follows a query's cursors to the end.
func (b *bench) pages(in api.Query) (docs []jsontext.Value, _ *api.Error) {
	for {
		p, bad := b.plan(b.shard.Status().Catalog, &in, "")
		if b.isRefusal(bad) {
			return docs, bad
		}
		result := testkit.Must(b.shard.Query(p.request()))(b.tb)
		page := p.page(result.Hits, result.More)
		if docs = append(docs, page.Page...); page.Next == nil {
			return docs, nil
		}
		in.Cursor = *page.Next
	}
}

// rows returns every row. Each index must have just the same.
func (b *bench) rows() (all []string) {
	for _, name := range b.shard.Status().Catalog.TableNames() {
		orders := []string{`[]`}
		for _, x := range b.shard.Status().Catalog.Schema.Tables[name].Indexes {
			orders = append(orders, `[{"`+strings.Join(x.Fields, `":"asc"},{"`)+`":"asc"}]`)
		}
		var want []string
		for i, order := range orders {
			in := api.Query{Table: name, IncludeDeleted: true, OrderBy: []byte(order)}
			if name != "g" {
				in.Shard = new(0)
			}
			docs, bad := b.pages(in)
			got := sortedTexts(docs)
			if i == 0 {
				want = got
			}
			if bad != nil || !slices.Equal(got, want) {
				b.tb.Fatalf("by %s, table %s has %q (%v), want %q", order, name, got, bad, want)
			}
		}
		all = append(all, want...)
	}
	return all
}

func sortedTexts(docs []jsontext.Value) (texts []string) {
	for _, doc := range docs {
		texts = append(texts, string(doc))
	}
	slices.Sort(texts)
	return texts
}

// records counts those of all topics, whose values must be JSON.
func (b *bench) records() (count int) {
	status := b.shard.Status()
	for name, id := range status.Catalog.Topics {
		p, _ := b.shard.Partition(command.Log{Topic: id})
		batches, _, end, err := p.Read(0, limits.FetchBytes, true)
		if err != nil || name == catalog.ChangesTopic && end != int64(status.CommitSeq) {
			b.tb.Fatalf("%s ends at %d (%v), and the last commit is %d", name, end, err, status.CommitSeq)
		}
		for rest := batch.Batch(batches); len(rest) > 0; rest = rest[rest.Size():] {
			testkit.Check(b.tb, rest.Each(func(r *batch.Stored) bool {
				if count++; r.Value != nil && !jsontext.Value(r.Value).IsValid() {
					b.tb.Fatalf("%s has the value %s", name, r.Value)
				}
				return true
			}))
		}
	}
	return count
}

// maxFuzzedBytes keeps an input from filling a layer, which would move the checkpoint.
const maxFuzzedBytes = 16 << 10

// FuzzMutation gives a mutation tokens, unless scope is empty, for the keys from and to.
func FuzzMutation(f *testing.F) {
	for _, text := range append(slices.Clone(firstMutations[:2]),
		`{"shardKey":"k","ops":[{"op":"patch","table":"o","id":"1","doc":{"u":[{"p":{"$literal":{"$commitTs":true}}}]},"inc":{"n":1.5e0},"unset":["i"],"if":{"OR":[{"n":{"in":[1,2]}},{"at":{"gt":"5"}}]}},
			{"op":"purge","table":"o","id":"2"},{"op":"upsert","table":"o","id":"3","doc":{"k":"k","b":"AA=="},"creationTime":5.5}],"return":[{"$commitTs":true}]}`,
		`{"ops":[{"op":"insert","table":"d","doc":{"_id":"a/%","x":"\u0000"}},{"op":"publish","topic":"e","key":"k","value":null,"headers":{"h":"v"}}],"session":{"id":"s","seq":3}}`,
		`{"ops":[{"op":"replace","table":"f","id":"2","doc":{"a":{"b":10e-1}}},{"op":"delete","table":"f","id":"1"},{"op":"insert","table":"f","doc":{"$literal":{"a":1e99999999999999999999}}}]}`,
	) {
		f.Add(text, "", "", "")
	}
	f.Add(`{"ops":[{"op":"insert","table":"g","doc":{}}]}`, "\x02\x00\x01", "t\x00\x00\x00\x09", "t\xff")
	f.Add(`{"ops":[{"op":"publish","topic":"e","value":1}],"idempotencyKey":"i"}`, "\x01\x01\xff\x00", "t", "")
	b := newBench(f)
	rows, records := b.rows(), b.records()
	f.Fuzz(func(t *testing.T, text, scope, from, to string) {
		if len(text+scope) > maxFuzzedBytes {
			return
		}
		if scope != "" && len(text) > 0 {
			var read codec.Writer
			command.Read{From: from, To: to, Digest: digestOfNothing(from)}.Write(&read)
			text = fmt.Sprintf(`{"reads":["s%s","r%s"],%s`, tokenEncoding.EncodeToString([]byte(scope)), tokenEncoding.EncodeToString(read), text[1:])
		}
		b.tb = t
		c, result := b.mutation(text)
		if c == nil {
			return
		}
		defer b.rewind(t)
		after, published := b.rows(), b.records()-records
		if result.Error != nil || result.Replayed {
			if !slices.Equal(after, rows) || published > 0 {
				t.Fatalf("%+v changed the rows to %q, and published %d records", result, after, published)
			}
			return
		}
		testkit.Must(json.Marshal(result))(t)
		if (result.CommitSeq != nil) != (published > 0) || c.Scope.Key != "" && route.CheckKey("key", c.Scope.Key) != nil {
			t.Fatalf("%+v published %d records, under the key %q", result.Commit, published, c.Scope.Key)
		}
		b.checkWritten(c, result.Commit)
	})
}

// digestOfNothing is what a read gives of keys that hold nothing.
func digestOfNothing(from string) string {
	var pair codec.Writer
	pair.Text(from)
	pair.Text("")
	sum := sha256.Sum256(pair)
	return string(sum[:16])
}

// checkWritten reads back each row whose last op says all that it holds.
func (b *bench) checkWritten(c *compiled, commit *api.Commit) {
	last := make(map[[2]string]command.Op)
	for _, op := range c.Ops {
		last[[2]string{op.Target, op.ID}] = op
	}
	for _, op := range last {
		table, ok := b.shard.Status().Catalog.Table(op.Target)
		if !ok || op.Kind == command.Patch || op.Inc != "" {
			continue
		}
		got, err := b.shard.Get(store.GetRequest{Table: store.TableRef{Name: table.Name, ID: table.ID}, ShardKey: c.Scope.Key, ID: op.ID})
		fields := document.Without(string(got), document.ID, document.CreationTime, document.CommitSeq)
		if op.Doc == "" && !api.Is(err, api.NotFound) || op.Doc != "" && (!got.IsValid() || fields != document.Resolve(op.Doc, document.Stamp(commit.CommitTs))) {
			b.tb.Fatalf("after %+v, the row is %s (%v)", op, got, err)
		}
	}
}

// FuzzQuery compares a query's pages with a test of every row. It then runs the query
// from a forged cursor, and inside a transaction with some ops.
func FuzzQuery(f *testing.F) {
	const ops = `[{"op":"upsert","table":"o","id":"4","doc":{"k":"k","at":{"$commitTs":true}}}]`
	f.Add(`{"table":"o","shardKey":"k","where":{"n":{"gt":1,"ne":3},"at":{"ne":null}},"orderBy":[{"n":"desc"}],"limit":1}`, "\x00", ops)
	f.Add(`{"table":"o","where":{"k":"k","_commitSeq":{"gte":1}},"orderBy":[{"_commitSeq":"asc"}],"limit":2}`, "\x02\x0a_commitSeq\x00\x012\x03_id\x00\x00", `[]`)
	f.Add(`{"table":"f","where":{"OR":[{"a":{"in":[1,"x",{"b":1}]},"b":{"lt":0}},{"AND":[{"a.b":1}]},{"_id":"3"}]},"limit":1}`, "\x02\x03_id\x01\x01@\x09.shardKey\x00\x00", `[]`)
	f.Add(`{"table":"f","orderBy":[{"a":"asc"},{"b":"desc"}],"limit":2,"includeDeleted":true,"explain":true}`, "\x02\x01a\x00\x01\x01\x01b\x01\x00", ops)
	b := newBench(f)
	f.Fuzz(func(t *testing.T, text, cursor, ops string) {
		b.tb = t
		var in api.Query
		if b.isRefusal(api.Decode([]byte(text), &in)) {
			return
		}
		draft := api.DraftRead{Transaction: "t", ShardKey: in.ShardKey, Query: new(in)}
		if api.Decode([]byte(ops), &draft.Ops) == nil {
			b.checkDraft(&draft)
		}
		p, bad := b.plan(b.shard.Status().Catalog, &in, "")
		if b.isRefusal(bad) || in.Cursor != "" {
			return
		}
		// With an order that no index has, and no where, a shard can only scan.
		scan := p.request()
		scan.Where, scan.Limit, scan.Order = "", 100, []query.Term{{Field: document.DeletedAt}, {Field: document.ID}, {Field: ".shardKey"}}
		want := slices.DeleteFunc(testkit.Must(b.shard.Query(scan))(t).Hits, func(hit query.Hit) bool { return !p.Wants(b.rowOf(in.Table, hit)) })
		slices.SortFunc(want, func(x, y query.Hit) int {
			return strings.Compare(p.SortKey(p.PositionOf(b.rowOf(in.Table, x))), p.SortKey(p.PositionOf(b.rowOf(in.Table, y))))
		})
		got, bad := b.pages(in)
		if bad != nil || !slices.EqualFunc(got, want, func(doc jsontext.Value, hit query.Hit) bool { return bytes.Equal(doc, hit.Doc) }) {
			t.Fatalf("the pages have %q (%v), want %q", got, bad, p.page(want, false).Page)
		}
		in.Cursor = forge(b.shard.Status().Catalog.Schema.Tables[in.Table], p, cursor)
		if rest, _ := b.pages(in); len(slices.Compact(sortedTexts(rest))) != len(rest) || len(rest) > len(got) {
			t.Fatalf("a forged cursor gave %q", rest)
		}
	})
}

// rowOf undoes the rendering of a row.
func (b *bench) rowOf(table string, hit query.Hit) *query.Row {
	doc := string(hit.Doc)
	row := &query.Row{
		Doc: document.Without(doc, document.ID, document.CreationTime, document.CommitSeq, document.DeletedAt), Commit: hit.Commit,
		CreatedMicros: int64(math.Round(document.Field(doc, document.CreationTime).Num * 1000)), DeletedAt: seq.Timestamp(document.Field(doc, document.DeletedAt).Int()),
	}
	row.ShardKey, row.ID = route.NameOf(b.shard.Status().Catalog.Schema.Tables[table], doc)
	return row
}

// forge gives an order and a position the checksum that makes them a cursor of p.
func forge(table schema.Table, p planned, content string) string {
	in, spec := codec.NewReader(content), p.Spec
	spec.Order = nil
	var position query.Position
	for range in.Count() {
		spec.Order, position = append(spec.Order, query.Term{Field: in.Text(), Descending: in.Bool()}), append(position, []byte(in.Text()))
	}
	q, bad := query.New(table, spec)
	if bad != nil {
		return "c1." + base64.RawURLEncoding.EncodeToString([]byte(content))
	}
	return q.Cursor(p.scope(), position)
}

// checkDraft requires the tokens of a transaction's read to be taken back.
func (b *bench) checkDraft(in *api.DraftRead) {
	d, bad := b.planDraft(b.shard.Status().Catalog, in)
	if b.isRefusal(bad) {
		return
	}
	draft := testkit.Must(b.shard.Draft(d.DraftRequest))(b.tb)
	b.isRefusal(draft.Err)
	confirm := command.Mutation{SchemaVersion: draft.SchemaVersion}
	for _, read := range draft.Reads {
		confirm.Reads = append(confirm.Reads, command.ReadFrom(codec.NewReader(string(read))))
	}
	// A draft checks its mutation's reads as apply does, and leaves the shard alone.
	if refusal := testkit.Must(b.shard.Draft(store.DraftRequest{Mutation: confirm}))(b.tb).Err; refusal != nil {
		b.tb.Fatalf("nothing has changed, but the reads gave %v", refusal)
	}
}
