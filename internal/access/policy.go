// Package access decides who a caller is and what it may do, for HTTP and Kafka alike.
//
// A [Policy] is one revision of the users and their grants, which the metadata group
// stores. A [Guard] turns credentials into a [Login]. A login holds no rights itself:
// they are looked up in the newest policy at each use, so that a revocation reaches
// connections that are already open.
package access

import (
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/api"
)

// Policy is never changed. The zero value is that of a new cluster.
type Policy struct {
	Revision uint64           `json:"revision"`
	Users    map[string]*user `json:"users"`
	// Decoy is random. It gives a name that is no user's the same salt on every node,
	// so that a SCRAM challenge does not tell which names exist.
	Decoy string `json:"decoy"`
}

type user struct {
	Password Password    `json:"password"`
	Tokens   []Token     `json:"tokens"`
	Grants   []api.Grant `json:"grants"`
}

// Token is what is stored of one. The secret is too random to need a salt.
type Token struct {
	ID      string    `json:"id"`
	Hash    []byte    `json:"hash"`
	Created time.Time `json:"created"`
}

// Enabled reports whether callers must log in, which is so once there is a user.
func (p *Policy) Enabled() bool { return len(p.Users) > 0 }

// Names returns the users in order.
func (p *Policy) Names() []string { return slices.Sorted(maps.Keys(p.Users)) }

// Describe returns a user without its secrets.
func (p *Policy) Describe(name string) api.User {
	described := api.User{Name: name}
	if u := p.Users[name]; u != nil {
		described.Grants = u.Grants
		for _, token := range u.Tokens {
			described.Tokens = append(described.Tokens, api.Token{ID: token.ID, Created: token.Created})
		}
	}
	return described
}

// Grants returns every user's.
func (p *Policy) Grants() (all []api.Grant) {
	for _, name := range p.Names() {
		all = append(all, p.Users[name].Grants...)
	}
	return all
}

// Encode returns the stored form.
func (p *Policy) Encode() (string, error) {
	text, err := json.Marshal(p, json.Deterministic(true))
	return string(text), err
}

// Decode refuses what it does not know, since that may be a restriction.
func Decode(text string) (*Policy, error) {
	p := new(Policy)
	return p, json.Unmarshal([]byte(text), p, json.RejectUnknownMembers(true))
}

// Closed returns a policy under which nobody can log in.
func Closed() *Policy {
	return &Policy{Users: map[string]*user{"": {Password: Password{Salt: []byte(rand.Text()), Iterations: iterations}}}}
}
