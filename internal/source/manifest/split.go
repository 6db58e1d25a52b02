package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/plan"
)

const byteOrderMark = "\ufeff"

var quotedCharacter = regexp.MustCompile(`^(invalid character) '.+?'`)

// Text returns data as UTF-8 with no byte order mark.
func Text(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// split cuts a file into its documents. A file that cannot be cut, or has more
// of them than there is room for, gives one document that holds the finding.
func split(file *File, room int) []*document {
	docs := cut(file, room)
	if len(docs) > room {
		d := &document{file: file, start: docs[room].start}
		d.reportLimit(fmt.Sprintf("the source has more documents than the limit of %d", limit.Documents))
		return []*document{d}
	}
	return docs
}

// cut stops early once it has more documents than there is room for.
func cut(file *File, room int) []*document {
	text, err := Text(file.Data)
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		at := bytes.IndexFunc(text, func(r rune) bool { return r == utf8.RuneError || r == 0 })
		return broken(file, lineAt(text, at), "is not UTF-8 text", "Save the file as UTF-8.")
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n') // As kubectl does; it shows in a block scalar at the end.
	}
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return splitYAML(file, text, room)
	}
	docs, consumed, err := splitJSON(file, text, room)
	if err == nil {
		return docs
	}
	if !strings.EqualFold(path.Ext(file.Name), ".json") {
		return splitYAML(file, text, room)
	}
	line, cause := lineAt(text, len(text)-1), "it ends too early"
	// Unlike a stream's, the offset of this error counts from the start of the input.
	rest := text[consumed:]
	if syntax := (*json.SyntaxError)(nil); !errors.Is(err, io.ErrUnexpectedEOF) && errors.As(json.Unmarshal(rest, new(json.RawMessage)), &syntax) {
		if strings.Contains(syntax.Error(), "exceeded max depth") {
			d := &document{file: file, start: lineAt(text, consumed+int(syntax.Offset)-1)}
			d.reportLimit(tooDeep())
			return []*document{d}
		}
		// The message quotes the offending character, which may be part of a secret.
		line, cause = lineAt(text, consumed+int(syntax.Offset)-1), quotedCharacter.ReplaceAllString(syntax.Error(), "$1")
	}
	return broken(file, line, "is not valid JSON: "+cause, "Correct the syntax at or just before this line.")
}

func broken(file *File, line int, summary, hint string) []*document {
	d := &document{file: file}
	d.report(line, plan.Finding{Code: code.InvalidSyntax, Summary: summary, Hint: hint})
	return []*document{d}
}

// lineAt returns the line, from 1, of an offset in text.
func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:max(0, min(offset, len(text)))], []byte("\n"))
}

// splitJSON cuts a stream of JSON values. Beside an error, consumed is where the last good one ends.
func splitJSON(file *File, text []byte, room int) (docs []*document, consumed int, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for line, counted := 1, 0; ; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) || len(docs) > room {
			return docs, consumed, nil
		} else if err != nil {
			return nil, consumed, err
		}
		end := int(decoder.InputOffset())
		begin := end - len(raw)
		line += bytes.Count(text[counted:begin], []byte("\n"))
		counted, consumed = begin, end
		docs = append(docs, &document{file: file, text: text[begin:end], isJSON: true, start: line})
	}
}

// splitYAML cuts at the markers "---" and "...", which YAML allows nowhere
// else at the start of a line. Documents with no content are left out.
func splitYAML(file *File, text []byte, room int) []*document {
	var docs []*document
	begin, start := 0, 0
	offset, number := 0, 1
	flush := func() {
		if start != 0 {
			docs = append(docs, &document{file: file, text: text[begin:offset], start: start})
		}
		start = 0
	}
	for line := range bytes.Lines(text) {
		if len(docs) > room {
			return docs
		}
		// Files that were concatenated keep their byte order marks.
		rest := bytes.TrimPrefix(line, []byte(byteOrderMark))
		if isMarker(rest) {
			flush()
			rest = rest[3:]
		}
		if start == 0 && hasContent(rest) {
			begin, start = offset+len(line)-len(rest), number
		}
		offset += len(line)
		number++
	}
	flush()
	return docs
}

func isMarker(line []byte) bool {
	if bytes.HasPrefix(line, []byte("---#")) {
		return true // Not YAML, but kubectl takes it, and a chart's trimmed newline makes it.
	}
	return (bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))) &&
		(line[3] == '\n' || line[3] == ' ' || line[3] == '\t')
}

func hasContent(line []byte) bool {
	trimmed := bytes.TrimSpace(line)
	return len(trimmed) > 0 && trimmed[0] != '#' && !bytes.HasPrefix(line, []byte("%YAML "))
}
