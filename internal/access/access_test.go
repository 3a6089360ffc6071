package access

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/testkit"
)

// cluster is a policy whose edits the user "root" makes.
type cluster struct {
	*Guard
	t      *testing.T
	policy *Policy
	root   Identity
}

func newCluster(t *testing.T, exposed bool) *cluster {
	c := &cluster{t: t, policy: new(Policy)}
	c.Guard = NewGuard(func() *Policy { return c.policy }, exposed, slog.New(slog.DiscardHandler))
	return c
}

func (c *cluster) found() {
	password := testkit.Must(HashPassword("root-password"))(c.t)
	c.must(Edit{Action: FirstAdmin, User: "root", Password: password, Admin: true})
	c.root = testkit.Must(c.Password(c.t.Context(), "root", "root-password"))(c.t).Identity
}

func (c *cluster) try(e Edit) (refusal *api.Error) {
	e.By = c.root
	c.policy, _, refusal = c.policy.Edit(&e)
	return refusal
}

func (c *cluster) must(e Edit) {
	c.t.Helper()
	if refusal := c.try(e); refusal != nil {
		c.t.Fatal(refusal)
	}
}

func TestNodeWithoutUsersIsOpenUnlessExposed(t *testing.T) {
	for _, exposed := range []bool{false, true} {
		c := newCluster(t, exposed)
		early, err := c.Password(t.Context(), "root", "root-password")
		if c.Anonymous().Rights().IsAdmin() == exposed || early.Rights().IsAdmin() == exposed || (err != nil) != exposed {
			t.Errorf("exposed is %v, and a login gave %v", exposed, err)
		}
		if c.found(); c.Anonymous().Rights().IsValid() || early.Rights().IsValid() {
			t.Error("a login that proved nothing outlived the first user")
		}
	}
}

func TestLoginDoesNotPassToTheNextUserOfItsName(t *testing.T) {
	c := newCluster(t, false)
	c.found()
	create := func(password string) {
		c.must(Edit{Action: CreateUser, User: "ann", Password: testkit.Must(HashPassword(password))(t)})
	}
	create("ann-password")
	token, stored := NewToken("ann", time.Now())
	c.must(Edit{Action: AddToken, User: "ann", Token: stored})
	logins := []Login{testkit.Must(c.Password(t.Context(), "ann", "ann-password"))(t), testkit.Must(c.Token(token))(t)}
	c.must(Edit{Action: DeleteUser, User: "ann"})
	create("another-password")
	for _, login := range logins {
		if login.Rights().IsValid() {
			t.Errorf("%+v is still valid", login.Identity)
		}
	}
	if _, err := c.Password(t.Context(), "ann", "ann-password"); !api.Is(err, api.Unauthenticated) {
		t.Errorf("the old password gave %v", err)
	}
}

func TestEditIsJudgedByThePolicyThatItChanges(t *testing.T) {
	c := newCluster(t, false)
	c.found()
	c.must(Edit{Action: FirstAdmin, User: "late", Admin: true})
	c.must(Edit{Action: ResetAdmin, User: "root", Password: Password{Salt: []byte("new")}, Admin: true})
	for _, c.root = range []Identity{{}, c.root} {
		if refusal := c.try(Edit{Action: CreateUser, User: "eve", Admin: true}); !api.Is(refusal, api.Unauthenticated) {
			t.Errorf("as %+v: got %v", c.root, refusal)
		}
	}
	if names := c.policy.Names(); len(names) != 1 {
		t.Errorf("the users are %q", names)
	}
}

func TestChallengeDoesNotTellWhoExists(t *testing.T) {
	c := newCluster(t, false)
	c.found()
	salt := func(g *Guard, name string) string {
		answer, _, err := g.Begin(scramSHA256).Step(t.Context(), "n,,n="+name+",r=abc")
		testkit.Check(t, err)
		_, rest, _ := strings.Cut(answer, ",s=")
		return rest
	}
	other := newCluster(t, false)
	other.policy = testkit.Must(Decode(testkit.Must(c.policy.Encode())(t)))(t)
	if known, decoy := salt(c.Guard, "root"), salt(c.Guard, "eve"); len(decoy) != len(known) || decoy != salt(other.Guard, "eve") || decoy == salt(c.Guard, "eva") {
		t.Errorf("a user is sent %s, and a stranger %s", known, decoy)
	}
}

func TestLimitsAreRefused(t *testing.T) {
	for most, edit := range map[int]func(n int) Edit{
		limits.Users - 1:  func(n int) Edit { return Edit{Action: CreateUser, User: fmt.Sprint("u", n)} },
		limits.UserTokens: func(n int) Edit { return Edit{Action: AddToken, User: "root", Token: Token{ID: fmt.Sprint(n)}} },
		9: func(n int) Edit { // hundreds, beside the one that root has
			e := Edit{Action: Grant}
			for i := range limits.UserGrants / 10 {
				e.Grants = append(e.Grants, api.Grant{User: "root", Level: api.Read, Kind: api.OnGroup, Name: fmt.Sprint(n, "-", i)})
			}
			return e
		},
	} {
		c := newCluster(t, false)
		c.found()
		for n := range most {
			c.must(edit(n))
		}
		if before := c.policy; !api.Is(c.try(edit(most)), api.TooLarge) || c.policy != before {
			t.Errorf("%s was not refused after %d", edit(0).Action, most)
		}
	}
}
