package kafkaproto

// DescribeAcls, CreateAcls and DeleteAcls, versions 0 to 3. Version 1 adds prefixes.

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/limits"
)

// refusalOf is the one place where a refused change of access becomes a Kafka code.
func refusalOf(err error) (code int16, message *string) {
	switch {
	case err == nil:
		return 0, nil
	case api.Is(err, api.Forbidden) || api.Is(err, api.Unauthenticated):
		code = kerr.ClusterAuthorizationFailed.Code
	case api.AsError(err).Code.Passing():
		code = kerr.RequestTimedOut.Code
	default:
		code = kerr.InvalidRequest.Code
	}
	return code, &api.AsError(err).Message
}

// manageable returns the policy, if the client may see and change it.
func (c *conn) manageable() (_ *access.Policy, code int16, message *string) {
	policy := c.cluster.Guard().Policy()
	if !policy.Enabled() {
		return nil, kerr.SecurityDisabled.Code, new("the cluster has no users; make the first with seqstream user create")
	}
	if refusal := c.login.Rights().Check(api.Admin, api.OnCluster, ""); refusal != nil {
		return nil, kerr.ClusterAuthorizationFailed.Code, &refusal.Message
	}
	return policy, 0, nil
}

func (c *conn) editGrants(ctx context.Context, action access.Action, grants []api.Grant) (code int16, message *string) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, err := c.cluster.EditAccess(ctx, &access.Edit{By: c.login.Identity, Action: action, Grants: grants})
	return refusalOf(err)
}

func (c *conn) describeACLs(_ context.Context, req *kmsg.DescribeACLsRequest, resp *kmsg.DescribeACLsResponse) error {
	var policy *access.Policy
	if policy, resp.ErrorCode, resp.ErrorMessage = c.manageable(); policy == nil {
		return nil
	}
	wanted := filter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, ResourcePatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
	}
	type pattern struct {
		of   kmsg.ACLResourceType
		name string
		how  kmsg.ACLResourcePatternType
	}
	places := make(map[pattern]int)
	for _, g := range distinct(policy.Grants(), asTopic) {
		a := aclOf(g)
		if !matches(&wanted, &a) {
			continue
		}
		key := pattern{a.ResourceType, a.ResourceName, a.ResourcePatternType}
		if _, listed := places[key]; !listed {
			places[key] = len(resp.Resources)
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{ResourceType: key.of, ResourceName: key.name, ResourcePatternType: key.how})
		}
		out := &resp.Resources[places[key]]
		out.ACLs = append(out.ACLs, kmsg.DescribeACLsResponseResourceACL{Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.PermissionType})
	}
	return nil
}

func (c *conn) deleteACLs(ctx context.Context, req *kmsg.DeleteACLsRequest, resp *kmsg.DeleteACLsResponse) error {
	resp.Results = make([]kmsg.DeleteACLsResponseResult, len(req.Filters))
	policy, code, message := c.manageable()
	if policy != nil {
		code, message = refusalOf(c.refreshFor(ctx, len(req.Filters)))
	}
	if code == 0 {
		var revoked []api.Grant
		for _, g := range c.cluster.Guard().Policy().Grants() {
			a := aclOf(g)
			if at := slices.IndexFunc(req.Filters, func(f filter) bool { return matches(&f, &a) }); at >= 0 {
				revoked, resp.Results[at].MatchingACLs = append(revoked, g), append(resp.Results[at].MatchingACLs, a)
			}
		}
		code, message = c.editGrants(ctx, access.Revoke, revoked)
	}
	for i := range resp.Results {
		if code != 0 {
			resp.Results[i] = kmsg.DeleteACLsResponseResult{ErrorCode: code, ErrorMessage: message}
		}
	}
	return nil
}

// refreshFor brings the node up to date for a request of so many ACLs.
func (c *conn) refreshFor(ctx context.Context, count int) error {
	if count > limits.UserGrants {
		return api.Errorf(api.TooLarge, "a request has at most %d ACLs; split it", limits.UserGrants)
	}
	return c.cluster.Refresh(ctx)
}

// createACLs stores the levels. Another operation is accepted only where a level includes
// it, as with the DESCRIBE that Kafka's tool sends beside READ, so none grants more than it says.
func (c *conn) createACLs(ctx context.Context, req *kmsg.CreateACLsRequest, resp *kmsg.CreateACLsResponse) error {
	resp.Results = make([]kmsg.CreateACLsResponseResult, len(req.Creations))
	policy, code, message := c.manageable()
	if policy != nil {
		code, message = refusalOf(c.refreshFor(ctx, len(req.Creations)))
	}
	if code == 0 {
		policy, schema := c.cluster.Guard().Policy(), c.cluster.Topics().Catalog
		var added []api.Grant
		needs := make(map[int]api.Grant)
		for i := range req.Creations {
			switch g, isLevel, refusal := grantOf(&req.Creations[i], policy, schema); {
			case refusal != nil:
				resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = refusalOf(refusal)
			case isLevel:
				added = append(added, g)
			case g.Level != "":
				needs[i] = g
			}
		}
		held := append(policy.Grants(), added...)
		for i, need := range needs {
			if !slices.ContainsFunc(held, func(g api.Grant) bool { return includes(g, need) }) {
				resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = kerr.InvalidRequest.Code,
					new(req.Creations[i].Operation.String()+" cannot be granted alone; READ includes DESCRIBE, WRITE also CREATE, and ALL the rest")
			}
		}
		code, message = c.editGrants(ctx, access.Grant, added)
	}
	for i := range resp.Results {
		if out := &resp.Results[i]; out.ErrorCode == 0 {
			out.ErrorCode, out.ErrorMessage = code, message
		}
	}
	return nil
}
