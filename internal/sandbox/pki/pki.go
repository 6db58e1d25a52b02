// Package pki issues the throw-away certificates of a sandbox and its fixtures.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const lifetime = 365 * 24 * time.Hour

// Pair is a certificate and its key, in PEM.
type Pair struct {
	Cert, Key []byte

	template *x509.Certificate
	signer   *ecdsa.PrivateKey
}

// NewCA returns a self-signed authority.
func NewCA(name string) (*Pair, error) {
	return sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil)
}

// Issue returns a server and client certificate for a host name or address, and for any aliases.
func (ca *Pair) Issue(host string, aliases ...string) (*Pair, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: host},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range append([]string{host}, aliases...) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return sign(template, ca)
}

func sign(template *x509.Certificate, ca *Pair) (*Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(lifetime)
	pair := &Pair{template: template, signer: key}
	if ca == nil {
		ca = pair
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.template, key.Public(), ca.signer)
	if err != nil {
		return nil, err
	}
	if pair.template, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	pair.Cert = pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
	pair.Key, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pair, err
}
