package helm

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/source/generated"
	"dunnage.dev/dunnage/plan"
)

// mentionsEvent reports whether a text names a field of .Release by which a chart can tell an install from an upgrade.
func mentionsEvent(text []byte) bool {
	return slices.ContainsFunc([]string{"IsInstall", "IsUpgrade", "Release.Revision"}, func(field string) bool {
		return bytes.Contains(text, []byte(field))
	})
}

// event is what a chart is told that it is rendered for.
type event int

const (
	byRevision event = iota
	asInstall
	// asUpgrade leaves the revision as it is, since a chart that only prints its revision has not changed.
	asUpgrade
)

func (r *Release) options(e event) common.ReleaseOptions {
	revision := r.next.Revision
	if e == asInstall {
		revision = 1
	}
	isUpgrade := revision > 1 || e == asUpgrade
	return common.ReleaseOptions{Name: r.name, Namespace: r.target.Namespace, Revision: revision, IsInstall: !isUpgrade, IsUpgrade: isUpgrade}
}

// renderIfAccepted makes a further pass over the templates, which changes no random result. It returns nil if the chart refuses it.
func (r *Release) renderIfAccepted(ctx context.Context, p pass) (*rendering, error) {
	p.results = maps.Clone(r.next.Results)
	out, err := r.render(ctx, p)
	if errors.As(err, new(*refusal.Error)) {
		return nil, nil
	}
	return out, err
}

// differsAsUpgrade reports whether a run that repeats a successful install has to be an upgrade, as it would be under Helm.
// Istio's chart, for one, sets a webhook's failurePolicy only at install, and leaves that field to istiod afterwards.
//
// Other hooks and notes are no reason, nor are the objects that only an install has: those are kept.
func (r *Release) differsAsUpgrade(ctx context.Context, installed *rendering) (bool, error) {
	repeatsInstall := r.next.Revision == 1 && r.revision > 1
	if !repeatsInstall || !r.asksForEvent {
		return false, nil
	}
	upgraded, err := r.renderIfAccepted(ctx, pass{apis: installed.apis, event: asUpgrade})
	if upgraded == nil || upgraded.findings.Refused() {
		return false, err
	}
	generated.Restore(upgraded.objects, r.next.Placeholders)
	unchanged := sets.New[string]()
	for _, o := range installed.objects {
		unchanged.Insert(textOf(o))
	}
	before, differs := r.byName(installed.objects), false
	for _, o := range upgraded.objects {
		if hookOf(o) != nil || unchanged.Has(textOf(o)) {
			continue
		}
		if old := before[r.nameOf(o.Ref())]; meta.IsSecret(o.Ref()) && old.Unstructured != nil && losesValue(old.Object, o.Object) {
			return false, nil // The chart sets a password only at install. The same command must not take that away.
		}
		differs = true
	}
	return differs, nil
}

// losesValue reports whether a Secret's new form lacks a value that the old one has.
func losesValue(before, after map[string]any) bool {
	for _, section := range []string{"data", "stringData"} {
		old, _ := before[section].(map[string]any)
		now, _ := after[section].(map[string]any)
		for key, value := range old {
			if text, _ := value.(string); text != "" && now[key] != text {
				return true
			}
		}
	}
	return false
}

func (r *Release) firstUpgradeWarning() plan.Finding {
	return plan.Finding{
		Severity: plan.Warning, Code: code.FirstUpgrade, Origin: bundle.Origin{File: r.chart.Location},
		Summary: "gives other objects once .Release.IsUpgrade is true, so this run is an upgrade, as it would be with Helm",
	}
}
