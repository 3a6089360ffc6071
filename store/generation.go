package store

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/disk"
	"example.com/seqstream/store/internal/kv"
	"example.com/seqstream/store/internal/partlog"
)

// generation is one copy of a shard's keys and files. Installing a snapshot
// fills the next generation and then switches to it in one write.
type generation struct {
	number uint32
	prefix string
	dir    string
}

func (db *DB) topicsDir() string { return filepath.Join(db.dir, "topics") }

func (db *DB) shardDir(shard int) string {
	return filepath.Join(db.topicsDir(), "shard"+strconv.Itoa(shard))
}

func (db *DB) generation(shard int, number uint32) generation {
	return generation{number, generationPrefix(shard, number), filepath.Join(db.shardDir(shard), fmt.Sprint(number))}
}

// recoverGeneration returns the current generation, after discarding whatever an
// interrupted transfer left of the next.
func (db *DB) recoverGeneration(shard int) (generation, error) {
	stored, err := db.get(generationKey(shard))
	if err != nil {
		return generation{}, err
	}
	var number uint64
	if stored != "" {
		if number, err = strconv.ParseUint(stored, 10, 32); err != nil {
			return generation{}, err
		}
	}
	current := db.generation(shard, uint32(number))
	if err := disk.MakeDir(current.dir); err != nil {
		return generation{}, err
	}
	if err := removeExcept(db.shardDir(shard), current.dir); err != nil {
		return generation{}, err
	}
	return current, db.erase(db.generation(shard, current.number+1))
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

func (g generation) logDir(topic catalog.ID) string { return filepath.Join(g.dir, fmt.Sprint(topic)) }

// openLogs cuts the generation's files back to what the checkpoint in view names.
func (g generation) openLogs(view *kv.View, c *catalog.Catalog, segmentBytes int64) (map[catalog.ID]*partlog.Log, error) {
	logs := make(map[catalog.ID]*partlog.Log)
	var dirs []string
	for _, topic := range c.Topics {
		segments, err := storedSegments(view, topic)
		if err == nil {
			logs[topic], err = partlog.Open(g.logDir(topic), segments, segmentBytes)
		}
		if err != nil {
			return nil, err
		}
		dirs = append(dirs, g.logDir(topic))
	}
	return logs, removeExcept(g.dir, dirs...)
}

func storedSegments(view *kv.View, topic catalog.ID) ([]partlog.Segment, error) {
	var segments []partlog.Segment
	for key, stored := range view.Scan(kv.Prefix(segmentPrefix(topic))) {
		segment, err := partlog.DecodeSegment(stored)
		view.Fail(key, err)
		segments = append(segments, segment)
	}
	return segments, view.Err()
}

func removeExcept(dir string, keep ...string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); !slices.Contains(keep, path) {
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// eachFile visits the segment files that the checkpoint in view names, in order.
func (g generation) eachFile(view *kv.View, c *catalog.Catalog, visit func(path string, size int64) error) error {
	for _, name := range c.TopicNames() {
		segments, err := storedSegments(view, c.Topics[name])
		if err != nil {
			return err
		}
		for _, segment := range segments {
			if err := visit(segment.Path(g.logDir(c.Topics[name])), segment.Size); err != nil {
				return err
			}
		}
	}
	return nil
}
