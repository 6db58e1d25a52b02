package report

import (
	"regexp"
	"strings"
)

// Markdown returns the plan for a pull request. All that comes from a bundle or a
// cluster stands in a code block, whose fence is longer than any that it holds.
func (d Plan) Markdown() string {
	text := Text(d, Style{})
	fence := "```"
	for _, run := range regexp.MustCompile("`{3,}").FindAllString(text, -1) {
		fence = strings.Repeat("`", max(len(fence), len(run)+1))
	}
	verdict := closing(d.Plan, entriesOf(d.Plan))
	if n := Errors(d.Findings); n > 0 {
		verdict = "Refused, with " + Count(n, "error") + "."
	}
	return "### Dunnage plan\n\n**" + verdict + "**\n\n" + fence + "diff\n" + text + fence + "\n"
}
