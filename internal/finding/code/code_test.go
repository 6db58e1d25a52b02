package code_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// declared reads the codes from the source, since a program cannot list a package's constants.
func declared(t *testing.T) map[string]bool {
	t.Helper()
	paths, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	codes := map[string]bool{}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		for _, match := range regexp.MustCompile(`=\s*(?:plan\.Code\()?"(.*?)"`).FindAllStringSubmatch(read(t, path), -1) {
			if codes[match[1]] {
				t.Errorf("two constants have the code %s", match[1])
			}
			codes[match[1]] = true
		}
	}
	return codes
}

func TestTheManualHasEachCodeAndNoOther(t *testing.T) {
	codes, listed := declared(t), map[string]bool{}
	severities := regexp.MustCompile(`^(error|warning|accepted|unchecked)(, (error|warning|accepted|unchecked))*$`)
	for _, row := range regexp.MustCompile("(?m)^\\| `([^`]*)` \\| (.*) \\|\r?$").FindAllStringSubmatch(read(t, "../../../docs/reference/findings.md"), -1) {
		switch name, cells := row[1], strings.Split(row[2], " | "); {
		case !codes[name]:
			t.Errorf("docs/reference/findings.md names %s, which is no code", name)
		case listed[name]:
			t.Errorf("docs/reference/findings.md has two rows for %s", name)
		case len(cells) != 3 || !severities.MatchString(cells[0]) || cells[1] == "" || cells[2] == "":
			t.Errorf("the row of %s in docs/reference/findings.md needs its severities, a cause and a way out", name)
		}
		listed[row[1]] = true
	}
	for name := range codes {
		if !listed[name] {
			t.Errorf("docs/reference/findings.md has no row for %s", name)
		}
	}
	if len(codes) == 0 {
		t.Error("found no code")
	}
}
