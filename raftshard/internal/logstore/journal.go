package logstore

// A bolt commit costs two fsyncs of scattered pages. So new entries are first
// made durable in a journal, by one fsync of bytes that the file already has,
// and move to bolt in bulk.
//
// A record is one write: a lap, a length, the entries and a CRC-32C. The lap is
// a random number, kept in bolt, that changes each time the journal starts over.
// Each record is synced before the next is written, so only the last can be torn.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"time"

	"github.com/hashicorp/raft"

	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/fault"
)

const (
	journalBytes = 8 << 20
	lapBytes     = 8
	headerBytes  = lapBytes + 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type journal struct {
	file *os.File
	lap  []byte
	used int
	// record is the memory of the last one.
	record codec.Writer
}

// openJournal returns the entries that were written in lap. Without one, the
// journal is new.
func openJournal(path string, lap []byte) (*journal, []*raft.Log, error) {
	if lap == nil {
		if old, _ := os.ReadFile(path); len(bytes.Trim(old, "\x00")) > 0 {
			return nil, nil, fmt.Errorf("%s has entries, but the log beside it is new; part of the data directory is missing", path)
		}
		if err := disk.Replace(path, make([]byte, journalBytes)); err != nil {
			return nil, nil, err
		}
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	entries, err := readRecords(content, lap)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	return &journal{file: file}, entries, err
}

var errDamaged = errors.New("the journal is damaged; empty the data directory, so that the node rebuilds from its peers")

func readRecords(rest, lap []byte) (entries []*raft.Log, _ error) {
	if len(rest) != journalBytes {
		return nil, errDamaged
	}
	for lap != nil {
		body, size := recordAt(rest, lap)
		if size == 0 {
			break
		}
		in := codec.NewReader(string(body))
		for range in.Count() {
			entries = append(entries, &raft.Log{
				Index: in.Uint(), Term: in.Uint(), Type: raft.LogType(in.Byte()), AppendedAt: time.Unix(0, in.Int()),
				Data: []byte(in.Text()), Extensions: []byte(in.Text()),
			})
		}
		if err := in.Finish(); err != nil {
			return nil, err
		}
		rest = rest[size:]
	}
	// A later record shows that this was no torn write, but one that was acknowledged.
	if lap != nil && len(rest) > 0 && bytes.Contains(rest[1:], lap) {
		return nil, errDamaged
	}
	return entries, nil
}

// recordAt returns a size of 0 unless data starts with a whole record of lap.
func recordAt(data, lap []byte) (body []byte, size int) {
	if len(data) < headerBytes || !bytes.HasPrefix(data, lap) {
		return nil, 0
	}
	end := headerBytes + int(min(binary.BigEndian.Uint32(data[lapBytes:]), journalBytes))
	if end+crc32.Size > len(data) || crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return nil, 0
	}
	return data[headerBytes:end], end + crc32.Size
}

// append makes the entries durable, unless they do not fit.
func (j *journal) append(entries []*raft.Log) (fitted bool, _ error) {
	w := append(append(j.record[:0], j.lap...), 0, 0, 0, 0)
	w.Count(len(entries))
	for _, entry := range entries {
		if j.used+len(w)+len(entry.Data) > journalBytes {
			return false, nil
		}
		w.Uint(entry.Index)
		w.Uint(entry.Term)
		w.Byte(byte(entry.Type))
		w.Int(entry.AppendedAt.UnixNano())
		w.Bytes(entry.Data)
		w.Bytes(entry.Extensions)
	}
	binary.BigEndian.PutUint32(w[lapBytes:], uint32(len(w)-headerBytes))
	if j.record = binary.BigEndian.AppendUint32(w, crc32.Checksum(w, castagnoli)); j.used+len(j.record) > journalBytes {
		return false, nil
	}
	if _, err := j.file.WriteAt(j.record, int64(j.used)); err != nil {
		return false, err
	}
	j.used += len(j.record)
	fault.Reach(fault.RaftLogJournalWritten)
	return true, disk.SyncData(j.file)
}
