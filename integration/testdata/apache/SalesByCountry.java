import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;

/**
 * Joins invoice lines to their invoices, and keeps each country's total in the
 * topic "totals": SalesByCountry BROKERS STATE_DIR. It prints each key it reads.
 */
public class SalesByCountry {
    static final ObjectMapper MAPPER = new ObjectMapper().enable(DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS);
    static final Serde<String> TEXT = Serdes.String();
    static final Serde<ObjectNode> JSON = Serdes.serdeFrom(
            (topic, doc) -> doc == null ? null : doc.toString().getBytes(StandardCharsets.UTF_8),
            (topic, bytes) -> bytes == null ? null : parse(bytes));

    public static void main(String[] args) {
        // A foreign-key join warns of nearly every row as out of order, which would bury any real warning.
        System.setProperty("org.slf4j.simpleLogger.log.org.apache.kafka.streams.kstream.internals.KTableSource", "error");
        var builder = new StreamsBuilder();
        table(builder, "invoiceLines")
                .join(table(builder, "invoices"), SalesByCountry::invoiceKey, SalesByCountry::sale, Materialized.with(TEXT, JSON))
                .groupBy((key, sale) -> KeyValue.pair(sale.get("country").asText(), sale.put("line", key)), Grouped.with(TEXT, JSON))
                // At least once, a sale may come twice. A running sum would count it twice; amounts by line do not.
                .aggregate(
                        MAPPER::createObjectNode,
                        (country, sale, amounts) -> amounts.set(sale.get("line").asText(), sale.get("amount")),
                        (country, sale, amounts) -> amounts.without(sale.get("line").asText()),
                        Materialized.with(TEXT, JSON))
                .toStream()
                .mapValues(SalesByCountry::sum)
                .to("totals", Produced.with(TEXT, TEXT));

        var streams = new KafkaStreams(builder.build(), new StreamsConfig(Map.of(
                "application.id", "sales",
                "bootstrap.servers", args[0],
                "state.dir", args[1],
                "processing.guarantee", "at_least_once",
                // The rest only shortens waits of 30 seconds and more.
                "commit.interval.ms", 200,
                "repartition.purge.interval.ms", 200,
                "session.timeout.ms", 6000,
                "heartbeat.interval.ms", 1000)));
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    /** A change topic is partitioned by shard key, and a join needs it by record key. */
    static KTable<String, ObjectNode> table(StreamsBuilder builder, String topic) {
        return builder.stream(topic, Consumed.with(TEXT, JSON))
                .peek((key, doc) -> System.out.println(key))
                .repartition(Repartitioned.with(TEXT, JSON).withName(topic))
                .toTable(Materialized.with(TEXT, JSON));
    }

    static String invoiceKey(ObjectNode line) {
        return line.get("customerId").asText() + "/" + line.get("invoiceId").asText();
    }

    static ObjectNode sale(ObjectNode line, ObjectNode invoice) {
        var amount = line.get("unitPrice").decimalValue().multiply(line.get("quantity").decimalValue());
        return MAPPER.createObjectNode().put("country", invoice.get("country").asText()).put("amount", amount);
    }

    static String sum(ObjectNode amounts) {
        return amounts.valueStream().map(JsonNode::decimalValue).reduce(BigDecimal.ZERO, BigDecimal::add).toPlainString();
    }

    static ObjectNode parse(byte[] bytes) {
        try {
            return MAPPER.readValue(bytes, ObjectNode.class);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
