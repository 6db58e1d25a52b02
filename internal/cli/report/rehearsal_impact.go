package report

import (
	"fmt"
	"strconv"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/tally"
)

// operatorImpact counts what the new operator did. The findings of the upgrade have the objects and the fields.
type operatorImpact verdict.Impact

func (d operatorImpact) print(p *page) {
	lossy := map[bundle.Ref]bool{}
	for _, loss := range d.Lost {
		lossy[loss.Ref] = true
	}
	row := func(count int, t tone, label string) []span {
		if count == 0 {
			t = faint
		}
		return []span{t.of(label), t.of(strconv.Itoa(count))}
	}
	p.gap()
	p.line(bold.of("The new operator's impact:"))
	p.table(indent, [][]span{
		row(len(d.Restarts), yellow, "workloads that would restart"),
		row(len(d.Deleted), yellow, "objects deleted"),
		row(len(d.Rejected), red, "custom resources rejected"),
		row(len(d.NoLongerReady), red, "objects no longer ready"),
		row(len(lossy), red, "objects that lose values in conversion"),
	})
	p.prose(indent, faint.of(indent+"Not shown: what it does only after it reaches a simulated workload, or anything outside the sandbox."))
}

// Markdown returns the rehearsal as a comment for a pull request. All text that comes from a bundle or a cluster is
// inside a code block.
func (d Rehearsal) Markdown() string {
	text := Text(d, Style{})
	if d.Error != "" {
		text += "\n" + Text(Failure{Error: d.Error}, Style{})
	}
	return "### Dunnage rehearsal: " + string(d.Verdict) + "\n\n" + fenced(cutMiddle(text, markdownLimit))
}

// cutMiddle keeps the first and the last lines of a long text. The last lines matter because a report ends with its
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
