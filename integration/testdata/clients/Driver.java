import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toMap;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.security.plain.PlainLoginModule;
import org.apache.kafka.common.security.scram.ScramLoginModule;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives Apache Kafka's Java client by the protocol in README.md. */
public class Driver {
    static final BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    static final Map<String, Object> settings = new HashMap<>();

    public static void main(String[] args) throws Exception {
        Arrays.stream(args).skip(2).map(pair -> pair.split("=", 2)).forEach(pair -> settings.put(pair[0], pair[1]));
        if (settings.containsKey("sasl.mechanism")) {
            logIn();
        }
        switch (args[0]) {
            case "join" -> join(args[1]);
            case "seek" -> seek(args[1], Long.parseLong((String) settings.remove("since")));
            case "resume" -> resume(args[1], Long.parseLong((String) settings.remove("offset")));
            case "produce" -> produce(args[1]);
            default -> throw new IllegalArgumentException(args[0]);
        }
    }

    static void logIn() {
        var module = settings.get("sasl.mechanism").equals("PLAIN") ? PlainLoginModule.class : ScramLoginModule.class;
        settings.put("sasl.jaas.config", "%s required username=\"%s\" password=\"%s\";"
            .formatted(module.getName(), settings.remove("sasl.username"), settings.remove("sasl.password")));
        settings.put("ssl.truststore.type", "PEM");
        settings.put("ssl.truststore.location", settings.remove("ssl.ca.location"));
    }

    static void say(Object... fields) {
        System.out.writeBytes(Arrays.stream(fields).map(String::valueOf).collect(joining("\t", "", "\n")).getBytes(UTF_8));
        System.out.flush();
    }

    static KafkaConsumer<String, String> newConsumer() {
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    static void join(String topic) {
        if (settings.remove("untouched") == null) {
            settings.put("auto.offset.reset", "earliest");
        }
        settings.replace("partition.assignment.strategy", CooperativeStickyAssignor.class.getName());
        var consumer = newConsumer();
        consumer.subscribe(List.of(topic), new ConsumerRebalanceListener() {
            public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                partitions.forEach(p -> say("assigned", p.partition()));
            }

            public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                partitions.forEach(p -> say("revoked", p.partition()));
            }
        });
        consume(consumer);
    }

    static void seek(String topic, long since) {
        var consumer = newConsumer();
        var times = consumer.partitionsFor(topic).stream().collect(toMap(p -> new TopicPartition(topic, p.partition()), p -> since));
        consumer.assign(times.keySet());
        consumer.offsetsForTimes(times).forEach((partition, found) -> consumer.seek(partition, found.offset()));
        consume(consumer);
    }

    static void resume(String topic, long offset) {
        var consumer = newConsumer();
        var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
        consumer.assign(partitions);
        partitions.forEach(partition -> consumer.seek(partition, offset));
        consume(consumer);
    }

    static void consume(KafkaConsumer<String, String> consumer) {
        var watcher = new Thread(() -> input.lines().count());
        watcher.setDaemon(true);
        watcher.start();
        try (consumer) {
            while (watcher.isAlive()) {
                for (var r : consumer.poll(Duration.ofMillis(500))) {
                    var headers = new StringJoiner(",");
                    r.headers().forEach(h -> headers.add(h.key() + "=" + new String(h.value(), UTF_8)));
                    say("record", r.partition(), r.offset(), r.timestamp(), r.key(), headers, r.value() == null ? "" : r.value());
                }
            }
        }
    }

    static void produce(String topic) throws Exception {
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            if (settings.containsKey("transactional.id")) {
                producer.initTransactions();
            }
            for (String line; (line = input.readLine()) != null; ) {
                try {
                    for (var future : Arrays.stream(line.split(" ")).map(key -> producer.send(new ProducerRecord<>(topic, key, key.repeat(100)))).toList()) {
                        future.get();
                    }
                    say("sent");
                } catch (ExecutionException e) {
                    say("failed", e.getCause());
                }
            }
        } catch (KafkaException e) {
            say("failed", e);
        }
    }
}
