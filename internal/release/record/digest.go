package record

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Canonical returns the object as JSON on one line, with sorted keys.
func Canonical(obj *unstructured.Unstructured) ([]byte, error) {
	return json.Marshal(obj.Object)
}

// Digest names an object by its content. It is empty for an object that JSON
// cannot express, which can be neither stored nor applied.
func Digest(obj *unstructured.Unstructured) string {
	data, err := Canonical(obj)
	if err != nil {
		return ""
	}
	return Sum(data)
}

// Sum returns the first 128 bits of the SHA-256 of data, in hexadecimal.
func Sum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
