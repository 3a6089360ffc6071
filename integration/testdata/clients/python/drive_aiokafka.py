import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener
from aiokafka.errors import KafkaError

from protocol import batches, command, keywords, offset, say, say_partitions, say_record, since, topic, watch_input

settings = keywords()


class Listener(ConsumerRebalanceListener):
    def on_partitions_assigned(self, assigned):
        say_partitions("assigned", assigned)

    def on_partitions_revoked(self, revoked):
        say_partitions("revoked", revoked)


async def join():
    if "group_instance_id" in settings:
        settings["session_timeout_ms"] = 45_000  # a busy machine may not restart a member in the default 10 s
    consumer = AIOKafkaConsumer(**settings)
    consumer.subscribe([topic], listener=Listener())
    async with consumer:
        await consume(consumer)


async def seek():
    # Without a group, the client gives itself every partition.
    async with AIOKafkaConsumer(topic, **settings) as consumer:
        offsets = await consumer.offsets_for_times(dict.fromkeys(consumer.assignment(), since))
        for partition, found in offsets.items():
            consumer.seek(partition, found.offset)
        await consume(consumer)


async def resume():
    async with AIOKafkaConsumer(topic, **settings) as consumer:
        for partition in consumer.assignment():
            consumer.seek(partition, offset)
        await consume(consumer)


async def consume(consumer):
    watcher = watch_input()
    while watcher.is_alive():
        for records in (await consumer.getmany(timeout_ms=500)).values():
            for r in records:
                say_record(r.partition, r.offset, r.timestamp, r.key, r.headers, r.value)


async def produce():
    producer, lines = AIOKafkaProducer(**settings), batches()
    try:
        await producer.start()
    except KafkaError as error:
        return say("failed", repr(error))
    while batch := await asyncio.to_thread(next, lines, None):
        try:
            await asyncio.gather(*[await producer.send(topic, value, key) for key, value in batch])
            say("sent")
        except KafkaError as error:
            say("failed", repr(error))
    await producer.stop()


asyncio.run({"join": join, "seek": seek, "resume": resume, "produce": produce}[command]())
