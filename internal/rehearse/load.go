package rehearse

import (
	"context"
	"io"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/planner"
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

// Loader loads a bundle as source.Load does.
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
		options := options
		options.Release, options.Namespace = t.Release.Name, t.Release.Namespace
		options.Cluster, options.Previous = t.Cluster, t.Previous
		if stdin != nil {
			options.Stdin = stdin()
		}
		return source.Load(ctx, locations, options)
	}
}

// readSources loads the other user's objects, and finds bad input in the bundles.
func (r *rehearsal) readSources(ctx context.Context) error {
	target := Target{Release: r.Release}
	for _, load := range []Loader{r.From, r.Bundle} {
		if load == nil {
			continue
		}
		_, findings, err := load(ctx, target)
		if err != nil {
			return err
		}
		// Warnings are left to the load that sees the cluster.
		if findings.Refused() {
			r.report.Findings = append(r.report.Findings, findings...)
		}
	}
	if r.With != nil {
		b, findings, err := r.With(ctx, target)
		if err != nil {
			return err
		}
		r.report.Findings = append(r.report.Findings, findings...)
		if b != nil {
			r.theirs, findings = planner.Render(b, r.Release.Namespace)
			r.report.Findings = append(r.report.Findings, findings...)
		}
	}
	if r.report.Findings.Refused() {
		return dunnage.ErrRefused
	}
	return nil
}
