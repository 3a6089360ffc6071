package group

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/kafkaproto"
)

const lineBreak = "\n\n\n"

// FuzzRequests runs a script on a coordinator. Each line is a request's key, version
// and body, or else a wait or a failover. A member id of one digit is that member's.
func FuzzRequests(f *testing.F) {
	subscription := (&kmsg.ConsumerMemberMetadata{Version: 3, Topics: []string{"t"}, UserData: []byte("u")}).AppendTo(nil)
	join := func(id string, instance *string) kmsg.Request {
		return &kmsg.JoinGroupRequest{Version: 5, MemberID: id, InstanceID: instance, SessionTimeoutMillis: 9000, RebalanceTimeoutMillis: 5000,
			ProtocolType: consumerProtocol, Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription}, {Name: "\xff"}}}
	}
	commit := &kmsg.OffsetCommitRequest{Version: 8, MemberID: "0", Generation: 1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1<<63 - 1}}},
	}}
	f.Add(script(join("", new("a")), join("", new("b"))) + "w\x01" + lineBreak + script(
		&kmsg.SyncGroupRequest{MemberID: "0", Generation: 1, GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: "1", MemberAssignment: []byte("a")}}},
		commit, &kmsg.OffsetDeleteRequest{Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: "t", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}}}},
		join("", new("a")), &kmsg.HeartbeatRequest{MemberID: "1", Generation: 1}, join("", nil),
		&kmsg.LeaveGroupRequest{Version: 3, Members: []kmsg.LeaveGroupRequestMember{{MemberID: "1"}}}) + "f.")
	f.Add(script(
		&heartbeat{Version: 1, MemberID: "a", InstanceID: new("\xff"), SubscribedTopicNames: []string{"t"}, ServerAssignor: new("range")}, commit,
		&heartbeat{Version: 1, MemberID: "b", RebalanceTimeoutMillis: 5000, SubscribedTopicRegex: new("t|u")},
		&heartbeat{Version: 1, MemberID: "a", MemberEpoch: 1, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{{Partitions: []int32{0}}}}) + "f." + lineBreak + "w\x30")
	f.Add(script(&heartbeat{Version: 1, MemberID: "a", SubscribedTopicRegex: new(strings.Repeat(".{1000}", 300))}))

	f.Fuzz(func(t *testing.T, lines string) {
		simulate(t, func(w *world) {
			for line := range strings.SplitSeq(lines, lineBreak) {
				switch {
				case len(line) < 2:
				case line[0] == 'w':
					time.Sleep(time.Duration(line[1]) * time.Second)
				case line[0] == 'f':
					w.failOver()
				default:
					w.send(kmsg.Key(line[0]).Request(), int16(line[1]), []byte(line[2:]))
				}
				synctest.Wait()
				w.checkStored()
			}
		})
	})
}

func script(requests ...kmsg.Request) (lines string) {
	for _, req := range requests {
		lines += string(req.AppendTo([]byte{byte(req.Key()), byte(req.GetVersion())})) + lineBreak
	}
	return lines
}

// memberID looks a digit up among the members of the classic protocol.
func (w *world) memberID(id string) string {
	out := kmsg.DescribeGroupsResponseGroup{Group: "g"}
	w.Describe(w.t.Context(), &out)
	if at, err := strconv.Atoi(id); err == nil && at >= 0 && at < len(out.Members) {
		return out.Members[at].MemberID
	}
	return id
}

// send does not wait for the answer to a join or a sync.
func (w *world) send(req kmsg.Request, version int16, body []byte) {
	if req == nil || version > req.MaxVersion() {
		return
	}
	if req.SetVersion(version); req.ReadFrom(body) != nil {
		return
	}
	ctx, from := w.t.Context(), kafkaproto.Client{ID: "client\xff"}
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest:
		req.Group, req.MemberID = "g", w.memberID(req.MemberID)
		go w.Join(ctx, from, req, new(kmsg.JoinGroupResponse))
	case *kmsg.SyncGroupRequest:
		req.Group, req.MemberID = "g", w.memberID(req.MemberID)
		go w.Sync(ctx, req, new(kmsg.SyncGroupResponse))
	case *kmsg.HeartbeatRequest:
		req.Group, req.MemberID = "g", w.memberID(req.MemberID)
		w.Heartbeat(ctx, req)
	case *kmsg.LeaveGroupRequest:
		for i := range req.Members {
			req.Members[i].MemberID = w.memberID(req.Members[i].MemberID)
		}
		req.Group = "g"
		w.Leave(ctx, req, new(kmsg.LeaveGroupResponse))
	case *heartbeat:
		req.Group = "g"
		testkit.AllocatesAtMost(w.t, 64<<20, func() { w.ConsumerHeartbeat(ctx, from, req, new(kmsg.ConsumerGroupHeartbeatResponse)) })
	case *kmsg.OffsetDeleteRequest:
		req.Group = "g"
		testkit.AllocatesAtMost(w.t, 1<<20, func() { w.DeleteOffsets(ctx, req, new(kmsg.OffsetDeleteResponse)) })
	case *kmsg.OffsetCommitRequest:
		resp := new(kmsg.OffsetCommitResponse)
		for _, t := range req.Topics {
			resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Partitions: make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))})
		}
		req.Group, req.MemberID = "g", w.memberID(req.MemberID)
		w.Commit(ctx, req, resp)
	case *kmsg.DeleteGroupsRequest:
		w.Delete(ctx, "g")
	}
}

// checkStored requires that the next leader can load the group, since one record that
// it could not would take every group of the shard with it. No partition has two owners.
func (w *world) checkStored() {
	if _, code := w.offset(); code != 0 {
		w.t.Fatalf("the offsets gave code %d", code)
	}
	for _, pair := range testkit.Must(w.Read(w.t.Context(), recordPrefix))(w.t) {
		g := testkit.Must(load("g", pair.Value, time.Now()))(w.t)
		if g.Consumer == nil {
			continue
		}
		var owned partitions
		for _, m := range g.Consumer.Members {
			owned = slices.Concat(owned, m.Assigned, m.Revoking)
		}
		if slices.Sort(owned); len(slices.Compact(slices.Clone(owned))) != len(owned) {
			w.t.Fatalf("a partition has two owners in %s", pair.Value)
		}
	}
}
