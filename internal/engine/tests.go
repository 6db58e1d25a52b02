package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/preflight"
	"dunnage.dev/dunnage/internal/engine/rollout"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// ErrNoDetails means that a revision's charts were stored without their computed values and test hooks.
var ErrNoDetails = errors.New("was stored by Dunnage 0.1.0, which kept neither a chart's test hooks nor all of its values. " +
	"Apply the chart again to store them; if nothing else has changed, that makes no revision")

// TestGoal says which test hooks to run.
type TestGoal struct {
	model.Policy
	// Only, if set, names the hooks to run. Skip names those to leave out.
	Only, Skip []string
}

// Test runs the test hooks of the last stored revision, under the release's lock. It makes no revision, but the objects
// that it creates enter the inventory, so that a delete removes them. The result is never nil.
func (r *Release) Test(ctx context.Context, goal TestGoal, opts Options) (*plan.TestResult, error) {
	opts.Timeout = cmp.Or(opts.Timeout, defaultTimeout)
	ctx, stop := lock.Guard(ctx)
	defer stop()
	current := &run{Release: r, Options: opts, showSecrets: goal.ShowSecrets, result: &plan.Result{}}

	tests, err := current.test(ctx, goal)
	if err != nil && errors.Is(context.Cause(ctx), lock.ErrLost) {
		err = fmt.Errorf("%w, so the tests have stopped", lock.ErrLost)
	}
	if current.lock != nil {
		_ = current.lock.Release(ctx) // A Lease that is left behind expires.
	}
	secrets := current.redactor()
	for _, test := range tests {
		for i, log := range test.Logs {
			test.Logs[i].Text, test.Logs[i].Error = secrets.Text(log.Text), secrets.Text(log.Error)
		}
	}
	return &plan.TestResult{
		Revision: current.result.Revision, Tests: append([]plan.Test{}, tests...), Findings: secrets.Findings(current.result.Findings),
	}, secrets.Error(err)
}

func (r *run) test(ctx context.Context, goal TestGoal) ([]plan.Test, error) {
	// The record is read before the lock too, so that a release which does not exist gets no Lease.
	if _, err := r.History(ctx); err != nil {
		return nil, err
	}
	if err := r.lockRelease(ctx, r.name.Namespace); err != nil {
		return nil, err
	}
	p, err := r.prepareTests(ctx, goal)
	for errors.Is(err, errReplan) {
		p, err = r.prepareTests(ctx, goal)
	}
	if p == nil {
		return nil, err
	}
	r.result.Findings = p.shown.Findings
	if p.shown.Findings.Refused() {
		return testsOf(p, rollout.Outcome{}), ErrRefused
	}
	draft, err := r.writeTestIntent(ctx, p)
	if err != nil {
		return testsOf(p, rollout.Outcome{}), err
	}
	r.changeID = changeIDOf(p, draft)
	outcome := r.walk(ctx, p)
	tests := testsOf(p, outcome)
	for _, test := range tests {
		if test.State == plan.TestFailed && outcome.Err == nil {
			outcome.Err = fmt.Errorf("%s was not seen to succeed", test.Ref)
		}
	}
	return tests, errors.Join(outcome.Err, r.concludeTests(ctx, draft, outcome))
}

// prepareTests returns nil if the release has no test hooks.
func (r *run) prepareTests(ctx context.Context, goal TestGoal) (*prepared, error) {
	rec, cluster, err := r.read(ctx, Goal{})
	if err != nil {
		return nil, err
	}
	b, err := r.testBundle(ctx, rec, goal)
	if err != nil || len(b.Objects) == 0 {
		return nil, err
	}
	request := model.Request{Policy: goal.Policy, Release: r.name, Operation: plan.OpTest, Bundle: b, Record: rec, Secrets: r.secrets}
	request.Capabilities = model.CapabilitiesOf(request, model.Mode{NoRollback: true})
	desired := planner.ResolveTests(request, cluster)
	r.secrets = desired.Secrets
	checkPermissions := preflight.PrefetchPermissions(ctx, r.cluster, true)
	decisions, err := r.decide(ctx, desired)
	if err != nil {
		return nil, err
	}
	p := planner.Order(decisions)
	missing, err := checkPermissions(decisions, p)
	if err != nil {
		return nil, err
	}
	return &prepared{Decisions: decisions, plan: p, shown: p.Shown(missing...)}, nil
}

