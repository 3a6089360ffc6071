package kafkaproto

// Metadata, versions 0 to 12. An empty list of topics means all in version 0
// and none later. Version 7 adds leader epochs, and version 10 topic ids.

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// refreshTimeout keeps a node that is cut off from hiding the leaders it knows.
const refreshTimeout = time.Second

func (c *conn) metadata(ctx context.Context, req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
	all := req.Topics == nil || req.Version == 0 && len(req.Topics) == 0
	known, sure := c.cluster.Metadata(), true
	topics, missing := known.find(req.Topics)
	if all || len(missing) > 0 {
		ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
		sure = c.cluster.Refresh(ctx) == nil
		known = c.cluster.Metadata()
		topics, missing = known.find(req.Topics)
	}
	if all {
		topics = known.Topics
	}
	resp.ClusterID, resp.ControllerID = &known.ClusterID, known.Controller
	for _, b := range known.Brokers {
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port})
	}
	for _, topic := range topics {
		resp.Topics = append(resp.Topics, describeTopic(topic))
	}
	for _, ref := range missing {
		out := describeTopic(Topic{TopicRef: ref})
		if out.ErrorCode = ref.unknown(); !sure {
			out.ErrorCode = kerr.LeaderNotAvailable.Code
		}
		resp.Topics = append(resp.Topics, out)
	}
	return nil
}

// find gives each topic once, however often it is asked for.
func (m *Metadata) find(wanted []kmsg.MetadataRequestTopic) (found []Topic, missing []TopicRef) {
	byRef := make(map[TopicRef]Topic, 2*len(m.Topics))
	for _, topic := range m.Topics {
		byRef[TopicRef{Name: topic.Name}], byRef[TopicRef{ID: topic.ID}] = topic, topic
	}
	seen := make(map[TopicRef]bool)
	for _, w := range wanted {
		ref := TopicRef{ID: w.TopicID}
		if !ref.hasID() && w.Topic != nil {
			ref.Name = *w.Topic
		}
		switch topic, ok := byRef[ref]; {
		case seen[ref]:
		case ok:
			found = append(found, topic)
		default:
			missing = append(missing, ref)
		}
		seen[ref] = true
	}
	return found, missing
}

func describeTopic(topic Topic) kmsg.MetadataResponseTopic {
	out := kmsg.NewMetadataResponseTopic()
	out.Topic, out.TopicID = &topic.Name, topic.ID
	for index, p := range topic.Partitions {
		partition := kmsg.MetadataResponseTopicPartition{
			Partition: int32(index), Leader: p.Leader, LeaderEpoch: p.Epoch, Replicas: p.Replicas, ISR: p.InSync,
			OfflineReplicas: slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return slices.Contains(p.InSync, id) }),
		}
		if p.Leader < 0 {
			partition.ErrorCode = kerr.LeaderNotAvailable.Code
		}
		out.Partitions = append(out.Partitions, partition)
	}
	return out
}
