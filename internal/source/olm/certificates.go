package olm

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/source/renewal"
)

const (
	leafLife = 2 * 365 * 24 * time.Hour
	caLife   = 5 * leafLife
	// skew lets a server whose clock is behind accept a new certificate.
	skew = time.Hour
)

// pair is a certificate and its key, in PEM.
type pair struct {
	Cert []byte `json:"cert"`
	Key  []byte `json:"key"`
}

// memo is the operator's section of the bundle's memo. It keeps the certificates from one run to the next.
type memo struct {
	CA *pair `json:"ca,omitempty"`
	// FormerCA stays trusted, for the certificates that it has signed.
	FormerCA []byte           `json:"formerCA,omitempty"`
	Leaves   map[string]*pair `json:"leaves,omitempty"`
	// Kinds is stored for package provenance, because the ClusterServiceVersion itself is not installed.
	Kinds []provenance.KindName `json:"kinds,omitempty"`
}

type issuer struct {
	certManager bool
	now         time.Time
	memo        memo
	// outgoing is the CA that this run replaces. It still signs, since the new
	// Pods start before the API server has been told to trust the new one.
	outgoing *pair
}

// issue returns a certificate for the hosts, and the CAs to trust. It reuses the
// last run's certificate until that is in the last third of its life.
func (i *issuer) issue(hosts []string) (leaf *pair, trusted []byte, err error) {
	m := &i.memo
	if i.due(m.CA) {
		if m.CA != nil {
			m.FormerCA = m.CA.Cert
			if c := renewal.Parse(m.CA.Cert); c != nil && c.NotAfter.After(i.now.Add(leafLife)) {
				i.outgoing = m.CA
			}
		}
		if i.outgoing == nil {
			m.Leaves = map[string]*pair{}
		}
		ca := &x509.Certificate{
			Subject: pkix.Name{CommonName: "dunnage"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		}
		if m.CA, err = i.sign(ca, caLife, nil); err != nil {
			return nil, nil, err
		}
	}
	if i.due(m.Leaves[hosts[0]]) {
		template := &x509.Certificate{
			DNSNames: hosts, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}
		if m.Leaves[hosts[0]], err = i.sign(template, leafLife, cmp.Or(i.outgoing, m.CA)); err != nil {
			return nil, nil, err
		}
	}
	return m.Leaves[hosts[0]], slices.Concat(m.CA.Cert, m.FormerCA), nil
}

func (i *issuer) due(p *pair) bool {
	return p == nil || renewal.Due(renewal.Parse(p.Cert), i.now)
}

// sign makes a key and its certificate, which signs itself if there is no CA.
func (i *issuer) sign(template *x509.Certificate, life time.Duration, ca *pair) (*pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = i.now.Add(-skew), i.now.Add(life)
	parent := tls.Certificate{Leaf: template, PrivateKey: key}
	if ca != nil {
		if parent, err = tls.X509KeyPair(ca.Cert, ca.Key); err != nil {
			return nil, err
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return &pair{Cert: pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der}), Key: keyPEM}, err
}
