package gateway

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"sync/atomic"
	"time"
)

// sortable is base 32 in an alphabet whose order is that of the bytes.
var sortable = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// idSource makes _ids of 26 characters: the time in nanoseconds, which strictly
// increases on this node, then 64 random bits.
type idSource struct{ last atomic.Int64 }

func (s *idSource) next() string {
	var id [16]byte
	for now := time.Now().UnixNano(); ; {
		last := s.last.Load()
		if now = max(now, last+1); s.last.CompareAndSwap(last, now) {
			binary.BigEndian.PutUint64(id[:], uint64(now))
			break
		}
	}
	rand.Read(id[8:])
	return sortable.EncodeToString(id[:])
}
