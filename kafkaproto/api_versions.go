package kafkaproto

// ApiVersions, versions 0 to 4. Version 3 is the first flexible one.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *conn) apiVersions(_ context.Context, req *kmsg.ApiVersionsRequest, resp *kmsg.ApiVersionsResponse) error {
	c.software, resp.ApiKeys = req.ClientSoftwareName, c.advertised()
	return nil
}

// unsupportedVersion answers a request that is too new in the one version that
// every client reads, so that it can ask again on the same connection.
func (s *Server) unsupportedVersion() kmsg.Response {
	return &kmsg.ApiVersionsResponse{ErrorCode: kerr.UnsupportedVersion.Code, ApiKeys: s.advertised()}
}

func (s *Server) advertised() []kmsg.ApiVersionsResponseApiKey {
	keys := make([]kmsg.ApiVersionsResponseApiKey, len(s.apis))
	for i, a := range s.apis {
		keys[i] = kmsg.ApiVersionsResponseApiKey{ApiKey: a.key.Int16(), MinVersion: a.min, MaxVersion: a.max}
	}
	return keys
}
