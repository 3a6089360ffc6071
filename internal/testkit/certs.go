package testkit

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// CA is a certificate authority whose files last as long as its test.
type CA struct {
	// File holds its certificate, as PEM.
	File string

	tb   testing.TB
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewCA returns an authority that no other trusts.
func NewCA(tb testing.TB) *CA {
	tb.Helper()
	ca := &CA{tb: tb, key: newKey(tb)}
	template := certificate("test CA " + rand.Text()[:6])
	template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign
	der := Must(x509.CreateCertificate(rand.Reader, template, template, ca.key.Public(), ca.key))(tb)
	ca.cert, ca.File = Must(x509.ParseCertificate(der))(tb), writePEM(tb, "ca.pem", "CERTIFICATE", der)
	return ca
}

// Issue writes a certificate and its key. Unless it is edited, it is for a server and a
// client at localhost, 127.0.0.1 and ::1.
func (ca *CA) Issue(edits ...func(*x509.Certificate)) (certFile, keyFile string) {
	ca.tb.Helper()
	template, key := certificate("test node"), newKey(ca.tb)
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	template.DNSNames, template.IPAddresses = []string{"localhost"}, []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	for _, edit := range edits {
		edit(template)
	}
	der := Must(x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key))(ca.tb)
	return writePEM(ca.tb, "cert.pem", "CERTIFICATE", der), writePEM(ca.tb, "key.pem", "PRIVATE KEY", Must(x509.MarshalPKCS8PrivateKey(key))(ca.tb))
}

// Trust returns the configuration of a client that trusts this authority alone.
func (ca *CA) Trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(ca.cert)
	return &tls.Config{RootCAs: roots}
}

func certificate(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(1, 0, 0), BasicConstraintsValid: true}
}

func newKey(tb testing.TB) *ecdsa.PrivateKey {
	return Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(tb)
}

func writePEM(tb testing.TB, name, kind string, der []byte) string {
	path := filepath.Join(tb.TempDir(), name)
	Check(tb, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	return path
}
