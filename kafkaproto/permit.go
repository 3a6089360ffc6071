package kafkaproto

// Each check goes by the policy of its moment, and gives Kafka's code for a refusal, or 0.
// A refusal is the same whether or not the thing exists.

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/topic"
)

// onTopic needs the directory in which the name is then looked up. In an older one, a
// table's topic could pass for an ordinary one.
func (c *conn) onTopic(level api.Level, topics *topic.Directory, name string) int16 {
	return unless(c.login.Rights().MayOnTopic(level, topics, name), kerr.TopicAuthorizationFailed)
}

func (c *conn) onGroup(level api.Level, group string) int16 {
	return unless(c.login.Rights().May(level, api.OnGroup, group), kerr.GroupAuthorizationFailed)
}

func unless(allowed bool, refusal *kerr.Error) int16 {
	if allowed {
		return 0
	}
	return refusal.Code
}

// ifPermitted makes a group's call only if the client has the level on it.
func (c *conn) ifPermitted(level api.Level, group string, call func() int16) int16 {
	if code := c.onGroup(level, group); code != 0 {
		return code
	}
	return call()
}

// sift takes the topics that the client lacks the level on out of a request.
func sift[T any](c *conn, level api.Level, asked *[]T, name func(T) string) (refused []T) {
	topics, kept := c.cluster.Topics(), (*asked)[:0] // nil stays nil, which may mean all
	for _, ask := range *asked {
		if c.onTopic(level, topics, name(ask)) == 0 {
			kept = append(kept, ask)
		} else {
			refused = append(refused, ask)
		}
	}
	*asked = kept
	return refused
}
