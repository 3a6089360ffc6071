from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from protocol import batches, command, offset, say, say_partitions, say_record, settings, since, topic, watch_input


def join():
    consumer = Consumer(settings)
    consumer.subscribe(
        [topic],
        on_assign=lambda _, partitions: say_partitions("assigned", partitions),
        on_revoke=lambda _, partitions: say_partitions("revoked", partitions),
    )
    consume(consumer)


def groupless(position):
    # The client insists on a group, even one that it never joins.
    consumer = Consumer(settings | {"group.id": "unused", "enable.auto.commit": False})
    return consumer, [TopicPartition(topic, p, position) for p in consumer.list_topics(topic).topics[topic].partitions]


def seek():
    consumer, times = groupless(since)
    consumer.assign(consumer.offsets_for_times(times))
    consume(consumer)


def resume():
    consumer, offsets = groupless(offset)
    consumer.assign(offsets)
    consume(consumer)


def consume(consumer):
    watcher = watch_input()
    while watcher.is_alive():
        if (m := consumer.poll(0.1)) is None:
            continue
        if m.error():
            consumer.close()
            raise KafkaException(m.error())
        say_record(m.partition(), m.offset(), m.timestamp()[1], m.key(), m.headers(), m.value())
    consumer.close()


def produce():
    producer = Producer(settings)
    if "transactional.id" in settings:
        try:
            producer.init_transactions()
        except KafkaException as error:
            return say("failed", error)
    for batch in batches():
        outcomes = []
        try:
            for key, value in batch:
                producer.produce(topic, value, key, on_delivery=lambda error, _: outcomes.append(error))
        except KafkaException as error:
            outcomes.append(error)
        producer.flush()
        errors = [error for error in outcomes if error is not None]
        say("failed", errors[0]) if errors else say("sent")


{"join": join, "seek": seek, "resume": resume, "produce": produce}[command]()
