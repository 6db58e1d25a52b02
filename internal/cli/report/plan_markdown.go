package report

import (
	"fmt"
	"strings"

	"dunnage.dev/dunnage/internal/finding/tally"
)

// Markdown returns the plan as a comment for a pull request. All text that comes from a bundle or a cluster is inside a
// code block, whose fence is longer than any run of backticks in it.
func (d Plan) Markdown() string {
	text := cutMiddle(Text(d, Style{}), markdownLimit)
	fence := ticks(text, 3)
	verdict := closing(d.Plan, entriesOf(d.Plan))
	if n := Errors(d.Findings); n > 0 {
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
