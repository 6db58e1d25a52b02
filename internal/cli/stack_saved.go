package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/planfile"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/plan"
)

// pins returns the pin of each bundle of a plan. If mayVary is set, the releases are rendered again, as in loadPinned.
func (r *stackRun) pins(ctx context.Context, p *stack.Plan, mayVary bool) (map[plan.Release]planfile.Pin, error) {
	var again map[plan.Release]*bundle.Bundle
	isChart := func(release stack.ReleasePlan) bool { return release.Bundle != nil && len(release.Bundle.Memo) > 0 }
	if mayVary && slices.ContainsFunc(p.Releases, isChart) {
		err := awaitNextSecond(ctx)
		if err == nil {
			again, err = r.cluster.RenderAgain(ctx, p)
		}
		if err != nil {
			return nil, err
		}
	}
	pins := map[plan.Release]planfile.Pin{}
	for _, release := range p.Releases {
		if release.Bundle == nil {
			continue
		}
		pin, err := planfile.PinOf(release.Bundle, cmp.Or(again[release.Release], release.Bundle))
		if err != nil {
			return nil, fmt.Errorf("release %s: %w", release.Release, err)
		}
		pins[release.Release] = pin
	}
	return pins, nil
}

// save writes the file of stack plan --out.
func (r *stackRun) save(ctx context.Context, path, location string, shown *stack.Plan) error {
	pins, err := r.pins(ctx, shown, true)
	if err != nil {
		return err
	}
	f := planfile.Stack{Settings: r.settings, Bundles: map[string]planfile.Pin{}, Input: planfile.StackInput{
		File: location, Environment: string(r.releases.environment), Namespace: r.conn.namespace, Prune: r.releases.prune,
		Name: string(r.releases.name),
	}}
	for _, selector := range r.releases.selectors {
		f.Input.Selectors = append(f.Input.Selectors, selector.String())
	}
	if f.Plan, err = r.withSecretsHidden(ctx, shown); err != nil {
		return err
	}
	if f.Cluster, err = r.identify(ctx); err != nil {
		return err
	}
	for release, pin := range pins {
		if f.Bundles[release.String()], err = r.sealed(ctx, pin, release); err != nil {
			return err
		}
	}
	return planfile.WriteStack(path, f)
}

// withSecretsHidden does for a stack what the function of that name does for one release.
func (r *stackRun) withSecretsHidden(ctx context.Context, shown *stack.Plan) (*stack.Plan, error) {
	options := r.options
	if !options.ShowSecrets {
		return shown, nil
	}
	options.ShowSecrets, options.Saved = false, shown
	hidden, err := r.cluster.PlanApply(ctx, r.stack, options)
	if err == nil && hidden.Refused() {
		err = errChangedMeanwhile
	}
	return hidden, err
}

// resume fills in what the command line leaves out from a saved plan, and returns the stack's location.
func (r *stackRun) resume(was planfile.StackInput, args []string) (string, error) {
	namespace, releases := &r.conn.overrides.Context.Namespace, &r.releases
	*namespace = cmp.Or(*namespace, was.Namespace)
	releases.environment = cmp.Or(releases.environment, nonEmpty(was.Environment))
	releases.name = cmp.Or(releases.name, nonEmpty(was.Name))
	releases.prune = releases.prune || was.Prune
	if len(releases.selectors) == 0 {
		for _, text := range was.Selectors {
			if err := releases.selectors.Set(text); err != nil {
				return "", fmt.Errorf("read the saved plan's selector %q: %w", text, err)
			}
		}
	}
	if len(args) > 0 {
		return args[0], nil
	}
	return was.File, nil
}

// follow plans the run of a saved plan. It refuses another cluster, and sources that give other objects.
func (r *stackRun) follow(ctx context.Context, saved planfile.Stack) (*stack.Plan, error) {
	if err := r.checkCluster(ctx, saved.Cluster); err != nil {
		return nil, err
	}
	r.options.Saved = saved.Plan
	p, err := r.cluster.PlanApply(ctx, r.stack, r.options)
	if err != nil || p.Refused() {
		return p, err
	}
	draws := func(pin planfile.Pin) bool { return len(pin.Drawn) > 0 }
	pins, err := r.pins(ctx, p, slices.ContainsFunc(slices.Collect(maps.Values(saved.Bundles)), draws))
	if err != nil {
		return nil, err
	}
	for _, release := range p.Releases {
		if pin, applied := pins[release.Release]; applied {
			name := release.Release.String()
			if err := r.checkPin(ctx, release.Release, saved.Bundles[name], pin, "See what has changed in "+name+" with a new plan"); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}
