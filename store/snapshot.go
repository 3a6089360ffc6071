package store

// A snapshot is one checkpoint as a stream:
//
//	the line "seqstream snapshot 1"
//	each key and its value, both after their lengths, then a length of zero
//	the bytes of each segment that those keys name, in order of topic and offset
//	a CRC-32C of all the above
//
// The keys are those of one generation, without its prefix.

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"time"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/codec"
	"example.com/seqstream/seq"
	"example.com/seqstream/store/internal/kv"
	"example.com/seqstream/store/internal/partlog"
)

const snapshotHeader = "seqstream snapshot 1\n"

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	allKeys    = kv.Range{From: "\x00", To: "\xff"}
)

// Snapshot pins a checkpoint until it is closed.
type Snapshot struct {
	shard      *Shard
	view       *kv.View
	generation generation
	state      state
}

// Snapshot pins the shard's last checkpoint.
func (s *Shard) Snapshot() (*Snapshot, error) {
	s.mu.Lock()
	snap := &Snapshot{shard: s, view: s.db.kv.View(s.generation.prefix), generation: s.generation}
	s.pins++
	s.mu.Unlock()
	var err error
	if snap.state, err = loadState(snap.view); err != nil {
		return nil, s.Fail(snap.Close())
	}
	return snap, nil
}

// Position returns the position of the pinned checkpoint.
func (p *Snapshot) Position() Position { return p.state.Position }

// CommitSeq returns its last commit.
func (p *Snapshot) CommitSeq() seq.Seq { return p.state.LastSeq }

// Time returns its log time.
func (p *Snapshot) Time() time.Time { return p.state.Clock.Time().UTC() }

// Close lets the checkpoint go.
func (p *Snapshot) Close() error { return errors.Join(p.view.Close(), p.shard.removeObsolete(nil, -1)) }

// Size returns exactly how many bytes Send writes. It reads every key.
func (p *Snapshot) Size() (int64, error) {
	var keys byteCount
	if err := p.writeKeys(&keys, ""); err != nil {
		return 0, err
	}
	size := int64(len(snapshotHeader)) + int64(keys) + crc32.Size
	err := p.generation.eachFile(p.view, &p.state, func(_ string, segment partlog.Segment) error {
		size += segment.Size
		return nil
	})
	return size, err
}

type byteCount int64

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}

// Send writes the snapshot to w.
func (p *Snapshot) Send(w io.Writer) error {
	checksum := crc32.New(castagnoli)
	out := bufio.NewWriterSize(io.MultiWriter(w, checksum), 256<<10)
	if _, err := out.WriteString(snapshotHeader); err != nil {
		return err
	}
	if err := p.writeContent(out, ""); err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := w.Write(checksum.Sum(nil))
	return err
}

// Digest hashes the documents, outcomes and topics. Replicas that have applied
// the same commands have the same digest, whatever barriers came after.
func (p *Snapshot) Digest() (string, error) {
	hash := sha256.New()
	err := p.writeContent(hash, stateKey)
	return hex.EncodeToString(hash.Sum(nil)[:16]), err
}

func (p *Snapshot) writeContent(w io.Writer, exceptKey string) error {
	if err := p.writeKeys(w, exceptKey); err != nil {
		return err
	}
	return p.generation.eachFile(p.view, &p.state, func(path string, segment partlog.Segment) error {
		return p.shard.failIfDamaged(partlog.Scan(path, segment, func(b batch.Batch) error {
			_, err := w.Write(b)
			return err
		}))
	})
}

func (p *Snapshot) writeKeys(w io.Writer, exceptKey string) error {
	// A copy that lacked keys would pass for whole, with a checksum of its own.
	if err := p.shard.db.kv.Verify(); err != nil {
		return p.shard.Fail(err)
	}
	var pair codec.Writer
	for key, value := range p.view.Scan(allKeys) {
		if key == exceptKey {
			continue
		}
		pair = pair[:0]
		pair.Text(key)
		pair.Text(value)
		if _, err := w.Write(pair); err != nil {
			return err
		}
	}
	if err := p.view.Err(); err != nil {
		return p.shard.Fail(err)
	}
	_, err := w.Write([]byte{0})
	return err
}
