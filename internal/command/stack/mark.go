package stack

import (
	"fmt"
	"regexp"
	"strings"

	"dunnage.dev/dunnage/internal/release/record"
)

// mark is what a release's record says of its stack. It is stored as ID[~RUNBY][@NAMESPACE].
type mark struct {
	id string
	// runBy is anyone once a second stack or file has run the release, and stays so, which spares later runs a write.
	// Until then it is empty for a stack with a name, and the fingerprint of the file's Place for one without.
	runBy string
	// namespace is set for a release that takes its namespace from the command.
	namespace string
}

const anyone = "any"

var (
	markWithRunBy = regexp.MustCompile(`^(.+)~(` + anyone + `|[0-9a-f]{16})$`)
	unnamedSuffix = regexp.MustCompile(`#[0-9a-f]{8}$`)
)

// fingerprint keeps the user's paths out of the record.
func fingerprint(place string) string {
	if place == "" {
		return anyone
	}
	return fmt.Sprintf("%.16s", record.Sum([]byte(place)))
}

func parseMark(text, releaseNamespace string) (m mark) {
	id, hasNamespace := strings.CutSuffix(text, "@"+releaseNamespace)
	if hasNamespace {
		m.namespace = releaseNamespace
	}
	m.id = id
	if match := markWithRunBy.FindStringSubmatch(id); match != nil {
		m.id, m.runBy = match[1], match[2]
	}
	return m
}

func (m mark) isNamed() bool { return !unnamedSuffix.MatchString(m.id) }

func (m mark) String() string {
	text := m.id
	if m.runBy != "" {
		text += "~" + m.runBy
	}
	if m.namespace != "" {
		text += "@" + m.namespace
	}
	return text
}
