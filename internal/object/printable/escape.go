// Package printable writes objects and text so that they read back unchanged and are safe to show on a terminal.
package printable

import (
	"bytes"
	"fmt"
	"io"
	"unicode"
)

// IsUnsafe reports whether a terminal would act on a character instead of showing it: a control character, a line or
// paragraph separator, or a mark that reorders text.
func IsUnsafe(r rune) bool {
	if r <= unicode.MaxLatin1 {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func needsEscape(r rune) bool { return r != '\n' && IsUnsafe(r) }

// WriteEscaped writes encoded JSON or YAML, and escapes each unsafe character that the encoder left in it, except
// newlines. Such characters must be inside double quotes, where an escape is valid.
func WriteEscaped(w io.Writer, encoded string) error {
	var b bytes.Buffer
	b.Grow(len(encoded))
	for _, r := range encoded {
		if needsEscape(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	_, err := b.WriteTo(w)
	return err
}
