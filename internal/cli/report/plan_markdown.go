package report

import (
	"fmt"
	"strings"

	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// Markdown returns the plan as a comment for a pull request. All text that comes from a bundle or a cluster is inside a
// code block, whose fence is longer than any run of backticks in it.
func (d Plan) Markdown() string {
	return planMarkdown(d, closing(d.Plan, entriesOf(d.Plan)), d.Findings)
}

// planMarkdown puts a verdict above the text of a plan. The verdict has no text from a bundle or a cluster.
func planMarkdown(d Document, verdict string, findings plan.Findings) string {
	text := cutMiddle(Text(d, Style{}), markdownLimit)
	fence := ticks(text, 3)
	if n := Errors(findings); n > 0 {
		verdict = "Refused, with " + tally.Of(n, "error") + "."
	}
	return "### Dunnage plan\n\n**" + verdict + "**\n\n" + fence + "diff\n" + text + fence + "\n"
}

// cutMiddle keeps the first and the last lines of a long text. The last lines matter because a plan ends with its
// findings.
func cutMiddle(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head := strings.LastIndexByte(text[:limit/2], '\n') + 1
	tail := len(text) - limit/2
	tail += strings.IndexByte(text[tail:], '\n') + 1
	return fmt.Sprintf("%s\n[This leaves out %s for length. The text and JSON forms have everything.]\n\n%s",
		text[:head], tally.Of(strings.Count(text[head:tail], "\n"), "line"), text[tail:])
}
