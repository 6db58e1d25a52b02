package planfile

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
)

// Anchor is a random text that is in the cluster and not in the file, such as the UID of an object. Planning writes
// nothing to the cluster, so a plan's key can be encrypted only with something that is there already.
type Anchor struct {
	// Name says what the text is, as in "Namespace default". It goes into the file.
	Name string
	Text string
}

// Seal is the key of a pin, encrypted with one anchor. Two accounts may be allowed to read different objects, so a pin has several.
type Seal struct {
	Anchor string `json:"anchor"`
	Key    []byte `json:"key"`
	// Check tells whether an anchor is the one that the key was encrypted with.
	Check []byte `json:"check"`
}

// Seal returns the pin with a keyed digest. The plain digest covers the bundle's Secrets, so anyone with the file and
// the sources could try passwords until one gives that digest.
func (p Pin) Seal(anchors []Anchor) Pin {
	key := make([]byte, sha256.Size)
	_, _ = rand.Read(key) // It never fails.
	p.Digest, p.Salt, p.Seals = keyedDigest(key, p.Digest), rand.Text(), nil
	for _, anchor := range anchors {
		p.Seals = append(p.Seals, Seal{Anchor: anchor.Name, Key: xor(key, p.derive(anchor, "key")), Check: p.derive(anchor, "check")})
	}
	return p
}

// Matches reports whether a saved pin stands for the same objects as the pin of a new load.
// Opened is false if none of the anchors opens a seal, and so nothing could be compared.
func (p Pin) Matches(loaded Pin, anchors []Anchor) (same, opened bool) {
	if len(p.Seals) == 0 { // Format 1 has the plain digest.
		return p.Digest == loaded.Digest, true
	}
	for _, seal := range p.Seals {
		for _, anchor := range anchors {
			if len(seal.Key) == sha256.Size && hmac.Equal(seal.Check, p.derive(anchor, "check")) {
				return p.Digest == keyedDigest(xor(seal.Key, p.derive(anchor, "key")), loaded.Digest), true
			}
		}
	}
	return false, false
}

func (p Pin) derive(anchor Anchor, purpose string) []byte {
	return mac([]byte(anchor.Text), purpose+" "+p.Salt)
}

func keyedDigest(key []byte, digest string) string {
	return fmt.Sprintf("hmac-sha256:%x", mac(key, digest))
}

func mac(key []byte, text string) []byte {
	sum := hmac.New(sha256.New, key)
	sum.Write([]byte(text))
	return sum.Sum(nil)
}

func xor(a, b []byte) []byte {
	result := make([]byte, len(a))
	subtle.XORBytes(result, a, b)
	return result
}
