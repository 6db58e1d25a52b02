package fields

import (
	"bytes"
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"dunnage.dev/dunnage/internal/object/printable"
	"dunnage.dev/dunnage/internal/object/rbac"
)

// maxInline is the length up to which a list or a map is easier to read as JSON on one line.
const maxInline = 80

// Hunks returns the unified diff of two texts, without the names of files. It takes O(n log n) time.
func Hunks(before, after string) string {
	_, hunks, found := strings.Cut(string(diff.Diff("", []byte(before), "", []byte(after))), "\n@@")
	if !found {
		return ""
	}
	return "@@" + hunks
}

// ruleDiff has a line for the permissions that a role gains or loses.
func (c Change) ruleDiff(shownBefore, shownAfter any) string {
	shown, secret := gainedAndLost(shownBefore, shownAfter), gainedAndLost(c.before.value, c.after.value)
	if shown == "" && secret != "" {
		return "\\ The rules differ in what is hidden\n"
	}
	return cmp.Or(shown, "\\ The rules are spelled differently, and allow the same\n")
}

func gainedAndLost(before, after any) string {
	had, has := rbac.Parse(before), rbac.Parse(after)
	var b strings.Builder
	for _, rule := range has.Without(had).Rules() {
		b.WriteString("+" + strings.ReplaceAll(rule.String(), "\n", `\n`) + "\n")
	}
	for _, rule := range had.Without(has).Rules() {
		b.WriteString("-" + strings.ReplaceAll(rule.String(), "\n", `\n`) + "\n")
	}
	return b.String()
}

// hasLines reports whether a value is best compared line by line.
func hasLines(value any, isLong bool) bool {
	switch value := value.(type) {
	case string:
		return strings.Contains(strings.TrimSuffix(value, "\n"), "\n") || isPackedJSON(value)
	case map[string]any, []any:
		return isLong
	}
	return false
}

// asTexts writes two values as lines: a tree as YAML, and packed JSON indented.
func asTexts(before, after any) (string, string) {
	a, b := asText(before), asText(after)
	// Where neither ends with a line break, the diff need not remark on it.
	if !strings.HasSuffix(a, "\n") && !strings.HasSuffix(b, "\n") {
		return terminated(a), terminated(b)
	}
	return a, b
}

func terminated(text string) string {
	if text == "" {
		return ""
	}
	return text + "\n"
}

func asText(value any) string {
	var b bytes.Buffer
	switch value := value.(type) {
	case map[string]any:
		_ = printable.Document(&b, "", value) // The value was parsed from JSON.
		return b.String()
	case []any:
		_, items, _ := strings.Cut(asText(map[string]any{"items": value}), "\n")
		return items
	case string:
		if !isPackedJSON(value) {
			return value
		}
		_ = json.Indent(&b, []byte(value), "", " ") // It is valid.
		return b.String()
	}
	return display(value)
}

// lineDiff compares the values that are shown, so no line has a secret. A line in which only a secret changes is
// still in the diff, as "-password: (hidden)" and "+password: (hidden)".
func (c Change) lineDiff(shownBefore, shownAfter any) string {
	hidesNothing := reflect.DeepEqual(shownBefore, c.before.value) && reflect.DeepEqual(shownAfter, c.after.value)
	// A dashboard often has an ID that is hidden, as it may be a checksum. Only a change to what is hidden needs the lines.
	if byPath := jsonDiff(shownBefore, shownAfter); byPath != "" {
		if hidesNothing || changedLines(byPath) == changedLines(jsonDiff(c.before.value, c.after.value)) {
			return byPath
		}
	}
	before, after := asTexts(shownBefore, shownAfter)
	if hidesNothing {
		return withoutIdleHeader(Hunks(before, after), before, after)
	}
	realBefore, realAfter := asTexts(c.before.value, c.after.value)
	linesMatch := func(shown, secret string) bool { return strings.Count(shown, "\n") == strings.Count(secret, "\n") }
	if linesMatch(before, realBefore) && linesMatch(after, realAfter) {
		numbers := map[string]int{}
		hunks := Hunks(numbered(before, realBefore, numbers), numbered(after, realAfter, numbers))
		return withoutIdleHeader(withoutNumbers(hunks), before, after)
	}
	// A secret of several lines, such as a private key, has become one.
	hunks := Hunks(before, after)
	if before != "" && after != "" && changedLines(Hunks(realBefore, realAfter)) > changedLines(hunks) {
		hunks += "\\ Hidden lines differ too\n"
	}
	return withoutIdleHeader(hunks, before, after)
}

// numbered starts each line that is shown with a number that identifies the real line.
func numbered(shown, secret string, numbers map[string]int) string {
	var b strings.Builder
	secretLines := strings.Split(secret, "\n")
	for i, line := range slices.Collect(strings.Lines(shown)) {
		if numbers[secretLines[i]] == 0 {
			numbers[secretLines[i]] = len(numbers) + 1
		}
		b.WriteString(strconv.Itoa(numbers[secretLines[i]]) + ":" + line)
	}
	return b.String()
}

func withoutNumbers(hunks string) string {
	var b strings.Builder
	for line := range strings.Lines(hunks) {
		if strings.ContainsAny(line[:1], "+- ") {
			_, text, _ := strings.Cut(line, ":")
			line = line[:1] + text
		}
		b.WriteString(line)
	}
	return b.String()
}

func changedLines(lines string) int {
	return strings.Count("\n"+lines, "\n+") + strings.Count("\n"+lines, "\n-")
}

// withoutIdleHeader drops the line numbers from the diff of a value that is added or removed whole.
func withoutIdleHeader(hunks, before, after string) string {
	if before == "" || after == "" {
		_, hunks, _ = strings.Cut(hunks, "\n")
	}
	return hunks
}
