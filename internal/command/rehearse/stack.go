package rehearse

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/source/load"
	"dunnage.dev/dunnage/plan"
)

// Stack is a stack to rehearse.
type Stack struct {
	// From, if set, is installed first. The upgrade to New prunes the releases that only From has.
	New, From *stack.Stack
	Loading   load.Options
	// Timeout, if set, replaces each release's own.
	Timeout time.Duration
	// Observe, if set, is called with each plan that is about to run.
	Observe func(*stack.Plan) stack.Observer
}

func (s *Stack) name() string { return cmp.Or(s.New.Name, s.New.File) }

// named gives the old and the new file the same name, so that they are one stack to the cluster.
func (s *Stack) named(version *stack.Stack) *stack.Stack {
	named := *version
	named.Name = s.name()
	return &named
}

func (r *rehearsal) stackScript() []scene {
	script := []scene{{"install", func(ctx context.Context, step *verdict.Step) error {
		_, err := r.applyStack(ctx, step, cmp.Or(r.Stack.From, r.Stack.New))
		return err
	}}}
	if r.Stack.From != nil {
		script = append(script, r.upgradeScene())
	}
	return append(script, scene{applyAgainStep, r.applyAgain}, scene{"delete", r.deleteStack})
}

func (r *rehearsal) stackOptions(unmanaged dunnage.Instances) (stack.Options, error) {
	options, err := stack.OptionsOf(r.options(unmanaged))
	options.Timeout, options.Loading, options.Prune = r.Stack.Timeout, r.Stack.Loading, true
	return options, err
}

// applyStack does all that the command stack apply does. It returns the steps of all releases as one plan.
func (r *rehearsal) applyStack(ctx context.Context, step *verdict.Step, version *stack.Stack) (*plan.Plan, error) {
	options, err := r.stackOptions(dunnage.RefuseIfHurt)
	if err != nil {
		return nil, err
	}
	p, err := r.stacks.PlanApply(ctx, r.Stack.named(version), options)
	if err != nil {
		return nil, err
	}
	bundles := map[plan.Release]*bundle.Bundle{}
	for _, release := range p.Releases {
		bundles[release.Release] = release.Bundle
	}
	r.noteAllInstalled(bundles)
	return r.runStack(ctx, step, p)
}

func (r *rehearsal) deleteStack(ctx context.Context, step *verdict.Step) error {
	options, err := r.stackOptions(r.leftToDelete())
	if err != nil {
		return err
	}
	options.RemoveCRDs = true
	p, err := r.stacks.PlanDelete(ctx, r.Stack.named(r.Stack.New), options)
	if err != nil {
		return err
	}
	if permits := r.operatorsVolumes(p.AllFindings()); len(permits) > 0 {
		options.Allow = slices.Concat(options.Allow, permits)
		if p, err = r.stacks.PlanDelete(ctx, r.Stack.named(r.Stack.New), options); err != nil {
			return err
		}
	}
	if _, err := r.runStack(ctx, step, p, code.ForeignInstances); err != nil {
		return err
	}
	return r.checkGone(ctx, step)
}

// runStack carries a plan out, and adds the releases' results to the step as if they were those of one run.
func (r *rehearsal) runStack(ctx context.Context, step *verdict.Step, p *stack.Plan, askedFor ...plan.Code) (*plan.Plan, error) {
	if p.Refused() {
		step.Findings = p.AllFindings()
		return nil, dunnage.ErrRefused
	}
	all := &plan.Result{Plan: &plan.Plan{}, Findings: slices.Clone(p.Findings)}
	for _, release := range p.Releases {
		all.Findings = append(all.Findings, release.Findings...)
	}
	var observer stack.Observer
	if r.Stack.Observe != nil {
		observer = r.Stack.Observe(p)
	}
	var failures []string
	for _, release := range p.Run(ctx, observer).Releases {
		all.Findings = append(all.Findings, release.Findings...)
		if release.Plan != nil {
			all.Plan.Steps = append(all.Plan.Steps, release.Plan.Steps...)
			all.Plan.Findings = append(all.Plan.Findings, release.Plan.Findings...)
		}
		if release.Err != nil {
			// It is not wrapped: a release that is refused after others have run is no refusal before any write.
			failures = append(failures, release.Release.String()+": "+release.Err.Error())
		}
	}
	err := ctx.Err()
	if err == nil && len(failures) > 0 {
		err = errors.New(strings.Join(failures, "; "))
	}
	step.Findings = nil // A step may apply twice.
	return all.Plan, r.note(step, all, err, askedFor...)
}
