package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

func groupCommand() *cobra.Command {
	return group("group", "Look at consumer groups, move their offsets, and delete them",
		groupListCommand(), groupDescribeCommand(), groupResetCommand(), groupDeleteCommand())
}

func groupListCommand() *cobra.Command {
	type listed struct {
		Name  string `json:"name"`
		State string `json:"state"`
	}
	return onKafka(&cobra.Command{Use: "list", Short: "List the consumer groups", Args: takes(0)}, func(ctx context.Context, a admin, _ []string) error {
		groups, err := a.ListGroups(ctx)
		if err != nil {
			return err
		}
		var all []listed
		for _, g := range groups.Sorted() {
			all = append(all, listed{g.Group, g.State})
		}
		return printList(a.printer, all, "NAME\tSTATE", func(g listed) []string { return cells(g.Name, g.State) })
	})
}

type describedGroup struct {
	Name       string         `json:"name"`
	State      string         `json:"state"`
	Members    int            `json:"members"`
	Lag        int64          `json:"lag"`
	Partitions []partitionLag `json:"partitions"`
}

type partitionLag struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Committed is -1 if the group has no offset there.
	Committed int64 `json:"committed"`
	End       int64 `json:"end"`
	Lag       int64 `json:"lag"`
	// LagMillis is the age of the first record that the group has yet to commit.
	LagMillis int64  `json:"lagMs"`
	Member    string `json:"member,omitzero"`
}

func groupDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe NAME",
		Short: "Show a group's members, and its lag in records and in time",
		Long:  "Show a group's members and lag. BEHIND is the age of the first record that it has\nyet to commit.",
		Args:  takes(1),
	}
	return onKafka(cmd, func(ctx context.Context, a admin, args []string) error {
		g, err := a.describeGroup(ctx, args[0])
		if err == nil {
			err = a.ageLags(ctx, g.Partitions)
		}
		switch {
		case err != nil:
			return err
		case a.asJSON:
			return printJSON(a.printer, g)
		}
		a.linef("group %s is %s, with %s and a lag of %s\n", printable(g.Name), g.State, count(g.Members, "member"), count(int(g.Lag), "record"))
		return printList(a.printer, g.Partitions, "TOPIC\tPARTITION\tCOMMITTED\tEND\tLAG\tBEHIND\tMEMBER", func(p partitionLag) []string {
			behind := (time.Duration(p.LagMillis) * time.Millisecond).Round(100 * time.Millisecond)
			return cells(p.Topic, p.Partition, offsetText(p.Committed), p.End, p.Lag, behind, cmp.Or(p.Member, "-"))
		})
	})
}

func offsetText(offset int64) string {
	if offset < 0 {
		return "none"
	}
	return strconv.FormatInt(offset, 10)
}

func noSuchGroup(name string) error { return fmt.Errorf("there is no group %q", name) }

func (a admin) describeGroup(ctx context.Context, name string) (describedGroup, error) {
	lags, err := a.Lag(ctx, name)
	if err = cmp.Or(err, lags.Error()); err != nil {
		return describedGroup{}, err
	}
	lag := lags[name]
	if lag.State == "Dead" {
		return describedGroup{}, noSuchGroup(name)
	}
	g := describedGroup{Name: name, State: lag.State, Members: len(lag.Members)}
	for _, p := range lag.Lag.Sorted() {
		if p.Err != nil {
			return g, fmt.Errorf("partition %d of %s: %w", p.Partition, p.Topic, p.Err)
		}
		g.Partitions = append(g.Partitions, partitionLag{
			Topic: p.Topic, Partition: p.Partition, Committed: p.Commit.At, End: p.End.Offset,
			Lag: max(p.End.Offset-max(p.Commit.At, p.Start.Offset), 0), Member: cmp.Or(p.Member, new(kadm.DescribedGroupMember)).MemberID,
		})
		g.Lag += g.Partitions[len(g.Partitions)-1].Lag
	}
	return g, nil
}

// ageLags reads the first unread record of each partition that has any.
func (a admin) ageLags(ctx context.Context, partitions []partitionLag) error {
	type place struct {
		topic     string
		partition int32
	}
	unread := make(map[place]*partitionLag)
	for i, p := range partitions {
		if p.Lag > 0 {
			unread[place{p.Topic, p.Partition}] = &partitions[i]
			a.consume(p.Topic, offsets{p.Partition: p.End - p.Lag})
		}
	}
	for len(unread) > 0 && ctx.Err() == nil {
		records, err := a.poll(ctx)
		if err != nil {
			return err
		}
		for _, record := range records {
			if at := (place{record.Topic, record.Partition}); unread[at] != nil {
				unread[at].LagMillis = max(time.Since(record.Timestamp).Milliseconds(), 0)
				a.kafka.PauseFetchPartitions(map[string][]int32{at.topic: {at.partition}})
				delete(unread, at)
			}
		}
	}
	return ctx.Err()
}

func groupDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME", Short: "Delete a group that has no members, and its offsets", Args: takes(1)}
	yes := cmd.Flags().Bool("yes", false, "do not ask first")
	return onKafka(cmd, func(ctx context.Context, a admin, args []string) error {
		if err := confirm(*yes, "this deletes the offsets of "+printable(args[0])); err != nil {
			return err
		}
		switch _, err := a.DeleteGroup(ctx, args[0]); {
		case errors.Is(err, kerr.GroupIDNotFound):
			return noSuchGroup(args[0])
		case errors.Is(err, kerr.NonEmptyGroup):
			return hasMembers(args[0])
		case err != nil:
			return err
		}
		return a.done("deleted group %s", args[0])
	})
}

func hasMembers(name string) error { return fmt.Errorf("group %q has members; stop them first", name) }
