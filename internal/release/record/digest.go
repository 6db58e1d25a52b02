package record

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const sumBytes = 16

// Canonical returns the object as JSON on one line, with sorted keys.
func Canonical(obj *unstructured.Unstructured) ([]byte, error) {
	var text bytes.Buffer
	if err := writeCanonical(&text, obj); err != nil {
		return nil, err
	}
	return text.Bytes(), nil
}

func writeCanonical(to io.Writer, obj *unstructured.Unstructured) error {
	w := bufio.NewWriterSize(to, 1024)
	return errors.Join(writeJSON(w, obj.Object, 0), w.Flush())
}

// Digest names an object by its content. It is empty for an object that JSON
// cannot express, which can be neither stored nor applied.
func Digest(obj *unstructured.Unstructured) string {
	sum := sha256.New()
	if writeCanonical(sum, obj) != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil)[:sumBytes])
}

// Sum returns the first 128 bits of the SHA-256 of data, in hexadecimal.
func Sum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:sumBytes])
}
