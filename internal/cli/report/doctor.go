package report

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/command/doctor"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// Doctor is the result of doctor. Its text leaves out Error, which is printed as a Failure.
type Doctor struct {
	Passed   bool          `json:"passed"`
	Clusters []Examination `json:"clusters"`
	Error    string        `json:"error,omitempty"`
}

// Examination is what doctor has found in one cluster.
type Examination struct {
	Cluster Cluster `json:"cluster"`
	doctor.Report
	// Error says why the cluster could not be examined.
	Error string `json:"error,omitempty"`
}

func (e Examination) title() string {
	return cmp.Or(e.Cluster.Context, e.Cluster.Server, "the cluster")
}

// asCheck returns the findings in the form that check counts and writes as SARIF. Each hint ends with the repairs. Since code
// scanning wants a file, each finding is placed at a path made of its cluster and its object.
func (d Doctor) asCheck() (c Check) {
	for _, e := range d.Clusters {
		live := LiveCheck{Cluster: e.Cluster, Error: e.Error}
		for _, f := range e.Findings {
			hints := lines(f.Hint)
			for _, repair := range f.Repairs {
				hints = append(hints, repair.Action+": "+repair.Line())
			}
			f.Hint = strings.Join(hints, "\n")
			f.Origin.File = path.Join("clusters", url.PathEscape(e.title()), f.Ref.GroupKind().String(), f.Ref.Namespace, f.Ref.Name)
			live.Findings = append(live.Findings, f.Finding)
		}
		c.Clusters = append(c.Clusters, live)
	}
	return c
}

// Tally counts the findings, as in "1 error, 2 warnings".
func (d Doctor) Tally() string { return d.asCheck().Tally() }

// SARIF writes the findings as SARIF 2.1.0.
func (d Doctor) SARIF(w io.Writer, version string) error {
	return d.asCheck().SARIF(w, version, "", "")
}

func (d Doctor) print(p *page) {
	for _, e := range d.Clusters {
		p.gap()
		if e.Error != "" {
			p.prose(indent, plain.of("On "), bold.of(e.title()))
			Failure{Error: e.Error}.print(p)
			continue
		}
		examined := fmt.Sprintf(": %s, %s", tally.Of(e.CRDs, "CRD"), tally.Of(e.Objects, "object"))
		p.prose(indent, plain.of("On "), bold.of(e.Cluster.String()), plain.of(examined))
		for _, f := range e.Findings {
			p.gap()
			diagnosis(f).print(p)
		}
	}
	p.gap()
	if d.Passed {
		p.prose("", green.strong().of("Doctor found "+d.verdict()+"."))
	}
}

func (d Doctor) verdict() string {
	if !slices.ContainsFunc(d.Clusters, func(e Examination) bool { return e.Error != "" || len(e.Findings) > 0 }) {
		return "nothing wrong"
	}
	if d.Passed {
		return "no errors: " + d.Tally()
	}
	return d.Tally()
}

// diagnosis is one finding with its repairs.
type diagnosis doctor.Finding

func (f diagnosis) print(p *page) {
	p.finding(f.Finding)
	for i, repair := range f.Repairs {
		if i > 0 {
			p.line(faint.of(indent + "or"))
		}
		p.block(indent, cyan, repair.Action+":")
		p.line(plain.of(indent+"  "), bold.of(repair.Line())) // A command is never wrapped, so that it can be copied.
	}
}

// Markdown returns the findings as a comment or an issue, with the errors of all clusters first. All text that came from a
// cluster is set as code.
func (d Doctor) Markdown() string {
	blocks := []string{"### Dunnage doctor found " + d.verdict() + "\n"}
	for _, e := range d.Clusters {
		if e.Error != "" {
			blocks = append(blocks, "**Not examined:** "+codeSpan(e.title())+"\n\n"+fenced(Text(Failure{Error: e.Error}, Style{})))
		}
	}
	for _, severity := range []plan.Severity{plan.Error, plan.Warning, plan.Unchecked} {
		for _, e := range d.Clusters {
			for _, f := range e.Findings {
				if f.Severity == severity {
					blocks = append(blocks, "**On** "+codeSpan(e.title())+"\n\n"+fenced(Text(diagnosis(f), Style{})))
				}
			}
		}
	}
	return joinWithinLimit(blocks)
}

// FixPlan is what a repair will do.
type FixPlan struct {
	Cluster Cluster `json:"cluster"`
	*doctor.FixPlan
}

func (d FixPlan) print(p *page) {
	p.title("Repair", d.Cluster)
	p.gap()
	cause := d.Finding.Finding
	cause.Hint = ""
	p.finding(cause)
	p.gap()
	for i, step := range d.Steps {
		p.prose(indent, yellow.of(fmt.Sprintf("%d. ", i+1)), plain.of(step.Summary))
		for _, detail := range step.Details {
			p.block(indent, plain, detail)
		}
	}
	p.findings(d.Findings)
}

// Fix is how a repair ended. Its text leaves out the plan, and Error, which is printed as a Failure.
type Fix struct {
	Cluster Cluster `json:"cluster"`
	doctor.FixResult
	// Shown is how many of the plan's findings were printed with the plan. The others came up during the repair.
	Shown int    `json:"-"`
	Error string `json:"error,omitempty"`
}

func (d Fix) print(p *page) {
	p.findings(d.Plan.Findings[d.Shown:])
	for i := range d.Backups {
		p.madeBackup(&d.Backups[i])
	}
	switch d.Outcome {
	case plan.Done:
		p.prose(indent, green.strong().of(fmt.Sprintf("Repaired %s on %s.", d.Plan.Finding.Code, name(d.Plan.Finding.Ref))))
	case plan.Planned:
		p.line(plain.of("This was a dry run. Nothing was changed."))
	case plan.Unchanged:
		p.line(plain.of("There is nothing left to repair."))
	}
}
