package gateway

// A route says who may call it at all. What a call may do with each table is checked
// where the table is named, before it is looked up, so a refusal tells nothing of it.

import (
	"net/http"
	"slices"
	"strings"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/suggest"
	"example.com/seqstream/store"
)

// audience is who may call a route.
type audience struct {
	// public needs no login.
	public bool
	// level, if set, is needed on the cluster.
	level api.Level
	// inOutage admits by the last policy that the node knew, as operators need the route
	// most when no newer one can be had.
	inOutage bool
}

var (
	everyone = audience{public: true}
	users    = audience{}
	watchers = audience{inOutage: true}
	monitors = audience{level: api.Read, inOutage: true}
	admins   = audience{level: api.Admin}
)

func (r *request) admit(a audience) error {
	if a.public || a.inOutage && r.judge(a) == nil { // a refusal by an old policy would stop a client for good
		return nil
	}
	if err := r.cluster.AwaitAccess(r.Context()); err != nil {
		return err
	}
	return r.judge(a)
}

func (r *request) judge(a audience) (err error) {
	r.login, err = r.logIn()
	switch r.Request = r.WithContext(r.cluster.OnBehalfOf(r.Context(), r.login)); {
	case err != nil:
		return err
	case !r.login.Rights().IsValid():
		return access.ErrNoLogin()
	case a.level != "":
		return r.need(a.level, api.OnCluster, "")
	}
	return nil
}

func (r *request) logIn() (login access.Login, err error) {
	guard := r.cluster.Guard()
	name, password, basic := r.BasicAuth()
	switch scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); {
	case basic:
		login, err = guard.Password(r.Context(), name, password)
	case strings.EqualFold(scheme, "Bearer"):
		login, err = guard.Token(strings.TrimSpace(token))
	default:
		return guard.Anonymous(), nil
	}
	if api.Is(err, api.Unauthenticated) {
		guard.Warn(name, r.RemoteAddr, api.AsError(err).Message)
	}
	return login, err
}

// challenge names Bearer alone to a browser. It would keep a password that it had asked
// for, and send it along with other sites' requests.
func challenge(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Sec-Fetch-Mode") == "" {
		w.Header().Add("WWW-Authenticate", `Basic realm="seqstream", charset="UTF-8"`)
	}
	w.Header().Add("WWW-Authenticate", `Bearer realm="seqstream"`)
}

// need goes by the policy of this moment, however long ago the request began.
func (r *request) need(level api.Level, kind api.Kind, name string) error {
	if refusal := r.login.Rights().Check(level, kind, name); refusal != nil {
		return refusal
	}
	return nil
}

// suggestTable returns a hint to follow the message that there is no such table.
func (r *request) suggestTable(c *catalog.Catalog, name string) string {
	if len(c.Tables) == 0 {
		return "; apply a schema first"
	}
	rights := r.login.Rights()
	return suggest.Closest(name, slices.DeleteFunc(c.TableNames(), func(table string) bool { return !rights.May(access.See, api.OnTable, table) }))
}

// permit checks a mutation's ops and reads. A condition shows what a row holds. So does
// the overflow of an inc, and the hash in a read's token, which anyone could make up.
func (r *request) permit(c *catalog.Catalog, m *compiled, isDraft bool) *api.Error {
	rights := r.login.Rights()
	if !rights.IsValid() {
		return access.ErrNoLogin()
	}
	for i := range m.Ops {
		op, kind := &m.Ops[i], api.OnTable
		if op.Kind == command.Publish {
			kind = api.OnTopic
		}
		refusal := rights.Check(api.Write, kind, op.Target)
		if refusal == nil && kind == api.OnTable && (op.If != "" || op.Inc != "" || isDraft) {
			refusal = rights.Check(api.Read, kind, op.Target)
		}
		if refusal != nil {
			return op.Blame(i, refusal)
		}
	}
	if len(m.Reads) == 0 || rights.ReadsEveryTable() {
		return nil
	}
	readable := make(map[catalog.ID]bool)
	for name, id := range c.Tables {
		readable[id] = rights.May(api.Read, api.OnTable, name)
	}
	for _, read := range m.Reads {
		if table, ok := store.TableOf(read); !ok || !readable[table] {
			return api.Errorf(api.Forbidden, "\"reads\" has a token of a table that user %q may not read", r.login.User)
		}
	}
	return nil
}

// withhold takes the detail out of a shard's refusal, if it may quote a row that the
// caller may only write.
func (r *request) withhold(m *compiled, refusal *api.Error) *api.Error {
	index, blamed := command.Blamed(refusal)
	if !blamed || index >= len(m.Ops) || refusal.Code.Passing() || refusal.Code == api.NotFound {
		return refusal
	}
	op := &m.Ops[index]
	ofOwnDocument := refusal.Code == api.Invalid && (op.Kind == command.Insert || op.Kind == command.Replace)
	if op.Kind == command.Publish || ofOwnDocument || r.login.Rights().May(api.Read, api.OnTable, op.Target) {
		return refusal
	}
	reason := "the reason may quote a row, so only a user who may read the table is told it"
	if table, ok := r.cluster.Catalog().Table(op.Target); ok && refusal.Code == api.Invalid && op.Kind == command.Upsert {
		if err := table.Validate(document.Resolve(op.Doc, document.Stamp(1))); err != nil {
			reason += "; in the document by itself, " + err.Error()
		}
	}
	return op.Blame(index, api.Errorf(refusal.Code, "%s", reason))
}
