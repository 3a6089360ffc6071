package logstore

// Bolt reuses free pages but never gives them back, and a log grows far beyond its
// usual size while a follower is rebuilt. So a file that is mostly free is replaced
// by a copy. Both hold the same, so a crash may leave either.

import (
	"errors"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/fault"
)

const (
	// spareBytes is what the file may have beyond four times its entries.
	spareBytes = 128 << 20
	// maxCopyBytes bounds the pause that a copy gives to every group.
	maxCopyBytes = 256 << 20
	// entryOverhead is about what bolt adds to an entry's data.
	entryOverhead = 128
)

func (s *Store) draftPath() string { return s.path + ".new" }

func (s *Store) shrinkIfSparse() error {
	live := s.liveBytes()
	info, err := os.Stat(s.path)
	if err != nil || live > maxCopyBytes || info.Size() < 4*live+s.spare {
		return err
	}
	if free, err := disk.Free(s.path); err != nil || free < 2*live+s.spare {
		return nil
	}
	s.replacing.Lock()
	defer s.replacing.Unlock()
	if err := s.bolt.Close(); err != nil {
		return err
	}
	if s.copyToDraft() != nil { // the file is as good as before
		return errors.Join(os.RemoveAll(s.draftPath()), s.openBolt())
	}
	fault.Reach(fault.RaftLogCopied)
	if err := os.Rename(s.draftPath(), s.path); err != nil {
		return err
	}
	fault.Reach(fault.RaftLogReplaced)
	return errors.Join(disk.Sync(filepath.Dir(s.path)), s.openBolt())
}

func (s *Store) liveBytes() (bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.logs {
		l.mu.Lock()
		for _, size := range l.sizes {
			bytes += int64(size + entryOverhead)
		}
		l.mu.Unlock()
	}
	return bytes
}

func (s *Store) copyToDraft() error {
	from, err := bbolt.Open(s.path, disk.FileMode, &bbolt.Options{ReadOnly: true, Timeout: boltOptions.Timeout})
	if err != nil {
		return err
	}
	unsynced := boltOptions
	unsynced.NoSync = true
	to, err := bbolt.Open(s.draftPath(), disk.FileMode, &unsynced)
	if err != nil {
		return errors.Join(err, from.Close())
	}
	return errors.Join(bbolt.Compact(to, from, 16<<20), to.Sync(), to.Close(), from.Close())
}
