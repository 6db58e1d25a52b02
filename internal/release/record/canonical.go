package record

import (
	"bufio"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"
)

// maxDepth is where json.Marshal takes over, which can tell that a tree contains itself.
const maxDepth = 1000

// writeJSON writes the bytes that json.Marshal gives for a value, without its reflection and without a copy of the whole text.
// Stored digests depend on those bytes. FuzzCanonical compares the two. A failure to write shows when w is flushed.
func writeJSON(w *bufio.Writer, value any, depth int) error {
	switch v := value.(type) {
	case map[string]any:
		if len(v) > 0 && depth < maxDepth {
			return writeFields(w, v, depth+1)
		}
	case []any:
		if len(v) > 0 && depth < maxDepth {
			return writeItems(w, v, depth+1)
		}
	case string:
		writeText(w, v)
		return nil
	case int64:
		_, _ = w.Write(strconv.AppendInt(w.AvailableBuffer(), v, 10))
		return nil
	}
	encoded, err := json.Marshal(value)
	_, _ = w.Write(encoded)
	return err
}

func writeFields(w *bufio.Writer, fields map[string]any, depth int) error {
	const usualKeys = 8 // So many fit on the stack.
	keys := slices.AppendSeq(make([]string, 0, usualKeys), maps.Keys(fields))
	slices.Sort(keys)
	before := byte('{')
	for _, key := range keys {
		_ = w.WriteByte(before)
		writeText(w, key)
		_ = w.WriteByte(':')
		if err := writeJSON(w, fields[key], depth); err != nil {
			return err
		}
		before = ','
	}
	return w.WriteByte('}')
}

func writeItems(w *bufio.Writer, items []any, depth int) error {
	before := byte('[')
	for _, item := range items {
		_ = w.WriteByte(before)
		if err := writeJSON(w, item, depth); err != nil {
			return err
		}
		before = ','
	}
	return w.WriteByte(']')
}

func writeText(w *bufio.Writer, text string) {
	_ = w.WriteByte('"')
	written := 0
	for i := 0; i < len(text); i++ {
		char := text[i]
		isSpecial := char == '"' || char == '\\' || char == '<' || char == '>' || char == '&'
		if char >= ' ' && char < utf8.RuneSelf && !isSpecial {
			continue
		}
		_, _ = w.WriteString(text[written:i])
		switch char {
		case '\n':
			_, _ = w.WriteString(`\n`)
		case '"':
			_, _ = w.WriteString(`\"`)
		default:
			rest, _ := json.Marshal(text[i:]) // Any text can be encoded.
			_, _ = w.Write(rest[len(`"`):])
			return
		}
		written = i + 1
	}
	_, _ = w.WriteString(text[written:])
	_ = w.WriteByte('"')
}
