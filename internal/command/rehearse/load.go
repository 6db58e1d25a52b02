package rehearse

import (
	"context"
	"io"
	"slices"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

// Target is what a bundle is loaded for.
type Target struct {
	Release plan.Release
	// Cluster and Previous are nil while the sandbox is still starting.
	Cluster  *rest.Config
	Previous *bundle.Previous
}

// Loader loads a bundle as source.Load does. For a target with no cluster it
// may return nothing at all.
type Loader func(context.Context, Target) (*bundle.Bundle, plan.Findings, error)

// Sources returns a Loader for the locations, or nil if there is none. Stdin,
// if set, gives the standard input of each load.
func Sources(locations []string, options source.Options, stdin func() io.Reader) Loader {
	if len(locations) == 0 {
		return nil
	}
	// An upgrade has the values that it is given, whatever the old bundle had.
	options.Chart.ResetValues = true
	return func(ctx context.Context, t Target) (*bundle.Bundle, plan.Findings, error) {
		// What a chart renders, or refuses, depends on the cluster.
		mayRender := func() bool { return options.Chart.Repo != "" || slices.ContainsFunc(locations, form.MayRender) }
		if t.Cluster == nil && mayRender() {
			return nil, nil, nil
		}
		options := options
		options.Release, options.Namespace = t.Release.Name, t.Release.Namespace
		options.Cluster, options.Previous = t.Cluster, t.Previous
		if stdin != nil {
			options.Stdin = stdin()
		}
		return source.Load(ctx, locations, options)
	}
}

// tryLoading finds bad input in the sources that need no cluster.
func (r *rehearsal) tryLoading(ctx context.Context) error {
	for _, load := range []Loader{r.From, r.Bundle, r.With} {
		if load == nil {
			continue
		}
		_, findings, err := load(ctx, Target{Release: r.Release})
		if err != nil {
			return err
		}
		// Warnings are left to the step that uses the bundle.
		if findings.Refused() {
			r.report.Findings = append(r.report.Findings, findings...)
		}
	}
	if r.report.Findings.Refused() {
		return dunnage.ErrRefused
	}
	return nil
}

// load loads a bundle for a step, in the sandbox as it is now.
func (r *rehearsal) load(ctx context.Context, step *verdict.Step, load Loader, previous *bundle.Previous) (*bundle.Bundle, error) {
	b, findings, err := load(ctx, Target{r.Release, r.sandbox.Config(), previous})
	step.Findings = findings
	if err == nil && findings.Refused() {
		err = dunnage.ErrRefused
	}
	return b, err
}
