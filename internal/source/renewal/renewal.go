// Package renewal says when a generated certificate is replaced.
package renewal

import (
	"crypto/x509"
	"time"

	"k8s.io/client-go/util/cert"
)

// Parse returns the first certificate in PEM, or nil if there is none.
func Parse(text []byte) *x509.Certificate {
	certs, err := cert.ParseCertsPEM(text)
	if err != nil {
		return nil
	}
	return certs[0]
}

// Due reports whether a certificate is missing, or in the last third of its life.
func Due(c *x509.Certificate, now time.Time) bool {
	return c == nil || c.NotAfter.Sub(now) < c.NotAfter.Sub(c.NotBefore)/3
}
