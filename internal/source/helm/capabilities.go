package helm

import (
	"context"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// renderWithOwnAPIs renders the chart repeatedly, until .Capabilities contains every kind that the chart defines and may ask for.
func (r *Release) renderWithOwnAPIs(ctx context.Context, otherAPIs target.APIs) (*rendering, error) {
	if !r.apiQuestions.possible {
		return r.render(ctx, pass{})
	}
	served, err := r.target.APIs(ctx)
	if err != nil {
		return nil, err
	}
	if served == nil {
		served = sets.New(common.DefaultVersionSet...)
	}
	served = served.Union(sets.New(r.extraAPIs...))
	otherAPIs = otherAPIs.Union(r.target.UpcomingAPIs(r.apiQuestions.include))
	// Some charts render a CRD only while .Capabilities lacks it. Such a CRD must stay in the bundle
	// once it is installed, so the first pass hides it.
	apis := served.Clone().Delete(r.last.Guarded...).Union(otherAPIs)
	var crds []bundle.Object
	for {
		out, err := r.render(ctx, pass{apis: apis})
		if err != nil {
			// The chart may fail because it needs a kind that another of its templates defines.
			out, _ = r.render(ctx, pass{apis: apis, lenient: true})
			if out == nil {
				return nil, err
			}
		}
		grown := apis.Union(served).Union(target.Defined(out.objects...))
		if slices.ContainsFunc(grown.Difference(apis).UnsortedList(), r.apiQuestions.include) {
			apis, crds = grown, append(crds, out.objects...)
			continue
		} else if err != nil {
			return nil, err
		}
		out.apis = grown
		r.next.Guarded = r.restoreGuarded(out, crds, otherAPIs)
		return out, nil
	}
}

// restoreGuarded puts back the CRDs of earlier passes that the last one left out, and returns their APIs.
func (r *Release) restoreGuarded(out *rendering, earlier []bundle.Object, otherAPIs target.APIs) []string {
	guarded := target.APIs{}
	for _, o := range earlier {
		apis := target.Defined(o)
		if len(apis) == 0 || slices.ContainsFunc(out.objects, func(kept bundle.Object) bool { return kept.Ref() == o.Ref() }) {
			continue
		}
		isShippedElsewhere := otherAPIs.Union(r.target.UpcomingAPIs(apis.Has)).IsSuperset(apis)
		if !isShippedElsewhere {
			out.objects, guarded = append(out.objects, o), guarded.Union(apis)
		}
	}
	return sets.List(guarded)
}

func (r *Release) capabilities(ctx context.Context, apis target.APIs) (*common.Capabilities, error) {
	caps := common.DefaultCapabilities.Copy()
	caps.APIVersions = sets.List(apis)
	version, err := r.target.Version(ctx)
	if err != nil {
		return nil, err
	}
	if version != "" {
		parsed, err := common.ParseKubeVersion(version)
		if err != nil {
			return nil, fmt.Errorf("%q is not a version of Kubernetes, such as 1.34.0", version)
		}
		caps.KubeVersion = *parsed
	}
	if r.chart.KubeVersion != "" && !chartutil.IsCompatibleRange(r.chart.KubeVersion, caps.KubeVersion.String()) {
		return nil, r.unsupportedKubeVersion(caps.KubeVersion.Version)
	}
	return caps, nil
}

func (r *Release) unsupportedKubeVersion(version string) error {
	summary := fmt.Sprintf("needs Kubernetes %s, and this is %s", r.chart.KubeVersion, version)
	remedies := []plan.Remedy{remedy.Do("Choose another version of the chart")}
	if r.target.Config == nil {
		remedies = append(remedies, remedy.Set("Or render it for another version of Kubernetes", remedy.KubeVersion, ""))
	}
	refused := refusal.New(code.KubeVersion, r.chart.Location, summary, "")
	refused.Finding = remedy.Offer(refused.Finding, remedies...)
	return refused
}
