package consumer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/schema"
	"example.com/seqstream/seq"
)

// The store's headers come first, in this order. An event's own follow.
const (
	atTable = iota
	atOp
	atCommitSeq
	atCommitTs
	atRow
	ownHeaders
)

// reader turns a shard's records into commits. It has a Kafka client to itself, so
// a slow shard holds up no other.
type reader struct {
	*run
	shard int
	kafka *kgo.Client
	// next is the offset that must come next.
	next int64
	// sought says that no record has come since the last seek.
	sought bool
	// open is the commit that is being put together.
	open Commit
	// layouts says how each table's record keys split.
	layouts map[string]schema.Table
}

var errLost = errors.New("the position is outside the shard's history")

func (r *reader) seek(offset int64) (err error) {
	r.close()
	r.next, r.sought, r.open, r.layouts = offset, true, Commit{}, make(map[string]schema.Table)
	r.kafka, err = r.dial(kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.topic: {int32(r.shard): kgo.NewOffset().At(offset)}}))
	return err
}

func (r *reader) close() {
	if r.kafka != nil {
		r.kafka.Close()
	}
}

// poll returns the commits that are whole after one more fetch, or none once wait
// has ended. Those that touch no wanted table come too, without changes.
func (r *reader) poll(ctx, wait context.Context) (commits []Commit, _ error) {
	fetches := r.kafka.PollFetches(wait)
	if r.isRemade(fetches) {
		return nil, errRemade
	}
	for record := range fetches.RecordsAll() {
		place, total := rowOf(record)
		// A restore leaves a gap between two commits. To tell that from a jump of the Kafka
		// client's, the node is asked for this very offset, which it refuses if there is more to it.
		if record.Offset > r.next && r.open.Seq == 0 && place == 1 {
			if !r.sought {
				return commits, r.seek(r.next)
			}
			if err := r.checkGap(ctx); err != nil {
				return nil, err
			}
			r.next, r.open.gaps = record.Offset, []gap{{r.next, record.Offset}}
		}
		switch r.sought = false; {
		case record.Offset != r.next || total == 0:
			return nil, fmt.Errorf("shard %d gave offset %d, where a record of a commit was due at %d", r.shard, record.Offset, r.next)
		case r.open.Seq == 0 && place > 1: // someone has moved the group into a commit
			return nil, r.seek(record.Offset - int64(place-1))
		}
		if err := r.add(ctx, record); err != nil {
			return nil, err
		}
		if r.next++; place == total {
			r.open.next = r.next
			commits, r.open = append(commits, r.open), Commit{}
		}
	}
	if len(commits) > 0 || wait.Err() != nil { // a lasting error comes again
		return commits, nil
	}
	return nil, r.lasting(ctx, fetches.Errors())
}

// lasting returns the failure that waiting does not help, if there is one.
func (r *reader) lasting(ctx context.Context, failures []kgo.FetchError) error {
	for _, failure := range failures {
		switch err := failure.Err; {
		case errors.Is(err, topic.Overrun) || errors.Is(err, kerr.OffsetOutOfRange):
			return errLost
		case !whilePassing(err):
			return fmt.Errorf("read shard %d: %w", r.shard, err)
		case r.Topic != "" && (errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.UnknownTopicOrPartition)):
			return r.checkSameTopic(ctx)
		default:
			r.Logger.Warn("could not read; trying again", "shard", r.shard, "error", err)
		}
	}
	return nil
}

// isRemade finds records of another topic of the same name, which a seek may have gone to.
func (r *reader) isRemade(fetches kgo.Fetches) (remade bool) {
	if r.Topic != "" && fetches.NumRecords() > 0 {
		fetches.EachTopic(func(t kgo.FetchTopic) { remade = remade || t.Topic == r.Topic && t.TopicID != r.topicID })
	}
	return remade
}

// checkGap refuses one that may be compaction's, which can be turned on at any time.
func (r *reader) checkGap(ctx context.Context) error {
	if r.Topic == "" {
		return nil
	}
	return r.checkTables(ctx)
}

func rowOf(record *kgo.Record) (place, total int) {
	if len(record.Headers) >= ownHeaders {
		before, after, _ := strings.Cut(string(record.Headers[atRow].Value), "/")
		place, _ = strconv.Atoi(before)
		total, _ = strconv.Atoi(after)
	}
	return place, total
}

func (r *reader) add(ctx context.Context, record *kgo.Record) error {
	header := func(at int) string { return string(record.Headers[at].Value) }
	if r.open.Seq == 0 {
		at, badSeq := strconv.ParseInt(header(atCommitSeq), 10, 64)
		ts, badTs := strconv.ParseInt(header(atCommitTs), 10, 64)
		if err := errors.Join(badSeq, badTs); err != nil {
			return fmt.Errorf("offset %d of shard %d: %w", record.Offset, r.shard, err)
		}
		r.open.Shard, r.open.Seq, r.open.Ts = r.shard, seq.Seq(at), seq.Timestamp(ts)
	}
	if !r.wants(header(atTable)) {
		return nil
	}
	change := Change{Table: header(atTable), Op: Op(header(atOp)), Key: string(record.Key), Value: record.Value}
	for _, h := range record.Headers[ownHeaders:] {
		if change.Headers == nil {
			change.Headers = make(map[string]string)
		}
		change.Headers[h.Key] = string(h.Value)
	}
	if change.Op != Publish {
		if err := r.splitKey(ctx, &change); err != nil {
			return err
		}
	}
	r.open.Changes = append(r.open.Changes, change)
	return nil
}

// splitKey goes by the schema, unless a document shows that the table was then
// sharded in another way.
func (r *reader) splitKey(ctx context.Context, c *Change) (err error) {
	layout, known := r.layouts[c.Table]
	if !known {
		s := r.schema.Load()
		if _, listed := s.Tables[c.Table]; !listed {
			s, err = r.readSchema(ctx)
		}
		layout = s.Tables[c.Table]
	}
	c.ShardKey, c.ID = route.SplitRecordKey(layout, c.Key)
	if id := document.Field(string(c.Value), document.ID); id.Exists() && id.Str != c.ID {
		if layout = (schema.Table{}); id.Str != c.Key {
			layout.ShardBy = "some field"
		}
		c.ShardKey, c.ID = route.SplitRecordKey(layout, c.Key)
	}
	r.layouts[c.Table] = layout
	return err
}
