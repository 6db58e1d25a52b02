// Package verdict has the result of a rehearsal, as data. It is separate from package rehearse so that code that prints
// a result need not link the control plane.
package verdict

import (
	"slices"

	"dunnage.dev/dunnage/internal/sandbox/wire"
	"dunnage.dev/dunnage/plan"
)

// Verdict is what a step, or a whole rehearsal, has shown.
type Verdict string

// The verdicts.
const (
	Passed    Verdict = "passed"
	Unchecked Verdict = "unchecked" // Nothing failed, but a part of it proves nothing.
	Failed    Verdict = "failed"
	Skipped   Verdict = "skipped" // Only for a step.
)

// Report is what a rehearsal has shown.
type Report struct {
	// Stack names the stack, if that is rehearsed in place of one release. Release is then empty.
	Stack   string       `json:"stack,omitempty"`
	Release plan.Release `json:"release"`
	Verdict Verdict      `json:"verdict"`
	Seconds float64      `json:"seconds"`
	Steps   []Step       `json:"steps"`
	// Findings are those from loading the sources.
	Findings plan.Findings `json:"findings,omitempty"`
	// Upgrade is the plan of the upgrade, in a rehearsal on a copy of a cluster.
	Upgrade *plan.Plan `json:"upgrade,omitempty"`
	// Impact is what the new operator did. It is nil unless a real operator ran on both sides of an upgrade.
	Impact *Impact `json:"impact,omitempty"`
	// StandIns lists what the sandbox simulated. It is nil if the sandbox never started, or stopped before the rehearsal
	// ended.
	StandIns *wire.Report `json:"standIns,omitempty"`
}

// NewReport returns the report of a rehearsal that has shown nothing yet.
func NewReport(release plan.Release) *Report {
	return &Report{Release: release, Verdict: Failed, Steps: []Step{}}
}

// Step is one part of the lifecycle.
type Step struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Seconds float64 `json:"seconds"`
	// Summary says what was done and seen, or why the step failed.
	Summary string `json:"summary,omitempty"`
	// Findings leaves out those that an earlier step has.
	Findings plan.Findings `json:"findings,omitempty"`
}

// Of returns the verdict on a step that ran to its end with these findings.
func Of(findings plan.Findings) Verdict {
	switch {
	case findings.Refused():
		return Failed
	case slices.ContainsFunc(findings, func(f plan.Finding) bool { return f.Severity == plan.Unchecked }):
		return Unchecked
	}
	return Passed
}

// Overall returns the worst verdict among the steps.
func Overall(steps []Step) Verdict {
	for _, v := range []Verdict{Failed, Unchecked} {
		if slices.ContainsFunc(steps, func(s Step) bool { return s.Verdict == v }) {
			return v
		}
	}
	return Passed
}

// AllFindings returns the findings from loading and those of every step.
func (r *Report) AllFindings() plan.Findings {
	all := slices.Clone(r.Findings)
	for _, s := range r.Steps {
		all = append(all, s.Findings...)
	}
	return all
}

// Add appends a step, without the findings that the report already has, unless they are errors.
func (r *Report) Add(step Step) {
	key := func(f plan.Finding) [4]string {
		return [4]string{string(f.Severity), string(f.Code), f.Ref.String(), f.Summary}
	}
	seen := map[[4]string]bool{}
	for _, f := range r.AllFindings() {
		seen[key(f)] = true
	}
	step.Findings = slices.DeleteFunc(slices.Clone(step.Findings), func(f plan.Finding) bool {
		return f.Severity != plan.Error && seen[key(f)]
	})
	r.Steps = append(r.Steps, step)
}
