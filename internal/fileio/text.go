// Package fileio decodes the text files that users give, and replaces files atomically.
package fileio

import (
	"io"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns the content of a text file as UTF-8 without a byte order mark.
// Content that starts with no such mark is returned as it is, even if it is not valid UTF-8.
func Text(data []byte) []byte {
	if len(data) > 0 && data[0] < utf8.RuneSelf { // No mark starts with an ASCII character.
		return slices.Clip(data)
	}
	text, _, _ := transform.Bytes(decoder(), data) // The decoder replaces broken UTF-16, and never fails.
	return text
}

// TextReader is Text for a stream.
func TextReader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }
