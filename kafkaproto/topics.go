package kafkaproto

// CreateTopics, versions 0 to 7; DeleteTopics, 0 to 6; CreatePartitions, 0 to 3.
// Any node takes them. A partition has the replicas of its shard, so replication
// factors and assignments are accepted and change nothing.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/topic"
)

// editing gathers a request's edits, and what to do with the result of each.
type editing struct {
	conn    *conn
	edits   []topic.Edit
	answers []func(topic.Result)
}

func (e *editing) add(edit topic.Edit, answer func(topic.Result)) {
	level := api.Admin
	if edit.Action == topic.Create {
		level = api.Write
	}
	if e.conn.onTopic(level, e.conn.cluster.Topics(), edit.Name) != 0 {
		answer(topic.Refusal(kerr.TopicAuthorizationFailed, "user %q lacks %s on the topic", e.conn.login.User, level))
		return
	}
	e.edits, e.answers = append(e.edits, edit), append(e.answers, answer)
}

func (e *editing) run(ctx context.Context, dryRun bool) {
	if len(e.edits) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	results, err := e.conn.cluster.EditTopics(ctx, e.edits, dryRun)
	for i, answer := range e.answers {
		if err != nil {
			answer(topic.Refusal(kerr.RequestTimedOut, "%v", err))
		} else {
			answer(results[i])
		}
	}
}

const defaultPartitions = 1

func (c *conn) createTopics(ctx context.Context, req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse) error {
	e := editing{conn: c}
	resp.Topics = make([]kmsg.CreateTopicsResponseTopic, len(req.Topics))
	replicas := int16(len(c.cluster.Metadata().Shards[0].Replicas))
	for i, ask := range req.Topics {
		out := &resp.Topics[i]
		out.Default()
		out.Topic = ask.Topic
		answer := func(r topic.Result) {
			if out.ErrorCode, out.ErrorMessage = r.Code, r.Message; r.Code != 0 {
				return
			}
			out.TopicID, out.NumPartitions, out.ReplicationFactor = c.cluster.Topics().UUID(r.Topic.ID), r.Topic.Partitions, replicas
			for _, config := range describeTopicConfigs(r.Topic, nil) {
				out.Configs = append(out.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: config.Name, Value: config.Value, Source: int8(config.Source)})
			}
		}
		edit := topic.Edit{Action: topic.Create, Name: ask.Topic, Partitions: ask.NumPartitions}
		if ask.NumPartitions == -1 {
			edit.Partitions = max(defaultPartitions, int32(len(ask.ReplicaAssignment)))
		}
		for _, config := range ask.Configs {
			edit.Configs = append(edit.Configs, topic.ConfigEdit{Name: config.Name, Value: config.Value})
		}
		if ask.ReplicationFactor < 1 && ask.ReplicationFactor != -1 {
			answer(topic.Refusal(kerr.InvalidReplicationFactor, "the replication factor is -1, or positive"))
		} else {
			e.add(edit, answer)
		}
	}
	e.run(ctx, req.ValidateOnly)
	return nil
}

func (c *conn) deleteTopics(ctx context.Context, req *kmsg.DeleteTopicsRequest, resp *kmsg.DeleteTopicsResponse) error {
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	e := editing{conn: c}
	resp.Topics = make([]kmsg.DeleteTopicsResponseTopic, len(req.Topics))
	known, sure := c.freshTopics(ctx)
	for i, ask := range req.Topics {
		out := &resp.Topics[i]
		out.Topic, out.TopicID = ask.Topic, ask.TopicID
		answer := func(r topic.Result) {
			if out.ErrorCode, out.ErrorMessage = r.Code, r.Message; r.Code == 0 {
				out.Topic, out.TopicID = &r.Topic.Name, known.UUID(r.Topic.ID)
			}
		}
		switch t := known.Identified(ask.TopicID); {
		case t != nil:
			e.add(topic.Edit{Action: topic.Delete, Name: t.Name, ID: t.ID}, answer)
		case ask.Topic != nil && ask.TopicID == topic.UUID{}:
			e.add(topic.Edit{Action: topic.Delete, Name: *ask.Topic}, answer)
		case sure:
			out.ErrorCode = kerr.UnknownTopicID.Code
		default:
			out.ErrorCode = kerr.RequestTimedOut.Code
		}
	}
	e.run(ctx, false)
	return nil
}

func (c *conn) createPartitions(ctx context.Context, req *kmsg.CreatePartitionsRequest, resp *kmsg.CreatePartitionsResponse) error {
	e := editing{conn: c}
	resp.Topics = make([]kmsg.CreatePartitionsResponseTopic, len(req.Topics))
	for i, ask := range req.Topics {
		e.add(topic.Edit{Action: topic.Grow, Name: ask.Topic, Partitions: ask.Count}, func(r topic.Result) {
			resp.Topics[i] = kmsg.CreatePartitionsResponseTopic{Topic: ask.Topic, ErrorCode: r.Code, ErrorMessage: r.Message}
		})
	}
	e.run(ctx, req.ValidateOnly)
	return nil
}
