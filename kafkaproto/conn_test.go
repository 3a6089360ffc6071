package kafkaproto

import (
	"errors"
	"io"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/testkit"
)

func TestTooNewApiVersionsGetsVersionZero(t *testing.T) {
	w := connect(t, newFakeCluster())
	w.send(&kmsg.ApiVersionsRequest{Version: 99})
	if resp := receive(w, new(kmsg.ApiVersionsResponse)); resp.ErrorCode != kerr.UnsupportedVersion.Code || len(resp.ApiKeys) == 0 {
		t.Errorf("got %+v", resp)
	}
	if resp := testkit.Must((&kmsg.ApiVersionsRequest{Version: 3}).RequestWith(t.Context(), w))(t); resp.ErrorCode != 0 {
		t.Errorf("the second try gave %+v", resp)
	}
}

func TestBadRequestClosesTheConnection(t *testing.T) {
	frame := func(req kmsg.Request) string { return string(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)) }
	for name, sent := range map[string]string{
		"HTTP":                  "GET / HTTP/1.1\r\n\r\n",
		"an empty frame":        "\x00\x00\x00\x00",
		"an unknown API":        "\x00\x00\x00\x0a\x7f\x00\x00\x00\x00\x00\x00\x01\xff\xff",
		"a list that lies":      "\x00\x00\x00\x0e\x00\x03\x00\x01\x00\x00\x00\x01\xff\xff\x7f\xff\xff\xff",
		"a version too old":     frame(&kmsg.FetchRequest{Version: 3}),
		"a refused acks=0 send": frame(&kmsg.ProduceRequest{Version: 9, Topics: []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{}}}}}),
	} {
		w := connect(t, newFakeCluster())
		testkit.Must(io.WriteString(w, sent))(t)
		if _, err := w.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestMetadata(t *testing.T) {
	cluster := newFakeCluster()
	w := connect(t, cluster)
	ask := func(version int16, topics []kmsg.MetadataRequestTopic) []kmsg.MetadataResponseTopic {
		return testkit.Must((&kmsg.MetadataRequest{Version: version, Topics: topics}).RequestWith(t.Context(), w))(t).Topics
	}
	none := []kmsg.MetadataRequestTopic{}
	if oldAll, newNone, newAll := ask(0, none), ask(1, none), ask(1, nil); len(oldAll) != 3 || len(newNone) != 0 || len(newAll) != 3 {
		t.Errorf("got %d, %d and %d topics", len(oldAll), len(newNone), len(newAll))
	}
	got := ask(12, []kmsg.MetadataRequestTopic{{TopicID: topicID}, {Topic: new("missing")}, {TopicID: [16]byte{9}}})
	if electing := got[0].Partitions[1]; *got[0].Topic != "t" || electing.ErrorCode != kerr.LeaderNotAvailable.Code || electing.LeaderEpoch != 9 {
		t.Errorf("got %+v", got[0])
	}
	if got[1].ErrorCode != kerr.UnknownTopicOrPartition.Code || got[2].ErrorCode != kerr.UnknownTopicID.Code {
		t.Errorf("got %+v", got[1:])
	}
	cluster.refreshErr = errors.New("cut off")
	if got := ask(12, []kmsg.MetadataRequestTopic{{Topic: new("missing")}}); got[0].ErrorCode != kerr.LeaderNotAvailable.Code {
		t.Errorf("a node that cannot know gave %+v", got[0])
	}
}
