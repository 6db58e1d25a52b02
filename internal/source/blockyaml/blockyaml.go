// Package blockyaml reads the YAML that generators write, such as a CRD of a megabyte, about ten times as fast as a full parser.
//
// It knows block mappings, block lists and scalars. At anything else it gives up: an anchor, a tag, a flow collection that is not
// empty, a key that is repeated or is not text, and every mistake. The caller then uses the full parser, which alone words errors.
// What this package does read, it reads as go.yaml.in/yaml/v2 does. FuzzBlockYAML in package manifest compares the two.
package blockyaml

import (
	"bytes"
	"unicode/utf8"
)

const (
	// maxDepth is below the limit on a source's depth, so that the full parser judges a document which comes near that.
	maxDepth = 100
	// maxKey is below the 1,024 characters that YAML allows a key.
	maxKey = 512
	// atEnd is the column of the end of the text, which closes every collection.
	atEnd = -1
)

// Resolver returns the value of a plain scalar that may be a number, such as 1e3 or 0o17. It returns false to give up.
type Resolver func(scalar []byte) (any, bool)

// Document is a mapping with the types that an unstructured object has.
type Document struct {
	Fields map[string]any
	// Size counts one for each value, and the bytes of each key and text.
	Size int64
}

// Read returns the mapping that a text contains, or false if the text needs the full parser.
func Read(text []byte, resolve Resolver) (Document, bool) {
	if !isOneOrdinaryDocument(text) {
		return Document{}, false
	}
	r := &reader{text: text, resolve: resolve, texts: map[string]any{}}
	r.skipToContent()
	if r.column == atEnd {
		return Document{}, false
	}
	r.size++
	fields := r.mapping(0)
	if r.gaveUp || r.column != atEnd {
		return Document{}, false
	}
	return Document{Fields: fields, Size: r.size}, true
}

// isOneOrdinaryDocument is false for a text with a document marker, or with a character that YAML forbids or takes for a line break.
func isOneOrdinaryDocument(text []byte) bool {
	for _, marker := range []string{"---", "..."} {
		if bytes.HasPrefix(text, []byte(marker)) || bytes.Contains(text, []byte("\n"+marker)) {
			return false
		}
	}
	for i := 0; i < len(text); i++ {
		isPrintableASCII := text[i] >= ' ' && text[i] <= '~'
		if isPrintableASCII || text[i] == '\n' || text[i] == '\t' {
			continue
		}
		char, size := utf8.DecodeRune(text[i:])
		switch char {
		case '\u2028', '\u2029', '\ufeff', utf8.RuneError, '\ufffe', '\uffff':
			return false
		}
		if char < '\u00a0' {
			return false
		}
		i += size - 1
	}
	return bytes.HasSuffix(text, []byte("\n"))
}

// reader goes through a text once. Each method that reads a value leaves it at the first character of the next line with content.
type reader struct {
	text []byte
	// at is the offset of the next character. column is that of the key, dash or scalar that starts there.
	at, column int
	gaveUp     bool
	size       int64

	resolve Resolver
	// texts has each key and text once. A schema repeats most of its own, and so takes far less memory.
	texts map[string]any
	// joined is where a scalar of several lines is put together.
	joined []byte
}

// giveUp moves to the end of the text, which ends every loop.
func (r *reader) giveUp() any {
	r.gaveUp, r.at, r.column = true, len(r.text), atEnd
	return nil
}

// restOfLine returns what is left of the current line, without its line break.
func (r *reader) restOfLine() []byte {
	rest := r.text[r.at:]
	return rest[:max(0, bytes.IndexByte(rest, '\n'))]
}

func (r *reader) skipLine() { r.at = min(len(r.text), r.at+len(r.restOfLine())+1) }

func (r *reader) skipSpaces() (count int) {
	rest := r.text[r.at:]
	for count < len(rest) && rest[count] == ' ' {
		count++
	}
	r.at += count
	return count
}

// skipToContent goes from the start of a line past all empty lines and comments.
func (r *reader) skipToContent() {
	for r.at < len(r.text) {
		r.column = r.skipSpaces()
		if !r.atEndOfLine() {
			return
		}
		r.skipLine()
	}
	r.column = atEnd
}

// atEndOfLine reports whether at most a comment is left of the line. It is called only where white space has come before.
func (r *reader) atEndOfLine() bool {
	return r.at == len(r.text) || r.text[r.at] == '\n' || r.text[r.at] == '#'
}

func (r *reader) atDash() bool {
	return r.text[r.at] == '-' && isSeparator(r.text[r.at+1])
}

func isSeparator(char byte) bool { return char == ' ' || char == '\n' }

// node reads a value that starts its line or follows a dash. parent is the column of the collection that it is in.
func (r *reader) node(parent, depth int) any {
	if depth > maxDepth {
		return r.giveUp()
	}
	if r.atDash() {
		return r.list(depth)
	}
	if _, length := cutKey(r.restOfLine()); length > 0 {
		return r.mapping(depth)
	}
	return r.scalar(parent)
}

func (r *reader) mapping(depth int) map[string]any {
	fields, column := map[string]any{}, r.column
	for r.column == column {
		key, ok := r.key()
		count := len(fields)
		if ok {
			fields[key] = r.valueOfKey(column, depth+1)
		}
		if len(fields) == count { // There is no key, or it is repeated.
			r.giveUp()
		}
	}
	if r.column > column {
		r.giveUp()
	}
	return fields
}

func (r *reader) key() (string, bool) {
	name, length := cutKey(r.restOfLine())
	// Text from a web page may be indented with no-break spaces, which the caller reports.
	if length == 0 || length > maxKey || string(name) == "<<" || bytes.HasPrefix(name, []byte("\u00a0")) {
		return "", false
	}
	var key any
	if isQuote(r.text[r.at]) {
		key = r.intern(name)
	} else {
		key = r.typed(name)
	}
	r.at = min(len(r.text), r.at+length)
	text, isText := key.(string)
	return text, isText
}

// cutKey returns the key that a line starts with, and its length with the quotes and the colon. That is zero if there is none.
func cutKey(line []byte) (name []byte, length int) {
	if isQuote(line[0]) {
		name, rest, _ := bytes.Cut(line[1:], line[:1])
		hasColon := string(rest) == ":" || bytes.HasPrefix(rest, []byte(": "))
		if !hasColon || bytes.IndexByte(name, '\\') >= 0 {
			return nil, 0
		}
		return name, len(name) + len(`"":`)
	}
	if !startsPlain(line) {
		return nil, 0
	}
	for i, char := range line {
		switch char {
		case '\t', '#':
			return nil, 0
		case ':':
			endsKey := i+1 == len(line) || line[i+1] == ' '
			if endsKey {
				return bytes.TrimRight(line[:i], " "), i + 1
			}
		}
	}
	return nil, 0
}

func (r *reader) valueOfKey(column, depth int) any {
	r.size++
	r.skipSpaces()
	if !r.atEndOfLine() {
		return r.scalar(column)
	}
	r.skipLine()
	r.skipToContent()
	isUnindentedList := r.column == column && r.atDash()
	if r.column > column || isUnindentedList {
		return r.node(column, depth)
	}
	return nil
}

func (r *reader) list(depth int) []any {
	var items []any
	column := r.column
	for r.column == column && r.atDash() {
		r.size++
		r.at++
		r.column += 1 + r.skipSpaces()
		if r.atEndOfLine() {
			r.skipLine()
			r.skipToContent()
		}
		var item any
		if r.column > column {
			item = r.node(column, depth+1)
		}
		items = append(items, item)
	}
	if r.column > column {
		r.giveUp()
	}
	return items
}
