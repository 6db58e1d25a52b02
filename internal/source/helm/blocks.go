package helm

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	enterBlockFunc = "dunnageEnterBlock"
	enterItemFunc  = "dunnageEnterItem"
	leaveBlockFunc = "dunnageLeaveBlock"
)

var (
	keyword     = regexp.MustCompile(`^\w+`)
	keyVariable = regexp.MustCompile(`^range\s*(\$[\pL\pN_]*)\s*,`)
)

// markBlocks puts marks at both ends of each branch of an if, a with and a range in a template that parses.
// They tell a random call which item of a loop it is made for, even in a helper that the loop includes.
// The marks go between the action's own trim markers, so the output stays the same. No line moves.
func markBlocks(file, text string) []byte {
	marked := make([]byte, 0, len(text))
	var open []string // The keyword of each block that has not ended.
	done := 0
	quotedFile := strings.TrimSuffix(strconv.Quote(file+":"), `"`)
	for start, end := range actions(text) {
		var before, after string
		before, after, open = marksFor(text[start:end], quotedFile+strconv.Itoa(start)+`"`, open)
		for _, part := range []string{text[done:start], before, text[start:end], after} {
			marked = append(marked, part...)
		}
		done = end
	}
	return append(marked, text[done:]...)
}

// actions yields where the text of each action starts and ends, without its delimiters and trim markers.
// The parser's tree would not do: it has no place for an else or an end.
func actions(text string) iter.Seq2[int, int] {
	const space = " \t\r\n"
	return func(yield func(start, end int) bool) {
		for at := 0; strings.Contains(text[at:], "{{"); {
			start := at + strings.Index(text[at:], "{{") + len("{{")
			at = closingDelimiter(text, start)
			inner := text[start:at]
			if len(inner) > 1 && inner[0] == '-' && strings.ContainsAny(inner[1:2], space) {
				inner = inner[1:]
			}
			inner = strings.TrimLeft(inner, space)
			start = at - len(inner)
			if rest, hasDash := strings.CutSuffix(inner, "-"); hasDash {
				inner = strings.TrimRight(rest, space)
			}
			if !yield(start, start+len(inner)) {
				return
			}
		}
	}
}

// closingDelimiter returns the place of the next "}}" that is in no comment and no quoted text.
func closingDelimiter(text string, at int) int {
	for at < len(text) && !strings.HasPrefix(text[at:], "}}") {
		if strings.HasPrefix(text[at:], "/*") {
			at += len("/*") + strings.Index(text[at+len("/*"):], "*/") + len("*/")
			continue
		}
		quoted := ""
		if strings.IndexByte("\"'`", text[at]) >= 0 {
			quoted, _ = strconv.QuotedPrefix(text[at:]) // The template parses, so the quote is closed.
		}
		at += max(1, len(quoted))
	}
	return at
}

// marksFor returns what to put before and after the text of an action, and the blocks that are open after it.
func marksFor(text, id string, open []string) (before, after string, _ []string) {
	leave := func(blocks int) string { return fmt.Sprintf("%s %d}}{{", leaveBlockFunc, blocks) }
	enter := "}}{{" + enterBlockFunc + " " + id
	last := len(open) - 1
	switch word := keyword.FindString(text); word {
	case "define", "block":
		return "", "", append(open, "define")
	case "if", "with":
		return "", enter, append(open, word)
	case "range":
		key := "0"
		if declared := keyVariable.FindStringSubmatch(text); declared != nil {
			key = declared[1]
		}
		return "", fmt.Sprintf("}}{{%s %s %s .", enterItemFunc, id, key), append(open, word)
	case "else":
		return leave(1), enter, append(open[:last], word)
	case "end":
		if open[last] == "define" {
			return "", "", open[:last]
		}
		return leave(1), "", open[:last]
	case "break", "continue":
		for i, block := range slices.Backward(open) {
			if block == "range" {
				return leave(len(open) - i), "", open
			}
		}
	}
	return "", "", open
}

// block is a branch of a template that is being executed.
type block struct {
	id string
	// In a loop, key and item are the index or the map's key, and the element.
	isLoop    bool
	key, item any
}

// name returns what tells a loop's item from the others. sure is false for an item that is a map without a name.
func (b block) name() (_ any, sure bool) {
	if key, ok := b.key.(string); ok {
		return key, true
	}
	switch item := b.item.(type) {
	case map[string]any:
		if name, ok := item["name"].(string); ok {
			return name, true
		}
	case string, int, int64, float64:
		return item, true
	}
	return b.item, false
}
