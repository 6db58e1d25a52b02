package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/plan"
)

// Saves checks that each value is in a backup of the run, as it is or as a Secret has it.
func (e Ending) Saves(values ...string) Ending {
	e.Scene.Helper()
	saved := e.Scene.savedBy(e)
	for _, value := range values {
		if !strings.Contains(saved, value) && !strings.Contains(saved, base64.StdEncoding.EncodeToString([]byte(value))) {
			e.Scene.Fatalf("%q is in no backup of %s", value, e)
		}
	}
	return e
}

// Ending is how a run ended.
type Ending struct {
	Scene *Scene
	*plan.Result
	Err    error
	Writes []string
}

// AllFindings returns the plan's findings and the run's.
func (e Ending) AllFindings() plan.Findings {
	if e.Plan == nil {
		return e.Findings
	}
	return slices.Concat(e.Plan.Findings, e.Findings)
}

func (e Ending) String() string {
	text := fmt.Sprintf("outcome %q, error %v", e.Outcome, e.Err)
	for _, f := range e.AllFindings() {
		text += fmt.Sprintf("\n%+v", f)
	}
	if e.Plan != nil {
		for _, step := range e.Plan.Steps {
			text += fmt.Sprintf("\nstep %s: %q %+v", step.ID, step.Notes, step.Changes)
		}
	}
	return text + fmt.Sprintf("\nwrites: %q", e.Writes)
}

// Is checks the outcome, and that it agrees with the error and with what was written.
func (e Ending) Is(want plan.Outcome) Ending {
	e.Scene.Helper()
	succeeds := want == plan.Done || want == plan.Unchanged || want == plan.Planned
	if e.Outcome != want || (e.Err == nil) != succeeds {
		e.Scene.Fatalf("want outcome %q, got %s", want, e)
	}
	refusedByPlan := want == plan.Refused && e.Plan != nil && e.Plan.Findings.Refused()
	writesNothing := want == plan.Unchanged || want == plan.Planned || refusedByPlan
	if writesNothing && len(e.Writes) > 0 {
		e.Scene.Fatalf("outcome %q, but it wrote: %v", want, e.Writes)
	}
	return e
}

// Finds checks that a finding has this severity and code, and mentions all the texts.
func (e Ending) Finds(severity plan.Severity, code plan.Code, texts ...string) Ending {
	e.Scene.Helper()
	for _, f := range e.AllFindings() {
		whole := fmt.Sprintf("%+v", f)
		missing := func(text string) bool { return !strings.Contains(whole, text) }
		if f.Severity == severity && f.Code == code && !slices.ContainsFunc(texts, missing) {
			return e
		}
	}
	e.Scene.Fatalf("want %s[%s] with %q, got %s", severity, code, texts, e)
	return e
}

// Step returns the plan's first step with this action on this kind.
func (e Ending) Step(action plan.Action, kind string) plan.Step {
	e.Scene.Helper()
	i := slices.IndexFunc(e.Plan.Steps, func(step plan.Step) bool { return step.Action == action && step.Ref.Kind == kind })
	if i < 0 {
		e.Scene.Fatalf("no step to %s a %s in %+v", action, kind, e.Plan.Steps)
	}
	return e.Plan.Steps[i]
}

// InOrder checks that there is a write that matches each pattern, and that the
// last for one comes before the first for the next. A pattern is a method and a part of a path.
func (e Ending) InOrder(patterns ...string) Ending {
	e.Scene.Helper()
	last := -1
	for _, pattern := range patterns {
		method, part, _ := strings.Cut(pattern, " ")
		var matches []int
		for i, line := range e.Writes {
			if strings.HasPrefix(line, method) && strings.Contains(line, part) {
				matches = append(matches, i)
			}
		}
		if len(matches) == 0 || matches[0] < last {
			e.Scene.Fatalf("want %q in this order, and %q is not:\n%s", patterns, pattern, strings.Join(e.Writes, "\n"))
		}
		last = matches[len(matches)-1]
	}
	return e
}
