package api

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/limits"
)

// Level is how much a grant allows.
type Level string

// Write does not include Read. Admin includes both.
const (
	Read  Level = "read"
	Write Level = "write"
	Admin Level = "admin"
)

// Kind is what a grant is on.
type Kind string

// The kinds. There is one cluster, and it has no name.
const (
	OnTable   Kind = "table"
	OnTopic   Kind = "topic"
	OnGroup   Kind = "group"
	OnCluster Kind = "cluster"
)

// Grant allows a user something. With Prefix, it covers every name that starts with Name.
type Grant struct {
	User   string `json:"user"`
	Level  Level  `json:"level"`
	Kind   Kind   `json:"kind"`
	Name   string `json:"name"`
	Prefix bool   `json:"prefix"`
}

// Grants asks for grants to be added or revoked, all or none.
type Grants struct {
	Grants GrantList `json:"grants"`
}

// Granted lists those of the grants that made a difference.
type Granted struct {
	Changed []Grant `json:"changed"`
}

// Users is the reply to listing users.
type Users struct {
	// Enabled is false while there is no user, and everyone may do everything.
	Enabled bool   `json:"enabled"`
	You     string `json:"you"`
	Users   []User `json:"users"`
}

// User is all of a user but its secrets.
type User struct {
	Name   string  `json:"name"`
	Tokens []Token `json:"tokens"`
	Grants []Grant `json:"grants"`
}

// Token describes one of a user's tokens.
type Token struct {
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
}

// NewUser asks for a user.
type NewUser struct {
	Name     string `json:"name"`
	Password string `json:"password"`
	// Admin also grants admin on the cluster.
	Admin bool `json:"admin,omitzero"`
}

// NewPassword replaces a user's password.
type NewPassword struct {
	Password string `json:"password"`
}

// NewToken is the only reply that shows a token.
type NewToken struct {
	ID    string `json:"id"`
	Token string `json:"token"`
}

// GrantList is the grants of one request.
type GrantList []Grant

// UnmarshalJSONFrom stops at the limit.
func (l *GrantList) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	return decodeList(in, (*[]Grant)(l), limits.UserGrants, "grants in a request")
}
