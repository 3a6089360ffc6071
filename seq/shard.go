package seq

// ShardOf returns the shard that holds key in a cluster of the given number of
// shards. It is the partition that Kafka's default partitioner picks.
func ShardOf(key string, shards int) int {
	return int(murmur2(key)&0x7fffffff) % shards
}

// murmur2 is the 32-bit MurmurHash2 with Kafka's seed.
func murmur2(key string) uint32 {
	const seed, mix = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := littleEndian(key[:4]) * mix
		hash = hash*mix ^ (word^word>>24)*mix
	}
	if key != "" {
		hash = (hash ^ littleEndian(key)) * mix
	}
	hash = (hash ^ hash>>13) * mix
	return hash ^ hash>>15
}

func littleEndian(s string) (word uint32) {
	for i := range len(s) {
		word |= uint32(s[i]) << (8 * i)
	}
	return word
}
