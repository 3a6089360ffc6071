package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/disk"
	"example.com/seqstream/store/internal/kv"
	"example.com/seqstream/store/internal/partlog"
)

// generation is one copy of a shard's keys and files. Installing a snapshot
// fills the next generation and then switches to it in one write.
type generation struct {
	shard  int
	number uint32
	prefix string
	dir    string
}

func (db *DB) topicsDir() string { return filepath.Join(db.dir, "topics") }

func (db *DB) shardDir(shard int) string {
	return filepath.Join(db.topicsDir(), "shard"+strconv.Itoa(shard))
}

func (db *DB) generation(shard int, number uint32) generation {
	return generation{shard, number, generationPrefix(shard, number), filepath.Join(db.shardDir(shard), fmt.Sprint(number))}
}

func (db *DB) currentGeneration(shard int) (generation, error) {
	var number uint64
	stored, err := db.get(generationKey(shard))
	if err == nil && stored != "" {
		number, err = strconv.ParseUint(stored, 10, 32)
	}
	return db.generation(shard, uint32(number)), err
}

// recoverGeneration returns the current generation, and deletes the others' files.
func (db *DB) recoverGeneration(shard int) (generation, error) {
	current, err := db.currentGeneration(shard)
	if err != nil {
		return generation{}, err
	}
	// Both are synced each time, since a killed process may have only made the first.
	if err := errors.Join(disk.MakeDir(db.shardDir(shard)), disk.MakeDir(current.dir)); err != nil {
		return generation{}, err
	}
	return current, removeExcept(db.shardDir(shard), map[string]bool{current.dir: true})
}

func (s *Shard) nextGeneration() generation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.db.generation(s.id, s.generation.number+1)
}

// eraseInterrupted clears away what a transfer left, which may be too much for a start to wait for.
func (s *Shard) eraseInterrupted() {
	s.staging.Lock()
	defer s.staging.Unlock()
	if err := s.db.kv.Erase(kv.Prefix(s.nextGeneration().prefix), s.stop); err != nil {
		_ = s.Fail(err)
	}
}

func (db *DB) erase(g generation) error {
	if err := os.RemoveAll(g.dir); err != nil {
		return err
	}
	return db.kv.Erase(kv.Prefix(g.prefix), nil)
}

// eraseOldGenerations works in the background, and starts over after a restart.
func (s *Shard) eraseOldGenerations() {
	old := kv.Range{From: shardPrefix(s.id), To: s.generation.prefix}
	s.workers.Go(func() {
		if err := s.db.kv.Erase(old, s.stop); err != nil {
			_ = s.Fail(err)
		}
	})
}

func (g generation) logDir(id command.Log) string {
	return filepath.Join(g.dir, fmt.Sprint(id.Topic, "-", id.Partition))
}

// openLogs cuts the generation's files back to what the checkpoint in view names.
func (g generation) openLogs(view *kv.View, s *state) (logs, error) {
	opened, dirs := make(logs), make(map[string]bool)
	for _, id := range s.logs(g.shard) {
		start := s.Gaps.Floor()
		if stored := view.Get(logStartKey(id)); stored != "" {
			start = codec.NewReader(stored).Int()
		}
		gaps, err := partlog.DecodeGaps(view.Get(logGapsKey(id)))
		if view.Fail(logGapsKey(id), err); gaps == nil {
			gaps = s.gapsOfNewLog()
		}
		segments, err := storedSegments(view, id)
		if err == nil {
			opened[id], err = partlog.Open(g.logDir(id), start, segments)
		}
		if err != nil {
			return nil, err
		}
		opened[id].SetGaps(gaps)
		dirs[g.logDir(id)] = true
	}
	return opened, removeExcept(g.dir, dirs)
}

func storedSegments(view *kv.View, id command.Log) ([]partlog.Segment, error) {
	var segments []partlog.Segment
	for key, stored := range view.Scan(kv.Prefix(segmentPrefix(id))) {
		segment, err := partlog.DecodeSegment(stored)
		view.Fail(key, err)
		segments = append(segments, segment)
	}
	return segments, view.Err()
}

func removeExcept(dir string, keep map[string]bool) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); !keep[path] {
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// eachFile visits the segment files that the checkpoint in view names, in order.
func (g generation) eachFile(view *kv.View, s *state, visit func(path string, segment partlog.Segment) error) error {
	for _, id := range s.logs(g.shard) {
		segments, err := storedSegments(view, id)
		if err != nil {
			return err
		}
		for _, segment := range segments {
			if err := visit(segment.Path(g.logDir(id)), segment); err != nil {
				return err
			}
		}
	}
	return nil
}
