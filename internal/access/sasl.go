package access

// The server's side of SASL PLAIN (RFC 4616) and SCRAM (RFC 5802), without channel
// binding, which Kafka does not have.

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"example.com/seqstream/internal/api"
)

const (
	plain       = "PLAIN"
	scramSHA256 = "SCRAM-SHA-256"
	scramSHA512 = "SCRAM-SHA-512"
)

// Mechanisms lists those on offer. SCRAM has the server prove that it knows the user,
// so it needs one.
func (g *Guard) Mechanisms() []string {
	if g.IsOpen() {
		return []string{plain}
	}
	return []string{scramSHA512, scramSHA256, plain}
}

// Exchange is one attempt to log in. It is over at the first error.
type Exchange struct {
	guard     *Guard
	mechanism string
	// User is whom the client claims to be, once it has said.
	User string

	// These are set by SCRAM's first step. transcript is its AuthMessage so far.
	password                  *Password
	header, nonce, transcript string
}

// Begin returns nil for a mechanism that is not on offer.
func (g *Guard) Begin(mechanism string) *Exchange {
	if !slices.Contains(g.Mechanisms(), mechanism) {
		return nil
	}
	return &Exchange{guard: g, mechanism: mechanism}
}

// Step answers one of the client's messages. The login comes with the last answer.
func (x *Exchange) Step(ctx context.Context, message string) (answer string, _ *Login, err error) {
	var login Login
	switch {
	case x.mechanism == plain:
		login, err = x.plain(ctx, message)
	case x.password == nil:
		answer, err = x.challenge(message)
		return answer, nil, err
	default:
		answer, login, err = x.verify(message)
	}
	if err != nil {
		return "", nil, err
	}
	return answer, &login, nil
}

func (x *Exchange) malformed() error {
	return api.Errorf(api.Unauthenticated, "the message is not of SASL %s, or asks to act as another user", x.mechanism)
}

func (x *Exchange) plain(ctx context.Context, message string) (Login, error) {
	parts := strings.SplitN(message, "\x00", 4)
	if len(parts) != 3 || parts[0] != "" && parts[0] != parts[1] {
		return Login{}, x.malformed()
	}
	x.User = parts[1]
	return x.guard.Password(ctx, x.User, parts[2])
}

// challenge answers "n,[a=USER],n=USER,r=NONCE[,EXTENSIONS]".
func (x *Exchange) challenge(message string) (string, error) {
	parts := strings.SplitN(message, ",", 5)
	if len(parts) < 4 || parts[0] != "n" && parts[0] != "y" {
		return "", x.malformed()
	}
	name, named := strings.CutPrefix(parts[2], "n=")
	nonce, hasNonce := strings.CutPrefix(parts[3], "r=")
	if !named || !hasNonce || nonce == "" || parts[1] != "" && parts[1] != "a="+name {
		return "", x.malformed()
	}
	x.User, x.password = name, x.guard.policy().passwordOf(name)
	x.header, x.nonce = parts[0]+","+parts[1]+",", nonce+rand.Text()
	answer := fmt.Sprintf("r=%s,s=%s,i=%d", x.nonce, base64.StdEncoding.EncodeToString(x.password.Salt), x.password.Iterations)
	x.transcript = message[len(x.header):] + "," + answer
	return answer, nil
}

// verify answers "c=HEADER,r=NONCE[,EXTENSIONS],p=PROOF".
func (x *Exchange) verify(message string) (string, Login, error) {
	h, v := hashFunc(sha256.New), x.password.SHA256
	if x.mechanism == scramSHA512 {
		h, v = sha512.New, x.password.SHA512
	}
	signed, encoded, _ := strings.Cut(message, ",p=")
	proof, err := base64.StdEncoding.DecodeString(encoded)
	parts := strings.SplitN(signed, ",", 3)
	// librdkafka before 2.6.1 sends its half of the nonce twice.
	if err != nil || len(proof) != h().Size() || len(parts) < 2 || parts[0] != "c="+base64.StdEncoding.EncodeToString([]byte(x.header)) ||
		!strings.HasPrefix(parts[1], "r=") || !strings.HasSuffix(parts[1], x.nonce) {
		return "", Login{}, x.malformed()
	}
	transcript := x.transcript + "," + signed
	subtle.XORBytes(proof, proof, h.mac(v.StoredKey, transcript)) // which leaves the ClientKey
	if !hmac.Equal(h.sum(proof), v.StoredKey) {
		return "", Login{}, errWrongCredentials()
	}
	return "v=" + base64.StdEncoding.EncodeToString(h.mac(v.ServerKey, transcript)), Login{Identity{User: x.User, Salt: string(x.password.Salt)}, x.guard}, nil
}
