package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"unicode/utf8"

	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/plan"
)

const byteOrderMark = "\ufeff"

// split cuts a file into its documents. A file that cannot be cut, or has more
// than room documents, gives one empty document that carries the finding.
func split(file *File, room int) []*document {
	docs := cut(file, room)
	if len(docs) > room {
		d := &document{file: file, start: docs[room].start}
		d.reportLimit(fmt.Sprintf("the source has more documents than the limit of %d", limit.Documents))
		return []*document{d}
	}
	return docs
}

// cut does the work of split, and stops as soon as it has more than room documents.
func cut(file *File, room int) []*document {
	text := fileio.Text(file.Data)
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		at := bytes.IndexFunc(text, func(r rune) bool { return r == utf8.RuneError || r == 0 })
		return broken(file, lineAt(text, at), "is not UTF-8 text", "Save the file as UTF-8.")
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n') // As kubectl does. It matters to a block scalar at the end of the file.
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
	return brokenJSON(file, text, consumed, err)
}

// brokenJSON reports the error of the JSON value that starts at the offset begin.
// It does not show the parser's message, which quotes a character that may be part of a secret.
func brokenJSON(file *File, text []byte, begin int, err error) []*document {
	// The value is parsed again because a json.Decoder's errors have no usable offset.
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text[begin:], new(json.RawMessage)))
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return broken(file, lineAt(text, len(text)-1), "is not valid JSON: it ends too early", syntaxHint)
	}
	line := lineAt(text, begin+int(syntax.Offset)-1)
	if strings.Contains(syntax.Error(), parserDepthLimit) {
		d := &document{file: file, start: line}
		d.reportLimit(tooDeep())
		return []*document{d}
	}
	return broken(file, line, "is not valid JSON: it has an unexpected character", syntaxHint)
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

// splitJSON cuts a stream of JSON values. With an error, consumed is the offset at which the last valid value ends.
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
		return true // This is not YAML, but kubectl accepts it, and a template that trims a newline produces it.
	}
	hasMarker := bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))
	return hasMarker && bytes.ContainsAny(line[3:4], "\n \t")
}

func hasContent(line []byte) bool {
	trimmed := bytes.TrimSpace(line)
	return len(trimmed) > 0 && trimmed[0] != '#' && !bytes.HasPrefix(line, []byte("%YAML "))
}
