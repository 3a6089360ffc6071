package access

import (
	"cmp"
	"crypto/rand"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/suggest"
)

// Action is what an edit does.
type Action string

// The actions. The last two are a node's own, at its start, and need no login.
const (
	CreateUser  Action = "create user"
	SetPassword Action = "set password"
	DeleteUser  Action = "delete user"
	AddToken    Action = "add token"
	RevokeToken Action = "revoke token"
	Grant       Action = "grant"
	Revoke      Action = "revoke"
	// FirstAdmin does nothing once there is a user.
	FirstAdmin Action = "create the first admin"
	ResetAdmin Action = "reset the admin"
)

// Edit is a change of the policy. It holds hashes, and never a secret.
type Edit struct {
	By       Identity    `json:"by"`
	Action   Action      `json:"action"`
	User     string      `json:"user"`
	Password Password    `json:"password,omitzero"`
	Admin    bool        `json:"admin,omitzero"`
	Token    Token       `json:"token,omitzero"`
	Grants   []api.Grant `json:"grants,omitzero"`
}

// userName leaves out what basic auth, SCRAM, a URL or a shell would need escaped.
var userName = regexp.MustCompile(`^\w[\w.@-]{0,127}$`)

// Permits says whether the edit's author may make it. Users may change their own
// secrets, but not with a token, which could otherwise outlive its revocation.
func (p *Policy) Permits(e *Edit) *api.Error {
	rights := p.rightsOf(e.By)
	switch e.Action {
	case FirstAdmin, ResetAdmin:
		return nil
	case SetPassword, AddToken, RevokeToken:
		if rights.valid && e.By.User == e.User && e.By.Token == "" {
			return nil
		}
	}
	return rights.Check(api.Admin, api.OnCluster, "")
}

// Edit returns the next revision, or p itself if nothing changes, and the grants that
// it added or revoked. It judges the author by p, so no edit outruns a revocation.
func (p *Policy) Edit(e *Edit) (_ *Policy, changed []api.Grant, _ *api.Error) {
	if refusal := p.Permits(e); refusal != nil || e.Action == FirstAdmin && p.Enabled() {
		return p, nil, refusal
	}
	next := &Policy{p.Revision + 1, make(map[string]*user, len(p.Users)), cmp.Or(p.Decoy, rand.Text())}
	for name, u := range p.Users {
		next.Users[name] = &user{u.Password, slices.Clone(u.Tokens), slices.Clone(u.Grants)}
	}
	var refusal *api.Error
	if e.Action != Grant && e.Action != Revoke {
		refusal = next.editUser(e)
	} else if changed, refusal = next.editGrants(e); len(changed) == 0 {
		return p, nil, refusal
	}
	switch {
	case refusal != nil:
	case slices.ContainsFunc(slices.Collect(maps.Values(next.Users)), (*user).isAdmin):
		return next, changed, nil
	case p.Enabled():
		refusal = api.Errorf(api.Invalid, "that would leave the cluster without an admin; make another first")
	default:
		refusal = api.Errorf(api.Invalid, "the first user turns authentication on, so it must be an admin; add --admin")
	}
	return p, nil, refusal
}

func (p *Policy) editUser(e *Edit) *api.Error {
	u := p.Users[e.User]
	switch {
	case e.Action == CreateUser && u != nil:
		return api.Errorf(api.Exists, "user %q exists; change its password with seqstream user password", e.User)
	case e.Action == CreateUser || e.Action == FirstAdmin || e.Action == ResetAdmin:
		return p.putUser(e)
	case u == nil:
		return p.errNoUser(e.User)
	}
	switch at := slices.IndexFunc(u.Tokens, func(t Token) bool { return t.ID == e.Token.ID }); {
	case e.Action == SetPassword:
		u.Password = e.Password
	case e.Action == DeleteUser:
		delete(p.Users, e.User)
	case e.Action == AddToken && len(u.Tokens) == limits.UserTokens:
		return api.Errorf(api.TooLarge, "a user has at most %d tokens; revoke one first", limits.UserTokens)
	case e.Action == AddToken:
		u.Tokens = append(u.Tokens, e.Token)
	case e.Action == RevokeToken && at < 0: // not quoted, as it may be the token itself
		return api.Errorf(api.NotFound, "user %q has no token with that id; seqstream user list shows the ids", e.User)
	case e.Action == RevokeToken:
		u.Tokens = slices.Delete(u.Tokens, at, at+1)
	default:
		return api.Errorf(api.Invalid, "that needs a newer release on every node")
	}
	return nil
}

