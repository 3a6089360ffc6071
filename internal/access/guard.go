package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/limits"
)

// Guard checks credentials against a node's newest policy.
type Guard struct {
	policy func() *Policy
	// exposed keeps a node that others can reach from being open while it has no user.
	exposed bool
	log     *slog.Logger

	// HTTP sends its password with every request, and a check takes milliseconds. So
	// proven holds, by user, a keyed hash of the salt and the password that last passed.
	proven sync.Map
	key    []byte
	// disproven holds such hashes that failed, so that clients which repeat an old password
	// do not keep others from logging in. It is emptied when it is full.
	disproven      sync.Map
	disprovenCount atomic.Int64
	// hashing leaves all but one core to those who have logged in.
	hashing chan struct{}
	// warnedAt is the second of the last warning.
	warnedAt atomic.Int64
}

// NewGuard returns a guard of whatever policy gives at the time.
func NewGuard(policy func() *Policy, exposed bool, log *slog.Logger) *Guard {
	return &Guard{policy: policy, exposed: exposed, log: log, key: []byte(rand.Text()), hashing: make(chan struct{}, 1)}
}

// Policy returns the newest policy.
func (g *Guard) Policy() *Policy { return g.policy() }

// IsOpen reports whether everyone may do everything.
func (g *Guard) IsOpen() bool { return !g.exposed && !g.policy().Enabled() }

// Identity is who has logged in, and by what. It lapses when that is replaced or revoked.
type Identity struct {
	User string `json:"user"`
	// Salt is that of the password, or else Token is the id of the token.
	Salt  string `json:"salt"`
	Token string `json:"token"`
}

// Login is an identity whose rights can be looked up.
type Login struct {
	Identity
	guard *Guard
}

// Anonymous is the login of a caller that gave no credentials.
func (g *Guard) Anonymous() Login { return Login{guard: g} }

// Rights returns what the caller may do at this moment.
func (l Login) Rights() Rights {
	p := l.guard.policy()
	if l.guard.exposed && !p.Enabled() {
		return Rights{}
	}
	return p.rightsOf(l.Identity)
}

func errWrongCredentials() *api.Error {
	return api.Errorf(api.Unauthenticated, "wrong user name or password, or a token that has been revoked")
}

// Password also takes a token, whatever the name. While the cluster is open it takes
// anything, and the login lapses with the first user.
func (g *Guard) Password(ctx context.Context, name, password string) (Login, error) {
	policy := g.policy()
	switch {
	case isToken(password):
		return g.Token(password)
	case !userName.MatchString(name) || len(password) > limits.PasswordBytes:
		return g.unproven("")
	case !policy.Enabled():
		return g.unproven(name)
	}
	stored := policy.passwordOf(name)
	login, proof := Login{Identity{User: name, Salt: string(stored.Salt)}, g}, string(hashFunc(sha256.New).mac(g.key, string(stored.Salt)+password))
	right, known := g.recall(name, proof)
	if !known {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		select {
		case g.hashing <- struct{}{}:
			defer func() { <-g.hashing }()
		case <-ctx.Done():
			return g.Anonymous(), api.Errorf(api.Overloaded, "this node has too many passwords to check; try again")
		}
		if right, known = g.recall(name, proof); !known {
			right = stored.matches(password)
			g.remember(name, proof, right)
		}
	}
	if !right {
		return g.Anonymous(), errWrongCredentials()
	}
	return login, nil
}

// recall need not take constant time, since nobody can choose a keyed hash.
func (g *Guard) recall(name, proof string) (right, known bool) {
	last, _ := g.proven.Load(name)
	_, wrong := g.disproven.Load(proof)
	return last == proof, last == proof || wrong
}

func (g *Guard) remember(name, proof string, right bool) {
	if right {
		g.proven.Store(name, proof)
		return
	}
	if g.disprovenCount.Add(1)%4096 == 0 {
		g.disproven.Clear()
	}
	g.disproven.Store(proof, nil)
}

// Token logs in whoever the token is of.
func (g *Guard) Token(token string) (Login, error) {
	name, hash := ownerOf(token), hashToken(token)
	if u := g.policy().Users[name]; u != nil {
		if at := slices.IndexFunc(u.Tokens, func(t Token) bool { return hmac.Equal(t.Hash, hash) }); at >= 0 {
			return Login{Identity{User: name, Token: u.Tokens[at].ID}, g}, nil
		}
	}
	return g.unproven("")
}

func (g *Guard) unproven(name string) (Login, error) {
	if !g.IsOpen() {
		return g.Anonymous(), errWrongCredentials()
	}
	return Login{Identity{User: name}, g}, nil
}

// passwordOf gives a name that is no user's a password that nothing matches, at the
// usual cost.
func (p *Policy) passwordOf(name string) *Password {
	if u := p.Users[name]; u != nil {
		return &u.Password
	}
	return &Password{Salt: decoySalt(p.Decoy, name), Iterations: iterations}
}

// Warn logs a failed login, at most once a second. It names only a real user, since
// people type passwords into the wrong field.
func (g *Guard) Warn(name, from, reason string) {
	if now := time.Now().Unix(); g.warnedAt.Swap(now) == now {
		return
	}
	if g.policy().Users[name] == nil {
		name = "(unknown)"
	}
	g.log.Warn("refused a login", "user", name, "from", from, "reason", reason)
}
