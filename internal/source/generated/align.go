package generated

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// aligned is a span of a new value, and the text that the old value has in its place.
type aligned struct {
	span
	old string
}

// align finds, for each span of a new value, the text that the old value has in its place. It leaves out a span
// for which that is ambiguous. recorded has the results of the last run.
func align(now, old string, spans []span, recorded []string) []aligned {
	if old == "" {
		return nil
	}
	spans = disjoint(spans)
	if found := alignWhole(now, old, spans); found != nil {
		return found
	}
	return alignByLabel(now, old, spans, recorded)
}

// disjoint sorts spans, and drops each that overlaps an earlier one.
func disjoint(spans []span) (kept []span) {
	end := 0
	for _, s := range slices.SortedStableFunc(slices.Values(spans), func(a, b span) int { return a.start - b.start }) {
		if s.start >= end {
			kept, end = append(kept, s), s.end
		}
	}
	return kept
}

// alignWhole is for a value in which nothing but the results differs.
func alignWhole(now, old string, spans []span) (found []aligned) {
	if len(spans) == 1 && spans[0].end-spans[0].start == len(now) {
		return []aligned{{spans[0], old}} // The old value stays even if the chart now asks for another length.
	}
	if len(now) != len(old) {
		return nil
	}
	end := 0
	for _, s := range spans {
		if now[end:s.start] != old[end:s.start] {
			return nil
		}
		found, end = append(found, aligned{s, old[s.start:s.end]}), s.end
	}
	if now[end:] != old[end:] {
		return nil
	}
	return found
}

// alignByLabel is for a URL or a configuration file in which more has changed. It pairs a span with
// a candidate in the old value if the text before both is the same, and no other has that text.
func alignByLabel(now, old string, spans []span, recorded []string) (found []aligned) {
	candidates := candidatesIn(old, now, spans, recorded)
	for _, label := range []func(before string) string{pathLabel, wordLabel} {
		spansOf, candidatesOf := map[string][]span{}, map[string][]span{}
		for _, s := range spans {
			spansOf[label(now[:s.start])] = append(spansOf[label(now[:s.start])], s)
		}
		for _, c := range candidates {
			candidatesOf[label(old[:c.start])] = append(candidatesOf[label(old[:c.start])], c)
		}
		for _, name := range slices.Sorted(maps.Keys(spansOf)) {
			if len(spansOf[name]) != 1 || len(candidatesOf[name]) != 1 {
				continue
			}
			s, c := spansOf[name][0], candidatesOf[name][0]
			found = append(found, aligned{s, old[c.start:c.end]})
			spans = slices.DeleteFunc(spans, func(other span) bool { return other.start == s.start })
			candidates = slices.DeleteFunc(candidates, func(other span) bool { return old[other.start:other.end] == old[c.start:c.end] })
		}
	}
	return found
}

// candidatesIn returns the parts of an old value that may have been generated, and that the new value lacks:
// the last run's results, and the words that are as long as a span.
func candidatesIn(old, now string, spans []span, recorded []string) (candidates []span) {
	for _, text := range recorded {
		if s, ok := findText(old, text); ok {
			candidates = append(candidates, s)
		}
	}
	for _, pattern := range []*regexp.Regexp{word, uuid, base64Run} {
		for _, at := range pattern.FindAllStringIndex(old, -1) {
			if slices.ContainsFunc(spans, func(s span) bool { return s.end-s.start == at[1]-at[0] }) {
				candidates = append(candidates, span{start: at[0], end: at[1]})
			}
		}
	}
	return disjoint(slices.DeleteFunc(candidates, func(c span) bool { return strings.Contains(now, old[c.start:c.end]) }))
}

var (
	uuid     = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	lastWord = regexp.MustCompile(`[\w.-]*\W*$`)
)

// pathLabel returns the start of the last line, with the lines that it is indented under and its INI section.
func pathLabel(before string) string {
	lines := strings.Split(before, "\n")
	label := lines[len(lines)-1]
	depth := indentOf(label)
	for _, line := range slices.Backward(lines[:len(lines)-1]) {
		if strings.HasPrefix(line, "[") {
			return line + "\n" + label
		}
		if strings.TrimSpace(line) != "" && indentOf(line) < depth {
			label, depth = line+"\n"+label, indentOf(line)
		}
	}
	return label
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// wordLabel returns the last word and what follows it, such as `password":"`. It
// is for a value of one line: in a file, `password: ` under another heading is another password.
func wordLabel(before string) string {
	if strings.Contains(before, "\n") {
		return pathLabel(before)
	}
	return lastWord.FindString(before)
}
