package store

// A checkpoint makes everything up to one position durable, in this order:
//
//  1. Sync the segment files that grew, and the directories that name them.
//  2. Write the layer, the segments' sizes and the position to Badger, in one
//     synced transaction.
//  3. Delete the files that the checkpoint no longer names.
//
// A crash before 2 leaves the previous checkpoint whole, with bytes after it
// that recovery cuts away.

import (
	"os"
	"time"

	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/notify"
	"example.com/seqstream/store/internal/kv"
)

// maxSealed is how far checkpoints may fall behind before apply waits for them.
const maxSealed = 2

// checkpoint is a sealed layer on its way to disk.
type checkpoint struct {
	layer      *kv.Layer
	position   Position
	generation generation
	sync       []string
	remove     []string
}

// unsealed is what the next checkpoint needs beside the active layer.
type unsealed struct {
	dirty   bool
	dropped []catalog.ID
}

// seal queues the active layer for a checkpoint. It needs applying and mu, and
// no run may be open.
func (s *Shard) seal() error {
	if !s.unsealed.dirty {
		return nil
	}
	c := &checkpoint{layer: s.active, position: s.state.Position, generation: s.generation}
	for topic, log := range s.logs {
		dir, changed := s.generation.logDir(topic), log.TakeChanged()
		for _, segment := range changed {
			c.layer.Set(segmentKey(topic, segment.Base), segment.Encode())
			c.sync = append(c.sync, segment.Path(dir))
		}
		if len(changed) > 0 {
			c.sync = append(c.sync, dir)
		}
	}
	if len(c.sync) > 0 {
		c.sync = append(c.sync, s.generation.dir)
	}
	for _, topic := range s.unsealed.dropped {
		c.remove = append(c.remove, s.generation.logDir(topic))
	}
	encoded, err := s.state.encode()
	if err != nil {
		return err
	}
	c.layer.Set(stateKey, encoded)
	s.sealed = append(s.sealed, c)
	s.active, s.unsealed = new(kv.Layer), unsealed{}
	return nil
}

// sealFull is seal for apply, which gives up mu if it has to wait.
func (s *Shard) sealFull() error {
	if err := s.seal(); err != nil {
		return err
	}
	if len(s.sealed) <= maxSealed {
		notify.Poke(s.wake)
		return nil
	}
	s.mu.Unlock()
	defer s.mu.Lock()
	return s.flush()
}

// Checkpoint returns once every entry applied so far is durable without the
// Raft log.
func (s *Shard) Checkpoint() error {
	s.applying.Lock()
	s.mu.Lock()
	err := s.failed() // a failed apply leaves state that must not be stored
	if err == nil {
		err = s.seal()
	}
	s.mu.Unlock()
	s.applying.Unlock()
	if err != nil {
		return s.Fail(err)
	}
	return s.flush()
}

// flush writes the layers that are sealed by now.
func (s *Shard) flush() error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	queue := s.sealed
	s.mu.Unlock()
	for _, c := range queue {
		if err := s.failed(); err != nil {
			return err
		}
		if err := s.write(c); err != nil {
			return s.Fail(err)
		}
		s.mu.Lock()
		// A copy, so that the written layer is not kept alive by the array.
		s.sealed, s.durable = append([]*checkpoint(nil), s.sealed[1:]...), c.position
		s.mu.Unlock()
	}
	return s.failed()
}

func (s *Shard) write(c *checkpoint) error {
	for _, path := range c.sync {
		if err := s.db.sync(path); err != nil {
			return err
		}
	}
	if err := s.db.kv.Commit(c.generation.prefix, c.layer); err != nil {
		return err
	}
	for _, dir := range c.remove {
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	return nil
}

func (s *Shard) checkpointLoop() {
	tick := time.Tick(s.db.options.CheckpointEvery)
	for err := error(nil); err == nil; {
		select {
		case <-s.stop:
			return
		case <-s.wake:
			err = s.flush()
		case <-tick:
			err = s.Checkpoint()
		}
	}
}
