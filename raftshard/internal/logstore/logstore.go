// Package logstore keeps the Raft logs of all of a node's groups in one
// raft-boltdb file, so that entries of different groups share their fsyncs.
//
// A stored entry's index holds its group in the top 16 bits, and a stable key
// starts with its group.
package logstore

import (
	"encoding/binary"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"example.com/seqstream/internal/disk"
)

const (
	indexBits = 48
	indexMask = 1<<indexBits - 1
)

// Store is the shared file.
type Store struct {
	bolt      *raftboltdb.BoltStore
	onFailure func(error)
	writes    chan write
	writer    sync.WaitGroup

	mu   sync.Mutex
	logs map[uint16]*Log
}

type write struct {
	entries []*raft.Log
	done    chan error
}

// Open opens or creates the file. onFailure hears of any write that fails.
func Open(path string, onFailure func(error)) (*Store, error) {
	s := &Store{onFailure: onFailure, writes: make(chan write, 1024), logs: make(map[uint16]*Log)}
	options := &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}
	if err := s.survey(path, options); err != nil {
		return nil, err
	}
	if err := disk.Sync(filepath.Dir(path)); err != nil {
		return nil, err
	}
	var err error
	if s.bolt, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: options}); err != nil {
		return nil, err
	}
	s.writer.Go(s.writeLoop)
	return s, nil
}

// survey finds each group's entries. raft-boltdb knows only the two ends of the
// whole file, so this reads its bucket directly.
func (s *Store) survey(path string, options *bbolt.Options) error {
	db, err := bbolt.Open(path, disk.FileMode, options)
	if err != nil {
		return err
	}
	err = db.View(func(tx *bbolt.Tx) error {
		entries := tx.Bucket([]byte("logs"))
		if entries == nil {
			return nil
		}
		return entries.ForEach(func(key, value []byte) error {
			index := binary.BigEndian.Uint64(key)
			return s.Log(uint16(index>>indexBits)).note(index&indexMask, len(value))
		})
	})
	return errors.Join(err, db.Close())
}

// Log returns a group's part of the file.
func (s *Store) Log(group uint16) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logs[group] == nil {
		s.logs[group] = &Log{store: s, group: group}
	}
	return s.logs[group]
}

// writeLoop puts everything that queued during one write into the next.
func (s *Store) writeLoop() {
	for first := range s.writes {
		waiting, entries := []write{first}, first.entries
		for range len(s.writes) {
			next := <-s.writes
			waiting, entries = append(waiting, next), append(entries, next.entries...)
		}
		err := s.checked(s.bolt.StoreLogs(entries))
		for _, w := range waiting {
			w.done <- err
		}
	}
}

func (s *Store) checked(err error) error {
	if err != nil {
		s.onFailure(errors.Join(errors.New("cannot write the Raft log"), err))
	}
	return err
}

// Close must come after every group has shut down.
func (s *Store) Close() error {
	close(s.writes)
	s.writer.Wait()
	return s.bolt.Close()
}
