// Package compat holds the code to what releases have promised. A test describes the code as a Surface, and each fact in
// its package's testdata/promised.txt must be among those. docs/reference/compatibility.md has the two promises.
package compat

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const promisesFile = "testdata/promised.txt"

// Surface has the facts that are true of each subject. A fact has no white space.
// A "?" in a fact says that a field may be absent, so the same fact without the "?" satisfies it too.
type Surface map[string][]string

// Add notes facts of a subject.
func (s Surface) Add(subject string, facts ...string) {
	for _, fact := range facts {
		if !slices.Contains(s[subject], fact) {
			s[subject] = append(s[subject], fact)
		}
	}
}

// Keep fails the test for each promise that the surface breaks. It is for stored data, where nothing excuses a break.
func (s Surface) Keep(t *testing.T) {
	t.Helper()
	if broken := s.broken(t, nil); len(broken) > 0 {
		t.Fatalf("what a release stored must still open, but these facts of %s are no longer true:\n%s", promisesFile, broken)
	}
}

// KeepUnlessExplained is Keep for what programs and scripts use. It accepts a break that CHANGELOG.md explains.
func (s Surface) KeepUnlessExplained(t *testing.T) {
	t.Helper()
	changelog, err := fs.ReadFile(moduleRoot(t), "CHANGELOG.md")
	if err != nil {
		t.Fatal(err)
	}
	if broken := s.broken(t, explainedIn(string(changelog))); len(broken) > 0 {
		t.Fatalf("these facts of %s are no longer true:\n%sIf users gain by that, write an upgrade step in CHANGELOG.md, "+
			"and end it with <!-- breaks LINE --> for each line above. See docs/reference/compatibility.md.", promisesFile, broken)
	}
}

// broken returns the promised facts that are neither true nor excused. If DUNNAGE_PROMISE is set and there are none, it
// appends the surface's new facts to the file.
func (s Surface) broken(t *testing.T, excused Surface) Surface {
	t.Helper()
	text, err := os.ReadFile(promisesFile)
	if err != nil {
		t.Fatal(err)
	}
	promised := parse(string(text))
	broken := promised.without(s).without(excused)
	if len(broken) == 0 && os.Getenv("DUNNAGE_PROMISE") != "" {
		if err := os.WriteFile(promisesFile, fmt.Append(text, s.without(promised)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return broken
}

// explainedIn returns the facts that a changelog names as broken. A mark counts only in an item of a list of upgrade steps.
func explainedIn(changelog string) Surface {
	mark := regexp.MustCompile(`<!-- breaks (.+?) -->`)
	var marked strings.Builder
	var inSteps, inItem bool
	for line := range strings.Lines(changelog) {
		if strings.HasPrefix(line, "#") {
			inSteps = strings.TrimSpace(line) == "### Upgrade steps"
		}
		if !strings.HasPrefix(line, "  ") {
			inItem = strings.HasPrefix(line, "- ") && !strings.HasPrefix(line, "- <!--")
		}
		if inSteps && inItem {
			for _, match := range mark.FindAllStringSubmatch(line, -1) {
				marked.WriteString(match[1] + "\n")
			}
		}
	}
	return parse(marked.String())
}

// parse reads lines of "subject: fact fact". A subject may have several lines.
func parse(text string) Surface {
	s := Surface{}
	for line := range strings.Lines(text) {
		subject, facts, _ := strings.Cut(line, ": ")
		s.Add(subject, strings.Fields(facts)...)
	}
	return s
}

// String is the inverse of parse.
func (s Surface) String() string {
	var text strings.Builder
	for _, subject := range slices.Sorted(maps.Keys(s)) {
		text.WriteString(subject + ": " + strings.Join(s[subject], " ") + "\n")
	}
	return text.String()
}

// without returns the facts of s that other does not satisfy.
func (s Surface) without(other Surface) Surface {
	rest := Surface{}
	for subject, facts := range s {
		for _, fact := range facts {
			alwaysPresent := strings.Replace(fact, "?", "", 1)
			if !slices.Contains(other[subject], fact) && !slices.Contains(other[subject], alwaysPresent) {
				rest.Add(subject, fact)
			}
		}
	}
	return rest
}
