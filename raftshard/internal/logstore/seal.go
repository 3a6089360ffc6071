package logstore

// Bolt has no checksums, and Raft believes what it reads: a wrong type would skip an entry,
// a wrong term could undo one, and wrong data would be copied to the followers. So each
// entry and each stable value is stored with a CRC-32C.

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"os"
	"slices"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"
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

// checkBolt finds the damage that no later read would: a stable value under a wrong key
// looks unset, and bolt takes a bad meta page for a torn one and undoes its last commit.
func (s *Store) checkBolt(tx *bbolt.Tx) error {
	if err := s.checkMetaPages(tx.DB().Info().PageSize); err != nil {
		return err
	}
	stable := tx.Bucket([]byte("conf"))
	if stable == nil {
		return nil
	}
	return stable.ForEach(func(key, sealed []byte) error {
		if _, intact := unseal(key, sealed); !intact {
			return s.damaged(fmt.Sprintf("the value of %q", key))
		}
		return nil
	})
}

// checkMetaPages reads the first two pages. What they hold fits a sector, so no power loss tears it.
func (s *Store) checkMetaPages(pageSize int) error {
	const from, to = 16, 72 // the fields, which their FNV-1a follows
	file, err := os.Open(s.path)
	if err != nil {
		return err
	}
	defer file.Close()
	for page := range 2 {
		meta, sum := make([]byte, to+8), fnv.New64a()
		if _, err := file.ReadAt(meta, int64(page*pageSize)); err != nil {
			return err
		}
		if sum.Write(meta[from:to]); sum.Sum64() != binary.NativeEndian.Uint64(meta[to:]) {
			return s.damaged("a meta page")
		}
	}
	return nil
}

func (s *Store) damaged(what string) error {
	return fmt.Errorf("%s is damaged, in %s; empty the data directory, so that the node rebuilds from its peers", s.path, what)
}

// damaged stops the node, so that another leads, and returns why.
func (l *Log) damaged(what string) error {
	err := l.store.damaged(fmt.Sprint(what, " of group ", l.group))
	l.store.onFailure(err)
	return err
}
