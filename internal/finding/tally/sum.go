package tally

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"

	"dunnage.dev/dunnage/bundle"
)

// Sum identifies a set of objects in constant space, whatever the order that they are added in.
type Sum [16]byte

// Add takes an object into the set. Add each object once.
func (s *Sum) Add(ref bundle.Ref) {
	hash := sha256.Sum256([]byte(ref.Group + "/" + ref.String()))
	subtle.XORBytes(s[:], s[:], hash[:])
}

func (s Sum) String() string { return hex.EncodeToString(s[:]) }

// Digest identifies a set of objects. It is empty for no objects.
func Digest(refs []bundle.Ref) string {
	if len(refs) == 0 {
		return ""
	}
	var sum Sum
	for _, ref := range refs {
		sum.Add(ref)
	}
	return sum.String()
}
