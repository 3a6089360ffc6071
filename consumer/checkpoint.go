package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	checkpointEvery = time.Second
	// lastCheckpointTimeout bounds a stop while the cluster is down.
	lastCheckpointTimeout = 5 * time.Second
)

// load finds where the shard is to go on.
func (s *shard) load(ctx context.Context) error {
	var found bool
	var err error
	if s.Store != nil {
		err = s.retry(ctx, "load a position", s.withinAttempts(), func() (err error) {
			s.at, found, err = s.Store.Load(ctx, s.id)
			return err
		})
	} else if s.Group != "" {
		var positions map[int]Position
		positions, err = s.groupPositions(ctx, []int32{int32(s.id)})
		if s.at, found = positions[s.id]; err == nil && !found {
			err = s.checkGroupIsNew(ctx, s.id)
		}
	}
	switch {
	case err != nil:
	case found && s.at.topic != s.topicID:
		err = ownError(fmt.Sprintf("the stored position %q is from another topic than %s, or from one of that name that was dropped; start anew", s.at, s.topic))
	case found:
		s.stored = s.at
	default:
		err = s.retry(ctx, "find where to start", whilePassing, func() error { return s.findStart(ctx) })
	}
	if err != nil {
		return fmt.Errorf("load the position of shard %d: %w", s.id, err)
	}
	return nil
}

func (s *shard) findStart(ctx context.Context) error {
	const latest, earliest = -1, -2
	ask := kmsg.NewListOffsetsRequestTopicPartition()
	if ask.Partition, ask.Timestamp = int32(s.id), latest; s.From == FromEarliest {
		ask.Timestamp = earliest
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: s.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{ask}}}
	resp, err := req.RequestWith(ctx, s.kafka)
	if err != nil {
		return err
	}
	listed := resp.Topics[0].Partitions[0]
	if s.at = positionAt(s.topicID, listed.Offset); s.From == FromSnapshot {
		s.at.copying, s.at.began = true, s.at.Seq
	}
	return kerr.ErrorForCode(listed.ErrorCode)
}

// checkpoint goes to the group first, which refuses a process that it has expelled.
func (s *shard) checkpoint(ctx context.Context, again func(error) bool) (err error) {
	if s.Group != "" {
		err = s.retry(ctx, "commit a position", again, func() error { return s.commitToGroup(ctx, s.cut) })
	}
	for _, one := range s.cut {
		if err == nil && s.Store != nil {
			err = s.retry(ctx, "save a position", s.withinAttempts(), func() error {
				return one.tryStoring(ctx, one.at, func() error { return s.Store.Save(ctx, one.id, one.stored, one.at) })
			})
		}
		if one.savedAt = time.Now(); err == nil {
			one.saved = one.at
		}
	}
	if err != nil {
		return fmt.Errorf("store the position of shard %d: %w", s.id, err)
	}
	return nil
}

// tryStoring runs the caller's code, which may put a position into the Store. If it
// fails, it may have done so all the same, or another process may have.
func (s *shard) tryStoring(ctx context.Context, position Position, write func() error) error {
	if err := s.checkStore(ctx); err != nil {
		return err
	}
	err := write()
	if err == nil {
		s.stored = position
		return nil
	}
	s.doubted = s.Store != nil
	return cmp.Or(s.checkStore(ctx), err)
}

func (s *shard) checkStore(ctx context.Context) error {
	if !s.doubted {
		return nil
	}
	actual, found, err := s.Store.Load(ctx, s.id)
	if err == nil && found && actual.isPast(s.stored) {
		err = errMoved
	}
	s.doubted = err != nil
	return err
}

// checkpointIfDue leaves a passing failure of the group to the next time.
func (s *shard) checkpointIfDue(ctx context.Context) error {
	if s.at == s.saved || time.Since(s.savedAt) < checkpointEvery {
		return nil
	}
	var passing bool
	err := s.checkpoint(ctx, func(err error) bool {
		passing = whilePassing(err)
		return false
	})
	if passing {
		return nil
	}
	return err
}

func (s *shard) lastCheckpoint(ctx context.Context) {
	if !slices.ContainsFunc(s.cut, func(one *shard) bool { return one.at != one.saved }) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCheckpointTimeout)
	defer cancel()
	// A process that has lost its membership has nothing to wait for.
	err := s.checkpoint(ctx, func(err error) bool { return whilePassing(err) && !errors.Is(err, kerr.UnknownMemberID) })
	if err != nil && !errors.Is(err, errMoved) {
		s.Logger.Warn("could not store the last position, so some commits will come again", "shard", s.id, "error", err)
	}
}
