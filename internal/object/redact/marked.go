package redact

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// findMarked returns the values that the text around them marks as secrets.
func findMarked(text string, kind textKind) []span {
	spans := slices.Concat(findSettings(text, kind), findNested(text, kind), findNamedValues(text, kind),
		findLogins(text), findBareLogins(text), findFixedForms(text))
	return slices.DeleteFunc(spans, func(s span) bool { return s.start >= s.end })
}

func isNameByte(c byte) bool {
	return isAlphanumeric(c) || c == '_' || c == '-' || c == '.'
}

func isAlphanumeric(c byte) bool {
	isLetter := c < utf8.RuneSelf && unicode.IsLetter(rune(c))
	return isLetter || unicode.IsDigit(rune(c))
}

// setting is a name in a text, and what joins it to its value.
type setting struct {
	span
	// separator is ':', '=' or, as after a flag, ' '.
	separator byte
	// spaced is set if a space follows the separator.
	spaced bool
	// value is the offset at which the value begins.
	value int
}

// findSettings finds the values of password=x, "token": "x", --api-key x and their like.
func findSettings(text string, kind textKind) (spans []span) {
	for start := 0; start < len(text); start++ {
		end := start
		for end < len(text) && isNameByte(text[end]) {
			end++
		}
		if end == start {
			continue
		}
		s, ok := settingAt(text, span{start, end}, kind)
		start = end
		if !ok {
			continue
		}
		mark := s.marking(text)
		if mark == unmarked {
			continue
		}
		value := s.valueIn(text, kind)
		if kind.counts(mark, text[value.start:value.end]) {
			spans, start = append(spans, value), max(end, value.end-1)
		}
	}
	return spans
}

func settingAt(text string, name span, kind textKind) (s setting, ok bool) {
	rest := text[name.end:]
	quoted := strings.HasPrefix(rest, `"`) || strings.HasPrefix(rest, "'")
	if quoted {
		rest = rest[1:]
	}
	rest = strings.TrimLeft(rest, " \t")
	if rest == "" {
		return s, false
	}
	s = setting{span: name, separator: rest[0], value: len(text) - len(rest)}
	if s.separator != ':' && s.separator != '=' {
		s.separator = ' '
		return s, !quoted && s.value > name.end && rest[0] != '-' && s.takesBareValue(text, kind)
	}
	rest = strings.TrimPrefix(rest[1:], ">")
	value := strings.TrimLeft(rest, " \t")
	s.spaced, s.value = len(value) < len(rest), len(text)-len(value)
	// Without a space or quotes, a colon only joins the parts of a name such as "arn:aws:secretsmanager:secret:shop".
	return s, s.separator == '=' || s.spaced || quoted || s.isJoinedPassword(text)
}

// isJoinedPassword reports whether a setting is "password:x", as Go prints a map or a struct. It is false for a part of an
// ARN, an image or ${PASSWORD:?unset}, and for a prompt that ends after the colon.
func (s setting) isJoinedPassword(text string) bool {
	before, after := text[:s.start], text[s.value:]
	if after == "" || strings.ContainsAny(after[:1], `:"'`) || hasAnySuffix(before, ":", "/", "$", "${") {
		return false
	}
	return strings.HasSuffix(strings.ToLower(text[s.start:s.end]), "password")
}

// takesBareValue reports whether a name is followed by its value with only a space between:
// a flag, or a line of two words in a file, such as Redis' "requirepass x".
func (s setting) takesBareValue(text string, kind textKind) bool {
	if text[s.start] == '-' {
		return true
	}
	return kind != asMessage && s.beginsLine(text) && strings.Contains(text, "\n") && len(strings.Fields(restOfLine(text, s.value))) == 1
}

func (s setting) marking(text string) marking {
	name := text[s.start:s.end]
	inQuery := s.start > 0 && strings.IndexByte("?&", text[s.start-1]) >= 0
	if inQuery && isOneOf(strings.ToLower(name), " key sig signature x-amz-signature x-goog-signature auth ") {
		return markedToken
	}
	return markingOf(name)
}

// beginsLine reports whether only indentation, a quote or the dash of a list item comes before the name.
func (s setting) beginsLine(text string) bool {
	before := strings.TrimRight(text[:s.start], " \t\"'-")
	return before == "" || strings.HasSuffix(before, "\n")
}

