package consumer

// The group's Kafka client fetches nothing. It only hears which shards are this
// process's, and each is then read by a client of its own. A shard is given up only
// once its handler has returned and its position is stored.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/seq"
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
	stop := func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { m.stop(lost[catalog.ChangesTopic]) }
	m.mu.Lock() // no shard starts until the client is known
	r.kafka, err = r.dial(
		kgo.ConsumerGroup(r.Group), kgo.ConsumeTopics(catalog.ChangesTopic), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(r.SessionTimeout), kgo.HeartbeatInterval(r.SessionTimeout/10),
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return map[string]map[int32]kgo.Offset{}, nil
		}),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, got map[string][]int32) {
			m.start(ctx, got[catalog.ChangesTopic])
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
			if !whilePassing(0, trouble.Err) {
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
	positions, _ := m.groupPositions(ctx)
	maps.DeleteFunc(positions, func(_ int, p Position) bool { return p.copying })
	return len(positions) == m.shards
}

func (m *member) start(ctx context.Context, shards []int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range shards {
		if ctx.Err() != nil || m.Merge && id != 0 {
			continue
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

// work gives the whole of a merged stream to whoever has shard 0.
func (m *member) work(ctx context.Context, shard int) error {
	if m.Merge {
		return m.merge(ctx)
	}
	return m.follow(ctx, shard)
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

// groupPositions leaves out the shards that have none.
func (r *run) groupPositions(ctx context.Context) (positions map[int]Position, _ error) {
	err := r.retry(ctx, "fetch the group's positions", whilePassing, func() error {
		req := kmsg.NewPtrOffsetFetchRequest()
		req.Group = r.Group
		resp, err := req.RequestWith(ctx, r.kafka)
		if err != nil {
			return err
		}
		positions, err = make(map[int]Position), kerr.ErrorForCode(resp.ErrorCode)
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if t.Topic == catalog.ChangesTopic && p.Offset >= 0 && err == nil {
					positions[int(p.Partition)], err = noted(seq.Seq(p.Offset), *p.Metadata)
				}
			}
		}
		return err
	})
	return positions, err
}

func (r *run) commitToGroup(ctx context.Context, shard int, at Position) error {
	offset := kmsg.NewOffsetCommitRequestTopicPartition()
	offset.Partition, offset.Offset, offset.Metadata = int32(shard), int64(at.Seq), new(at.note())
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = r.Group
	// Without a generation, the group would take the commit for an operator's.
	if req.MemberID, req.Generation = r.kafka.GroupMetadata(); req.Generation < 0 {
		return kerr.UnknownMemberID
	}
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: catalog.ChangesTopic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{offset}}}
	resp, err := req.RequestWith(ctx, r.kafka)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}
