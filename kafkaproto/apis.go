package kafkaproto

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// endpoint is a range of versions of one request. An error closes the connection.
type endpoint struct {
	key      kmsg.Key
	min, max int16
	handle   func(*conn, context.Context, kmsg.Request) (kmsg.Response, error)
}

// apis drives both dispatch and ApiVersions. The low ends matter: librdkafka and
// kafka-python switch features on by looking for exact old versions.
func apis() []endpoint {
	return []endpoint{
		versions(0, 11, (*conn).produce),
		versions(4, 16, (*conn).fetch),
		versions(1, 7, (*conn).listOffsets),
		versions(0, 12, (*conn).metadata),
		versions(0, 4, (*conn).apiVersions),
		versions(2, 4, (*conn).offsetForLeaderEpoch),
		versions(0, 4, (*conn).initProducerID),

		versions(0, 4, (*conn).findCoordinator),
		versions(0, 9, (*conn).joinGroup),
		versions(0, 5, (*conn).syncGroup),
		versions(0, 4, (*conn).heartbeat),
		versions(0, 5, (*conn).leaveGroup),
		versions(0, 1, (*conn).consumerGroupHeartbeat),
		versions(1, 9, (*conn).offsetCommit),
		versions(1, 9, (*conn).offsetFetch),
		versions(0, 0, (*conn).offsetDelete),
		versions(0, 5, (*conn).describeGroups),
		versions(0, 1, (*conn).consumerGroupDescribe),
		versions(0, 5, (*conn).listGroups),
		versions(0, 2, (*conn).deleteGroups),

		versions(0, 7, (*conn).createTopics),
		versions(0, 6, (*conn).deleteTopics),
		versions(0, 3, (*conn).createPartitions),
		versions(0, 2, (*conn).deleteRecords),
		versions(0, 4, (*conn).describeConfigs),
		versions(0, 2, (*conn).alterConfigs),
		versions(0, 1, (*conn).incrementalAlterConfigs),
		versions(0, 1, (*conn).describeCluster),

		versions(0, 1, (*conn).saslHandshake),
		versions(0, 2, (*conn).saslAuthenticate),
		versions(0, 3, (*conn).describeACLs),
		versions(0, 3, (*conn).createACLs),
		versions(0, 3, (*conn).deleteACLs),
	}
}

// versions adapts a handler that fills in a response of the request's version.
func versions[Req kmsg.Request, Resp kmsg.Response](lowest, highest int16, handle func(*conn, context.Context, Req, Resp) error) endpoint {
	var typed Req
	return endpoint{kmsg.Key(typed.Key()), lowest, highest, func(c *conn, ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
		resp := req.ResponseKind()
		return resp, handle(c, ctx, req.(Req), resp.(Resp)) //nolint:forcetypeassert // the key chose both types
	}}
}
