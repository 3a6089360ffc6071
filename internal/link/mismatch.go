package link

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
)

// ErrWantsTLS is a plain request to a port that has TLS.
var ErrWantsTLS = errors.New("the port takes only TLS")

// Advice says what to do about a client and a port that disagree on TLS, and is empty
// for any other error. Such a request was never read, and waiting does not help it.
func Advice(err error) string {
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil { // which is set only for the first record
		return "the port has no TLS, so use http:// for it"
	}
	if errors.Is(err, ErrWantsTLS) {
		return "use https:// for it"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		return ""
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "give the client the certificate of the cluster's CA"
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "use a name that the node's certificate has, or add this one to it"
	}
	return "check the node's certificate, and the clocks"
}
