package manifest

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	yaml3 "go.yaml.in/yaml/v3"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

const templateHint = "Render the file first. If it belongs to a Helm chart, name the chart's folder."

var (
	// The parser's messages that have a line are fixed texts. The others may
	// quote the input, which may be a secret, and so are never passed on.
	linedError    = regexp.MustCompile(`^yaml: line (\d+): (.*)`)
	unknownAnchor = regexp.MustCompile(`^yaml: unknown anchor '(.*)' referenced`)
	// For these the parser counts lines from zero.
	zeroBased = regexp.MustCompile(`^(did not find expected (key|node content|<document start>|'-' indicator|',' or '.')|found undefined tag handle)$`)
	// These are noticed further down than their cause, which the newer parser names.
	noticedLate = regexp.MustCompile(`^(could not find expected ':'|found unexpected end of stream)$`)
	// An action or a Jinja statement where YAML expects a key, an item or a value.
	templateAction = regexp.MustCompile(`^\s*(-\s+)*([^\s#][^#]*:\s+\[?)?(\{\{|\{%)`)
)

// reportSyntax reports why the document does not parse.
func (d *document) reportSyntax(err error) {
	message := err.Error()
	switch {
	case strings.Contains(message, "excessive aliasing"):
		d.reportAliases()
		return
	case linedError.MatchString(message) && strings.Contains(message, "exceeded max depth"):
		d.reportLimit(tooDeep())
		return
	}
	line, cause := d.explain(message)
	if errors.Is(err, errTrailing) && strings.HasSuffix(cause, "<document start>") {
		cause = `text follows the end of the document; check the indentation, or put "---" before it`
	}
	lines := bytes.Split(bytes.TrimSuffix(d.text, []byte("\n")), []byte("\n"))
	line = max(1, min(line, len(lines)))
	// The parser may stumble only on the line after an action.
	for at := line; at >= max(1, line-1); at-- {
		if templateAction.Match(lines[at-1]) {
			d.report(d.start+at-1, plan.Finding{Code: code.UnrenderedTemplate, Summary: "holds a template that was not rendered", Hint: templateHint})
			return
		}
	}
	hint := syntaxHint(lines[max(0, line-2)], lines[line-1])
	d.report(d.start+line-1, plan.Finding{Code: code.InvalidSyntax, Summary: "is not valid YAML: " + cause, Hint: hint})
}

// syntaxHint names what the eye misses on a line, or on the one before it.
func syntaxHint(before, line []byte) string {
	switch indent := len(line) - len(bytes.TrimLeft(line, " \t")); {
	case bytes.ContainsRune(line[:indent], '\t'):
		return "Indent with spaces: YAML allows no tab there."
	case bytes.HasPrefix(line, []byte("```")):
		return "Remove the Markdown fence."
	case bytes.Contains(line, []byte(noBreakSpace)), bytes.Contains(before, []byte(noBreakSpace)):
		return noBreakHint
	}
	return "Correct the syntax at or just before this line."
}

// explain returns the line, within the document, and the cause of a parser's message.
func (d *document) explain(message string) (line int, cause string) {
	if m := linedError.FindStringSubmatch(message); m != nil {
		cause = m[2]
		if noticedLate.MatchString(cause) {
			if err := yaml3.NewDecoder(padded(d.text)).Decode(new(yaml3.Node)); err != nil && linedError.MatchString(err.Error()) {
				m = linedError.FindStringSubmatch(err.Error())
			}
		}
		line, _ = strconv.Atoi(m[1])
		if !zeroBased.MatchString(cause) {
			line-- // The padding.
		}
		return line, cause
	}
	if m := unknownAnchor.FindStringSubmatch(message); m != nil {
		return lineAt(d.text, bytes.Index(d.text, []byte("*"+m[1]))), `an alias names no anchor of this document; text that starts with "*" needs quotes`
	}
	switch {
	case strings.HasPrefix(message, "yaml: control characters"):
		at := bytes.IndexFunc(d.text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
		return lineAt(d.text, at), "control characters are not allowed"
	case strings.HasPrefix(message, "yaml: invalid map key"):
		return firstLine(d.tree(), hasCompoundKey), "a key is a map or a list"
	case strings.HasPrefix(message, "yaml: map merge"):
		return lineAt(d.text, bytes.Index(d.text, []byte("<<"))), `"<<" needs a map or a list of maps`
	case strings.HasPrefix(message, "yaml: anchor"):
		return firstLine(d.tree(), isAlias), "an anchor holds an alias of itself"
	case strings.HasPrefix(message, "yaml: cannot decode"), strings.HasPrefix(message, "yaml: !!binary"):
		return firstLine(d.tree(), isTagged), "a value does not fit its tag"
	}
	return 1, "the document cannot be read"
}

// firstLine returns the line of the first node below root that matches, or zero.
func firstLine(root *yaml3.Node, match func(*yaml3.Node) bool) int {
	if root == nil {
		return 0
	}
	if match(root) {
		return root.Line
	}
	for _, child := range root.Content {
		if line := firstLine(child, match); line != 0 {
			return line
		}
	}
	return 0
}

func hasCompoundKey(node *yaml3.Node) bool {
	for i := 0; node.Kind == yaml3.MappingNode && i < len(node.Content); i += 2 {
		if len(node.Content[i].Content) > 0 {
			return true
		}
	}
	return false
}

func isAlias(node *yaml3.Node) bool  { return node.Kind == yaml3.AliasNode }
func isTagged(node *yaml3.Node) bool { return node.Style&yaml3.TaggedStyle != 0 }
