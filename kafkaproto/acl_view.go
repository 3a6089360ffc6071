package kafkaproto

// An ACL is a view of a grant: one that allows a user, from any host. A grant on a table
// shows as one on the topic of its name.

import (
	"cmp"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
)

const (
	userPrincipal = "User:"
	wildcard      = "*"
	clusterName   = "kafka-cluster"
)

// acl is what all three APIs say of one, and filter what two of them select by.
type (
	acl    = kmsg.DeleteACLsResponseResultMatchingACL
	filter = kmsg.DeleteACLsRequestFilter
)

// resource pairs one of Kafka's types with a kind of grant.
type resource struct {
	kind api.Kind
	// operations has the name of each level.
	operations map[api.Level]kmsg.ACLOperation
	// included has the operations that are no level, and one that includes each.
	included map[kmsg.ACLOperation]api.Level
}

var resources = map[kmsg.ACLResourceType]resource{
	kmsg.ACLResourceTypeTopic: {
		api.OnTopic,
		map[api.Level]kmsg.ACLOperation{api.Read: kmsg.ACLOperationRead, api.Write: kmsg.ACLOperationWrite, api.Admin: kmsg.ACLOperationAll},
		map[kmsg.ACLOperation]api.Level{
			kmsg.ACLOperationDescribe: access.See, kmsg.ACLOperationDescribeConfigs: access.See, kmsg.ACLOperationCreate: api.Write,
			kmsg.ACLOperationDelete: api.Admin, kmsg.ACLOperationAlter: api.Admin, kmsg.ACLOperationAlterConfigs: api.Admin,
		},
	},
	kmsg.ACLResourceTypeGroup: {
		api.OnGroup,
		map[api.Level]kmsg.ACLOperation{api.Read: kmsg.ACLOperationRead, api.Write: kmsg.ACLOperationDelete, api.Admin: kmsg.ACLOperationAll},
		map[kmsg.ACLOperation]api.Level{kmsg.ACLOperationDescribe: access.See},
	},
	kmsg.ACLResourceTypeCluster: {
		api.OnCluster,
		map[api.Level]kmsg.ACLOperation{api.Read: kmsg.ACLOperationDescribe, api.Admin: kmsg.ACLOperationAll},
		map[kmsg.ACLOperation]api.Level{
			kmsg.ACLOperationAlter: api.Admin, kmsg.ACLOperationAlterConfigs: api.Admin, kmsg.ACLOperationCreate: api.Admin, kmsg.ACLOperationClusterAction: api.Admin,
		},
	},
}

func aclOf(g api.Grant) acl {
	a := acl{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: g.Name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: userPrincipal + g.User, Host: wildcard, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	switch {
	case g.Kind == api.OnCluster:
		a.ResourceType, a.ResourceName = kmsg.ACLResourceTypeCluster, clusterName
	case g.Prefix && g.Name == "":
		a.ResourceName = wildcard
	case g.Prefix:
		a.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
	}
	if g.Kind == api.OnGroup {
		a.ResourceType = kmsg.ACLResourceTypeGroup
	}
	a.Operation = resources[a.ResourceType].operations[g.Level]
	return a
}

func matches(f *filter, a *acl) bool {
	is := func(wanted *string, value string) bool { return wanted == nil || *wanted == value }
	named := is(f.ResourceName, a.ResourceName)
	switch prefixed := a.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed; f.ResourcePatternType {
	case kmsg.ACLResourcePatternTypeAny:
	case kmsg.ACLResourcePatternTypeMatch:
		named = named || prefixed && strings.HasPrefix(*f.ResourceName, a.ResourceName) || !prefixed && a.ResourceName == wildcard
	default:
		named = named && f.ResourcePatternType == a.ResourcePatternType
	}
	return named && is(f.Principal, a.Principal) && is(f.Host, a.Host) &&
		(f.ResourceType == kmsg.ACLResourceTypeAny || f.ResourceType == a.ResourceType) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == a.Operation) &&
		(f.PermissionType == kmsg.ACLPermissionTypeAny || f.PermissionType == a.PermissionType)
}

// asTopic is the same for two grants that Kafka cannot tell apart.
func asTopic(g api.Grant) api.Grant {
	if g.Kind == api.OnTable {
		g.Kind = api.OnTopic
	}
	return g
}

func includes(g, need api.Grant) bool {
	return g.User == need.User && (g.Prefix || !need.Prefix) && access.Allows(g, need.Level, need.Kind, need.Name)
}

// grantOf returns an ACL's grant or, unless isLevel, one that would include it. That has no
// level if every user may do as much.
func grantOf(ask *kmsg.CreateACLsRequestCreation, policy *access.Policy, schema *catalog.Catalog) (g api.Grant, isLevel bool, _ *api.Error) {
	on, known := resources[ask.ResourceType]
	user, isUser := strings.CutPrefix(ask.Principal, userPrincipal)
	g = api.Grant{User: user, Level: api.Read, Kind: on.kind, Name: ask.ResourceName, Prefix: ask.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed}
	switch {
	case !known:
		return g, false, api.Errorf(api.Invalid, "an ACL is on a topic, a group or the cluster")
	case !isUser || user == wildcard || ask.Host != wildcard || ask.PermissionType != kmsg.ACLPermissionTypeAllow:
		return g, false, api.Errorf(api.Invalid, "an ACL allows one User:NAME from any host; whatever none allows is denied")
	case !g.Prefix && ask.ResourcePatternType != kmsg.ACLResourcePatternTypeLiteral:
		return g, false, api.Errorf(api.Invalid, "an ACL's pattern is literal or prefixed")
	case g.Kind == api.OnCluster && g.Name == clusterName:
		g.Name = ""
	case g.Name == wildcard && !g.Prefix:
		g.Name, g.Prefix = "", true
	}
	// To read a table's topic is to read the table. Other operations would mean more than they say.
	if table, ofTable := access.TableOf(schema, g.Name); ofTable && g.Kind == api.OnTopic && !g.Prefix && (ask.Operation == kmsg.ACLOperationRead || on.included[ask.Operation] == access.See) {
		g.Kind, g.Name = api.OnTable, table
	}
	if refusal := cmp.Or(policy.CheckGrant(g), access.CheckUseful(schema, g)); refusal != nil {
		return g, false, refusal
	}
	for level, operation := range on.operations {
		if g.Level = level; operation == ask.Operation {
			return g, true, nil
		}
	}
	isFree := g.Kind == api.OnCluster && (ask.Operation == kmsg.ACLOperationIdempotentWrite || ask.Operation == kmsg.ACLOperationDescribeConfigs)
	if g.Level = on.included[ask.Operation]; g.Level == "" && !isFree {
		return g, false, api.Errorf(api.Invalid, "%s is no operation on a %s", ask.Operation, on.kind)
	}
	return g, false, nil
}
