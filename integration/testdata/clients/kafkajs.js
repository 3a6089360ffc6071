// Drives kafkajs by the protocol in README.md.
const { once } = require('node:events')
const { readFileSync } = require('node:fs')
const { createInterface } = require('node:readline')
const { CompressionTypes, Kafka } = require('kafkajs')

const PARTITIONS = 4

const [command, topic, ...pairs] = process.argv.slice(2)
const settings = Object.fromEntries(pairs.map(pair => pair.split('=')))
const login = settings['sasl.mechanism'] && {
  ssl: { ca: readFileSync(settings['ssl.ca.location']) },
  sasl: { mechanism: settings['sasl.mechanism'], username: settings['sasl.username'], password: settings['sasl.password'] },
}
const kafka = new Kafka({
  ...login,
  brokers: settings['bootstrap.servers'].split(','),
  logCreator: () => ({ log }) => console.error(JSON.stringify(log)), // the default writes to standard output
})

const say = (...fields) => console.log(fields.join('\t'))

async function consume(groupId, positions = []) {
  const consumer = kafka.consumer({ groupId })
  let owned = []
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    say('revoked', ...owned)
    owned = payload.memberAssignment[topic] ?? []
    say('assigned', ...owned)
  })
  consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || process.exit(1))
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  const running = consumer.run({
    eachMessage: async ({ partition, message: m }) => {
      const headers = Object.entries(m.headers).map(([name, value]) => `${name}=${value}`)
      say('record', partition, m.offset, m.timestamp, m.key, headers.join(','), m.value)
    },
  })
  positions.forEach(position => consumer.seek({ topic, ...position }))
  await running
  await once(process.stdin.resume(), 'end')
  await consumer.disconnect()
}

async function seek() {
  const admin = kafka.admin()
  await admin.connect()
  const positions = await admin.fetchTopicOffsetsByTimestamp(topic, Number(settings.since))
  await admin.disconnect()
  await consume(`seek-${process.pid}`, positions) // the client cannot consume without a group
}

function resume() {
  const positions = Array.from({ length: PARTITIONS }, (_, partition) => ({ partition, offset: settings.offset }))
  return consume(`resume-${process.pid}`, positions)
}

async function produce() {
  const transactionalId = settings['transactional.id']
  const producer = kafka.producer({ transactionalId })
  const acks = settings.acks && Number(settings.acks)
  const compression = { gzip: CompressionTypes.GZIP }[settings['compression.type']]
  await producer.connect()
  for await (const line of createInterface({ input: process.stdin })) {
    try {
      const sender = transactionalId ? await producer.transaction() : producer
      const all = line.split(' ').map((key, i) => ({ key, value: key.repeat(100), partition: i % PARTITIONS }))
      // One send for each partition. When kafkajs retries, it passes over the brokers that have answered, so a
      // send for several partitions succeeds without the records of one that has since moved to such a broker.
      const batches = all.slice(0, PARTITIONS).map(first => all.filter(m => m.partition === first.partition))
      await Promise.all(batches.map(messages => sender.send({ topic, acks, compression, messages })))
      say('sent')
    } catch (error) {
      say('failed', error)
    }
  }
  await producer.disconnect()
}

const commands = { join: () => consume(settings['group.id']), seek, resume, produce }
commands[command]()
