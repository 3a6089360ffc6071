package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"example.com/seqstream/client"
)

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
	LagMillis int64        `json:"lagMs"`
	Member    string       `json:"member,omitzero"`
	Hold      *client.Hold `json:"hold,omitzero"`
	// next is the first offset that the group has yet to read.
	next int64
}

func groupDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe GROUP",
		Short: "Show a group's members, and its lag in records and in time",
		Long: `Show a group's members and lag. BEHIND is the age of the first record that it has
yet to commit. HOLD says how close that record of a change topic is to being trimmed:

  clear    it is within the retention
  holding  it is kept only for the group
  lapsed   the group has been empty for too long, and holds nothing
  overrun  it has gone, and the group's clients stop; "group reset" is the way on`,
		Args: takes(1),
	}
	return onKafka(cmd, func(ctx context.Context, a admin, args []string) error {
		g, err := a.describeGroup(ctx, args[0])
		if err == nil {
			err = cmp.Or(a.addHolds(ctx, &g), a.ageLags(ctx, g.Partitions))
		}
		switch {
		case err != nil:
			return err
		case a.asJSON:
			return printJSON(a.printer, g)
		}
		a.linef("group %s is %s, with %s and a lag of %s\n", printable(g.Name), g.State, count(g.Members, "member"), count(int(g.Lag), "record"))
		return printList(a.printer, g.Partitions, "TOPIC\tPARTITION\tCOMMITTED\tEND\tLAG\tBEHIND\tHOLD\tMEMBER", func(p partitionLag) []string {
			behind := (time.Duration(p.LagMillis) * time.Millisecond).Round(100 * time.Millisecond)
			return cells(p.Topic, p.Partition, offsetText(p.Committed), p.End, p.Lag, behind, holdText(p.Hold), cmp.Or(p.Member, "-"))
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
			next: max(p.Commit.At, p.Start.Offset),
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
		// An offset in lost history cannot be read.
		if lost := p.Hold != nil && p.Hold.State == "overrun" && p.Committed == p.next; p.Lag > 0 && !lost {
			unread[place{p.Topic, p.Partition}] = &partitions[i]
			a.consume(p.Topic, offsets{p.Partition: p.next})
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

// addHolds fills in the partitions of change topics.
func (a admin) addHolds(ctx context.Context, g *describedGroup) error {
	holds, err := a.http.Holds(ctx, g.Name)
	for _, h := range holds {
		if at := slices.IndexFunc(g.Partitions, func(p partitionLag) bool { return p.Topic == h.Topic && p.Partition == h.Partition }); at >= 0 {
			// Only the node knows of the gaps that restores have left.
			p := &g.Partitions[at]
			p.Hold, p.Lag, g.Lag = &h, h.Lag, g.Lag-p.Lag+h.Lag
		}
	}
	return err
}

func holdText(h *client.Hold) string {
	if h == nil {
		return "-"
	}
	text := h.State
	if h.HeldBytes > 0 && h.State == "holding" {
		text += " " + humanize.IBytes(uint64(h.HeldBytes)) + " of " + humanize.IBytes(uint64(h.LimitBytes))
	}
	if h.LostInMillis != nil && h.State != "overrun" {
		left := time.Duration(min(*h.LostInMillis, 1<<42)) * time.Millisecond
		if days := left / (24 * time.Hour); days > 1 {
			return fmt.Sprintf("%s, %d days left", text, days)
		}
		text += fmt.Sprintf(", %s left", left.Round(time.Second))
	}
	return text
}
