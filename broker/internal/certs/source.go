// Package certs gives a node's ports TLS. It reads certificates, refuses those that
// could not work, and follows their files as they change.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// File is a path, and the flag that gave it.
type File struct{ Flag, Path string }

func (f File) String() string { return "--" + f.Flag + " " + f.Path }

// Source says where a certificate is, and what it must be good for.
type Source struct {
	Cert, Key File
	// CA, if it has a path, makes TLS mutual. It must have signed both ends.
	CA File
	// Hosts are the names under which others reach the node.
	Hosts []string
}

// contents is what a source's files held at one moment.
type contents struct{ cert, key, ca string }

// material is contents that have passed every check.
type material struct {
	from contents
	pair tls.Certificate
	// roots is nil unless TLS is mutual.
	roots *x509.CertPool
	// weakest is the certificate of the chain that expires first.
	weakest *x509.Certificate
}

func (s Source) read() (c contents, _ error) {
	for _, part := range []struct {
		File
		into *string
	}{{s.Cert, &c.cert}, {s.Key, &c.key}, {s.CA, &c.ca}} {
		if part.Path == "" {
			continue
		}
		text, err := os.ReadFile(part.Path)
		if err != nil {
			return c, fmt.Errorf("--%s: %w", part.Flag, err)
		}
		*part.into = strings.TrimPrefix(string(text), "\ufeff")
	}
	return c, nil
}

func (s Source) parse(c contents) (*material, error) {
	chain, err := parseCertificates(c.cert)
	if err != nil {
		return nil, fmt.Errorf("%s %w", s.Cert, err)
	}
	if strings.Contains(c.key, "ENCRYPTED PRIVATE KEY-----") || strings.Contains(c.key, "Proc-Type: 4,ENCRYPTED") {
		return nil, fmt.Errorf(`%s is encrypted; write a plain copy with "openssl pkey -in %s -out NEW"`, s.Key, s.Key.Path)
	}
	m := &material{from: c}
	if m.pair, err = tls.X509KeyPair([]byte(c.cert), []byte(c.key)); err != nil {
		return nil, fmt.Errorf("%s is not the key of the first certificate in %s: %w", s.Key, s.Cert, err)
	}
	if err := s.checkLeaf(chain[0]); err != nil {
		return nil, fmt.Errorf("%s %w", s.Cert, err)
	}
	if m.weakest = chain[0]; s.CA.Path == "" {
		return m, nil
	}
	authorities, err := parseCertificates(c.ca)
	if err != nil {
		return nil, fmt.Errorf("%s %w", s.CA, err)
	}
	m.roots = poolOf(authorities)
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		verified, err := chain[0].Verify(x509.VerifyOptions{Roots: m.roots, Intermediates: poolOf(chain[1:]), KeyUsages: []x509.ExtKeyUsage{usage}})
		if err != nil {
			return nil, fmt.Errorf("%s does not vouch for %s, so no peer would accept this node: %w", s.CA, s.Cert, err)
		}
		m.weakest = slices.MinFunc(verified[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	}
	return m, nil
}

func (s Source) checkLeaf(leaf *x509.Certificate) error {
	allows := func(usage x509.ExtKeyUsage) bool {
		return len(leaf.ExtKeyUsage) == 0 || slices.Contains(leaf.ExtKeyUsage, usage) || slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageAny)
	}
	switch now := time.Now(); {
	case now.After(leaf.NotAfter):
		return fmt.Errorf("expired at %s", leaf.NotAfter.Format(time.RFC3339))
	case now.Before(leaf.NotBefore):
		return fmt.Errorf("is not valid until %s; check this machine's clock", leaf.NotBefore.Format(time.RFC3339))
	case !allows(x509.ExtKeyUsageServerAuth):
		return errors.New("lacks the extended key usage serverAuth")
	case s.CA.Path != "" && !allows(x509.ExtKeyUsageClientAuth):
		return errors.New("lacks the extended key usage clientAuth, which a node needs to call its peers; give it one that has it, with --peer-cert and --peer-key")
	}
	for _, host := range s.Hosts {
		if leaf.VerifyHostname(host) != nil {
			names := slices.Clone(leaf.DNSNames)
			for _, ip := range leaf.IPAddresses {
				names = append(names, ip.String())
			}
			return fmt.Errorf("does not name %s, which this node advertises; its subjectAltName has %v", host, names)
		}
	}
	return nil
}

// parseCertificates refuses a file that is cut short, which crypto/tls would take for a shorter chain.
func parseCertificates(text string) (all []*x509.Certificate, _ error) {
	block, rest := pem.Decode([]byte(text))
	for ; block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("has a certificate that cannot be read: %w", err)
		}
		all = append(all, cert)
	}
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(rest), []byte("-")) || len(all) < strings.Count(text, "-----BEGIN CERTIFICATE"):
		return nil, errors.New("is cut short or damaged")
	case len(all) == 0:
		return nil, errors.New(`has no certificate in PEM form, which starts with "-----BEGIN CERTIFICATE-----"`)
	}
	return all, nil
}

func poolOf(all []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range all {
		pool.AddCert(cert)
	}
	return pool
}
