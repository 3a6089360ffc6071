//go:build external

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

// startReaders installs a profile of testdata/debezium/pom.xml, and starts one node.
func startReaders(tb testing.TB, profile, schemaText string) apache {
	classPath := filepath.Join(tb.TempDir(), "classpath")
	run(tb, "", "mvn", "--quiet", "--batch-mode", "--file", "testdata/debezium/pom.xml", "--activate-profiles", profile,
		"dependency:build-classpath", "-Dmdep.outputFile="+classPath)
	c := startCluster(tb, 1, schemaText)
	return apache{c, string(testkit.Must(os.ReadFile(classPath))(tb)), c.kafka[0]}
}

// rowWriter commits to the rows of one shard key.
type rowWriter struct {
	*cluster
	table, shardKey string
}

// write returns the commit. The doc may be empty.
func (w rowWriter) write(op, id, doc string) gjson.Result {
	var mutation document.Object
	if w.shardKey != "" {
		mutation.Add("shardKey", document.Quote(w.shardKey))
	}
	if doc != "" {
		doc = `,"doc":` + doc
	}
	mutation.Add("ops", fmt.Sprintf(`[{"op":%q,"table":%q,"id":%q%s}]`, op, w.table, id, doc))
	return gjson.Parse(w.cli(mutation.String(), "put", "-o", "json"))
}

