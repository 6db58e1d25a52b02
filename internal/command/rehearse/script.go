package rehearse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// applyAgainStep names the last step that leaves the bundle installed.
const applyAgainStep = "apply again"

// scene is a step that has yet to run. It fails if do returns an error, or adds a finding that is an error.
type scene struct {
	name string
	do   func(context.Context, *verdict.Step) error
}

func (r *rehearsal) script() []scene {
	if r.original != nil {
		return r.likeScript()
	}
	if r.Stack != nil {
		return r.stackScript()
	}
	first := r.Bundle
	if r.From != nil {
		first = r.From
	}
	script := []scene{{"install", r.applying(first)}}
	if r.With != nil {
		script = append(script, scene{"create objects", r.createUserObjects})
	}
	if r.From != nil {
		script = append(script, r.upgradeScene())
	}
	script = append(script, scene{applyAgainStep, r.applyAgain})
	if r.From != nil {
		script = append(script, scene{"roll back", r.rollBack})
	}
	// The objects must outlive the release, and be there for the next one.
	if r.With != nil {
		script = append(script, scene{"delete, keep objects", r.deleteKeeping}, scene{"install again", r.applying(first)})
	}
	return append(script, scene{"delete", r.deleteAll})
}

func (r *rehearsal) upgradeScene() scene {
	return scene{"upgrade", func(ctx context.Context, step *verdict.Step) error {
		_, err := r.upgrade(ctx, step)
		return err
	}}
}

func (r *rehearsal) options(unmanaged dunnage.Instances) dunnage.Options {
	// A failed run is not rolled back, since the cluster is about to be thrown away.
	return dunnage.Options{
		Timeout: r.Timeout, Allow: r.Allow, Instances: unmanaged, NoRollback: true, NoHooks: r.NoHooks,
		ShowSecrets: r.ShowSecrets, OnEvent: r.OnEvent,
	}
}

func (r *rehearsal) applying(load Loader) func(context.Context, *verdict.Step) error {
	return func(ctx context.Context, step *verdict.Step) error {
		_, err := r.apply(ctx, step, load)
		return err
	}
}

// applyNew applies the bundle or the stack that is rehearsed.
func (r *rehearsal) applyNew(ctx context.Context, step *verdict.Step) (*plan.Plan, error) {
	if r.Stack != nil {
		return r.applyStack(ctx, step, r.Stack.New)
	}
	return r.apply(ctx, step, r.Bundle)
}

// apply does all that the command apply does. It loads anew, since what a
// chart renders depends on the cluster and on the last run.
func (r *rehearsal) apply(ctx context.Context, step *verdict.Step, load Loader) (*plan.Plan, error) {
	previous, err := r.client.Previous(ctx, r.Release)
	if err != nil {
		return nil, err
	}
	b, err := r.load(ctx, step, load, previous)
	if err != nil {
		return nil, err
	}
	result, err := r.client.Apply(ctx, r.Release, b, r.options(dunnage.RefuseIfHurt))
	r.noteInstalled(b)
	if previous != nil && result.Outcome == plan.Done {
		r.upgraded = true
	}
	return result.Plan, r.note(step, result, err)
}

func (r *rehearsal) applyAgain(ctx context.Context, step *verdict.Step) error {
	r.writes.drain()
	p, err := r.applyNew(ctx, step)
	if err == nil && slices.ContainsFunc(step.Findings, func(f plan.Finding) bool { return f.Code == code.FirstUpgrade }) {
		// The chart asks for other objects once it is installed. It is the run after that one which must change nothing.
		r.writes.drain()
		p, err = r.applyNew(ctx, step)
	}
	if err != nil {
		return err
	}
	writes := r.writes.drain()
	step.Summary = tally.Of(len(writes), "write")
	if len(writes) > 0 {
		step.Findings = append(step.Findings, plan.Finding{
			Severity: plan.Error, Code: code.NotRepeatable,
			Summary: "applying the same bundle again made " + tally.Of(len(writes), "write"),
			Details: tally.Lines(append(changes(p), writes...)),
			Hint:    "Look for a field that a controller or a webhook changes back, or for a value that differs each time the bundle is rendered.",
		})
	}
	return nil
}

