package printable

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// maxSimpleKey is the longest key that the library writes without a "?" before it.
const maxSimpleKey = 128

// blockWriter lays out a tree byte for byte as the YAML library does, which takes ten times as long and, for a large CRD, over
// a hundred times the text's size in memory. The library is still asked how to write each scalar that is not ordinary text.
// FuzzBlockWriter compares the two.
type blockWriter struct {
	bytes.Buffer
	// gaveUp is set if the whole document needs the library, as it does for a key of several lines.
	gaveUp bool
	// asked has the library's answer for each scalar.
	asked map[any]string
}

func (w *blockWriter) document(out io.Writer, header string, tree map[string]any) error {
	w.Reset()
	w.gaveUp = false
	_ = WriteEscaped(w, header) // A buffer takes all that it is given.
	start := w.Len()
	w.value(tree, 0)
	if w.gaveUp {
		encoded, err := encode(tree)
		if err != nil {
			return err
		}
		w.Truncate(start)
		w.WriteString(encoded)
	}
	_, err := w.WriteTo(out)
	return err
}

// mapping writes the fields of a map that is not empty. The line of the first is indented already.
func (w *blockWriter) mapping(fields map[string]any, indent int) {
	for i, key := range w.sortedKeys(fields) {
		if i > 0 {
			w.indent(indent)
		}
		w.gaveUp = w.gaveUp || len(key) > maxSimpleKey || strings.ContainsAny(key, "\n\r\u0085\u2028\u2029")
		w.text(key, indent)
		w.WriteByte(':')
		inner, _ := fields[key].(map[string]any)
		items, _ := fields[key].([]any)
		switch {
		case len(inner) > 0:
			w.WriteByte('\n')
			w.indent(indent + 2)
		case len(items) > 0:
			w.WriteByte('\n')
			w.indent(indent)
			w.list(items, indent)
			continue
		default:
			w.WriteByte(' ')
		}
		w.value(fields[key], indent+2)
	}
}

// list writes the items of a list that is not empty. The line of the first is indented already.
func (w *blockWriter) list(items []any, indent int) {
	for i, item := range items {
		if i > 0 {
			w.indent(indent)
		}
		w.WriteString("- ")
		w.value(item, indent+2)
	}
}

// value writes a value and ends its last line. indent is that of its further lines.
func (w *blockWriter) value(value any, indent int) {
	switch v := value.(type) {
	case map[string]any:
		if len(v) > 0 {
			w.mapping(v, indent)
			return
		}
		w.WriteString("{}")
	case []any:
		if len(v) > 0 {
			w.list(v, indent)
			return
		}
		w.WriteString("[]")
	case string:
		w.text(v, indent)
	case int64:
		w.WriteString(strconv.FormatInt(v, 10))
	case nil, bool, float64:
		w.ask(v)
	default:
		w.gaveUp = true
	}
	w.WriteByte('\n')
}

func (w *blockWriter) indent(spaces int) {
	const blanks = "                                "
	for ; spaces > 0; spaces -= len(blanks) {
		w.WriteString(blanks[:min(spaces, len(blanks))])
	}
}

func (w *blockWriter) text(text string, indent int) {
	switch {
	case !isOrdinary(text):
		w.ask(text)
	case strings.Contains(text, "\n"):
		w.literal(text, indent)
	case !isLetter(text[0]) || mayBeKeyword(text):
		w.ask(text)
	case strings.Contains(text, ": ") || strings.Contains(text, " #") || strings.HasSuffix(text, ":"):
		w.WriteString("'" + strings.ReplaceAll(text, "'", "''") + "'")
	default:
		w.WriteString(text)
	}
}

// isOrdinary reports whether a text can be written without double quotes, and has at most one line break at its end.
func isOrdinary(text string) bool {
	for _, char := range text {
		isPrintableASCII := char >= ' ' && char <= '~'
		if isPrintableASCII || char == '\n' {
			continue
		}
		if char > '\ud7ff' || IsUnsafe(char) {
			return false
		}
	}
	hasLooseEnd := strings.HasSuffix(text, " ") || strings.HasSuffix(text, "\n\n") || strings.Contains(text, " \n")
	return text != "" && !hasLooseEnd && !startsWithSpace(text)
}

func isLetter(char byte) bool {
	lower := char | ('a' - 'A')
	return lower >= 'a' && lower <= 'z'
}

// mayBeKeyword is true for a text as short as "false", "null" or "no", if it starts as one of those does.
func mayBeKeyword(text string) bool {
	return len(text) <= len("false") && strings.IndexByte("tTfFnNyYoO", text[0]) >= 0
}

func (w *blockWriter) literal(text string, indent int) {
	text, endsLine := strings.CutSuffix(text, "\n")
	w.WriteByte('|')
	if !endsLine {
		w.WriteByte('-')
	}
	for line := range strings.SplitSeq(text, "\n") {
		w.WriteByte('\n')
		if line != "" {
			w.indent(indent)
			w.WriteString(line)
		}
	}
}

// ask writes a scalar as the library does, if that takes one line.
func (w *blockWriter) ask(scalar any) {
	answer, known := w.asked[scalar]
	if !known || scalar == 0.0 { // As a key, the number -0 is the same as 0.
		encoded, err := encode([]any{scalar})
		answer = strings.TrimSuffix(strings.TrimPrefix(encoded, "- "), "\n")
		text, _ := scalar.(string)
		if err != nil || strings.Contains(answer, "\n") || !utf8.ValidString(text) {
			w.gaveUp = true
			return
		}
		w.asked[scalar] = answer
	}
	w.WriteString(answer)
}

// sortedKeys returns keys in the library's order. That is the order of their bytes as long as they differ in letters. Where
// they differ in anything else, as "a10" and "a9" do, the library is asked.
func (w *blockWriter) sortedKeys(fields map[string]any) []string {
	keys := slices.AppendSeq(make([]string, 0, len(fields)), maps.Keys(fields))
	slices.Sort(keys)
	for i := 1; i < len(keys); i++ {
		if !differInLetter(keys[i-1], keys[i]) {
			return w.askOrder(keys)
		}
	}
	return keys
}

// differInLetter reports whether the first byte in which two sorted keys differ is a letter in both, or is beyond the first's end.
func differInLetter(first, second string) bool {
	for i := range len(first) {
		if first[i] != second[i] {
			return isLetter(first[i]) && isLetter(second[i])
		}
	}
	return true
}

func (w *blockWriter) askOrder(keys []string) []string {
	positions := make(map[any]int, len(keys))
	for i, key := range keys {
		positions[quoted(key)] = i
	}
	var node yaml.Node
	if node.Encode(positions) != nil {
		w.gaveUp = true
		return nil
	}
	sorted := make([]string, 0, len(keys))
	for pair := range slices.Chunk(node.Content, 2) {
		position, _ := strconv.Atoi(pair[1].Value) // It is one of the numbers above.
		sorted = append(sorted, keys[position])
	}
	return sorted
}
