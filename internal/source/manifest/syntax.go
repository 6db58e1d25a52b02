package manifest

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	yaml3 "go.yaml.in/yaml/v3"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

const (
	syntaxHint   = "Correct the syntax at or before this line."
	templateHint = "Render the file first. If it belongs to a Helm chart, name the chart's folder."

	// The parsers have limits of their own, and no typed error for them.
	parserDepthLimit = "exceeded max depth"
	parserAliasLimit = "yaml: document contains excessive aliasing"
)

var (
	// The parser's messages that have a line number are fixed texts. Its other
	// messages may quote the input, which may be a secret, and so are never shown.
	fixedMessage = regexp.MustCompile(`^yaml: line (\d+): (.*)`)
	// A Go template action or a Jinja statement where YAML expects a key, an item or a value.
	templateAction = regexp.MustCompile(`^\s*(-\s+)*([^\s#][^#]*:\s+\[?)?(\{\{|\{%)`)
)

// reportSyntax reports an error of unmarshalYAML.
func (d *document) reportSyntax(err error) {
	cause := `an alias, a tag, a key or a character is not allowed here; text that starts with "*" or "!" needs quotes`
	if match := fixedMessage.FindStringSubmatch(err.Error()); match != nil {
		cause = match[2]
	}
	switch {
	case err.Error() == parserAliasLimit:
		d.reportAliases()
		return
	case strings.HasPrefix(cause, parserDepthLimit):
		d.reportLimit(tooDeep())
		return
	case errors.Is(err, errTrailing):
		cause = errTrailing.Error()
	}

	lines := slices.Collect(bytes.Lines(d.text))
	at := failingLine(lines, err)
	// The parser may fail only on the line after a template action.
	for _, i := range []int{at, max(0, at-1)} {
		if templateAction.Match(lines[i]) {
			d.report(d.start+i, plan.Finding{
				Code: code.UnrenderedTemplate, Summary: "contains a template that was not rendered", Hint: templateHint,
			})
			return
		}
	}
	hint := syntaxHint
	if bytes.HasPrefix(bytes.TrimLeft(lines[at], " "), []byte("\t")) {
		hint = "Indent with spaces: YAML allows no tab there."
	}
	d.report(d.start+at, plan.Finding{Code: code.InvalidSyntax, Summary: "is not valid YAML: " + cause, Hint: hint})
}

// failingLine returns the index of the first line up to which the document already fails with the same error.
// The parser's own line numbers are off by one for some errors, and missing for others.
func failingLine(lines [][]byte, failure error) int {
	failsAlike := func(text []byte) bool {
		_, err := unmarshalYAML(text, false)
		return err != nil && err.Error() == failure.Error()
	}
	at := sort.Search(len(lines)-1, func(i int) bool { return failsAlike(bytes.Join(lines[:i+1], nil)) })
	if failsAlike(append(bytes.Join(lines[:at+1], nil), '\n')) {
		return at
	}
	// The error moves with the end of the text, so something was left open, such as a quote.
	return openingLine(lines[:at+1])
}

// openingLine returns the index of the line that starts what is still open after the last line.
// It asks version 3 of the parser, which reports where a token starts and not where it fails.
func openingLine(lines [][]byte) int {
	last := len(lines) - 1
	err := yaml3.NewDecoder(padded(bytes.Join(lines, nil))).Decode(new(yaml3.Node))
	if err == nil {
		return last
	}
	match := fixedMessage.FindStringSubmatch(err.Error())
	if match == nil {
		return last
	}
	number, _ := strconv.Atoi(match[1])
	at := max(0, min(number-1, len(lines)))
	// For some errors the number is one too high. The lines before it are then broken already.
	if _, err := unmarshalYAML(bytes.Join(lines[:at], nil), false); err != nil && !errors.Is(err, io.EOF) {
		at--
	}
	return max(0, min(at, last))
}
