package blockyaml

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf8"
)

func isQuote(char byte) bool { return char == '"' || char == '\'' }

// startsPlain reports whether a line starts with a scalar that has no quotes, and not with a sign that means something to YAML.
func startsPlain(line []byte) bool {
	if line[0] == '-' {
		return len(line) > 1 && line[1] != ' '
	}
	return strings.IndexByte("?:,[]{}#&*!|>'\"%@`\t", line[0]) < 0
}

// scalar reads a scalar, {} or []. parent is the column of the collection that it is in.
func (r *reader) scalar(parent int) (value any) {
	switch line := r.restOfLine(); {
	case startsPlain(line):
		value = r.plain(parent)
	case line[0] == '|' || line[0] == '>':
		value = r.block(parent)
	case isQuote(line[0]):
		value = r.quoted()
		r.endLine()
	case bytes.HasPrefix(line, []byte("{}")):
		value, r.at = map[string]any{}, r.at+len("{}")
		r.endLine()
	case bytes.HasPrefix(line, []byte("[]")):
		value, r.at = []any{}, r.at+len("[]")
		r.endLine()
	default:
		return r.giveUp()
	}
	r.skipToContent()
	return value
}

// endLine goes to the next line, and gives up if this one has more than a comment left.
func (r *reader) endLine() {
	isSeparated := r.skipSpaces() > 0 || len(r.restOfLine()) == 0
	if !isSeparated || !r.atEndOfLine() {
		r.giveUp()
	}
	r.skipLine()
}

func (r *reader) intern(text []byte) any {
	r.size += int64(len(text))
	if known, ok := r.texts[string(text)]; ok {
		return known
	}
	copied := string(text)
	var value any = copied
	r.texts[copied] = value
	return value
}

// typed returns the value that a plain scalar has in YAML 1.1.
func (r *reader) typed(text []byte) any {
	switch string(text) {
	case "true", "True", "TRUE", "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		return true
	case "false", "False", "FALSE", "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return false
	case "null", "Null", "NULL", "~":
		return nil
	}
	mayBeNumber := strings.IndexByte("+-.0123456789", text[0]) >= 0 && len(bytes.Trim(text, "+-._0123456789abcdefinoxABCDEFINOX")) == 0
	if !mayBeNumber {
		return r.intern(text)
	}
	if whole, err := strconv.ParseInt(string(text), 10, 64); err == nil && strconv.FormatInt(whole, 10) == string(text) {
		return whole
	}
	value, ok := r.resolve(text)
	if !ok {
		return r.giveUp()
	}
	if _, isText := value.(string); isText {
		return r.intern(text)
	}
	return value
}

// plain reads a scalar without quotes, which goes on for as long as its lines are indented further than its parent.
func (r *reader) plain(parent int) any {
	r.joined = r.joined[:0]
	for {
		line, _, hasComment := bytes.Cut(r.restOfLine(), []byte(" #"))
		line = bytes.TrimRight(line, " ")
		hasKey := bytes.Contains(line, []byte(": ")) || bytes.HasSuffix(line, []byte(":"))
		if hasKey || bytes.IndexByte(line, '\t') >= 0 {
			return r.giveUp()
		}
		r.joined = append(r.joined, line...)
		r.skipLine()

		nextLine := r.at
		emptyLines, column := r.skipEmptyLines()
		if hasComment || column <= parent || r.atEndOfLine() {
			r.at = nextLine
			return r.typed(r.joined)
		}
		r.fold(emptyLines)
	}
}

// skipEmptyLines goes from the start of a line to the next character that is no space or line break.
func (r *reader) skipEmptyLines() (count, column int) {
	for {
		column = r.skipSpaces()
		if r.at == len(r.text) || r.text[r.at] != '\n' {
			return count, column
		}
		r.at++
		count++
	}
}

// fold joins two lines with a space or, if empty lines are between them, with a line break for each of those.
func (r *reader) fold(emptyLines int) {
	if emptyLines == 0 {
		r.joined = append(r.joined, ' ')
	}
	r.addBreaks(emptyLines)
}

func (r *reader) addBreaks(count int) {
	for range count {
		r.joined = append(r.joined, '\n')
	}
}

// quoted reads a scalar in single or double quotes, up to the closing one.
func (r *reader) quoted() any {
	quote := r.text[r.at]
	r.at++
	r.joined = r.joined[:0]
	for r.at < len(r.text) {
		switch char := r.text[r.at]; {
		case char == '\'' && quote == char && r.text[r.at+1] == char:
			r.joined, r.at = append(r.joined, char), r.at+len("''")
		case char == quote:
			r.at++
			return r.intern(r.joined)
		case char == '\\' && quote == '"':
			r.escape()
		case char == '\t':
			return r.giveUp()
		case isSeparator(char):
			r.spaceInQuotes()
		default:
			r.joined, r.at = append(r.joined, char), r.at+1
		}
	}
	return r.giveUp()
}

// spaceInQuotes keeps the spaces within a line, and folds those around a line break.
func (r *reader) spaceInQuotes() {
	start := r.at
	r.skipSpaces()
	if r.text[r.at] != '\n' {
		r.joined = append(r.joined, r.text[start:r.at]...)
		return
	}
	r.at++
	emptyLines, _ := r.skipEmptyLines()
	r.fold(emptyLines)
}

func (r *reader) escape() {
	const longest = len(`\U0010ffff`)
	switch next := r.text[r.at+1]; next {
	case '\n':
		r.at += len("\\\n")
		emptyLines, _ := r.skipEmptyLines()
		r.addBreaks(emptyLines)
	case ' ':
		r.joined, r.at = append(r.joined, ' '), r.at+len(`\ `)
	case '"', '\\', 'n', 'r', 't', 'x', 'u', 'U': // Go writes these as YAML does.
		sequence := string(r.text[r.at:min(len(r.text), r.at+longest)])
		char, _, rest, err := strconv.UnquoteChar(sequence, '"')
		r.joined, r.at = utf8.AppendRune(r.joined, char), r.at+len(sequence)-len(rest)
		if err != nil {
			r.giveUp()
		}
	default:
		r.giveUp()
	}
}

// block reads a literal (|) or folded (>) scalar whose first line sets its indentation.
func (r *reader) block(parent int) any {
	folds, chomping := r.text[r.at] == '>', r.text[r.at+1]
	r.at++
	if chomping == '-' || chomping == '+' {
		r.at++
	}
	r.endLine()
	start := r.at
	indent := r.skipSpaces()
	if line := r.restOfLine(); indent <= parent || len(line) == 0 || line[0] == '\t' {
		return r.giveUp()
	}
	r.at, r.joined = start, r.joined[:0]

	breaks, lastIsFlush := 0, false
	for ; r.at < len(r.text); r.skipLine() {
		line := r.restOfLine()
		margin := line[:min(indent, len(line))]
		if len(bytes.TrimLeft(margin, " ")) > 0 {
			break
		}
		content := line[len(margin):]
		if len(content) == 0 {
			breaks++
			continue
		}
		isFlush := content[0] != ' ' && content[0] != '\t'
		if folds && isFlush && lastIsFlush {
			r.fold(breaks - 1)
		} else {
			r.addBreaks(breaks)
		}
		r.joined, breaks, lastIsFlush = append(r.joined, content...), 1, isFlush
	}
	switch chomping {
	case '-':
	case '+':
		r.addBreaks(breaks)
	default:
		r.addBreaks(1)
	}
	return r.intern(r.joined)
}
