package consumer

// The group's Kafka client fetches nothing. It only hears which shards are this
// process's, and each is then read by a client of its own. A shard is given up only
// once its handler has returned and its position is stored.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// member runs the shards that the group assigns.
type member struct {
	*run
	fail context.CancelCauseFunc

	mu sync.Mutex
	// running has a function for each shard, which returns once it has stopped.
	running map[int32]func()
}

// failure tells a shard's error from the cause that the caller ended its context with.
type failure struct{ error }

func (r *run) join(ctx context.Context) (err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	m := &member{run: r, fail: fail, running: make(map[int32]func())}
	stop := func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { m.stop(lost[r.topic]) }
	m.mu.Lock() // no shard starts until the client is known
	r.kafka, err = r.dial(
		kgo.ConsumerGroup(r.Group), kgo.ConsumeTopics(r.topic), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(r.SessionTimeout), kgo.HeartbeatInterval(r.SessionTimeout/10),
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return map[string]map[int32]kgo.Offset{}, nil
		}),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, got map[string][]int32) {
			m.start(ctx, got[r.topic])
		}),
		kgo.OnPartitionsRevoked(stop), kgo.OnPartitionsLost(stop),
	)
	if m.mu.Unlock(); err != nil {
		return fmt.Errorf("consumer: %w", err)
	}
	m.watch(ctx)
	m.mu.Lock()
	all := slices.Collect(maps.Keys(m.running))
	m.mu.Unlock()
	m.stop(all)
	r.kafka.Close()
	failed, _ := errors.AsType[failure](context.Cause(ctx))
	return failed.error
}

// watch returns once ctx has ended, which it brings about if the group is unusable.
func (m *member) watch(ctx context.Context) {
	for tell := m.OnConsistent; ctx.Err() == nil; {
		wait, cancel := context.WithTimeout(ctx, checkpointEvery/4)
		for _, trouble := range m.kafka.PollFetches(wait).Errors() {
			if !whilePassing(trouble.Err) {
				m.fail(failure{fmt.Errorf("consumer: group %q: %w", m.Group, trouble.Err)})
			}
		}
		if cancel(); tell != nil && m.isConsistent(ctx) {
			tell()
			tell = nil
		}
	}
}

func (m *member) isConsistent(ctx context.Context) bool {
	if m.Store != nil {
		for shard := range m.shards {
			if at, found, err := m.Store.Load(ctx, shard); err != nil || !found || at.copying {
				return false
			}
		}
		return true
	}
	positions, _ := m.groupPositions(ctx, nil)
	maps.DeleteFunc(positions, func(_ int, p Position) bool { return p.copying })
	return len(positions) == m.shards
}

func (m *member) start(ctx context.Context, shards []int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range shards {
		if ctx.Err() != nil {
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		var worker sync.WaitGroup
		m.running[id] = func() {
			cancel()
			worker.Wait()
		}
		worker.Go(func() {
			if err := m.work(ctx, int(id)); err != nil {
				m.fail(failure{err})
			}
		})
	}
}

func (m *member) stop(shards []int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for _, id := range shards {
		if stop := m.running[id]; stop != nil {
			stopping.Go(stop)
			delete(m.running, id)
		}
	}
}

// groupOffsets leaves out the partitions that have none. Nil asks for all the shards
// of every topic that the user can see.
func (r *run) groupOffsets(ctx context.Context, shards []int32) (byTopic map[string][]kmsg.OffsetFetchResponseTopicPartition, _ error) {
	err := r.retry(ctx, "fetch the group's positions", whilePassing, func() error {
		req := kmsg.NewPtrOffsetFetchRequest()
		if req.Group = r.Group; shards != nil {
			req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: r.topic, Partitions: shards}}
		}
		resp, err := req.RequestWith(ctx, r.kafka)
		if err != nil {
			return err
		}
		byTopic, err = make(map[string][]kmsg.OffsetFetchResponseTopicPartition), kerr.ErrorForCode(resp.ErrorCode)
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				// A refusal comes with no offset, and must not pass for a group that has none.
				if err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode)); p.Offset >= 0 && err == nil {
					byTopic[t.Topic] = append(byTopic[t.Topic], p)
				}
			}
		}
		return err
	})
	return byTopic, err
}

// groupPositions leaves out the shards that have none. Nil asks for all.
func (r *run) groupPositions(ctx context.Context, shards []int32) (map[int]Position, error) {
	offsets, err := r.groupOffsets(ctx, shards)
	if err != nil {
		return nil, err
	}
	positions := make(map[int]Position)
	for _, p := range offsets[r.topic] {
		if positions[int(p.Partition)], err = noted(positionAt(r.topicID, p.Offset), *p.Metadata); err != nil {
			return nil, err
		}
	}
	return positions, nil
}

// commitToGroup stores the shards' positions in one step.
func (r *run) commitToGroup(ctx context.Context, shards []*shard) error {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.Topics = r.Group, []kmsg.OffsetCommitRequestTopic{{Topic: r.topic}}
	// Without a generation, the group would take the commit for an operator's.
	if req.MemberID, req.Generation = r.kafka.GroupMetadata(); req.Generation < 0 {
		return kerr.UnknownMemberID
	}
	for _, s := range shards {
		offset := kmsg.NewOffsetCommitRequestTopicPartition()
		offset.Partition, offset.Offset, offset.Metadata = int32(s.id), s.at.offset(), new(s.at.note())
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, offset)
	}
	resp, err := req.RequestWith(ctx, r.kafka)
	if err != nil {
		return err
	}
	for _, p := range resp.Topics[0].Partitions {
		err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
	}
	return err
}
