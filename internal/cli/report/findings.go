package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// Failure is the report of a command that has no result, or the part of a result that says what went wrong.
type Failure struct {
	Findings plan.Findings `json:"findings,omitempty"`
	Error    string        `json:"error,omitempty"`
}

func (f Failure) print(p *page) {
	p.findings(f.Findings)
	p.gap()
	for i, line := range lines(f.Error) {
		if i == 0 {
			p.prose(indent, red.strong().of("error:"), plain.of(" "+line))
		} else {
			p.prose(indent, plain.of(indent+line))
		}
	}
}

// findings writes the errors last, and those of one file together.
func (p *page) findings(findings plan.Findings) {
	groups := foldFindings(findings)
	slices.SortStableFunc(groups, func(a, b []plan.Finding) int {
		return cmp.Or(
			tally.BySeverity(a[0], b[0]),
			cmp.Compare(a[0].Origin.File, b[0].Origin.File),
			cmp.Compare(a[0].Origin.Line, b[0].Origin.Line),
		)
	})
	for _, group := range groups {
		if group[0].Severity == plan.Error || group[0].Severity == plan.Accepted {
			p.part(refusing)
		} else {
			p.part(warning)
		}
		p.gap()
		if len(group) == 1 {
			p.finding(group[0])
		} else {
			p.folded(group)
		}
	}
}

func (p *page) finding(f plan.Finding) {
	head := []span{label(f), plain.of(" ")}
	if f.Origin.File != "" {
		head = append(head, plain.of(f.Origin.String()+": "))
	}
	if f.Ref != (bundle.Ref{}) {
		head = append(head, bold.of(name(f.Ref)), plain.of(": "))
	}
	summary, rest, _ := strings.Cut(f.Summary, "\n")
	p.prose(indent, append(head, plain.of(summary))...)
	p.block(indent, plain, rest)
	for _, detail := range f.Details {
		p.block(indent, plain, detail)
	}
	p.block(indent, plain, otherAffected(f))
	p.block(indent, cyan, f.Hint)
}

func label(f plan.Finding) span {
	t := yellow
	switch f.Severity {
	case plan.Error:
		t = red
	case plan.Unchecked:
		t = plain
	}
	return t.strong().of(fmt.Sprintf("%s[%s]", f.Severity, f.Code))
}

// name is Ref.String for a reference that may lack its kind or its name.
func name(ref bundle.Ref) string { return strings.Trim(ref.String(), " /") }

// otherAffected names the affected objects that the finding's details have not named already.
func otherAffected(f plan.Finding) string {
	var names []string
	for _, ref := range f.Affected {
		if !slices.Contains(f.Detailed, ref) {
			names = append(names, Safe(name(ref)))
		}
	}
	return strings.Join(names, ", ")
}

// Errors returns how many of the findings refuse a run.
func Errors(findings plan.Findings) int {
	n := 0
	for _, f := range findings {
		if f.Severity == plan.Error {
			n++
		}
	}
	return n
}
