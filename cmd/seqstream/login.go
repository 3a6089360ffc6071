package main

// A client command finds its credentials in the flags, the environment and its profile.
// A command that goes by --server has no profile, so one's credentials never stray.

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"example.com/seqstream/client"
)

const (
	userVariable     = envPrefix + "USER"
	passwordVariable = envPrefix + "PASSWORD"
	tokenVariable    = envPrefix + "TOKEN"
	caVariable       = envPrefix + "TLS_CA"
)

// login says how to get in, and holds no secret.
type login struct {
	User         string `yaml:"user,omitempty" json:"user,omitzero"`
	PasswordFile string `yaml:"passwordFile,omitempty" json:"passwordFile,omitzero"`
	TokenFile    string `yaml:"tokenFile,omitempty" json:"tokenFile,omitzero"`
	TLSCA        string `yaml:"tlsCA,omitempty" json:"tlsCA,omitzero"`
}

func addLoginFlags(flags *pflag.FlagSet) {
	flags.String("user", "", "`NAME` to log in as (default $"+userVariable+")")
	flags.String("password-file", "", "`FILE` with the user's password (default: $"+passwordVariable+", or ask)")
	flags.String("token-file", "", "`FILE` with a token, in place of a user (default: $"+tokenVariable+")")
	flags.String("tls-ca", "", "`FILE` with the certificate of the cluster's CA; it turns TLS on (default $"+caVariable+")")
}

func loginOf(flags *pflag.FlagSet) login {
	value := func(name string) string { return flags.Lookup(name).Value.String() }
	return login{value("user"), value("password-file"), value("token-file"), value("tls-ca")}
}

// credentials are what one place gives. Only the environment has secrets of its own.
type credentials struct {
	login
	password, token string
	from            string
}

func (c credentials) hasPassword() bool { return c.PasswordFile != "" || c.password != "" }

func (c credentials) hasToken() bool { return c.TokenFile != "" || c.token != "" }

// configOf lacks the password if that is left to a prompt.
func configOf(flags *pflag.FlagSet) (target, client.Config, error) {
	t, err := targetOf(flags)
	if err != nil {
		return t, client.Config{}, err
	}
	places := []credentials{{login: loginOf(flags), from: "the flags"}, {
		login{os.Getenv(userVariable), os.Getenv(passwordVariable + "_FILE"), os.Getenv(tokenVariable + "_FILE"), os.Getenv(caVariable)},
		os.Getenv(passwordVariable), os.Getenv(tokenVariable), "the environment",
	}, {login: t.login, from: "profile " + t.Name}}
	if flags.Changed("profile") { // the environment is then likely to be about another cluster
		places[1], places[2] = places[2], places[1]
	}
	if t.From == "default" { // so that a CA turns TLS on
		t.Servers = []string{strings.TrimPrefix(defaultServer, "http://")}
	}
	config, err := clientConfig(t.Servers, places...)
	return t, config, err
}

func clientConfig(servers []string, places ...credentials) (client.Config, error) {
	chosen, err := chooseCredentials(places)
	config := client.Config{Servers: servers, User: chosen.User, Password: chosen.password, Token: chosen.token}
	if err == nil && chosen.PasswordFile != "" {
		config.Password, err = secretOf("--password-file", chosen.PasswordFile)
	}
	if err == nil && chosen.TokenFile != "" {
		config.Token, err = secretOf("--token-file", chosen.TokenFile)
	}
	if err == nil && chosen.TLSCA != "" {
		config.TLS, err = trusting(chosen.TLSCA)
	}
	return config, err
}

// chooseCredentials goes by the first place that has any. A later one can add what that
// lacks, but never the password of another user.
func chooseCredentials(places []credentials) (chosen credentials, _ error) {
	for _, place := range places {
		chosen.TLSCA = cmp.Or(chosen.TLSCA, place.TLSCA)
		switch begun := chosen.User != "" || chosen.hasPassword(); {
		case chosen.hasToken() || chosen.User != "" && chosen.hasPassword():
		case place.PasswordFile != "" && place.password != "" || place.TokenFile != "" && place.token != "":
			return chosen, fmt.Errorf("there is a secret in %s, and also a file for it; keep one of them", place.from)
		case !begun && place.hasToken() && (place.User != "" || place.hasPassword()):
			return chosen, fmt.Errorf("there is a token in %s, and also a user or a password; keep one of them", place.from)
		case !begun && place.hasToken():
			chosen.TokenFile, chosen.token = place.TokenFile, place.token
		default:
			if chosen.User = cmp.Or(chosen.User, place.User); !chosen.hasPassword() && cmp.Or(place.User, chosen.User) == chosen.User {
				chosen.PasswordFile, chosen.password = place.PasswordFile, place.password
			}
		}
	}
	if chosen.hasPassword() && chosen.User == "" {
		return chosen, fmt.Errorf("there is a password, but no user; name one with --user or %s", userVariable)
	}
	return chosen, nil
}

func trusting(caFile string) (*tls.Config, error) {
	text, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("read the CA's certificate: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(text, []byte("\ufeff"))) {
		return nil, fmt.Errorf("%s has no certificate in PEM, which starts with -----BEGIN CERTIFICATE-----", caFile)
	}
	return &tls.Config{RootCAs: roots}, nil
}
