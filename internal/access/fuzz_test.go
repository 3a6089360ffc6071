package access

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/testkit"
)

const fuzzedPassword = "ann's password"

// guardOfAnn has one user, whose password is quick to check.
func guardOfAnn(f *testing.F) (_ *Guard, token string) {
	ann := &user{Password: Password{Salt: []byte("salt"), Iterations: 1}}
	ann.Password.SHA256 = testkit.Must(ann.Password.derive(sha256.New, fuzzedPassword))(f)
	token = tokenPrefix + "id_secret_" + base64.RawURLEncoding.EncodeToString([]byte("ann"))
	ann.Tokens = []Token{{ID: "id", Hash: hashToken(token), Created: time.Unix(0, 0)}}
	policy := &Policy{Users: map[string]*user{"ann": ann}}
	return NewGuard(func() *Policy { return policy }, false, slog.New(slog.DiscardHandler)), token
}

// wantLogin requires that just the right messages log Ann in, and that no refusal quotes them.
func wantLogin(t *testing.T, want bool, login *Login, err error) {
	t.Helper()
	if want && (err != nil || login.User != "ann" || !login.Rights().IsValid()) ||
		!want && (login != nil || !api.Is(err, api.Unauthenticated) || strings.Contains(err.Error(), fuzzedPassword)) {
		t.Fatalf("got %+v and %v; want a login: %t", login, err, want)
	}
}

func FuzzPlain(f *testing.F) {
	guard, token := guardOfAnn(f)
	for _, message := range []string{"\x00ann\x00" + fuzzedPassword, "bob\x00ann\x00" + fuzzedPassword, "x\x00x\x00" + token, "\x00ann\x00" + fuzzedPassword + "\x00"} {
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message string) {
		actor, rest, _ := strings.Cut(message, "\x00")
		name, secret, _ := strings.Cut(rest, "\x00")
		_, login, err := guard.Begin(plain).Step(t.Context(), message)
		wantLogin(t, (actor == "" || actor == name) && (secret == token || name == "ann" && secret == fuzzedPassword), login, err)
	})
}

var annsFirstMessage = regexp.MustCompile(`^([ny],(?:a=ann)?,)n=ann,r=[^,]`)

// FuzzSCRAM plays a client that signs whatever it sends, by RFC 5802. In its final
// message, $ is the server's nonce. With no password it sends no proof of its own.
func FuzzSCRAM(f *testing.F) {
	f.Add("n,,n=ann,r=abc", "c=biws,r=$", fuzzedPassword)
	f.Add("y,a=ann,n=ann,r=abc,x=1", "c=eSxhPWFubiw=,r=abc$,x=2", fuzzedPassword)
	f.Add("n,,n=ann,r=abc", "c=biws,r=$", "a guess")
	f.Add("n,,n=nobody,r=abc", "c=biws,r=$,p="+strings.Repeat("A", 43)+"=", "")
	f.Add("p=tls-unique,,n=ann,r=abc", "", "")
	guard, _ := guardOfAnn(f)
	sign := func(key []byte, text string) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	f.Fuzz(func(t *testing.T, first, final, password string) {
		exchange, matched := guard.Begin(scramSHA256), annsFirstMessage.FindStringSubmatch(first)
		challenge, login, err := exchange.Step(t.Context(), first)
		if login != nil || err != nil {
			wantLogin(t, matched != nil, login, err)
			return
		}
		nonce, _, _ := strings.Cut(strings.TrimPrefix(challenge, "r="), ",")
		final = strings.ReplaceAll(final, "$", nonce)
		transcript := strings.SplitN(first, ",", 3)[2] + "," + challenge + "," + final
		salted, message := testkit.Must(pbkdf2.Key(sha256.New, password, []byte("salt"), 1, sha256.Size))(t), final
		if password != "" {
			proof := sign(salted, "Client Key")
			storedKey := sha256.Sum256(proof)
			subtle.XORBytes(proof, proof, sign(storedKey[:], transcript))
			message += ",p=" + base64.StdEncoding.EncodeToString(proof)
		}
		answer, login, err := exchange.Step(t.Context(), message)
		parts := append(strings.Split(final, ","), "")
		// HMAC pads its key with zeros.
		wantLogin(t, matched != nil && len(password) <= sha256.BlockSize && strings.TrimRight(password, "\x00") == fuzzedPassword && !strings.Contains(final, ",p=") &&
			parts[0] == "c="+base64.StdEncoding.EncodeToString([]byte(matched[1])) && strings.HasPrefix(parts[1], "r=") && strings.HasSuffix(parts[1], nonce), login, err)
		if login != nil && answer != "v="+base64.StdEncoding.EncodeToString(sign(sign(salted, "Server Key"), transcript)) {
			t.Fatalf("the server signed with %q", answer)
		}
	})
}
