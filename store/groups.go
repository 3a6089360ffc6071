package store

// To the store, consumer groups are keys and values. Their coordinator gives them
// meaning.

import (
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/store/internal/kv"
)

func (e evaluator) writeGroups(c *command.GroupWrite) command.Outcome {
	if c.Term != e.term {
		return command.Outcome{Err: api.Errorf(api.Unavailable, "the coordinator has been replaced")}
	}
	for _, pair := range c.Pairs {
		e.fx.set(groupsPrefix+pair.Key, pair.Value)
	}
	return command.Outcome{}
}

// GroupPairs returns the consumer groups' keys that start with prefix, in order.
func (s *Shard) GroupPairs(prefix string) ([]command.Pair, error) {
	return read(s, func(r reader) (pairs []command.Pair, _ error) {
		for key, value := range r.view.Scan(kv.Prefix(groupsPrefix + prefix)) {
			pairs = append(pairs, command.Pair{Key: key[len(groupsPrefix):], Value: value})
		}
		return pairs, nil
	})
}
