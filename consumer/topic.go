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

// checkGroupIsNew keeps a group that has read seqstream.changes from starting anew in
// an own topic, which would skip or repeat rows.
func (r *run) checkGroupIsNew(ctx context.Context, shard int) error {
	var holds []client.Hold
	err := r.retry(ctx, "read the group's holds", whilePassing, func() (err error) {
		holds, err = r.client.Holds(ctx, r.Group)
		return err
	})
	if slices.ContainsFunc(holds, func(h client.Hold) bool {
		return h.Topic == catalog.ChangesTopic && int(h.Partition) == shard && h.Offset >= 0
	}) {
		return ownError(fmt.Sprintf(`group %q has its position in %s and none in %q; take another Group, or place this one with "seqstream group reset"`,
			r.Group, catalog.ChangesTopic, r.Topic))
	}
	return err
}
