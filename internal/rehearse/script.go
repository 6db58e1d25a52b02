package rehearse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/rehearse/verdict"
	"dunnage.dev/dunnage/plan"
)

// scene is a step that has yet to be taken. An error fails it, and so does a finding that is one.
type scene struct {
	name string
	do   func(context.Context, *verdict.Step) error
}

func (r *rehearsal) script() []scene {
	first := r.Bundle
	if r.From != nil {
		first = r.From
	}
	script := []scene{{"install", r.applying(first)}}
	if r.With != nil {
		script = append(script, scene{"create objects", r.createTheirs})
	}
	if r.From != nil {
		script = append(script, scene{"upgrade", r.applying(r.Bundle)})
	}
	script = append(script, scene{"apply again", r.applyAgain})
	if r.From != nil {
		script = append(script, scene{"roll back", r.rollBack})
	}
	// The objects must outlive the release, and be there for the next one.
	if r.With != nil {
		script = append(script, scene{"delete, keep objects", r.deleteKeeping}, scene{"install again", r.applying(first)})
	}
	return append(script, scene{"delete", r.deleteAll})
}

func (r *rehearsal) options(instances dunnage.Instances) dunnage.Options {
	// Nothing is worth going back for in a cluster that is about to be thrown away.
	return dunnage.Options{Timeout: r.Timeout, Allow: r.Allow, Instances: instances, NoRollback: true, NoHooks: r.NoHooks, OnEvent: r.OnEvent}
}

// applying returns a step that does all that the command apply does. It loads
// anew, since what a chart renders depends on the cluster and on the last run.
func (r *rehearsal) applying(load Loader) func(context.Context, *verdict.Step) error {
	return func(ctx context.Context, step *verdict.Step) error {
		previous, err := r.client.Previous(ctx, r.Release)
		if err != nil {
			return err
		}
		b, findings, err := load(ctx, Target{r.Release, r.sandbox.Config(), previous})
		step.Findings = findings
		if err != nil {
			return err
		}
		if findings.Refused() {
			return dunnage.ErrRefused
		}
		result, err := r.client.Apply(ctx, r.Release, b, r.options(dunnage.RefuseIfHurt))
		r.upgraded = r.upgraded || previous != nil && result.Outcome == plan.Done
		return r.note(step, result, err)
	}
}

func (r *rehearsal) applyAgain(ctx context.Context, step *verdict.Step) error {
	r.writes.drain()
	if err := r.applying(r.Bundle)(ctx, step); err != nil {
		return err
	}
	writes := r.writes.drain()
	step.Summary = count(len(writes), "write")
	if len(writes) > 0 {
		step.Findings = append(step.Findings, plan.Finding{
			Severity: plan.Error, Code: code.NotRepeatable,
			Summary: "applying the same bundle again made " + count(len(writes), "write"),
			Details: abridge(writes),
			Hint:    "Look for a field that a controller or a webhook changes back, or for a value that differs each time the bundle is rendered.",
		})
	}
	return nil
}

func (r *rehearsal) rollBack(ctx context.Context, step *verdict.Step) error {
	if !r.upgraded {
		step.Verdict, step.Summary = verdict.Skipped, "the upgrade changed nothing"
		return nil
	}
	result, err := r.client.Rollback(ctx, r.Release, 0, r.options(dunnage.RefuseIfHurt))
	return r.note(step, result, err)
}

func (r *rehearsal) deleteKeeping(ctx context.Context, step *verdict.Step) error {
	result, err := r.client.Delete(ctx, r.Release, dunnage.DeleteOptions{Options: r.options(dunnage.KeepInstances)})
	// That things are kept is what this step asks for.
	defer func() {
		step.Findings = slices.DeleteFunc(step.Findings, func(f plan.Finding) bool {
			return f.Severity == plan.Warning && (f.Code == code.CRDKept || f.Code == code.NamespaceKept)
		})
	}()
	return r.note(step, result, err)
}

func (r *rehearsal) deleteAll(ctx context.Context, step *verdict.Step) error {
	instances := dunnage.RefuseIfHurt
	if r.With != nil {
		instances = dunnage.DeleteInstances
	}
	result, err := r.client.Delete(ctx, r.Release, dunnage.DeleteOptions{Options: r.options(instances), CRDs: true})
	if err := r.note(step, result, err); err != nil {
		return err
	}
	// Their instances were to go, and everything else of theirs to stay.
	r.witnesses = slices.DeleteFunc(r.witnesses, func(w *witness) bool { return w.releaseKind })
	return r.checkGone(ctx, step)
}

// note adds the result of a run to its step, and returns the run's error.
func (r *rehearsal) note(step *verdict.Step, result *plan.Result, err error) error {
	if result.Plan != nil {
		for _, f := range result.Plan.Findings {
			// What could not be checked beforehand has now been tried, or never will be.
			if f.Severity != plan.Unchecked {
				step.Findings = append(step.Findings, f)
			}
		}
		step.Summary = r.tally(result.Plan)
	}
	step.Findings = append(step.Findings, result.Findings...)
	return err
}

// tally says what a plan did, and remembers what it created.
func (r *rehearsal) tally(p *plan.Plan) string {
	verbs := map[bundle.Ref]string{}
	for _, s := range p.Steps {
		switch {
		case !s.Action.Writes() || s.Action == plan.Backup || s.Action == plan.Unclaim:
		case s.Action == plan.Create || s.Action == plan.RunHook:
			verbs[s.Ref], r.made[s.Ref] = "created", true
		case s.Action == plan.Delete:
			verbs[s.Ref] = "deleted"
		case verbs[s.Ref] == "":
			verbs[s.Ref] = "changed"
		}
	}
	counts := map[string]int{}
	for _, verb := range verbs {
		counts[verb]++
	}
	var parts []string
	for _, verb := range []string{"created", "changed", "deleted"} {
		if counts[verb] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[verb], verb))
		}
	}
	if len(parts) == 0 {
		return "no changes"
	}
	return strings.Join(parts, ", ")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func abridge(lines []string) []string {
	if len(lines) <= plan.MaxAffected {
		return lines
	}
	return append(lines[:plan.MaxAffected:plan.MaxAffected], fmt.Sprintf("and %d more", len(lines)-plan.MaxAffected))
}
