// Package compat lets a test hold a package to what releases have promised:
// whatever is in its testdata/promised.txt must still be true, and anything may
// be added. docs/compatibility.md says how the files are kept.
package compat

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

const file = "testdata/promised.txt"

// Surface has the facts that hold of each subject. A fact has no white space.
// One with a "?" says that something may be absent, and is kept by the same without it.
type Surface map[string][]string

// Add notes facts of a subject.
func (s Surface) Add(subject string, facts ...string) {
	for _, fact := range facts {
		if !slices.Contains(s[subject], fact) {
			s[subject] = append(s[subject], fact)
		}
	}
}

// Keep fails the test for each promise that the surface breaks. If DUNNAGE_PROMISE
// is set, it appends what is new to the file. It never takes a promise out.
func (s Surface) Keep(t *testing.T) {
	t.Helper()
	adding := os.Getenv("DUNNAGE_PROMISE") != ""
	text, err := os.ReadFile(file)
	if err != nil && (!adding || !errors.Is(err, fs.ErrNotExist)) {
		t.Fatal(err)
	}
	promised := parse(string(text))
	if broken := promised.beyond(s); broken != "" {
		t.Fatalf("%s promises what no longer holds; see docs/compatibility.md:\n%s", file, broken)
	}
	if adding {
		if err := errors.Join(os.MkdirAll("testdata", 0o755), os.WriteFile(file, append(text, s.beyond(promised)...), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

// parse reads lines of "subject: fact fact". A subject may have several.
func parse(text string) Surface {
	s := Surface{}
	for line := range strings.Lines(text) {
		subject, facts, _ := strings.Cut(line, ": ")
		s.Add(subject, strings.Fields(facts)...)
	}
	return s
}

// beyond returns the lines of what s says and other does not.
func (s Surface) beyond(other Surface) (lines string) {
	for _, subject := range slices.Sorted(maps.Keys(s)) {
		facts := slices.DeleteFunc(slices.Clone(s[subject]), func(fact string) bool {
			return slices.Contains(other[subject], fact) || slices.Contains(other[subject], strings.Replace(fact, "?", "", 1))
		})
		if len(facts) > 0 {
			lines += subject + ": " + strings.Join(facts, " ") + "\n"
		}
	}
	return lines
}
