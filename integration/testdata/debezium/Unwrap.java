import io.debezium.transforms.ExtractNewRecordState;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;

/**
 * Does what a Connect worker does ahead of a sink, and prints what the sink would get: topic, key,
 * value and the value's types, with tabs between.
 *
 * <p>Arguments: BROKERS TOPIC[,TOPIC] [SETTING=VALUE]...
 */
public class Unwrap {
  public static void main(String[] args) {
    Map<String, String> settings = new HashMap<>();
    for (String setting : List.of(args).subList(2, args.length)) {
      String[] parts = setting.split("=", 2);
      settings.put(parts[0], parts[1]);
    }
    JsonConverter keys = converter(true, true), values = converter(false, true), printer = converter(false, false);
    try (var unwrap = new ExtractNewRecordState<SinkRecord>()) {
      unwrap.configure(settings);
      for (var record : read(args[0], args[1].split(","))) {
        var key = keys.toConnectData(record.topic(), record.key());
        var value = values.toConnectData(record.topic(), record.value());
        SinkRecord flat = unwrap.apply(new SinkRecord(
            record.topic(), record.partition(), key.schema(), key.value(), value.schema(), value.value(), record.offset()));
        if (flat != null) {
          System.out.println(String.join("\t", flat.topic(),
              json(printer, flat.keySchema(), flat.key()), json(printer, flat.valueSchema(), flat.value()), types(flat.valueSchema())));
        }
      }
    }
  }

  static JsonConverter converter(boolean isKey, boolean withSchemas) {
    var converter = new JsonConverter();
    converter.configure(Map.of("schemas.enable", withSchemas), isKey);
    return converter;
  }

  static String json(JsonConverter printer, Schema schema, Object value) {
    return value == null ? "null" : new String(printer.fromConnectData("", schema, value), StandardCharsets.UTF_8);
  }

  static String types(Schema row) {
    return row == null ? "" : row.fields().stream()
        .map(field -> field.name() + ":" + Objects.requireNonNullElse(field.schema().name(), field.schema().type()))
        .collect(Collectors.joining(" "));
  }

  static List<ConsumerRecord<byte[], byte[]>> read(String brokers, String[] topics) {
    Map<String, Object> config = Map.of("bootstrap.servers", brokers, "auto.offset.reset", "earliest");
    try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      List<TopicPartition> partitions = new ArrayList<>();
      for (String topic : topics) {
        consumer.partitionsFor(topic).forEach(info -> partitions.add(new TopicPartition(topic, info.partition())));
      }
      consumer.assign(partitions);
      long total = consumer.endOffsets(partitions).values().stream().mapToLong(Long::longValue).sum();
      List<ConsumerRecord<byte[], byte[]>> records = new ArrayList<>();
      while (records.size() < total) {
        consumer.poll(Duration.ofSeconds(1)).forEach(records::add);
      }
      return records;
    }
  }
}
