package access

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base32"
	"encoding/base64"
	"hash"
	"strings"
	"time"
	"unicode"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/limits"
)

// iterations is the most that Apache Kafka allows, and so what every client takes.
const iterations = 16384

// Password is what is stored of one: the verifiers of RFC 5802, for both hashes.
type Password struct {
	Salt       []byte   `json:"salt"`
	Iterations int      `json:"iterations"`
	SHA256     verifier `json:"sha256"`
	SHA512     verifier `json:"sha512"`
}

type verifier struct {
	StoredKey []byte `json:"storedKey"`
	ServerKey []byte `json:"serverKey"`
}

// hashFunc is SCRAM's H.
type hashFunc func() hash.Hash

func (h hashFunc) sum(data []byte) []byte {
	digest := h()
	digest.Write(data)
	return digest.Sum(nil)
}

func (h hashFunc) mac(key []byte, text string) []byte {
	mac := hmac.New(h, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// derive takes the password's bytes as they are, without SASLprep, as Kafka does.
func (p *Password) derive(h hashFunc, password string) (verifier, error) {
	salted, err := pbkdf2.Key(h, password, p.Salt, p.Iterations, h().Size())
	return verifier{h.sum(h.mac(salted, "Client Key")), h.mac(salted, "Server Key")}, err
}

func (p *Password) matches(password string) bool {
	v, err := p.derive(sha256.New, password)
	return err == nil && hmac.Equal(v.StoredKey, p.SHA256.StoredKey)
}

// HashPassword salts and hashes a new password. Its errors never quote it.
func HashPassword(password string) (p Password, err error) {
	switch {
	case len(password) < limits.MinPasswordBytes || len(password) > limits.PasswordBytes:
		return p, api.Errorf(api.Invalid, "a password has %d to %d bytes", limits.MinPasswordBytes, limits.PasswordBytes)
	case strings.ContainsFunc(password, unicode.IsControl):
		return p, api.Errorf(api.Invalid, "a password has no line breaks or other control characters")
	case isToken(password):
		return p, api.Errorf(api.Invalid, "only a token starts with %s; choose another password", tokenPrefix)
	}
	p = Password{Salt: []byte(rand.Text()), Iterations: iterations}
	if p.SHA256, err = p.derive(sha256.New, password); err == nil {
		p.SHA512, err = p.derive(sha512.New, password)
	}
	return p, err
}

// A token is the prefix, its id, its secret, and its user's name in base64.
const (
	tokenPrefix  = "sst_"
	tokenIDBytes = 8
)

func isToken(secret string) bool { return strings.HasPrefix(secret, tokenPrefix) }

// NewToken returns a token of the user, and what to store of it.
func NewToken(user string, now time.Time) (string, Token) {
	id := strings.ToLower(rand.Text()[:tokenIDBytes])
	token := tokenPrefix + id + "_" + rand.Text() + "_" + base64.RawURLEncoding.EncodeToString([]byte(user))
	return token, Token{ID: id, Hash: hashToken(token), Created: now.UTC().Truncate(time.Second)}
}

func hashToken(token string) []byte { return hashFunc(sha256.New).sum([]byte(token)) }

// ownerOf returns the user that a token claims to be of.
func ownerOf(token string) string {
	parts := strings.SplitN(token, "_", 4)
	name, _ := base64.RawURLEncoding.DecodeString(parts[len(parts)-1]) // no user has a damaged one
	return string(name)
}

// decoySalt looks like what rand.Text gives.
func decoySalt(decoy, name string) []byte {
	return []byte(base32.StdEncoding.EncodeToString(hashFunc(sha256.New).mac([]byte(decoy), name))[:26])
}
