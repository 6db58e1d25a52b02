package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// StackHeading says which stack a report is about.
type StackHeading struct {
	Cluster     Cluster `json:"cluster"`
	Stack       string  `json:"stack"`
	Environment string  `json:"environment,omitempty"`
}

func (h StackHeading) spans() []span {
	spans := []span{plain.of("Stack "), bold.of(h.Stack)}
	if h.Environment != "" {
		spans = append(spans, plain.of(", environment "), bold.of(h.Environment), plain.of(","))
	}
	return append(spans, plain.of(" on "), bold.of(h.Cluster.String()))
}

// StackPlan is the plan of a stack, and the cluster that it is for.
type StackPlan struct {
	StackHeading
	Releases []stack.ReleasePlan `json:"releases"`
	// Findings are those that concern no single release.
	Findings plan.Findings `json:"findings"`
	Error    string        `json:"error,omitempty"`
	// Unfold has the text show what is harmless too.
	Unfold bool `json:"-"`
}

// Markdown returns the plan as a comment for a pull request, as Plan.Markdown does.
func (d StackPlan) Markdown() string { return planMarkdown(d, d.closing(), d.allFindings()) }

// Changing counts the releases that change.
func (d StackPlan) Changing() int {
	return len(slices.DeleteFunc(slices.Clone(d.Releases), func(r stack.ReleasePlan) bool { return !changes(r) }))
}

func changes(r stack.ReleasePlan) bool { return r.Plan != nil && r.Plan.HasChanges() }

func (d StackPlan) allFindings() plan.Findings {
	return (&stack.Plan{Releases: d.Releases, Findings: d.Findings}).AllFindings()
}

func (d StackPlan) print(p *page) {
	p.prose(indent, d.spans()...)
	p.gap()
	d.printOrder(p)
	p.summary(d.summary())
	// The releases that are refused come last, so that their errors are still on the screen.
	for _, refused := range []bool{false, true} {
		for _, r := range d.Releases {
			if r.AllFindings().Refused() == refused {
				d.printRelease(p, r)
			}
		}
	}
	p.findings(d.Findings)
	p.part(essential)
	if !d.allFindings().Refused() {
		p.gap()
		p.prose("", bold.of(d.closing()))
	}
}

// summary joins those of the releases.
func (d StackPlan) summary() *plan.Effects {
	all := &plan.Effects{}
	for _, r := range d.Releases {
		if r.Plan == nil || r.Plan.Summary == nil {
			continue
		}
		one := r.Plan.Summary
		for _, deletion := range one.Deletions {
			if deletion.Ref.Name == "" { // A title, such as that of Helm's record, reads the same in every release.
				deletion.Title = r.Release.String() + ": " + deletion.Title
			}
			all.Deletions = append(all.Deletions, deletion)
		}
		all.Rewrites = append(all.Rewrites, one.Rewrites...)
		all.Workloads, all.Permissions = append(all.Workloads, one.Workloads...), append(all.Permissions, one.Permissions...)
		all.CRDs = append(all.CRDs, one.CRDs...)
	}
	return all
}

// printOrder writes a row for each release, and below it why it comes where it does.
func (d StackPlan) printOrder(p *page) {
	if len(d.Releases) == 0 {
		return
	}
	rows := [][]span{heading("RELEASE", "ACTION", "CHANGES")}
	for _, r := range d.Releases {
		row := []span{bold.of(r.Release.String()), stackAction(r)}
		if changes(r) && !r.AllFindings().Refused() {
			counts, _ := countsOf(entriesOf(r.Plan))
			row = append(row, plain.of(cmp.Or(strings.Join(counts, ", "), "only its record")))
		}
		rows = append(rows, row)
	}
	for i, line := range aligned("", rows) {
		p.line(line...)
		if i > 0 {
			p.order(d.Releases[i-1])
		}
	}
}

func (p *page) order(r stack.ReleasePlan) {
	var reasons []string
	earlier := map[string][]plan.Release{}
	for _, need := range r.Needs {
		if earlier[need.Reason] == nil {
			reasons = append(reasons, need.Reason)
		}
		earlier[need.Reason] = append(earlier[need.Reason], need.Release)
	}
	for _, reason := range reasons {
		p.prose(indent+indent, plain.of(indent+"after "+releaseNames(earlier[reason])), faint.of(": "+reason))
	}
	if len(r.With) > 0 {
		p.prose(indent+indent, plain.of(indent+"with "+releaseNames(r.With)), faint.of(": they need each other, so their steps take turns"))
	}
}

func releaseNames(releases []plan.Release) string {
	names := make([]string, len(releases))
	for i, release := range releases {
		names[i] = release.String()
	}
	return strings.Join(names, ", ")
}

func stackAction(r stack.ReleasePlan) span {
	switch {
	case r.AllFindings().Refused():
		return red.of("refused")
	case r.Plan == nil:
		return faint.of("not planned")
	case !changes(r):
		return faint.of("unchanged")
	case r.Plan.Operation == plan.OpInstall:
		return green.of(verbOf(r.Plan))
	case r.Plan.Operation == plan.OpDelete:
		return red.of(string(r.Plan.Operation))
	}
	return yellow.of(string(r.Plan.Operation))
}

// takesOver reports whether an install adopts software that is running already. Adopting only a CRD or a namespace does not count.
func takesOver(p *plan.Plan) bool {
	return p.Operation == plan.OpInstall && slices.ContainsFunc(p.Steps, func(s plan.Step) bool {
		return s.Action == plan.Adopt && !meta.IsCRD(s.Ref) && !meta.Is(s.Ref, "", "Namespace")
	})
}

// verbOf says what a plan does to its release. To the owner of a running platform, "install" would read as a second copy.
func verbOf(p *plan.Plan) string {
	if takesOver(p) {
		return string(plan.Adopt)
	}
	return string(p.Operation)
}

// printRelease writes the plan of a release that has changes or findings.
func (d StackPlan) printRelease(p *page, r stack.ReleasePlan) {
	findings := r.AllFindings()
	if !changes(r) && len(findings) == 0 {
		return
	}
	p.part(essential)
	p.gap()
	if r.Plan == nil {
		p.line(plain.of("Release "), bold.of(r.Release.String()))
		p.findings(findings)
		return
	}
	merged := *r.Plan
	merged.Findings = findings
	release := Plan{Cluster: d.Cluster, Plan: &merged, Unfold: d.Unfold}
	release.printHeading(p)
	p.gap()
	release.printDetails(p)
}

// closing returns the last line of a stack's plan, which counts its releases by operation.
func (d StackPlan) closing() string {
	switch {
	case len(d.Releases) == 0:
		return "No changes: none of the stack's releases is installed or enabled."
	case d.Changing() == 0:
		return "No changes to the stack."
	}
	counts := map[string]int{}
	for _, r := range d.Releases {
		if changes(r) {
			counts[verbOf(r.Plan)]++
		}
	}
	var parts []string
	for _, verb := range []string{"adopt", "install", "upgrade", "delete", "forget"} {
		if n := counts[verb]; n > 0 {
			parts = append(parts, tally.Of(n, "release")+" to "+verb)
		}
	}
	if n := len(d.Releases) - d.Changing(); n > 0 {
		parts = append(parts, fmt.Sprintf("%d unchanged", n))
	}
	return "Stack: " + strings.Join(parts, ", ") + "."
}
