from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import KafkaConnectionError, KafkaError

from protocol import batches, command, keywords, offset, say, say_partitions, say_record, since, topic, watch_input

settings = keywords()


class Listener(ConsumerRebalanceListener):
    def on_partitions_assigned(self, assigned):
        say_partitions("assigned", assigned)

    def on_partitions_revoked(self, revoked):
        say_partitions("revoked", revoked)


def join():
    if "partition_assignment_strategy" in settings:
        settings["partition_assignment_strategy"] = [CooperativeStickyAssignor]
    consumer = KafkaConsumer(**settings)
    consumer.subscribe([topic], listener=Listener())
    consume(consumer)


def groupless():
    consumer = KafkaConsumer(**settings)
    partitions = [TopicPartition(topic, p) for p in consumer.partitions_for_topic(topic)]
    consumer.assign(partitions)
    return consumer, partitions


def seek():
    consumer, partitions = groupless()
    for partition, found in consumer.offsets_for_times(dict.fromkeys(partitions, since)).items():
        consumer.seek(partition, found.offset)
    consume(consumer)


def resume():
    consumer, partitions = groupless()
    for partition in partitions:
        consumer.seek(partition, offset)
    consume(consumer)


def consume(consumer):
    watcher = watch_input()
    while watcher.is_alive():
        try:
            # A join that ends between two polls is made again, which rebalances the group.
            joining = "group_instance_id" in settings and not consumer.assignment()
            polled = consumer.poll(60_000 if joining else 500)
        except KafkaConnectionError:
            continue  # it asked a dead broker for metadata while it looked for its coordinator
        for records in polled.values():
            for r in records:
                say_record(r.partition, r.offset, r.timestamp, r.key, r.headers, r.value)
    consumer.close()


def produce():
    producer = KafkaProducer(**settings)
    if "transactional_id" in settings:
        try:
            producer.init_transactions()
        except KafkaError as error:
            return say("failed", repr(error))
    for batch in batches():
        try:
            for future in [producer.send(topic, value, key) for key, value in batch]:
                future.get()
            say("sent")
        except KafkaError as error:
            say("failed", repr(error))
    producer.close()


{"join": join, "seek": seek, "resume": resume, "produce": produce}[command]()
