// Package renewal says when a generated certificate is replaced.
package renewal

import (
	"time"

	"k8s.io/client-go/util/cert"
)

// Due reports whether a certificate in PEM is in the last third of its life,
// and whether it is a certificate at all.
func Due(certificate []byte, now time.Time) (due, valid bool) {
	certs, err := cert.ParseCertsPEM(certificate)
	if err != nil {
		return false, false
	}
	c := certs[0]
	return c.NotAfter.Sub(now) < c.NotAfter.Sub(c.NotBefore)/3, true
}