// changes lists what a plan says that it changes.
func changes(p *plan.Plan) []string {
	var lines []string
	for _, s := range p.Steps {
		for _, note := range s.Notes {
			lines = append(lines, s.Ref.String()+": "+note)
		}
		for _, c := range s.Changes {
			lines = append(lines, fmt.Sprintf("%s: %s: %.200s -> %.200s", s.Ref, c.Field, cmp.Or(c.Before, "(none)"), cmp.Or(c.After, "(none)")))
		}
	}
	return lines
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
	result, err := r.remove(ctx, dunnage.DeleteOptions{Options: r.options(dunnage.KeepInstances)})
	return r.note(step, result, err, code.CRDKept, code.NamespaceKept, code.NoCleanUp)
}

// leftToDelete says what the last step does with custom resources that no release manages.
func (r *rehearsal) leftToDelete() dunnage.Instances {
	// A real operator may have made custom resources for itself, such as a default configuration.
	if r.With != nil || r.operated {
		return dunnage.DeleteInstances
	}
	return dunnage.RefuseIfHurt
}

func (r *rehearsal) deleteAll(ctx context.Context, step *verdict.Step) error {
	result, err := r.remove(ctx, dunnage.DeleteOptions{Options: r.options(r.leftToDelete()), CRDs: true})
	if err := r.note(step, result, err, code.ForeignInstances); err != nil {
		return err
	}
	// The other user's custom resources of the release's kinds were meant to be deleted. All of that user's other
	// objects must stay.
	r.witnesses = slices.DeleteFunc(r.witnesses, func(w *witness) bool { return w.releaseKind })
	return r.checkGone(ctx, step)
}

// note adds the result of a run to its step, and returns the run's error. It
// leaves out the findings about what the step itself asked for.
func (r *rehearsal) note(step *verdict.Step, result *plan.Result, err error, askedFor ...plan.Code) error {
	var found plan.Findings
	if result.Plan != nil {
		step.Summary = r.tally(result)
		// The plan's unchecked findings are dropped, since the run has now tried those things. So is a warning of the
		// plan that the result repeats.
		found = slices.DeleteFunc(slices.Clone(result.Plan.Findings), func(f plan.Finding) bool {
			repeats := func(later plan.Finding) bool { return later.Code == f.Code && later.Ref == f.Ref }
			superseded := f.Severity == plan.Warning && slices.ContainsFunc(result.Findings, repeats)
			return f.Severity == plan.Unchecked || superseded
		})
	}
	for _, f := range append(found, result.Findings...) {
		if f.Severity == plan.Error || !slices.Contains(askedFor, f.Code) {
			step.Findings = append(step.Findings, f)
		}
	}
	return err
}

// outcome is what a run did to one object.
type outcome string

const (
	created   outcome = "created"
	changed   outcome = "changed"
	deleted   outcome = "deleted"
	ranAsHook outcome = "run as hooks"
)

// tally says what a run did, and remembers what it created.
func (r *rehearsal) tally(result *plan.Result) string {
	outcomes := map[bundle.Ref]outcome{}
	for _, s := range result.Plan.Steps {
		switch {
		case !s.Action.Writes() || s.Action == plan.Backup || s.Action == plan.Unclaim || s.Ref.Name == "":
		case s.Action == plan.RunHook:
			outcomes[s.Ref], r.made[s.Ref] = ranAsHook, true
		case outcomes[s.Ref] == ranAsHook:
		case s.Action == plan.Create:
			outcomes[s.Ref], r.made[s.Ref] = created, true
		case s.Action == plan.Delete:
			outcomes[s.Ref] = deleted
		case outcomes[s.Ref] == "":
			outcomes[s.Ref] = changed
		}
	}
	for _, f := range result.Findings {
		if f.Code == code.NamespaceKept || f.Code == code.CRDKept {
			delete(outcomes, f.Ref)
		}
	}
	counts := map[outcome]int{}
	for _, done := range outcomes {
		counts[done]++
	}
	var parts []string
	for _, done := range []outcome{created, changed, deleted, ranAsHook} {
		if counts[done] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[done], done))
		}
	}
	if len(parts) == 0 {
		return "no changes"
	}
	return strings.Join(parts, ", ")
}
