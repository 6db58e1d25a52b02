package generated

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/source/renewal"
)

// LostKey is used as the private key of a certificate that was found in the cluster without its key.
// Charts rarely store their CA's key.
const LostKey = "dunnage-has-no-key-for-this-certificate"

// pair is the result of sprig's certificate functions.
type pair struct{ Cert, Key string }

// pairOf returns the zero value for a result that is not a certificate.
func pairOf(result json.RawMessage) (p pair) {
	if json.Unmarshal(result, &p) != nil {
		return pair{}
	}
	return p
}

var (
	pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z ]+)-----(.*?)-----END [A-Z ]+-----`)
	lineEnds = regexp.MustCompile(`\s|\\n`)
)

// blocksIn returns the PEM blocks of a text whose type has a suffix, without any indentation.
func blocksIn(text, suffix string) (blocks []string) {
	for _, match := range pemBlock.FindAllStringSubmatch(text, -1) {
		data, err := base64.StdEncoding.DecodeString(lineEnds.ReplaceAllString(match[2], ""))
		if err == nil && strings.HasSuffix(match[1], suffix) {
			blocks = append(blocks, string(pem.EncodeToMemory(&pem.Block{Type: match[1], Bytes: data})))
		}
	}
	return blocks
}

// oldKey returns the first private key in an old value that is of the same type as the new one, or nil.
func oldKey(fresh, old string, taken sets.Set[string]) json.RawMessage {
	for _, key := range blocksIn(old, "PRIVATE KEY") {
		if sameShape(key, fresh) && !taken.Has(key) {
			return encode(key)
		}
	}
	return nil
}

// oldCertificate finds a call's old certificate in an old value, or by its private key there.
// obsolete is set if it has found only a certificate that must be replaced.
func (m *matcher) oldCertificate(a *attempt, c Call, old string, taken sets.Set[string]) (result json.RawMessage, obsolete bool) {
	certs := blocksIn(old, "CERTIFICATE")
	if keys := blocksIn(old, "PRIVATE KEY"); len(keys) > 0 {
		certs = append(certs, slices.DeleteFunc(m.knownCertificates(a, c), func(cert string) bool { return keyOf(cert, keys) == "" })...)
	}
	for _, cert := range certs {
		if taken.Has(cert) || !descends(cert, c, a.results[c.Key]) {
			continue
		}
		if m.stillServes(cert, a.results[c.Key]) {
			return m.withKey(a, c, cert), false
		}
		obsolete = true
	}
	return nil, obsolete
}

// knownCertificates returns the certificates among the last run's results, and those in the old versions
// of the objects that have the call's new certificate, such as a webhook's caBundle.
func (m *matcher) knownCertificates(a *attempt, c Call) (certs []string) {
	for _, result := range m.knownResults(c) {
		certs = append(certs, blocksIn(pairOf(result).Cert, "CERTIFICATE")...)
	}
	textIn := func(o bundle.Object) string {
		return withBase64Decoded(strings.Join(slices.DeleteFunc(stringsIn(o.Object), func(s string) bool { return len(s) < minPEM }), "\n"))
	}
	for _, o := range a.Objects {
		if position(textIn(o), a.results[c.Key]) < 0 {
			continue
		}
		if was, ok := m.before(o.GroupVersionKind().Version, o.Ref()); ok {
			certs = append(certs, blocksIn(textIn(was), "CERTIFICATE")...)
		}
	}
	return certs
}

// minPEM is less than the length of any key or certificate.
const minPEM = 100

// withKey joins an old certificate with its key: from the call's argument, the last run's results or the old Secrets.
func (m *matcher) withKey(a *attempt, c Call, cert string) json.RawMessage {
	keys := []string{pairOf(a.results[c.Key]).Key}
	for _, result := range m.knownResults(c) {
		if p := pairOf(result); p.Cert == cert {
			keys = append(keys, p.Key)
		}
	}
	for _, f := range a.showing(c) {
		keys = append(keys, blocksIn(withBase64Decoded(m.old(f)), "PRIVATE KEY")...)
	}
	return encode(pair{Cert: cert, Key: cmp.Or(keyOf(cert, keys), LostKey)})
}

func keyOf(cert string, keys []string) string {
	for _, key := range keys {
		if _, err := tls.X509KeyPair([]byte(cert), []byte(key)); err == nil {
			return key
		}
	}
	return ""
}

// descends reports whether a certificate was made from the CA and the key that a call is given.
func descends(cert string, c Call, fresh json.RawMessage) bool {
	old, now := renewal.Parse([]byte(cert)), renewal.Parse([]byte(textOf(fresh)))
	if old == nil || now == nil || old.IsCA != now.IsCA {
		return false
	}
	if strings.HasSuffix(c.Func, "WithKey") && !bytes.Equal(old.RawSubjectPublicKeyInfo, now.RawSubjectPublicKeyInfo) {
		return false
	}
	signer := old
	if ca := signerOf(c); ca.Cert != "" {
		signer = renewal.Parse([]byte(ca.Cert))
	}
	return signer != nil && signer.CheckSignature(old.SignatureAlgorithm, old.RawTBSCertificate, old.Signature) == nil
}

// signerOf returns the CA that a call is given, if any.
func signerOf(c Call) pair {
	for _, arg := range c.Args {
		if ca := pairOf(arg); ca.Cert != "" {
			return ca
		}
	}
	return pair{}
}

// stillServes is false for a certificate that is due for renewal, or that has other names than the chart now asks for.
// A CA's name does not matter.
func (m *matcher) stillServes(cert string, fresh json.RawMessage) bool {
	old, now := renewal.Parse([]byte(cert)), renewal.Parse([]byte(textOf(fresh)))
	if m.obsoleteCerts.Has(cert) || renewal.Due(old, m.Now) || now == nil {
		return false
	}
	return old.IsCA || namesOf(old).Equal(namesOf(now))
}

func namesOf(cert *x509.Certificate) sets.Set[string] {
	names := sets.New(cert.DNSNames...).Insert("CN=" + cert.Subject.CommonName)
	for _, ip := range cert.IPAddresses {
		names.Insert(ip.String())
	}
	return names
}

// keylessInUse returns the certificates whose lost key the chart prints, or needs for a new certificate.
func (a *attempt) keylessInUse() (certs []string) {
	for _, c := range a.Calls {
		own, ca := pairOf(a.results[c.Key]), signerOf(c)
		if ca.Key == LostKey && !descends(own.Cert, c, a.results[c.Key]) {
			certs = append(certs, ca.Cert)
		}
		if own.Key == LostKey && a.printsLostKey() {
			certs = append(certs, own.Cert)
		}
	}
	return certs
}

func (a *attempt) printsLostKey() bool {
	return slices.ContainsFunc(a.order, func(f Field) bool { return strings.Contains(withBase64Decoded(a.fields[f]), LostKey) })
}

// forgetting returns the changes that generate these certificates again.
func (a *attempt) forgetting(certs sets.Set[string]) Results {
	changes := Results{}
	for key, result := range a.results {
		if certs.Has(textOf(result)) {
			changes[key] = nil
		}
	}
	return changes
}
