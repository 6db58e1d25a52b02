package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
)

// Safe returns text as one line that a terminal shows and does not act on.
// Control characters and the marks that reorder text are spelled out as in Go.
func Safe(text string) string {
	var b strings.Builder
	for _, r := range text {
		if acts(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func acts(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// JSON writes a value as one indented document.
func JSON(w io.Writer, value any) error {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return writeEscaped(w, b.String())
}

// writeEscaped writes JSON or YAML, with an escape for each character that the
// encoder left and a terminal would act on. Those must stand in double quotes.
func writeEscaped(w io.Writer, encoded string) error {
	var b bytes.Buffer
	b.Grow(len(encoded))
	for _, r := range encoded {
		if r != '\n' && acts(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	_, err := b.WriteTo(w)
	return err
}
