package access

import (
	"fmt"
	"slices"
	"strings"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/topic"
)

// See is the level that any grant includes: to know that the thing exists, and its shape.
const See api.Level = "any grant"

// Rights is what one caller may do under one policy. The zero value allows nothing.
type Rights struct {
	name         string
	grants       []api.Grant
	valid, admin bool
}

// RightsOf returns a user's, for whoever has made sure who is asking.
func (p *Policy) RightsOf(name string) Rights {
	switch u := p.Users[name]; {
	case !p.Enabled():
		return Rights{valid: true, admin: true}
	case u == nil:
		return Rights{}
	default:
		return Rights{name, u.Grants, true, u.isAdmin()}
	}
}

func (p *Policy) rightsOf(id Identity) Rights {
	u := p.Users[id.User]
	if u != nil && id.Salt != string(u.Password.Salt) && !slices.ContainsFunc(u.Tokens, func(t Token) bool { return t.ID == id.Token }) {
		return Rights{}
	}
	return p.RightsOf(id.User)
}

func (u *user) isAdmin() bool {
	return slices.ContainsFunc(u.Grants, func(g api.Grant) bool { return g.Kind == api.OnCluster && g.Level == api.Admin })
}

// IsValid is false for a caller that has yet to log in, or must do so again.
func (r Rights) IsValid() bool { return r.valid }

// IsAdmin reports whether the caller may do everything.
func (r Rights) IsAdmin() bool { return r.admin }

// Covers reports whether r has lost none of the grants of earlier.
func (r Rights) Covers(earlier Rights) bool {
	return r.admin || r.valid && !earlier.admin && !slices.ContainsFunc(earlier.grants, func(g api.Grant) bool { return !slices.Contains(r.grants, g) })
}

// Allows reports whether a grant gives a level on a thing, whoever's it is.
func Allows(g api.Grant, level api.Level, kind api.Kind, name string) bool {
	return g.Kind == kind && (g.Level == level || g.Level == api.Admin || level == See) &&
		(g.Name == name || g.Prefix && strings.HasPrefix(name, g.Name))
}

// May is false unless a grant says otherwise. Whoever monitors the cluster sees everything
// in it, as its metrics name every topic and group.
func (r Rights) May(level api.Level, kind api.Kind, name string) bool {
	return r.admin || slices.ContainsFunc(r.grants, func(g api.Grant) bool {
		return Allows(g, level, kind, name) || level == See && g.Kind == api.OnCluster
	})
}

// ReadsEveryTable covers those that were dropped, and those to come.
func (r Rights) ReadsEveryTable() bool {
	return r.May(api.Read, api.OnTable, "") // no table has that name, so only the empty prefix covers it
}

// MayOnTopic goes by what a topic carries, so that no grant on topics shows a table's rows.
func (r Rights) MayOnTopic(level api.Level, topics *topic.Directory, name string) bool {
	switch table, ofTable := TableOf(topics.Catalog, name); {
	case r.admin, level == See && r.May(See, api.OnCluster, ""):
		return true
	case carriesAll(name):
		for event := range topics.Catalog.Schema.Events {
			if !r.May(api.Read, api.OnTopic, event) {
				return false
			}
		}
		return r.ReadsEveryTable()
	case ofTable:
		return r.May(level, api.OnTable, table)
	default: // a table's reader may hear that its topic is not there yet
		return r.May(level, api.OnTopic, name) || level == See && topics.Named(name) == nil && r.May(See, api.OnTable, table)
	}
}

func carriesAll(name string) bool {
	return name == catalog.ChangesTopic || name == catalog.CommitsTopic
}

// TableOf returns the table whose rows a topic carries, if it is one table's.
func TableOf(c *catalog.Catalog, name string) (table string, ok bool) {
	_, inSchema := c.Topics[name]
	_, isEvent := c.Schema.Events[name]
	return strings.TrimSuffix(name, catalog.DebeziumSuffix), inSchema && !isEvent && !carriesAll(name)
}

// Check is May with the refusal, which is the same whether or not the thing exists.
func (r Rights) Check(level api.Level, kind api.Kind, name string) *api.Error {
	what := "the cluster"
	switch {
	case r.May(level, kind, name):
		return nil
	case !r.valid:
		return ErrNoLogin()
	case kind != api.OnCluster:
		what = fmt.Sprintf("%s %.130q", kind, name)
	}
	return api.Errorf(api.Forbidden, "user %q lacks %s on %s; an admin can add it with seqstream acl grant", r.name, level, what)
}

// ErrNoLogin is the refusal of a caller whose rights are not valid.
func ErrNoLogin() *api.Error {
	return api.Errorf(api.Unauthenticated, "this cluster needs a user name and a password, or a token")
}
