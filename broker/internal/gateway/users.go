package gateway

import (
	"time"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/api"
)

func (r *request) listUsers() (api.Users, error) {
	if p := r.params(); p.err != nil {
		return api.Users{}, p.err
	}
	policy, isAdmin := r.cluster.Access(), r.login.Rights().IsAdmin()
	out := api.Users{Enabled: policy.Enabled(), You: r.login.User}
	for _, name := range policy.Names() {
		if isAdmin || name == r.login.User {
			out.Users = append(out.Users, policy.Describe(name))
		}
	}
	return out, nil
}

// editAccess hashes the password, if there is one, so that it goes no further.
func (r *request) editAccess(edit access.Edit, password *string) (changed []api.Grant, err error) {
	edit.By = r.login.Identity
	if refusal := r.cluster.Access().Permits(&edit); refusal != nil {
		return nil, refusal
	}
	if err = r.params().err; err == nil && password != nil {
		edit.Password, err = access.HashPassword(*password)
	}
	if err != nil {
		return nil, err
	}
	return r.cluster.EditAccess(r.Context(), &edit)
}

// decodeSecret keeps the decoder's message, which quotes what it stumbles on, to itself.
func decodeSecret[T any](r *request, shape string) (*T, error) {
	in, err := decodeBody[T](r, controlBody)
	if api.Is(err, api.Invalid) {
		err = api.Errorf(api.Invalid, "the body must be JSON like %s", shape)
	}
	return in, err
}

func (r *request) createUser() (api.User, error) {
	in, err := decodeSecret[api.NewUser](r, `{"name": "NAME", "password": "PASSWORD", "admin": false}`)
	if err != nil {
		return api.User{}, err
	}
	_, err = r.editAccess(access.Edit{Action: access.CreateUser, User: in.Name, Admin: in.Admin}, &in.Password)
	if api.Is(err, api.Exists) { // a retry finds its own user
		if made, wrong := r.cluster.Guard().Password(r.Context(), in.Name, in.Password); wrong == nil && made.Rights().IsAdmin() == in.Admin {
			err = nil
		}
	}
	return r.cluster.Access().Describe(in.Name), err
}

func (r *request) setPassword() (api.User, error) {
	in, err := decodeSecret[api.NewPassword](r, `{"password": "PASSWORD"}`)
	if err == nil {
		_, err = r.editAccess(access.Edit{Action: access.SetPassword, User: r.PathValue("user")}, &in.Password)
	}
	return r.cluster.Access().Describe(r.PathValue("user")), err
}

func (r *request) deleteUser() (none struct{}, err error) {
	_, err = r.editAccess(access.Edit{Action: access.DeleteUser, User: r.PathValue("user")}, nil)
	return none, err
}

func (r *request) createToken() (api.NewToken, error) {
	token, stored := access.NewToken(r.PathValue("user"), time.Now())
	_, err := r.editAccess(access.Edit{Action: access.AddToken, User: r.PathValue("user"), Token: stored}, nil)
	return api.NewToken{ID: stored.ID, Token: token}, err
}

func (r *request) revokeToken() (none struct{}, err error) {
	_, err = r.editAccess(access.Edit{Action: access.RevokeToken, User: r.PathValue("user"), Token: access.Token{ID: r.PathValue("token")}}, nil)
	return none, err
}

func editGrants(action access.Action) func(*request) (api.Granted, error) {
	return func(r *request) (api.Granted, error) {
		in, err := decodeBody[api.Grants](r, controlBody)
		if err != nil {
			return api.Granted{}, err
		}
		if len(in.Grants) == 0 {
			return api.Granted{}, api.Errorf(api.Invalid, "\"grants\" is missing or empty")
		}
		for _, g := range in.Grants {
			if refusal := access.CheckUseful(r.cluster.Catalog(), g); refusal != nil && action == access.Grant {
				return api.Granted{}, refusal
			}
		}
		changed, err := r.editAccess(access.Edit{Action: action, Grants: in.Grants}, nil)
		return api.Granted{Changed: changed}, err
	}
}
