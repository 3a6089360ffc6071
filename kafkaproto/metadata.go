package kafkaproto

// Metadata, versions 0 to 12. An empty list of topics means all in version 0
// and none later. Version 4 lets a client decline auto-creation, version 7 adds
// leader epochs, and version 10 topic ids.

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/topic"
)

// refreshTimeout keeps a node that is cut off from hiding the leaders it knows.
const refreshTimeout = time.Second

// freshTopics returns the topics, and whether it is sure to have all of them.
func (s *Server) freshTopics(ctx context.Context) (_ *topic.Directory, sure bool) {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	if sure = s.cluster.Refresh(ctx) == nil; sure {
		s.caughtUp.Store(true)
	}
	return s.cluster.Topics(), sure
}

func (c *conn) metadata(ctx context.Context, req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
	all, wanted := req.Topics == nil || req.Version == 0 && len(req.Topics) == 0, distinctRefs(req.Topics)
	topics, sure := c.cluster.Topics(), true
	if all || !c.caughtUp.Load() || slices.ContainsFunc(wanted, func(ref TopicRef) bool { return ref.In(topics) == nil }) {
		topics, sure = c.freshTopics(ctx)
	}
	if all {
		for _, name := range topics.Names() {
			if c.onTopic(access.See, topics, name) == 0 {
				wanted = append(wanted, TopicRef{Name: name})
			}
		}
	} else if sure && c.options.AutoCreateTopics && (req.AllowAutoTopicCreation || req.Version < 4) {
		topics = c.autoCreate(ctx, topics, wanted)
	}
	known := c.cluster.Metadata()
	resp.ClusterID, resp.ControllerID = &known.ClusterID, known.Controller
	for _, b := range known.Brokers {
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port})
	}
	for _, ref := range wanted {
		out := kmsg.NewMetadataResponseTopic()
		out.Topic, out.TopicID = &ref.Name, ref.ID
		switch t := ref.In(topics); {
		case t != nil && c.onTopic(access.See, topics, t.Name) != 0, t == nil && !ref.hasID() && c.onTopic(access.See, topics, ref.Name) != 0:
			out.ErrorCode = kerr.TopicAuthorizationFailed.Code
		case t != nil:
			out.Topic, out.TopicID, out.Partitions = &t.Name, topics.UUID(t.ID), known.describe(t)
			out.IsInternal = t == topic.Offsets
		case !ref.hasID() && topic.CheckName(ref.Name).Code != 0:
			out.ErrorCode = kerr.InvalidTopicException.Code
		case sure:
			out.ErrorCode = ref.unknown()
		default:
			out.ErrorCode = kerr.LeaderNotAvailable.Code
		}
		resp.Topics = append(resp.Topics, out)
	}
	return nil
}

func distinctRefs(asked []kmsg.MetadataRequestTopic) (refs []TopicRef) {
	for _, ask := range asked {
		ref := TopicRef{ID: ask.TopicID}
		if !ref.hasID() && ask.Topic != nil {
			ref.Name = *ask.Topic
		}
		refs = append(refs, ref)
	}
	return distinct(refs, func(ref TopicRef) TopicRef { return ref })
}

// autoCreate leaves a topic that it cannot make to be reported as missing.
func (c *conn) autoCreate(ctx context.Context, topics *topic.Directory, wanted []TopicRef) *topic.Directory {
	e := editing{conn: c}
	for _, ref := range wanted {
		if !ref.hasID() && ref.In(topics) == nil {
			e.add(topic.Edit{Action: topic.Create, Name: ref.Name, Partitions: defaultPartitions}, func(topic.Result) {})
		}
	}
	e.run(ctx, false)
	return c.cluster.Topics()
}

func (m *Metadata) describe(t *topic.Topic) []kmsg.MetadataResponseTopicPartition {
	partitions := make([]kmsg.MetadataResponseTopicPartition, t.Partitions)
	for index := range t.Partitions {
		p := m.Shards[t.ShardOf(index)]
		partitions[index] = kmsg.MetadataResponseTopicPartition{
			Partition: index, Leader: p.Leader, LeaderEpoch: p.Epoch, Replicas: p.Replicas, ISR: p.InSync,
			OfflineReplicas: slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return slices.Contains(p.InSync, id) }),
		}
		if p.Leader < 0 {
			partitions[index].ErrorCode = kerr.LeaderNotAvailable.Code
		}
	}
	return partitions
}
