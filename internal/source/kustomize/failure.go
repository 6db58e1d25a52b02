package kustomize

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
)

var (
	// Kustomize tries each base as a file first, and reports that it is none.
	afterSteps = regexp.MustCompile(`accumulating resources: ` +
		`accumulation err='accumulating resources from '[^']*': '[^']*' must resolve to a file': `)

	// Kustomize's messages quote literals, patches and fields, any of which may be a Secret's.
	quotedConfig   = regexp.MustCompile("(?s) with config: `(?:\n(?:path: |paths:\n- )([\\w./-]+)\n`|.*\n`)")
	quotedLiterals = regexp.MustCompile(`(?s)literal sources \[.*`)
	quotedPatch    = regexp.MustCompile(`\[patch: "(?:[^"\\]|\\.)*"\]`)
	quotedLine     = regexp.MustCompile(`(?s)line \[[\d ]*\] has invalid utf8.*`)
	pathLead       = regexp.MustCompile(`(?:accumulating resources from|evalsymlink failure on) '[^']*$`)
	quotedRest     = regexp.MustCompile(`(?s)(?:: node contents:|(is out of bounds) for value ).*`)
)

// failure turns kustomize's error into a refusal, with the user's names for files and without the steps that precede the cause.
func (f *files) failure(err error) error {
	message := f.withoutValues(err.Error())
	for disk, p := range f.remote {
		message = strings.NewReplacer(disk, p.Name, p.Disk, p.Name).Replace(message)
	}
	message = strings.ReplaceAll(message, f.top.Disk, f.top.Name)
	if here, err := os.Getwd(); err == nil && filepath.Dir(here) != here {
		message = strings.ReplaceAll(message, here+string(filepath.Separator), "")
	}
	message = afterSteps.ReplaceAllString(message, "")
	return refusal.Explained(code.RenderFailed, f.top.Name, "does not build", message, "Correct the kustomization.")
}

func (f *files) withoutValues(message string) string {
	message = strings.ReplaceAll(quotedConfig.ReplaceAllString(message, " for $1"), " for :", ":")
	message = quotedLiterals.ReplaceAllString(message, "a generator has a literal that is not a key with a value")
	message = quotedPatch.ReplaceAllString(message, "an inline patch")
	message = quotedLine.ReplaceAllString(message, "a line is not UTF-8 text")
	for _, text := range f.inline {
		// Kustomize tries an entry that it cannot read as a path.
		for _, form := range []string{text, filepath.Clean(text)} {
			if before, _, quoted := strings.Cut(message, form); quoted && text != "" {
				message = pathLead.ReplaceAllString(before, "") + "an inline entry lacks its kind or name, or is not valid"
			}
		}
	}
	return quotedRest.ReplaceAllString(message, "$1")
}
