package kafkaproto

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/batch/batchtest"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/testkit"
)

// agreeable is a coordinator that takes everything. The real one has its own target.
type agreeable struct{}

func (agreeable) Join(context.Context, Client, *kmsg.JoinGroupRequest, *kmsg.JoinGroupResponse) int16 {
	return 0
}
func (agreeable) Sync(context.Context, *kmsg.SyncGroupRequest, *kmsg.SyncGroupResponse) int16 {
	return 0
}
func (agreeable) Heartbeat(context.Context, *kmsg.HeartbeatRequest) int16           { return 0 }
func (agreeable) Describe(context.Context, *kmsg.DescribeGroupsResponseGroup) int16 { return 0 }
func (agreeable) ConsumerDescribe(context.Context, *kmsg.ConsumerGroupDescribeResponseGroup) int16 {
	return 0
}
func (agreeable) Commit(context.Context, *kmsg.OffsetCommitRequest, *kmsg.OffsetCommitResponse) int16 {
	return 0
}
func (agreeable) List(context.Context) ([]kmsg.ListGroupsResponseGroup, int16) { return nil, 0 }
func (agreeable) Delete(context.Context, string) int16                         { return 0 }

func (agreeable) Leave(_ context.Context, req *kmsg.LeaveGroupRequest, resp *kmsg.LeaveGroupResponse) int16 {
	resp.Members = make([]kmsg.LeaveGroupResponseMember, len(req.Members))
	return 0
}

func (agreeable) ConsumerHeartbeat(context.Context, Client, *kmsg.ConsumerGroupHeartbeatRequest, *kmsg.ConsumerGroupHeartbeatResponse) int16 {
	return 0
}

func (agreeable) Offsets(context.Context, *kmsg.OffsetFetchRequestGroup, *kmsg.OffsetFetchResponseGroup) int16 {
	return 0
}

func (agreeable) DeleteOffsets(context.Context, *kmsg.OffsetDeleteRequest, *kmsg.OffsetDeleteResponse) int16 {
	return 0
}

// fill gives each list of a request one item, and names the topic "t" everywhere.
func fill(v reflect.Value) {
	switch value := v.Addr().Interface().(type) {
	case *string:
		*value = "t"
	case *[16]byte:
		*value = topicID
	case *[]byte:
		*value = batchtest.Sent(batch.Producer{ID: 1}, batch.Record{Key: "k"})
	case *kmsg.Tags:
	default:
		switch v.Kind() {
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0))
		case reflect.Struct:
			for _, field := range v.Fields() {
				fill(field)
			}
		}
	}
}

const lineBreak = "\n\n\n"

// FuzzConnection sends each line as a frame, and then the tail as it is. The clock is
// fake, so the connection lasts until the server closes it.
func FuzzConnection(f *testing.F) {
	line := func(req kmsg.Request) []byte {
		return append(kmsg.NewRequestFormatter().AppendRequest(nil, req, 0)[sizeBytes:], lineBreak...)
	}
	for _, api := range apis() {
		var lines []byte
		for _, version := range []int16{api.max, api.min} {
			req := api.key.Request()
			fill(reflect.ValueOf(req).Elem())
			if req.SetVersion(version); api.key == kmsg.Produce {
				reflect.ValueOf(req).Elem().FieldByName("Acks").SetInt(1)
			}
			lines = append(lines, line(req)...)
		}
		f.Add(lines, []byte{})
	}
	f.Add(line(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}), []byte("\x00\x00\x00\x04\x00u\x00p"))
	f.Add(line(&kmsg.ApiVersionsRequest{Version: 99}), []byte("\x01\xff\xff\xff\x00\x00"))
	// What the codecs share must be made outside any bubble.
	zstd := batchtest.Sent(batch.Producer{}, batch.Record{})
	zstd[22] = 4
	_, _ = new(batch.Intake).Accept(batchtest.Mended(zstd), false)

	f.Fuzz(func(t *testing.T, lines, tail []byte) {
		var frames [][]byte
		var stream []byte
		for frame := range bytes.SplitSeq(bytes.TrimSuffix(bytes.Clone(lines), []byte(lineBreak)), []byte(lineBreak)) {
			if len(frame) >= 8 {
				binary.BigEndian.PutUint32(frame[4:], uint32(len(frames)))
			}
			frames, stream = append(frames, frame), kbin.AppendBytes(stream, frame)
		}
		stream = append(stream, tail...)
		synctest.Test(t, func(t *testing.T) {
			s := NewServer(newFakeCluster(), agreeable{}, Options{Log: slog.New(slog.DiscardHandler), AutoCreateTopics: true})
			w := connectTo(t, s)
			go func() { _, _ = w.Write(stream) }() // the server may hang up first
			var replies []byte
			testkit.AllocatesAtMost(t, 4096*len(stream), func() { replies = testkit.Must(io.ReadAll(w))(t) })
			checkReplies(t, s, frames, kbin.Reader{Src: replies})
			synctest.Wait()
			for _, usage := range s.options.Budget.Usage() {
				if usage.Held != 0 {
					t.Errorf("the connection has gone, and left %+v", usage)
				}
			}
		})
	})
}

// checkReplies requires an answer, in order, to each frame that kmsg takes for a request
// of a listed version, up to the first that is none.
func checkReplies(t *testing.T, s *Server, frames [][]byte, replies kbin.Reader) {
	for i, frame := range frames {
		in := kbin.Reader{Src: frame}
		key, version, _, _ := kmsg.Key(in.Int16()), in.Int16(), in.Int32(), in.NullableString()
		if !slices.ContainsFunc(s.apis, func(a endpoint) bool { return a.key == key && a.min <= version && version <= a.max }) {
			return
		}
		req := key.Request()
		if req.SetVersion(version); req.IsFlexible() {
			kmsg.SkipTags(&in)
		}
		if !in.Ok() || req.ReadFrom(in.Src) != nil {
			if len(replies.Src) > 0 {
				t.Fatalf("frame %d is malformed, and the connection went on", i)
			}
			return
		}
		if produce, ok := req.(*kmsg.ProduceRequest); ok && produce.Acks == 0 || len(frame) > limits.KafkaEntries {
			return
		}
		reply, resp := kbin.Reader{Src: replies.Bytes()}, req.ResponseKind()
		if correlation := reply.Int32(); !reply.Ok() || int(correlation) != i {
			t.Fatalf("frame %d, %#v, got the reply %d %q", i, req, correlation, reply.Src)
		}
		if resp.IsFlexible() && key != kmsg.ApiVersions {
			kmsg.SkipTags(&reply)
		}
		if err := resp.ReadFrom(reply.Src); err != nil || !bytes.Equal(resp.AppendTo(nil), reply.Src) {
			t.Fatalf("%#v got %q, which is no response to it: %v", req, reply.Src, err)
		}
		if key == kmsg.SASLHandshake && version == 0 { // bare frames may follow
			return
		}
	}
}
