//go:build external

package integration

import (
	"flag"
	"fmt"
	"maps"
	"math/big"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

var salesFile = flag.String("sales", "", "JSON Lines `FILE` for TestApacheStreams: mutations that each insert an invoice and then its lines")

const salesSchema = `
tables:
  invoices: {shardBy: customerId, commitOrdered: true, softDelete: true}
  invoiceLines: {shardBy: customerId, commitOrdered: true, appendOnly: true}`

// generateSales returns mutations that each insert an invoice and its lines.
func generateSales(invoices int) (mutations []string) {
	countries := []string{"Brazil", "Côte d'Ivoire", "India", "Japan", "New Zealand", "Norway", "Türkiye"}
	for i := range invoices {
		customer := i % 53
		ops := fmt.Sprintf(`{"op":"insert","table":"invoices","id":"i%d","doc":{"customerId":"c%d","country":%q}}`, i, customer, countries[customer%len(countries)])
		for line := range 1 + i%9 {
			ops += fmt.Sprintf(`,{"op":"insert","table":"invoiceLines","id":"l%d-%d","doc":{"customerId":"c%d","invoiceId":"i%[1]d","unitPrice":%[4]d.%02d,"quantity":%d}}`,
				i, line, customer, 1+line, i%100, 1+line%3)
		}
		mutations = append(mutations, fmt.Sprintf(`{"shardKey":"c%d","ops":[%s]}`+"\n", customer, ops))
	}
	return mutations
}

// salesTotals gives each country's total as an exact fraction.
func salesTotals(tb testing.TB, mutations []string) map[string]string {
	sums, totals := make(map[string]*big.Rat), make(map[string]string)
	for _, mutation := range mutations {
		ops := gjson.Get(mutation, "ops").Array()
		country := ops[0].Get("doc.country").Str
		if sums[country] == nil {
			sums[country] = new(big.Rat)
		}
		for _, line := range ops[1:] {
			price := exactly(tb, line.Get("doc.unitPrice").Raw)
			sums[country].Add(sums[country], price.Mul(price, exactly(tb, line.Get("doc.quantity").Raw)))
		}
		totals[country] = sums[country].String()
	}
	return totals
}

func exactly(tb testing.TB, decimal string) *big.Rat {
	number := new(big.Rat)
	testkit.Check(tb, number.UnmarshalText([]byte(decimal)))
	return number
}

func TestApacheStreams(t *testing.T) {
	sales := generateSales(400)
	if *salesFile != "" {
		sales = slices.Collect(strings.Lines(string(testkit.Must(os.ReadFile(*salesFile))(t))))
	}
	a := startApache(t, "streams", salesSchema)
	admin := kadm.NewClient(testcluster.Kafka(t, a.kafka))
	testkit.Must(admin.CreateTopic(testkit.Context(t), 2, -1, nil, "totals"))(t)
	application := func(keysRead *testkit.Buffer) (stop func()) {
		return a.background(keysRead, "testdata/apache/SalesByCountry.java", a.brokers, t.TempDir())
	}

	half := len(sales) / 2
	a.cli(strings.Join(sales[:half], ""), "put")
	stop := application(new(testkit.Buffer))
	a.awaitTotals(sales[:half])

	coordinator := admin.FindGroupCoordinators(testkit.Context(t), "sales")["sales"]
	testkit.Check(t, coordinator.Err)
	a.kill(int(coordinator.NodeID))
	a.cli(strings.Join(sales[half:], ""), "put")
	t.Log("totals:", a.awaitTotals(sales))
	a.resume(int(coordinator.NodeID))
	a.settle()
	a.awaitTrimmed(admin, "sales-invoiceLines-repartition")
	stop()

	// With no local state, the application must get the deleted invoice's lines
	// from its changelogs. It joins once its old member's session has expired.
	customer, invoice := gjson.Get(sales[0], "shardKey").Str, gjson.Get(sales[0], "ops.0.id").Str
	a.cli(fmt.Sprintf(`{"shardKey":%q,"ops":[{"op":"delete","table":"invoices","id":%q}]}`, customer, invoice), "put")
	var keysRead testkit.Buffer
	stop = application(&keysRead)
	a.awaitTotals(sales[1:])
	stop()
	if keys := slices.Compact(strings.Fields(keysRead.String())); !slices.Equal(keys, []string{customer + "/" + invoice}) {
		t.Errorf("after its restart the application read %q, and not only the deleted invoice", keys)
	}
}

// awaitTotals waits until the last record for each country is its total, and
// returns them. It is patient for as long as records come.
func (a apache) awaitTotals(mutations []string) map[string]string {
	a.tb.Helper()
	kafka := testcluster.Kafka(a.tb, a.kafka, kgo.ConsumeTopics("totals"))
	defer kafka.Close()
	want, got, published := salesTotals(a.tb, mutations), make(map[string]string), make(map[string]string)
	for !maps.Equal(got, want) {
		fetches := kafka.PollFetches(testkit.Context(a.tb))
		if err := fetches.Err(); err != nil {
			a.tb.Fatalf("the totals are %v, not %v: %v\n%s", got, want, err, a.cli("", "group", "describe", "sales"))
		}
		for record := range fetches.RecordsAll() {
			published[string(record.Key)], got[string(record.Key)] = string(record.Value), exactly(a.tb, string(record.Value)).String()
		}
	}
	return published
}

// awaitTrimmed waits until Streams has deleted records that it has finished with.
func (a apache) awaitTrimmed(admin *kadm.Client, topic string) {
	a.tb.Helper()
	testkit.Eventually(a.tb, func() error {
		starts, err := admin.ListStartOffsets(a.tb.Context(), topic)
		if err == nil && starts[topic][0].Offset <= 0 {
			return fmt.Errorf("%s is not trimmed: %v", topic, starts)
		}
		return err
	})
}
