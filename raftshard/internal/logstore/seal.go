package logstore

// Bolt has no checksums, and Raft believes what it reads: a wrong type would skip an entry,
// a wrong term could undo one, and wrong data would be copied to the followers. So each
// entry and each stable value is stored with a CRC-32C.

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/hashicorp/raft"
)

func seal(about, value []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clip(value), crc32.Update(crc32.Checksum(about, castagnoli), castagnoli, value))
}

func unseal(about, sealed []byte) (value []byte, intact bool) {
	value = sealed[:max(len(sealed)-crc32.Size, 0)]
	return value, bytes.Equal(seal(about, value), sealed)
}

// digest stands for all of an entry but its extensions, which hold the seal.
func digest(entry *raft.Log) []byte {
	about := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, entry.Index), entry.Term)
	return binary.BigEndian.AppendUint32(append(about, byte(entry.Type)), crc32.Checksum(entry.Data, castagnoli))
}

// damaged stops the node, so that another leads, and returns why.
func (l *Log) damaged(what string) error {
	err := fmt.Errorf("%s is damaged, in %s of group %d; empty the data directory, so that the node rebuilds from its peers", l.store.path, what, l.group)
	l.store.onFailure(err)
	return err
}
