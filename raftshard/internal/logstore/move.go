package logstore

// Entries move to bolt beside the writes to the journal, so that few are left to hold those
// up when it is full. The journal keeps them until its next lap, and a recovery passes over
// those that bolt has.

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/hashicorp/raft"

	"example.com/seqstream/internal/fault"
)

// A move is due at either of these. Bolt is slow to take many entries in one commit, and
// writes up to four older ones again with each group's, which is dear when they are large.
const (
	moveEntries = 1024
	moveBytes   = journalBytes / 4
)

func (s *Store) isMoveDue() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.recent) >= moveEntries || s.recentBytes >= moveBytes
}

func (s *Store) moveLoop() {
	for range s.moves {
		if !s.isMoveDue() { // the last one took them
			continue
		}
		if err := s.move(nil); err != nil {
			_ = s.change(func() error { return err }) // which stops the node
			return
		}
	}
}

// move stores the recent entries in bolt, and these after them.
func (s *Store) move(entries []*raft.Log) error {
	return s.commit(func() error {
		s.mu.Lock()
		entries, bytes := slices.AppendSeq(entries, maps.Values(s.recent)), s.recentBytes
		s.mu.Unlock()
		slices.SortFunc(entries, func(a, b *raft.Log) int { return cmp.Compare(a.Index, b.Index) })
		if err := s.bolt.StoreLogs(entries); err != nil {
			return err
		}
		fault.Reach(fault.RaftLogMoved)
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, entry := range entries {
			delete(s.recent, entry.Index)
		}
		s.recentBytes -= bytes
		return nil
	})
}

// drain moves all of the journal's entries and these, and starts a new lap. It needs writing.
func (s *Store) drain(entries []*raft.Log) error {
	if err := s.move(entries); err != nil || s.journal.lap != nil && s.journal.used == 0 {
		return err
	}
	s.journal.lap, s.journal.used = make([]byte, lapBytes), 0
	rand.Read(s.journal.lap)
	defer fault.Reach(fault.RaftLogLapChanged)
	return s.set(lapKey, s.journal.lap)
}
