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

// markdownLimit keeps a report within the 65,536 characters of a comment on GitHub.
const markdownLimit = 60000

var backticks = regexp.MustCompile("`+")

// Markdown returns the check as a comment for a pull request, with what fails
// first. All that came from a file or a cluster stands in code, where it can
// neither mention anyone nor link anywhere.
func (d Check) Markdown() string {
	verdict := "failed"
	if d.Passed {
		verdict = "passed"
	}
	blocks := []string{fmt.Sprintf("### Dunnage check %s: %s\n", verdict, d.Tally())}
	if d.Broken {
		blocks = []string{"### Dunnage check failed\n", fenced(Text(Failure{Error: d.Error}, Style{}))}
	}
	blocks = append(blocks, markdownTable(d.fleet()), markdownTable(changeRows(d.CRDs)))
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
	return within(slices.DeleteFunc(blocks, func(block string) bool { return block == "" }))
}

func within(blocks []string) string {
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

func markdownTable(rows [][]span) string {
	var b strings.Builder
	for i, row := range rows {
		for j, cell := range row {
			text := cell.text
			if (i == 0) != (j == 0) && text != "Change" { // The names of CRDs and of contexts.
				text = strings.ReplaceAll(codeSpan(text), "|", `\|`)
			} else if cell.tone == red {
				text = "**" + text + "**"
			}
			b.WriteString("| " + text + " ")
		}
		b.WriteString("|\n")
		if i == 0 {
			b.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return b.String()
}

func foldedChanges(title string, crds []check.CRDChange) string {
	if !slices.ContainsFunc(crds, func(crd check.CRDChange) bool { return len(crd.Changes) > 0 }) {
		return ""
	}
	var p page
	p.crdChanges(crds)
	return "<details><summary>\n\n" + title + "\n\n</summary>\n\n" + fenced(p.out.String()) + "\n</details>\n"
}

// ticks returns more backticks than text has in a row, and at least so many.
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
