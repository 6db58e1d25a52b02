package redact

import (
	"strings"
)

// openKey is a key of a YAML text whose value is on the lines below it.
type openKey struct {
	column int
	at     Place
}

// findNested finds the values in YAML that a key on an earlier line marks, such as the items below "tokens:".
// It goes by indentation alone, since a template or a part of a file cannot be parsed.
func findNested(text string, kind textKind) (spans []span) {
	if !strings.Contains(text, ":\n") && !strings.Contains(text, ":\r\n") {
		return nil
	}
	// The other keys of a map are not known here, so each map is taken to have a name, as a reference to a Secret does.
	siblings := map[string]any{"name": ""}
	open, end := []openKey{{column: -1}}, 0
	for line := range strings.Lines(text) {
		start := end
		end += len(line)
		content := trimmed(text, span{start, end})
		if content.start == content.end || strings.IndexByte("#{}[]", text[content.start]) >= 0 {
			continue
		}
		isItem := strings.HasPrefix(text[content.start:content.end], "- ")
		if isItem {
			content = trimmed(text, span{content.start + len("- "), content.end})
		}
		for open[len(open)-1].column >= content.start-start {
			open = open[:len(open)-1]
		}
		if isItem {
			open[len(open)-1].at.isItem = true
		}
		at := open[len(open)-1].at
		key, value := splitKey(text, content)
		if key != "" {
			at = at.Field(siblings, key)
		}
		scalar := text[value.start:value.end]
		readOnItsLine := key != "" && markingOf(key) != unmarked
		mayBeProse := kind == asMessage && strings.Contains(scalar, " ")
		switch {
		case key != "" && strings.Trim(scalar, "|>+-") == "":
			open = append(open, openKey{content.start - start, at})
		case !readOnItsLine && !mayBeProse && kind.counts(at.marking(), scalar):
			spans = append(spans, value)
		}
	}
	return spans
}

// splitKey reads a line that is "key: value", "key:" or only a value. The value has no quotes and no comment.
func splitKey(text string, line span) (key string, value span) {
	name, rest, hasColon := strings.Cut(text[line.start:line.end], ":")
	endsKey := rest == "" || rest[0] == ' '
	if hasColon && endsKey {
		key, line = strings.Trim(name, `"'`), trimmed(text, span{line.end - len(rest), line.end})
	}
	scalar := text[line.start:line.end]
	switch {
	case strings.Contains(key, " "): // It is a sentence.
		return "", span{}
	case scalar == "", scalar[0] == '#':
		return key, span{}
	case scalar[0] == '"', scalar[0] == '\'':
		return key, span{line.start + 1, line.start + closingQuote(scalar)}
	case scalar[0] == '{', scalar[0] == '[':
		return key, span{}
	}
	scalar, _, _ = strings.Cut(scalar, " #")
	return key, trimmed(text, span{line.start, line.start + len(scalar)})
}
