package kafkaproto

// DescribeCluster, versions 0 and 1. Version 1 can ask for controllers, which have
// no addresses of their own here.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *conn) describeCluster(_ context.Context, req *kmsg.DescribeClusterRequest, resp *kmsg.DescribeClusterResponse) error {
	const brokerEndpoints = 1
	if req.EndpointType != brokerEndpoints {
		resp.ErrorCode = kerr.MismatchedEndpointType.Code
		return nil
	}
	known := c.cluster.Metadata()
	resp.ClusterID, resp.ControllerID = known.ClusterID, known.Controller
	for _, b := range known.Brokers {
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port})
	}
	return nil
}