// testBundle returns the last stored bundle with only the hooks that are to run. It learns the secrets of the whole, which a test may log.
func (r *run) testBundle(ctx context.Context, rec *record.Record, goal TestGoal) (*bundle.Bundle, error) {
	switch {
	case rec == nil:
		return nil, ErrNotFound
	case len(r.damage()) > 0:
		return nil, fmt.Errorf("the record of release %s is damaged: %s. %s", r.name, r.damage()[0], record.RepairHint(r.name))
	case !rec.Installed(), rec.Latest().Operation == plan.OpDelete:
		return nil, fmt.Errorf("release %s is not wholly installed, so its tests cannot run; apply it first", r.name)
	}
	r.result.Revision = rec.Latest().Number
	b, err := r.wholeBundle(ctx, rec.LastStored())
	if err != nil {
		return nil, err
	}
	details, err := provenance.DetailsOf(b)
	if err != nil {
		return nil, err
	}
	if len(details) == 0 && provenance.Parse(b.Memo).FromChart() {
		return nil, fmt.Errorf("revision %d %w", r.result.Revision, ErrNoDetails)
	}
	r.secrets = redact.New()
	r.secrets.AddBundle(b)
	r.secrets.AddDetails(details)
	b.Objects, err = goal.pick(slices.Concat(b.Objects, details.Tests()))
	return b, err
}

// pick returns the test hooks that the goal selects. A name that no test has is an error: a mistyped one must not pass for a success.
func (g TestGoal) pick(objects []bundle.Object) (picked []bundle.Object, _ error) {
	var names []string
	for _, object := range objects {
		if !planner.IsTest(object) {
			continue
		}
		name := cmp.Or(object.GetName(), object.GetGenerateName())
		names = append(names, name)
		included := len(g.Only) == 0 || slices.Contains(g.Only, name)
		if included && !slices.Contains(g.Skip, name) {
			picked = append(picked, object)
		}
	}
	for _, name := range g.Only {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("the release has no test hook named %q; 'dunnage get hooks' shows its hooks", name)
		}
	}
	return picked, nil
}

// writeTestIntent records the hooks before they are created, and leaves the rest of the record as it is.
func (r *run) writeTestIntent(ctx context.Context, p *prepared) (*recordDraft, error) {
	draft := r.newDraft(p)
	draft.record = new(*p.Record)
	staged, err := draft.stageObjects(ctx, r.Release, nil)
	if err != nil {
		return nil, err
	}
	if err := staged.Put(ctx); err != nil {
		return nil, err
	}
	for _, item := range p.Items {
		if item.Action == plan.RunHook {
			draft.intended[item] = draft.intendedEntry(item, p.Record.Latest().Number, nil)
		}
	}
	draft.replaceIntended(func(item *model.Item) (record.Entry, bool) { return draft.intended[item], true })
	return draft, r.store.Save(ctx, draft.record)
}

// concludeTests records which of the hooks still exist, even if the run was interrupted.
func (r *run) concludeTests(ctx context.Context, draft *recordDraft, outcome rollout.Outcome) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	draft.replaceIntended(func(item *model.Item) (record.Entry, bool) {
		return draft.finalEntry(item, outcome.Results[item.Ref], outcome.Err == nil)
	})
	return r.saveAndCollect(ctx, draft.record, true)
}

// replaceIntended sets the inventory to what it was before the run, but for the items that the walk may write.
func (d *recordDraft) replaceIntended(entryOf func(*model.Item) (entry record.Entry, kept bool)) {
	d.record.Inventory = nil
	for _, item := range d.Items {
		_, intended := d.intended[item]
		switch {
		case intended:
			entry, kept := entryOf(item)
			if kept {
				d.record.Inventory = append(d.record.Inventory, entry)
			}
		case item.Entry != nil:
			d.record.Inventory = append(d.record.Inventory, *item.Entry)
		}
	}
}

// testsOf says how each hook of a plan has ended.
func testsOf(p *prepared, outcome rollout.Outcome) (tests []plan.Test) {
	for _, task := range p.plan.Tasks {
		job, runsHook := task.Job.(model.RunHook)
		if !runsHook {
			continue
		}
		result := outcome.Results[task.Ref]
		blamed := slices.ContainsFunc(outcome.Findings, func(f plan.Finding) bool { return f.Ref == task.Ref && f.Severity == plan.Error })
		test := plan.Test{Ref: task.Ref, State: plan.TestNotRun, Logs: outcome.HookLogs[task.Ref]}
		switch {
		case result.Done && !job.Item.RunsOnce():
			test.State = plan.TestCreated
		case result.SeenReady:
			test.State = plan.TestPassed
		case result.Done, blamed:
			test.State = plan.TestFailed
		}
		tests = append(tests, test)
	}
	return tests
}