func wantChangelog(tb testing.TB, what string, got []string, want ...string) {
	tb.Helper()
	if !slices.Equal(got, want) {
		tb.Errorf("%s gave\n%s\nand not\n%s", what, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

const (
	everyTypeFields = `{text: string, big: int64, decimal: number, flag: bool, nothing: "null", blob: bytes, at: commitTs, whatever: any,
      list: {array: int64}, nested: {object: {n: number}}, either: {union: [string, int64]}, state: {literal: open}, absent: "int64?", "é. \"x\"": "string?"}`
	everyTypeRow = `{"text":"São \"Paulo\" 🙂","big":9007199254740993,"decimal":12345678901234567890.1234567891,"flag":true,"nothing":null,` +
		`"blob":"AP8Q","at":{"$commitTs":true},"whatever":{"a":[1e400,"b"]},"list":[-9223372036854775808],"nested":{"n":0.10},"either":"7","state":"open","é. \"x\"":"odd"}`

	unwrapSchema = `
tables:
  types: {commitOrdered: true, debezium: {schema: true}, fields: ` + everyTypeFields + `}
  by-text: {commitOrdered: true, debezium: {schema: true}, fields: {k: string, n: int64}, shardBy: k, softDelete: true}
  byNumber: {commitOrdered: true, debezium: {schema: true}, fields: {k: int64, n: int64}, shardBy: k}
  byId: {commitOrdered: true, debezium: {schema: true}, fields: {k: string, n: int64}, shardBy: _id, softDelete: true}
  unsharded: {commitOrdered: true, debezium: {schema: true}, fields: {k: string, n: int64}}`
)

// flatRecord is what a sink gets.
type flatRecord struct{ key, value, types string }

// unwrap returns each table's records after Debezium's transform.
func (a apache) unwrap(settings ...string) map[string][]flatRecord {
	const topics = "types.debezium,by-text.debezium,byNumber.debezium,byId.debezium,unsharded.debezium"
	tables := make(map[string][]flatRecord)
	for line := range strings.Lines(run(a.tb, "", "java", append(a.jvm("testdata/debezium/Unwrap.java", a.brokers, topics), settings...)...)) {
		columns := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		table := strings.TrimSuffix(columns[0], ".debezium")
		tables[table] = append(tables[table], flatRecord{columns[1], testkit.Must(document.Normalize([]byte(columns[2])))(a.tb), columns[3]})
	}
	return tables
}

func TestDebeziumUnwrap(t *testing.T) {
	a := startReaders(t, "unwrap", unwrapSchema)
	commit := rowWriter{a.cluster, "types", ""}.write("insert", "a", everyTypeRow)
	placements := []struct {
		table, shardKey, k, key, purgedK string
		soft                             bool
	}{
		{"by-text", "d/1", `"d/1"`, `{"_id":"a","k":"d/1"}`, `"d/1"`, true},
		{"byNumber", "9007199254740993", "9007199254740993", `{"_id":"a","k":9007199254740993}`, "9007199254740993", false},
		{"byId", "a", `"x"`, `{"_id":"a"}`, "null", true},
		{"unsharded", "", `"x"`, `{"_id":"a"}`, "null", false},
	}
	for _, p := range placements {
		w := rowWriter{a.cluster, p.table, p.shardKey}
		w.write("insert", "a", `{"k":`+p.k+`,"n":1}`)
		w.write("patch", "a", `{"n":2}`)
		w.write("delete", "a", "")
		w.write("insert", "a", `{"k":`+p.k+`,"n":3}`)
		a.cli("", "republish", p.table)
		w.write("purge", "a", "")
		if p.soft { // to these readers the row has gone, and must not go twice
			w.write("purge", "a", "")
		}
	}

	byDefault := a.unwrap()
	rewritten := a.unwrap("delete.tombstone.handling.mode=rewrite-with-tombstone",
		"add.fields=op,table,source.snapshot,source.shard,source.commitSeq,source.commitTs,source.ts_ms,ts_ms,transaction.id,transaction.total_order")
	for _, p := range placements {
		summarize := func(records []flatRecord) (values []string) {
			for _, r := range records {
				if r.key != p.key {
					t.Errorf("%s has the key %s, not %s", p.table, r.key, p.key)
				}
				if r.value != "null" {
					r.value = gjson.Get(r.value, "[_id,k,n,__op,__table,__source_snapshot,__deleted]").Raw
				}
				values = append(values, r.value)
			}
			return values
		}
		row := func(n int) string { return fmt.Sprintf(`["a",%s,%d]`, p.k, n) }
		wantChangelog(t, p.table, summarize(byDefault[p.table]), row(1), row(2), "null", row(3), row(3), "null")
		marked := func(k, n, op string) string {
			return fmt.Sprintf(`["a",%s,%s,%q,%q,"%t","%t"]`, k, n, op, p.table, op == "r", op == "d")
		}
		wantChangelog(t, p.table+" with deletes rewritten", summarize(rewritten[p.table]),
			marked(p.k, "1", "c"), marked(p.k, "2", "u"), marked(p.k, "2", "d"), "null",
			marked(p.k, "3", "c"), marked(p.k, "3", "r"), marked(p.purgedK, "null", "d"), "null")
	}

	ts, flat := commit.Get("commitTs").Int(), byDefault["types"][0]
	created := gjson.GetBytes(testcluster.Read(t, a.kafka, "types")[0][0].Value, document.CreationTime).Raw
	if got := gjson.Get(flat.value, document.CreationTime).Raw; exactly(t, got).Cmp(exactly(t, created)) != 0 {
		t.Errorf("_creationTime is %s, not %s", got, created)
	}
	wantChangelog(t, "the row of every type", []string{document.Without(flat.value, document.CreationTime), flat.types},
		fmt.Sprintf(`{"_id":"a","_commitSeq":1,"absent":null,"at":%d,"big":9007199254740993,"blob":"AP8Q","decimal":"12345678901234567890.1234567891",`+
			`"either":"\"7\"","flag":true,"list":"[-9223372036854775808]","nested":"{\"n\":0.10}","nothing":null,"state":"open",`+
			`"text":"São \"Paulo\" 🙂","whatever":"{\"a\":[1e400,\"b\"]}","é. \"x\"":"odd"}`, ts),
		strings.ReplaceAll(`_id:STRING _creationTime:FLOAT64 _commitSeq:INT64 absent:INT64 at:INT64 big:INT64 blob:BYTES decimal:STRING either:JSON flag:BOOLEAN `+
			`list:JSON nested:JSON nothing:JSON state:STRING text:STRING whatever:JSON é. "x":STRING`, "JSON", "io.debezium.data.Json"))
	wantChangelog(t, "add.fields", []string{gjson.Get(rewritten["types"][0].value,
		"[__source_shard,__source_commitSeq,__source_commitTs,__source_ts_ms,__ts_ms,__transaction_id,__transaction_total_order]").Raw},
		fmt.Sprintf(`[0,1,"%d",%d,%[2]d,"0:1",1]`, ts, ts/1e6))
}

const flinkSchema = `
tables:
  plain: {commitOrdered: true, debezium: true, fields: &order {desk: string, status: string, amount: number, big: int64}, shardBy: desk, softDelete: true}
  wrapped: {commitOrdered: true, debezium: {schema: true}, fields: *order, shardBy: desk}
  plainTypes: {commitOrdered: true, debezium: true, fields: &types ` + everyTypeFields + `}
  wrappedTypes: {commitOrdered: true, debezium: {schema: true}, fields: *types}`

// flinkTable declares a table that ends where its topic ends now.
func (a apache) flinkTable(name, table, columns string) string {
	return fmt.Sprintf(`CREATE TABLE %s (%s) WITH ('connector' = 'kafka', 'topic' = '%s.debezium', 'properties.bootstrap.servers' = '%s',
		'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
		'format' = 'debezium-json', 'debezium-json.schema-include' = '%t');`, name, columns, table, a.brokers, strings.HasPrefix(table, "wrapped"))
}

func TestDebeziumFlink(t *testing.T) {
	a := startReaders(t, "flink", flinkSchema)
	const amount = "12345678901234567890.1234567891"
	var sql string
	commits := make(map[string]gjson.Result)
	for _, table := range []string{"plain", "wrapped"} {
		east, west := rowWriter{a.cluster, table, "east"}, rowWriter{a.cluster, table, "west"}
		east.write("insert", "a", `{"desk":"east","status":"new","amount":`+amount+`,"big":9007199254740993}`)
		east.write("patch", "a", `{"status":"done"}`)
		east.write("delete", "a", "")
		east.write("insert", "a", `{"desk":"east","status":"new","amount":`+amount+`,"big":1}`)
		for i, id := range []string{"a", "deleted", "purged", "moved"} {
			west.write("insert", id, fmt.Sprintf(`{"desk":"west","status":"new","amount":%d,"big":0}`, 1<<i))
		}
		west.write("delete", "deleted", "")
		west.write("patch", "moved", `{"status":"done"}`)
		a.cli("", "republish", table)
		west.write("purge", "purged", "")
		commits[table] = rowWriter{a.cluster, table + "Types", ""}.write("insert", "a", everyTypeRow)

		const order = "_id STRING, desk STRING, status STRING, amount DECIMAL(38, 10), big BIGINT"
		sql += a.flinkTable(table, table, order) + a.flinkTable(table+"Keyed", table, order+", PRIMARY KEY (desk, _id) NOT ENFORCED")
	}
	// Op r repeats a row, and a purge retracts one without its content. So totals
	// are right only where Flink keeps each key's row itself: cdc-events-duplicate.
	const common = "origin STRING METADATA FROM 'value.source.table', millis TIMESTAMP_LTZ(3) METADATA FROM 'value.source.timestamp', " +
		"_commitSeq BIGINT, text STRING, big BIGINT, `decimal` DECIMAL(38, 10), flag BOOLEAN, nothing STRING, `blob` BYTES, `at` BIGINT, state STRING, `absent` BIGINT, "
	sql += a.flinkTable("plainTypes", "plainTypes", common+"list ARRAY<BIGINT>, nested ROW<n DECIMAL(3, 2)>, either STRING") +
		a.flinkTable("wrappedTypes", "wrappedTypes", common+"list STRING, nested STRING, either STRING") + `
		SELECT * FROM plainTypes;
		SELECT * FROM wrappedTypes;
		SELECT 'plain', * FROM plain WHERE desk = 'east' UNION ALL SELECT 'wrapped', * FROM wrapped WHERE desk = 'east';
		SET 'table.exec.source.cdc-events-duplicate' = 'true';
		SELECT 'plainTotal', status, COUNT(*), SUM(amount) FROM plainKeyed GROUP BY status UNION ALL
		SELECT 'wrappedTotal', status, COUNT(*), SUM(amount) FROM wrappedKeyed GROUP BY status;`

	// A line is a kind of change and a row, whose first column names the query.
	changes := make(map[string][]string)
	for line := range strings.Lines(run(t, sql, "java", a.jvm("testdata/debezium/FlinkSql.java")...)) {
		kind, row, _ := strings.Cut(strings.TrimSuffix(line, "]\n"), "[")
		query, row, _ := strings.Cut(row, ", ")
		changes[query] = append(changes[query], kind+" "+row)
	}
	for table, nested := range map[string]string{"plain": `+I[0.10], 7`, "wrapped": `{"n":0.10}, "7"`} {
		row := func(kind, status, big string) string {
			return fmt.Sprintf("%s a, east, %s, %s, %s", kind, status, amount, big)
		}
		wantChangelog(t, table, changes[table],
			row("+I", "new", "9007199254740993"), row("-U", "new", "9007199254740993"), row("+U", "done", "9007199254740993"), row("-D", "done", "9007199254740993"),
			row("+I", "new", "1"), row("+I", "new", "1")) // to Flink, op r is another insert
		wantChangelog(t, table+"'s totals", settleChangelog(t, changes[table+"Total"]), "done, 1, 8.0000000000", "new, 2, 12345678901234567891.1234567891")
		ts := commits[table].Get("commitTs").Int()
		wantChangelog(t, table+"Types", changes[table+"Types"], fmt.Sprintf(
			`+I %s, %d, São "Paulo" 🙂, 9007199254740993, %s, true, null, [0, -1, 16], %d, open, null, [-9223372036854775808], %s`,
			strings.Replace(time.Unix(0, ts).UTC().Format("2006-01-02T15:04:05.000Z"), ".000", "", 1), commits[table].Get("commitSeq").Int(), amount, ts, nested))
	}
}

// settleChangelog returns the rows that Flink has not retracted, sorted.
func settleChangelog(tb testing.TB, changes []string) (rows []string) {
	for _, change := range changes {
		kind, row, _ := strings.Cut(change, " ")
		switch at := slices.Index(rows, row); {
		case kind[0] == '+':
			rows = append(rows, row)
		case at < 0:
			tb.Fatalf("%s retracts nothing", change)
		default:
			rows = slices.Delete(rows, at, at+1)
		}
	}
	slices.Sort(rows)
	return rows
}

// A commit's records share an id, and are numbered among those that have an envelope.
func TestDebeziumTransaction(t *testing.T) {
	c := startCluster(t, 1, `tables: {a: {commitOrdered: true, debezium: true, softDelete: true}, b: {commitOrdered: true}, c: {commitOrdered: true, debezium: true}}`)
	c.cli(`{"ops":[{"op":"insert","table":"a","id":"1","doc":{"n":1}},{"op":"insert","table":"a","id":"2","doc":{"n":2}}]}
		{"ops":[{"op":"insert","table":"c","id":"1","doc":{"n":3}},{"op":"insert","table":"b","id":"1","doc":{}},`+
		`{"op":"patch","table":"a","id":"2","doc":{"n":4}},{"op":"delete","table":"a","id":"1"}]}
		{"ops":[{"op":"purge","table":"a","id":"1"},{"op":"purge","table":"a","id":"2"}]}`, "put")
	var got []string
	for _, topic := range []string{"a.debezium", "c.debezium"} {
		for _, record := range testcluster.Read(t, c.kafka, topic)[0] {
			summary := "tombstone"
			if record.Value != nil {
				summary = gjson.GetBytes(record.Value, "[op,before._id,before.n,after.n,transaction.@values]").Raw
			}
			got = append(got, string(record.Key)+" "+summary)
		}
	}
	wantChangelog(t, "the topics", got,
		`{"_id":"1"} ["c",1,["0:2",1,1]]`,
		`{"_id":"2"} ["c",2,["0:2",2,2]]`,
		`{"_id":"1"} ["d","1",1,["0:6",1,1]]`,
		`{"_id":"1"} tombstone`,
		`{"_id":"2"} ["u","2",2,4,["0:6",2,2]]`,
		`{"_id":"2"} ["d","2",["0:8",1,1]]`,
		`{"_id":"2"} tombstone`,
		`{"_id":"1"} ["c",3,["0:6",3,1]]`)
}
