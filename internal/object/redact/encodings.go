package redact

import (
	"encoding/base64"
	"encoding/hex"
	"html"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

const (
	// maxEncodings is enough for a URL-encoded password in JSON in base64.
	maxEncodings = 3
	// minRun is the length of the shortest value in base64 with no padding.
	minRun = 6
	// minWrapped is the length of the shortest line at which tools wrap base64.
	minWrapped = 60
	hexDigits  = "0123456789abcdefABCDEF"
)

// findEncoded decodes a text in each common way, and returns the parts of it that then have a secret.
func (s search) findEncoded(text string, depth int) (spans []span) {
	for _, encoding := range escapings() {
		if decoded, changed := encoding.decode(text); changed {
			for _, found := range s.find(decoded.text, depth) {
				spans = append(spans, span{decoded.offsets[found.start], decoded.offsets[found.end]})
			}
		}
	}
	// The whole run is hidden, since the bits of a secret spill into the characters beside it.
	for _, run := range encodedRuns(text) {
		if s.encodesSecret(encodedRun{text[run.start:run.end], depth}) {
			spans = append(spans, run)
		}
	}
	return spans
}

func (s search) encodesSecret(run encodedRun) bool {
	if _, judged := s.judged[run]; !judged {
		s.judged[run] = slices.ContainsFunc(decodings(run.text), func(decoded string) bool { return len(s.find(decoded, run.depth)) > 0 })
	}
	return s.judged[run]
}

// escaping is an encoding that replaces single characters.
type escaping struct {
	// lead begins each escape.
	lead byte
	// unescape reads the escape with which a text begins, and returns its length. That is zero if it is none.
	unescape func(text string) (plain string, length int)
}

func escapings() []escaping {
	return []escaping{{'\\', unescapeBackslash}, {'%', unescapePercent}, {'&', unescapeEntity}, {'\'', unescapeQuote}}
}

// decodedText has, for each of its bytes and for its end, the offset in the text that it was decoded from.
type decodedText struct {
	text    string
	offsets []int
}

func (e escaping) decode(text string) (_ decodedText, changed bool) {
	if strings.IndexByte(text, e.lead) < 0 {
		return decodedText{}, false
	}
	decoded, offsets := make([]byte, 0, len(text)), make([]int, 0, len(text)+1)
	for i := 0; i < len(text); {
		plain, length := "", 0
		if text[i] == e.lead {
			plain, length = e.unescape(text[i:])
		}
		if length == 0 {
			plain, length = text[i:i+1], 1
		}
		for j := range len(plain) {
			decoded, offsets = append(decoded, plain[j]), append(offsets, i)
		}
		i += length
	}
	return decodedText{string(decoded), append(offsets, len(text))}, len(decoded) != len(text)
}

// unescapeBackslash reads the escapes of JSON, YAML and Go.
func unescapeBackslash(text string) (string, int) {
	const pair = len(`\ud83d\ude00`)
	if len(text) >= pair && text[1] == 'u' && text[6:8] == `\u` {
		high, _ := strconv.ParseUint(text[2:6], 16, 16) // What is no number is no surrogate either.
		low, _ := strconv.ParseUint(text[8:pair], 16, 16)
		if utf16.IsSurrogate(rune(high)) {
			return string(utf16.DecodeRune(rune(high), rune(low))), pair
		}
	}
	if strings.HasPrefix(text, `\/`) || strings.HasPrefix(text, `\'`) {
		return text[1:2], 2
	}
	c, multibyte, rest, err := strconv.UnquoteChar(text, '"')
	switch {
	case err != nil:
		return "", 0
	case multibyte:
		return string(c), len(text) - len(rest)
	}
	return string([]byte{byte(c)}), len(text) - len(rest)
}

func unescapePercent(text string) (string, int) {
	plain, err := hex.DecodeString(text[1:min(len(text), 3)])
	if err != nil || len(plain) == 0 {
		return "", 0
	}
	return string(plain), 3
}

func unescapeEntity(text string) (string, int) {
	const longest = len("&#x10ffff;")
	entity := text[:strings.IndexByte(text[:min(len(text), longest)], ';')+1]
	return html.UnescapeString(entity), len(entity)
}

// unescapeQuote reads the doubled quote of YAML and SQL.
func unescapeQuote(text string) (string, int) {
	if strings.HasPrefix(text, "''") {
		return "'", 2
	}
	return "", 0
}

func isBase64Byte(c byte) bool {
	return isAlphanumeric(c) || c == '+' || c == '/' || c == '-' || c == '_'
}

// encodedRuns returns the parts of a text that may be base64 or hexadecimal. Lines that a tool has wrapped are one run.
func encodedRuns(text string) (runs []span) {
	for start := 0; start < len(text); start++ {
		end, lineStart := start, start
		for end < len(text) && isBase64Byte(text[end]) {
			end++
			if end-lineStart >= minWrapped && startsLineBreak(text[end:]) {
				lineStart = len(text) - len(strings.TrimLeft(text[end:], "\r\n "))
				end = lineStart
			}
		}
		if end-start >= minRun {
			padding := len(text[end:]) - len(strings.TrimPrefix(strings.TrimPrefix(text[end:], "="), "="))
			runs = append(runs, trimmed(text, span{start, end + padding}))
		}
		start = end
	}
	return runs
}

func startsLineBreak(text string) bool {
	return strings.HasPrefix(text, "\n") || strings.HasPrefix(text, "\r\n")
}

// decodings returns each text that a run may be the encoding of. The encoded part may begin anywhere in it, as after "token/" or "0x".
func decodings(run string) (texts []string) {
	run = strings.Map(toStandardBase64, strings.TrimRight(run, "="))
	for skip := 0; skip < 4 && len(run)-skip >= minRun; skip++ {
		part := run[skip:]
		if len(part)%4 == 1 {
			part = part[:len(part)-1]
		}
		data, _ := base64.RawStdEncoding.DecodeString(part) // It has only the alphabet, and a length that is possible.
		texts = append(texts, string(data))
	}
	isNotHex := func(c rune) bool { return !strings.ContainsRune(hexDigits, c) }
	for part := range strings.FieldsFuncSeq(run, isNotHex) {
		for skip := 0; skip < 2 && len(part)-skip >= 2*minLength; skip++ {
			data, _ := hex.DecodeString(part[skip:]) // It decodes all but an odd last digit.
			texts = append(texts, string(data))
		}
	}
	return texts
}

// toStandardBase64 maps the alphabet for URLs to the standard one, and drops the white space between wrapped lines.
func toStandardBase64(c rune) rune {
	switch c {
	case '-':
		return '+'
	case '_':
		return '/'
	case ' ', '\r', '\n':
		return -1
	}
	return c
}
