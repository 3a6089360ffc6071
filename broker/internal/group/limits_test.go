package group

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/limits"
)

func TestLargeNamesNotesAndAssignmentsAreRefused(t *testing.T) {
	simulate(t, func(w *world) {
		ctx := w.t.Context()
		w.want(w.Delete(ctx, strings.Repeat("g", limits.KeyBytes+1)), kerr.InvalidGroupID)

		commit := &kmsg.OffsetCommitRequest{Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Metadata: new(strings.Repeat("m", limits.OffsetMetadataBytes+1))}}},
		}}
		outs := make([]kmsg.OffsetCommitResponseTopicPartition, 1)
		w.want(w.Commit(ctx, commit, &kmsg.OffsetCommitResponse{Topics: []kmsg.OffsetCommitResponseTopic{{Partitions: outs}}}), nil)
		w.want(outs[0].ErrorCode, kerr.OffsetMetadataTooLarge)

		c := w.client("")
		c.join().gets(nil)
		w.want(w.Sync(ctx, &kmsg.SyncGroupRequest{
			Group: "g", Generation: c.joined.Generation, MemberID: c.joined.MemberID,
			GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: c.joined.MemberID, MemberAssignment: make([]byte, limits.GroupBytes+1)}},
		}, new(kmsg.SyncGroupResponse)), kerr.GroupMaxSizeReached)
	})
}

func TestMembersAreLimited(t *testing.T) {
	simulate(t, func(w *world) {
		w.settle(w.client(""))
		for range limits.GroupMembers - 1 { // they wait for the first to join again
			w.client("").join()
		}
		w.client("").join().gets(kerr.GroupMaxSizeReached)
	})
}
