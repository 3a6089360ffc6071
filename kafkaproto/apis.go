package kafkaproto

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// api is a range of versions of one request. An error closes the connection.
type api struct {
	key      kmsg.Key
	min, max int16
	handle   func(*conn, context.Context, kmsg.Request) (kmsg.Response, error)
}

// apis drives both dispatch and ApiVersions. The low ends matter: librdkafka and
// kafka-python switch features on by looking for exact old versions.
func apis() []api {
	return []api{
		versions(0, 11, (*conn).produce),
		versions(4, 16, (*conn).fetch),
		versions(1, 7, (*conn).listOffsets),
		versions(0, 12, (*conn).metadata),
		versions(0, 4, (*conn).apiVersions),
		versions(2, 4, (*conn).offsetForLeaderEpoch),
	}
}

// versions adapts a handler that fills in a response of the request's version.
func versions[Req kmsg.Request, Resp kmsg.Response](lowest, highest int16, handle func(*conn, context.Context, Req, Resp) error) api {
	var typed Req
	return api{kmsg.Key(typed.Key()), lowest, highest, func(c *conn, ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
		resp := req.ResponseKind()
		return resp, handle(c, ctx, req.(Req), resp.(Resp)) //nolint:forcetypeassert // the key chose both types
	}}
}
