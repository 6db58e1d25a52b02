package report

import (
	"fmt"
	"strings"

	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// importance says in which order the parts of a plan get room in a comment.
type importance int

const (
	essential importance = iota // The heading, the summary and the verdict.
	refusing                    // Errors, and accepted losses.
	dangerous
	warning
	ordinary
)

// partStart is the place in a page's text where a part begins. The part ends where the next begins.
type partStart struct {
	offset     int
	importance importance
}

func (p *page) part(i importance) { p.parts = append(p.parts, partStart{p.out.Len(), i}) }

// Markdown returns the plan as a comment for a pull request. All text that comes from a bundle or a cluster is inside a
// code block, whose fence is longer than any run of backticks in it.
func (d Plan) Markdown() string {
	return planMarkdown(d, closing(d.Plan, entriesOf(d.Plan)), d.Findings)
}

// planMarkdown puts a verdict above the text of a plan. The verdict has no text from a bundle or a cluster.
func planMarkdown(d Document, verdict string, findings plan.Findings) string {
	var p page
	p.part(essential)
	d.print(&p)
	text, note := p.within(markdownLimit)
	// A fence may be as long as the text, and two of them have to fit with it.
	if len(text)+2*len(ticks(text, 3)) > markdownLimit+markdownSpare {
		text, note = p.within(markdownLimit / 3)
	}
	fence := ticks(text, 3)
	if n := Errors(findings); n > 0 {
		verdict = "Refused, with " + tally.Of(n, "error") + "."
	}
	return "### Dunnage plan\n\n**" + verdict + "**\n\n" + note + fence + "diff\n" + text + fence + "\n"
}

const (
	// markdownSpare is a part of what lies between markdownLimit and GitHub's own limit.
	markdownSpare = 4000
	// leastPart is the room that a part needs for its first line, and for saying that the rest is left out.
	leastPart = 200
)

// within returns the page's text in at most limit bytes, and a paragraph on what it leaves out, if anything. The parts of
// each importance share the room that the more important ones have left, so a short change is never lost to a long one.
func (p *page) within(limit int) (text, note string) {
	whole := p.out.String()
	if len(whole) <= limit {
		return whole, ""
	}
	parts := make([]string, len(p.parts))
	ofImportance := map[importance][]int{}
	for i, start := range p.parts {
		end := len(whole)
		if i+1 < len(p.parts) {
			end = p.parts[i+1].offset
		}
		parts[i] = whole[start.offset:end]
		ofImportance[start.importance] = append(ofImportance[start.importance], i)
	}
	var left omissions
	room := limit
	for level := essential; level <= ordinary; level++ {
		needs := make([]int, len(ofImportance[level]))
		for n, i := range ofImportance[level] {
			needs[n] = len(parts[i])
		}
		available := room
		if level == refusing {
			available = room / 2 // Thousands of errors must not displace what the plan deletes.
		}
		for n, size := range share(available, needs, leastPart) {
			i := ofImportance[level][n]
			parts[i] = left.shorten(parts[i], size, level)
			room -= len(parts[i])
		}
	}
	return strings.Join(parts, ""), left.String()
}

// omissions counts what a comment leaves out.
type omissions struct {
	lines, shortened, dropped, important int
}

// shorten keeps as many of a part's first lines as fit, and says in place how many are left out.
func (o *omissions) shorten(part string, size int, level importance) string {
	if len(part) <= size {
		return part
	}
	const remark = indent + "[%s left out]\n"
	kept := part[:strings.LastIndexByte(part[:max(0, size-2*len(remark))], '\n')+1]
	if strings.TrimSpace(kept) == "" {
		kept = ""
	}
	lines := strings.Count(part[len(kept):], "\n")
	o.lines += lines
	if level <= dangerous {
		o.important++
	}
	if kept == "" {
		o.dropped++
		return ""
	}
	o.shortened++
	return kept + fmt.Sprintf(remark, tally.Of(lines, "line"))
}

func (o omissions) String() string {
	text := fmt.Sprintf("To fit a comment, this leaves out %s: %s marked as shortened, and %s missing.",
		tally.Of(o.lines, "line"), tally.Of(o.shortened, "part"), tally.Of(o.dropped, "part"))
	if o.important > 0 {
		text += fmt.Sprintf(" **Errors or dangerous changes are in %d of those.**", o.important)
	} else {
		text += " All errors and deletions are whole, as are the changes to access, workloads, Secrets and the CRDs that tighten."
	}
	return text + " The text and JSON forms have everything.\n\n"
}
