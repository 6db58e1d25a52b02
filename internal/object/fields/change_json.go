package fields

import (
	"encoding/json"
	"strings"

	strictjson "sigs.k8s.io/json"

	"dunnage.dev/dunnage/internal/object/redact"
)

// isPackedJSON reports whether a text is a long JSON document on one line, as a dashboard often is.
func isPackedJSON(text string) bool {
	const long = 400
	isOneLongLine := len(text) > long && !strings.Contains(strings.TrimSpace(text), "\n")
	return isOneLongLine && strings.ContainsAny(text[:1], "{[") && nesting(text) <= maxNesting && json.Valid([]byte(text))
}

// maxNesting bounds the JSON that is taken apart, since its indentation and its paths grow with the square of the depth.
const maxNesting = 64

// nesting returns the depth of a JSON document.
func nesting(text string) (deepest int) {
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{', c == '[':
			depth++
			deepest = max(deepest, depth)
		case c == '}', c == ']':
			depth--
		}
	}
	return deepest
}

// jsonDiff compares two packed JSON documents field by field, and hides nothing. Their lines have too little that tells
// them apart. It is empty for other values, and where it could miss something, as with a key that is given twice.
func jsonDiff(before, after any) string {
	var trees [2]any
	for i, value := range []any{before, after} {
		text, _ := value.(string)
		if !isPackedJSON(text) {
			return ""
		}
		if duplicates, err := strictjson.UnmarshalStrict([]byte(text), &trees[i]); err != nil || len(duplicates) > 0 {
			return ""
		}
	}
	var d differ
	d.compare("", side{value: trees[0]}, side{value: trees[1]})
	var b strings.Builder
	for _, c := range Show(d.changes, new(redact.Redactor).Unless(true)) {
		path := strings.ReplaceAll(c.Field, "\n", `\n`)
		if c.Diff != "" {
			b.WriteString("@@ " + path + "\n" + c.Diff)
			continue
		}
		if c.Before != "" {
			b.WriteString("-" + path + ": " + c.Before + "\n")
		}
		if c.After != "" {
			b.WriteString("+" + path + ": " + c.After + "\n")
		}
	}
	return b.String()
}