// maxValue bounds the search for the end of a value, since minified JSON may be one line of a megabyte.
const maxValue = 64 << 10

func restOfLine(text string, start int) string {
	line, _, _ := strings.Cut(text[start:min(len(text), start+maxValue)], "\n")
	return strings.TrimRight(line, " \t\r")
}

func (s setting) valueIn(text string, kind textKind) span {
	line := restOfLine(text, s.value)
	switch {
	case line == "", line[0] == '{', line[0] == '=':
		return span{}
	case line[0] == '"', line[0] == '\'':
		return span{s.value + 1, s.value + closingQuote(line)}
	case line[0] == '[':
		return span{s.value + 1, s.value + max(strings.IndexByte(line, ']'), 1)}
	case s.separator == ':' && strings.Trim(line, "|>+-") == "":
		return trimmed(text, indentedBlock(text, s.start, s.value+len(line)))
	}
	isOwnLine := s.beginsLine(text) && s.separator != ' ' && text[s.start] != '-'
	if isOwnLine && kind != asMessage && s.spaced {
		value, _, _ := strings.Cut(line, " #")
		return span{s.value, s.value + len(strings.TrimRight(value, " "))}
	}
	word := line[:s.endOfWord(text, line)]
	if s.separator == ':' && s.spaced && isProse(word, line) {
		return span{}
	}
	return span{s.value, s.value + len(word)}
}

// nextSetting matches what follows a value in a query, a connection string or a list of settings.
var nextSetting = regexp.MustCompile(`[&;,][\w.-]+( [\w.-]+)?=|\\[nr"]`)

// endOfWord returns the length of a value that has no quotes. A password may itself contain any punctuation.
func (s setting) endOfWord(text, line string) int {
	name, ends := text[s.start:s.end], " \t"
	isProperty := s.separator == '=' && name[0] != '-' && name != strings.ToUpper(name) && strings.Contains(text, "\n")
	switch {
	case !s.beginsLine(text):
		ends += `"'`
	case isProperty: // In a shell script, which has upper-case names, a command may follow.
		ends = ""
	}
	end := len(line)
	if i := strings.IndexAny(line, ends); i >= 0 {
		end = i
	}
	const longestName = 64
	if next := nextSetting.FindStringIndex(line[:min(len(line), end+longestName)]); next != nil {
		end = min(end, next[0])
	}
	return len(strings.TrimRight(line[:end], ",;}"))
}

// isProse reports whether the word after a colon begins a sentence, and so is not a value.
// It is true for "cannot read the token: connection refused", and false for "token: f3a9 is revoked".
func isProse(word, line string) bool {
	rest := line[len(word):]
	moreFollows := strings.HasPrefix(rest, " ") && strings.Trim(rest, " }]") != ""
	beginsSentence := moreFollows && onlyOf(word, unicode.IsLetter)
	return beginsSentence || strings.HasSuffix(word, ":")
}

// closingQuote returns the offset of the quote that ends the string with which a text begins, or else the text's length.
func closingQuote(text string) int {
	quote := text[0]
	for i := 1; i < len(text); i++ {
		switch {
		case quote == '"' && text[i] == '\\', quote == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case text[i] == quote:
			return i
		}
	}
	return len(text)
}

// indentedBlock returns the text from an offset to the end of the lines that are indented further than a key before it.
func indentedBlock(text string, key, start int) span {
	column := key - (strings.LastIndexByte(text[:key], '\n') + 1)
	end := start
	for line := range strings.Lines(text[start:]) {
		content := strings.TrimLeft(line, " \t")
		isFiller := strings.TrimSpace(content) == "" || strings.HasPrefix(content, "#") || strings.HasPrefix(content, "{{")
		if end > start && !isFiller && len(line)-len(content) <= column {
			break
		}
		end += len(line)
	}
	return span{start, end}
}

func trimmed(text string, s span) span {
	part := strings.TrimLeft(text[s.start:s.end], " \t\r\n")
	start := s.end - len(part)
	return span{start, start + len(strings.TrimRight(part, " \t\r\n"))}
}
