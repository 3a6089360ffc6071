package consumer

// A table's own topic needs a grant on that table alone. It counts its own offsets,
// which begin again if the table is dropped and made anew. So a position there has the
// topic's id and an offset, and is refused anywhere else.

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/schema"
)

// topicID is zero for seqstream.changes.
type topicID [16]byte

func (c Config) checkTopic() error {
	switch {
	case c.Topic == "":
		return nil
	case len(c.Tables) > 0:
		return errors.New("consumer: give Topic or Tables, but not both")
	case c.Merge || c.From == FromSnapshot:
		return fmt.Errorf("consumer: Merge and FromSnapshot need %s, so give Tables in place of Topic", catalog.ChangesTopic)
	case c.From == FromLatest && c.Group != "" && c.Store == nil:
		return errors.New("consumer: a Group's positions in a Topic go when the table is dropped, so FromLatest would skip the first rows of one that is made again; " +
			`leave From out, and to begin at the end, place the group with "seqstream group reset"`)
	}
	return nil
}

// describeTopic returns the id of the own topic, and how many shards it is on.
func (r *run) describeTopic(ctx context.Context) (id topicID, shards int, _ error) {
	kafka, err := r.dial()
	if err != nil {
		return id, 0, err
	}
	defer kafka.Close()
	var described kmsg.MetadataResponseTopic
	err = r.retry(ctx, "describe the topic", whilePassing, func() error {
		req := kmsg.NewPtrMetadataRequest()
		req.Topics = []kmsg.MetadataRequestTopic{{Topic: &r.Topic}}
		resp, err := req.RequestWith(ctx, kafka)
		if err != nil {
			return err
		}
		described = resp.Topics[0]
		if err = kerr.ErrorForCode(described.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) {
			if missing := r.checkTables(ctx); missing != nil { // or else this node has yet to hear of it
				return missing
			}
		}
		return err
	})
	return described.TopicID, len(described.Partitions), err
}

const errRemade ownError = "the topic has been dropped, and its positions with it; start anew"

// checkSameTopic is for a reader that is told that the topic is unknown.
func (r *run) checkSameTopic(ctx context.Context) error {
	id, _, err := r.describeTopic(ctx)
	if err == nil && id != r.topicID {
		return errRemade
	}
	return err
}

func (r *run) checkWhole(s *schema.Schema) error {
	if r.Topic != "" && s.Tables[r.Topic].Compact {
		return ownError(fmt.Sprintf("the topic %q is compacted, so it has no whole commits; give Tables in place of Topic", r.Topic))
	}
	return nil
}

// checkGroupIsNew keeps a group that has read a shard through one topic from starting
// anew in another, which would skip or repeat rows.
func (r *run) checkGroupIsNew(ctx context.Context, shard int) error {
	offsets, err := r.groupOffsets(ctx, nil)
	if err != nil {
		return err
	}
	for topic, partitions := range offsets {
		if topic != r.topic && slices.ContainsFunc(partitions, func(p kmsg.OffsetFetchResponseTopicPartition) bool { return int(p.Partition) == shard }) {
			return r.errPlacedIn(topic)
		}
	}
	if r.Topic == "" {
		return nil
	}
	// A user with a grant on one table sees a place in seqstream.changes only as a hold.
	var holds []client.Hold
	err = r.retry(ctx, "read the group's holds", whilePassing, func() (err error) {
		holds, err = r.client.Holds(ctx, r.Group)
		return err
	})
	if slices.ContainsFunc(holds, func(h client.Hold) bool {
		return h.Topic == catalog.ChangesTopic && int(h.Partition) == shard && h.Offset >= 0
	}) {
		return r.errPlacedIn(catalog.ChangesTopic)
	}
	return err
}

func (r *run) errPlacedIn(other string) error {
	return ownError(fmt.Sprintf(`group %q has its position in %q and none in %q; take another Group, or place this one with "seqstream group reset"`,
		r.Group, other, r.topic))
}