// putUser replaces any user of the name, with its tokens and its grants.
func (p *Policy) putUser(e *Edit) *api.Error {
	if !userName.MatchString(e.User) {
		return api.Errorf(api.Invalid, "a user name has 1 to 128 letters, digits and _ . @ -, and starts with none of the last three")
	}
	if e.Action == CreateUser && len(p.Users) >= limits.Users {
		return api.Errorf(api.TooLarge, "a cluster has at most %d users", limits.Users)
	}
	if p.Users[e.User] = (&user{Password: e.Password}); e.Admin {
		p.Users[e.User].Grants = []api.Grant{{User: e.User, Level: api.Admin, Kind: api.OnCluster}}
	}
	return nil
}

func (p *Policy) errNoUser(name string) *api.Error {
	return api.Errorf(api.NotFound, "there is no user %.130q%s", name, cmp.Or(suggest.Closest(name, p.Names()), "; make one with seqstream user create"))
}

func (p *Policy) editGrants(e *Edit) (changed []api.Grant, _ *api.Error) {
	for _, g := range e.Grants {
		if refusal := p.CheckGrant(g); refusal != nil {
			return nil, refusal
		}
		u := p.Users[g.User]
		switch at := slices.Index(u.Grants, g); {
		case (at >= 0) == (e.Action == Grant):
			continue
		case at >= 0:
			u.Grants = slices.Delete(u.Grants, at, at+1)
		case len(u.Grants) == limits.UserGrants:
			return nil, api.Errorf(api.TooLarge, "a user has at most %d grants; use prefixes", limits.UserGrants)
		default:
			u.Grants = append(u.Grants, g)
		}
		changed = append(changed, g)
	}
	return changed, nil
}

// CheckGrant refuses a grant that is malformed, or is not for one of p's users.
func (p *Policy) CheckGrant(g api.Grant) *api.Error {
	switch {
	case g.Level != api.Read && g.Level != api.Write && g.Level != api.Admin:
		return api.Errorf(api.Invalid, "a grant's level is read, write or admin, not %.40q", g.Level)
	case g.Kind != api.OnTable && g.Kind != api.OnTopic && g.Kind != api.OnGroup && g.Kind != api.OnCluster:
		return api.Errorf(api.Invalid, "a grant's kind is table, topic, group or cluster, not %.40q", g.Kind)
	case g.Kind == api.OnCluster && (g.Name != "" || g.Prefix || g.Level == api.Write):
		return api.Errorf(api.Invalid, "a grant on the cluster is read or admin, and has no name")
	case g.Kind != api.OnCluster && g.Name == "" && !g.Prefix:
		return api.Errorf(api.Invalid, "a grant on a %s needs a name, or a prefix", g.Kind)
	case len(g.Name) > limits.KeyBytes || !utf8.ValidString(g.Name):
		return api.Errorf(api.Invalid, "a grant's name is up to %d bytes of UTF-8", limits.KeyBytes)
	case g.Kind != api.OnGroup && strings.ContainsAny(g.Name, "*, "):
		return api.Errorf(api.Invalid, "no %s can be named %.130q; give one name to a grant, or its start as a prefix", g.Kind, g.Name)
	case p.Users[g.User] == nil:
		return p.errNoUser(g.User)
	}
	return nil
}

// CheckUseful refuses a grant on a topic that such a grant does not open.
func CheckUseful(c *catalog.Catalog, g api.Grant) *api.Error {
	switch table, ofTable := TableOf(c, g.Name); {
	case g.Kind != api.OnTopic || g.Prefix:
	case carriesAll(g.Name):
		return api.Errorf(api.Invalid, "%s carries every table and event, so it goes by read on all of those: seqstream acl grant %s read --table '*'", g.Name, g.User)
	case ofTable:
		return api.Errorf(api.Invalid, "topic %s carries the rows of a table, so it goes by read on that: seqstream acl grant %s read --table %s", g.Name, g.User, table)
	}
	return nil
}
