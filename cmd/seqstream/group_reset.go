package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"example.com/seqstream/client"
)

type resetOptions struct {
	group, to        string
	topics           []string
	partitions       []int32
	execute, overrun bool
}

// move is a change of one committed offset. From is -1 if there was none.
type move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	// metadata is kept, since package consumer has its place in a snapshot there.
	metadata string
}

func groupResetCommand() *cobra.Command {
	var o resetOptions
	cmd := &cobra.Command{
		Use:   "reset GROUP --to WHERE",
		Short: "Move a group's offsets; it only shows the moves until --execute",
		Long: `Move the offsets of a group that has no members. Without --execute, it only shows
what it would do.

WHERE is start, end, an offset, a time such as 2026-01-31T09:00:00Z, or an age such
as 2h30m. A time leads to the first record from then on.`,
		Example: "  seqstream group reset billing --to 1h\n  seqstream group reset billing --topic orders --partition 2 --to 1400 --execute",
		Args:    takes(1),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.to, "to", "", "`WHERE` to move to")
	flags.StringSliceVar(&o.topics, "topic", nil, "`TOPIC,...` to move (default: those that the group has offsets in)")
	flags.Int32SliceVar(&o.partitions, "partition", nil, "move only these partitions")
	flags.BoolVar(&o.overrun, "overrun", false, "move only the offsets whose records have been trimmed, or lost in a restore")
	flags.BoolVar(&o.execute, "execute", false, "make the moves")
	return onKafka(cmd, func(ctx context.Context, a admin, args []string) error {
		o.group = args[0]
		moves, err := a.planReset(ctx, o)
		if err == nil && o.execute {
			err = a.commitMoves(ctx, o.group, moves)
		}
		if err != nil {
			return err
		}
		if !o.execute {
			a.notef("this is a dry run; add --execute to make these moves")
		}
		return printList(a.printer, moves, "TOPIC\tPARTITION\tFROM\tTO", func(m move) []string { return cells(m.Topic, m.Partition, offsetText(m.From), m.To) })
	})
}

func (a admin) planReset(ctx context.Context, o resetOptions) (moves []move, _ error) {
	described, err := a.DescribeGroups(ctx, o.group)
	if err = cmp.Or(err, described.Error()); err != nil || len(described[o.group].Members) > 0 {
		return nil, cmp.Or(err, hasMembers(o.group))
	}
	committed, err := a.FetchOffsets(ctx, o.group)
	if len(o.topics) == 0 {
		o.topics = slices.Sorted(maps.Keys(committed))
	}
	if err != nil || len(o.topics) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("group %q has no offsets; to give it some, name a --topic", o.group))
	}
	var holds []client.Hold
	if o.overrun { // they also know of offsets in history that a restore lost
		if holds, err = a.http.Holds(ctx, o.group); err != nil {
			return nil, err
		}
	}
	for _, topic := range o.topics {
		targets, starts, err := a.targets(ctx, topic, o)
		if err != nil {
			return nil, err
		}
		for _, partition := range slices.Sorted(maps.Keys(targets)) {
			m := move{Topic: topic, Partition: partition, From: -1, To: targets[partition]}
			if had, ok := committed.Lookup(topic, partition); ok {
				m.From, m.metadata = had.At, had.Metadata
			}
			lost := slices.ContainsFunc(holds, func(h client.Hold) bool { return h.Topic == topic && h.Partition == partition && h.State == "overrun" })
			if !o.overrun || lost || m.From >= 0 && m.From < starts[partition] {
				moves = append(moves, m)
			}
		}
	}
	return moves, nil
}

func (a admin) targets(ctx context.Context, topic string, o resetOptions) (targets, starts offsets, _ error) {
	if _, err := a.topic(ctx, topic); err != nil {
		return nil, nil, err
	}
	starts, ends, err := a.bounds(ctx, topic)
	if err != nil {
		return nil, nil, err
	}
	targets, err = a.resolve(ctx, topic, o.to, starts, ends)
	for _, partition := range o.partitions {
		if _, exists := ends[partition]; !exists {
			return nil, nil, fmt.Errorf("%s has the partitions 0 to %d", topic, len(ends)-1)
		}
	}
	maps.DeleteFunc(targets, func(partition int32, _ int64) bool {
		return len(o.partitions) > 0 && !slices.Contains(o.partitions, partition)
	})
	for _, partition := range slices.Sorted(maps.Keys(targets)) {
		if to := targets[partition]; to < starts[partition] || to > ends[partition] {
			return nil, nil, fmt.Errorf("partition %d of %s has the offsets %d to %d; each counts its own, so choose one with --partition", partition, topic, starts[partition], ends[partition])
		}
	}
	return targets, starts, err
}

func (a admin) resolve(ctx context.Context, topic, where string, starts, ends offsets) (offsets, error) {
	offset, notOffset := strconv.ParseInt(where, 10, 64)
	age, notAge := time.ParseDuration(where)
	at, notTime := time.Parse(time.RFC3339, where)
	switch {
	case where == "start" || where == "earliest":
		return maps.Clone(starts), nil
	case where == "end" || where == "latest":
		return maps.Clone(ends), nil
	case notOffset == nil:
		same := make(offsets)
		for partition := range ends {
			same[partition] = offset
		}
		return same, nil
	case notAge == nil:
		at = time.Now().Add(-age.Abs())
	case notTime != nil:
		return nil, errors.New("--to is start, end, an offset, a time with its zone such as 2026-01-31T09:00:00Z, or an age such as 2h")
	}
	return offsetsOf(a.ListOffsetsAfterMilli(ctx, max(at.UnixMilli(), 0), topic))
}

func (a admin) commitMoves(ctx context.Context, group string, moves []move) error {
	var targets kadm.Offsets
	for _, m := range moves {
		targets.Add(kadm.Offset{Topic: m.Topic, Partition: m.Partition, At: m.To, LeaderEpoch: -1, Metadata: m.metadata})
	}
	if len(moves) == 0 {
		return nil
	}
	return a.CommitAllOffsets(ctx, group, targets)
}
