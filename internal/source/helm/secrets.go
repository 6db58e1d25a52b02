package helm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/source/generated"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// Regenerated returns the entries of Settings.Regenerate that name a value which the chart generates.
func (r *Release) Regenerated() sets.Set[string] { return r.regenerated }

// renderKeepingSecrets renders the chart with the generated values that its Secrets already have.
func (r *Release) renderKeepingSecrets(ctx context.Context, otherAPIs target.APIs) (*rendering, error) {
	out, err := r.renderWithOwnAPIs(ctx, otherAPIs)
	if err != nil || slices.Contains(r.regenerate, generated.All) {
		return out, err
	}
	kept, err := generated.Keep(generated.Request{
		Rendering: out.forMatching(), Results: r.next.Results, Settled: r.settled, Placeholders: r.next.Placeholders,
		Last: r.last.Cache, LastObjects: r.lastObjects, TemplatesChanged: r.templates != r.last.Templates,
		HasHistory: r.target.Previous.Bundle != nil,
		Earlier:    sync.OnceValues(func() ([]generated.Revision, error) { return r.earlierRevisions(ctx) }),
		Regenerate: r.regenerate, Namespace: r.target.Namespace, Now: r.now,
		Render: func(d generated.Results) (*generated.Rendering, error) {
			other, err := r.render(ctx, pass{apis: out.apis, results: d})
			if errors.As(err, new(*refusal.Error)) {
				return nil, nil // The message may quote an old value.
			} else if err != nil {
				return nil, err
			}
			return new(other.forMatching()), nil
		},
		Live: func(version string, ref bundle.Ref) (*unstructured.Unstructured, error) {
			return r.live(ctx, version, ref)
		},
	})
	if err != nil {
		return nil, err
	}
	r.regenerated = r.regenerated.Union(kept.Regenerated)
	if len(kept.Lost) > 0 {
		out.findings = append(out.findings, r.lostValues(out, kept.Lost)...)
		return out, nil
	}
	r.settled, r.next.Placeholders = kept.Settled, kept.Placeholders
	if r.takeResults(out, kept.Results) {
		if out, err = r.renderWithOwnAPIs(ctx, otherAPIs); err != nil {
			return nil, err
		}
	}
	generated.Restore(out.objects, kept.Placeholders)
	return out, r.keepChecksums(ctx, out)
}

// notePlaces stores where each random call was made. A run that repeats the last one leaves its memo as it is.
func (r *Release) notePlaces(out *rendering) {
	if r.next.Input == r.last.Input && r.next.Output == r.last.Output {
		r.next.Places, r.next.Templates = r.last.Places, r.last.Templates
		return
	}
	r.next.Places = map[string]generated.Place{}
	for _, call := range out.calls {
		if generated.IsRandom(call.Func) {
			r.next.Places[call.Key], r.next.Templates = call.Place, r.templates
		}
	}
}

// earlierRevisions returns the Secrets and the results of the revisions before the last, newest first.
func (r *Release) earlierRevisions(ctx context.Context) (revisions []generated.Revision, _ error) {
	bundles, err := r.target.EarlierSecrets(ctx)
	for _, b := range bundles {
		memo, _ := provenance.DecodeMemo(b.Memo) // The revision's Secrets are useful even if its memo is damaged.
		caches := provenance.Sections[generated.Cache](memo, provenance.HelmChart)
		revisions = append(revisions, generated.Revision{Secrets: b.Objects, Caches: caches})
	}
	return revisions, err
}

// takeResults replaces the random results of a rendering with the kept ones, and reports whether any differs.
func (r *Release) takeResults(out *rendering, kept generated.Results) (changed bool) {
	for _, call := range out.calls {
		changed = changed || !bytes.Equal(r.next.Results[call.Key], kept[call.Key])
		delete(r.next.Results, call.Key)
	}
	maps.Copy(r.next.Results, kept)
	return changed
}

func (out *rendering) forMatching() generated.Rendering {
	return generated.Rendering{Objects: out.objects, Notes: out.notes, Calls: out.calls}
}

// live returns a live object. It returns nil for one that belongs to another release, unless the run may adopt it.
func (r *Release) live(ctx context.Context, version string, ref bundle.Ref) (*unstructured.Unstructured, error) {
	object, err := r.target.Live(ctx, version, ref)
	if object == nil {
		return nil, err
	}
	release, managed := meta.ReleaseOf(object)
	if managed && release.Name != r.target.Release && !r.adopt {
		return nil, nil
	}
	return object, nil
}

// lostValues returns a finding for each key whose generated value the run would replace.
func (r *Release) lostValues(out *rendering, lost []generated.Field) (findings plan.Findings) {
	objects := r.byName(out.objects)
	for _, f := range lost {
		findings = append(findings, remedy.Offer(plan.Finding{
			Severity: plan.Error, Code: code.GeneratedSecret, Ref: f.Secret, Origin: objects[r.nameOf(f.Secret)].Origin, Field: "data." + f.Key,
			Summary: fmt.Sprintf("the chart would generate a new value for the key %s, and the old one cannot be matched to its templates", f.Key),
		}, remedy.Do("Give the old value in the chart's values"), remedy.Set("Or replace it", remedy.Regenerate, f.String())))
	}
	return findings
}
