package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/command/check"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// markdownLimit keeps a report joinWithinLimit the 65,536 characters of a comment on GitHub.
const markdownLimit = 60000

var backticks = regexp.MustCompile("`+")

// Markdown returns the check as a comment for a pull request, with the errors first. All text that came from a file or a
// cluster is set as code, so that it cannot mention a user or become a link.
func (d Check) Markdown() string {
	verdict := "failed"
	if d.Passed {
		verdict = "passed"
	}
	blocks := []string{fmt.Sprintf("### Dunnage check %s: %s\n", verdict, d.Tally())}
	if d.Broken {
		blocks = []string{"### Dunnage check failed\n", fenced(Text(Failure{Error: d.Error}, Style{}))}
	}
	blocks = append(blocks, markdownTable(d.fleet(), cellCode), markdownTable(changeRows(d.CRDs), Safe))
	var later []string
	section := func(title string, findings plan.Findings, failure string) {
		add := func(to []string, text string) []string {
			if text == "" {
				return to
			}
			return append(to, title+"\n\n"+fenced(text))
		}
		isError := func(f plan.Finding) bool { return f.Severity == plan.Error }
		errs := slices.DeleteFunc(slices.Clone(findings), func(f plan.Finding) bool { return !isError(f) })
		blocks = add(blocks, Text(Failure{Findings: errs, Error: failure}, Style{}))
		later = add(later, Text(Failure{Findings: slices.DeleteFunc(slices.Clone(findings), isError)}, Style{}))
	}
	section("**In the bundle**", d.Findings, "")
	for _, c := range d.Clusters {
		section("**On** "+codeSpan(c.title()), c.Findings, c.Error)
	}
	blocks = append(blocks, later...)
	blocks = append(blocks, foldedChanges("Changes to the CRDs", d.CRDs))
	for _, c := range d.Clusters {
		blocks = append(blocks, foldedChanges("Changes to the CRDs on "+codeSpan(c.title()), c.CRDs))
	}
	return joinWithinLimit(slices.DeleteFunc(blocks, func(block string) bool { return block == "" }))
}

// joinWithinLimit joins the blocks, and leaves out each that would take the text over markdownLimit.
func joinWithinLimit(blocks []string) string {
	var b strings.Builder
	omitted := 0
	for _, block := range blocks {
		if b.Len()+len(block) > markdownLimit {
			omitted++
		} else {
			b.WriteString(block + "\n")
		}
	}
	if omitted > 0 {
		fmt.Fprintf(&b, "This leaves out %s for length. The text and JSON forms have everything.\n", tally.Of(omitted, "section"))
	}
	return strings.TrimRight(b.String(), "\n") + "\n"
}

func changeRows(crds []check.CRDChange) [][]span {
	if len(crds) == 0 {
		return nil
	}
	rows := [][]span{heading("CRD", "Change")}
	for _, crd := range crds {
		rows = append(rows, []span{plain.of(crd.Name), effectCell(crd)})
	}
	return rows
}

// markdownTable sets a table that has a row for each CRD. columnTitle formats the headings after the first.
func markdownTable(rows [][]span, columnTitle func(string) string) string {
	if len(rows) == 0 {
		return ""
	}
	var b strings.Builder
	b.WriteString("| " + rows[0][0].text + " ")
	for _, cell := range rows[0][1:] {
		b.WriteString("| " + columnTitle(cell.text) + " ")
	}
	b.WriteString("|\n" + strings.Repeat("|---", len(rows[0])) + "|\n")
	for _, row := range rows[1:] {
		b.WriteString("| " + cellCode(row[0].text) + " ")
		for _, cell := range row[1:] {
			if cell.tone == red {
				cell.text = "**" + cell.text + "**"
			}
			b.WriteString("| " + cell.text + " ")
		}
		b.WriteString("|\n")
	}
	return b.String()
}

// cellCode sets a name as code in a table, where a bar would end the cell.
func cellCode(text string) string { return strings.ReplaceAll(codeSpan(text), "|", `\|`) }

func foldedChanges(title string, crds []check.CRDChange) string {
	if !slices.ContainsFunc(crds, func(crd check.CRDChange) bool { return len(crd.Changes) > 0 }) {
		return ""
	}
	var p page
	p.crdChanges(crds)
	return "<details><summary>\n\n" + title + "\n\n</summary>\n\n" + fenced(p.out.String()) + "\n</details>\n"
}

// ticks returns a fence for text: at least least backticks, and more than the longest run of them in text.
func ticks(text string, least int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}

func fenced(text string) string {
	fence := ticks(text, 3)
	return fence + "text\n" + text + fence + "\n"
}

func codeSpan(text string) string {
	fence := ticks(text, 1)
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + Safe(text) + fence
}
