package report

import (
	"bytes"
	"encoding/json"
	"io"
	"strconv"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/printable"
)

// Safe returns text as one line that a terminal shows and does not act on.
// Control characters and the marks that reorder text are spelled out as in Go.
func Safe(text string) string {
	var b strings.Builder
	for _, r := range text {
		if printable.IsUnsafe(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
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
	return printable.WriteEscaped(w, b.String())
}

// List writes objects as one JSON document, a v1 List.
func List(w io.Writer, objects []bundle.Object) error {
	items := make([]map[string]any, len(objects))
	for i, o := range objects {
		items[i] = o.Object
	}
	return JSON(w, struct {
		APIVersion string           `json:"apiVersion"`
		Kind       string           `json:"kind"`
		Items      []map[string]any `json:"items"`
	}{"v1", "List", items})
}
