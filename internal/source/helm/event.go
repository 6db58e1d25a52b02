package helm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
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
	upgraded, err := r.renderIfAccepted(ctx, pass{apis: installed.apis, event: asUpgrade, earlier: installed})
	if upgraded == nil || upgraded == installed || upgraded.findings.Refused() {
		return false, err
	}
	generated.Restore(upgraded.objects, r.next.Placeholders)
	if err := r.keepChecksums(ctx, upgraded); err != nil {
		return false, err
	}
	unchanged := sets.New[string]()
	for _, o := range installed.objects {
		unchanged.Insert(contentOf(o))
	}
	before, differs := r.byName(installed.objects), false
	for _, o := range upgraded.objects {
		if hookOf(o) != nil || unchanged.Has(contentOf(o)) {
			continue
		}
		old := before[r.nameOf(o.Ref())]
		if meta.IsSecret(o.Ref()) && old.Unstructured != nil && losesValue(old.Object, o.Object) {
			return false, nil // The chart sets a password only at install. The same command must not take that away.
		}
		differs = differs || old.Unstructured == nil || !r.onlyOmitsUntouchedFields(ctx, old, o)
	}
	return differs, nil
}

// onlyOmitsUntouchedFields reports whether an upgrade would merely leave out some fields of an object, which nobody has
// written since the install. The chart means to hand those over to a controller, and that can wait until the controller wants them.
func (r *Release) onlyOmitsUntouchedFields(ctx context.Context, installed, upgraded bundle.Object) bool {
	namespace := cmp.Or(installed.GetNamespace(), r.target.Namespace)
	// A lookup also tells the controller that the rendering depends on the live object.
	live, err := r.target.Lookup(ctx, installed.GetAPIVersion(), installed.GetKind(), namespace, installed.GetName())
	return err == nil && omitsOnlyWhatIsLive(installed.Object, upgraded.Object, live)
}

// omitsOnlyWhatIsLive reports whether after is before without some fields, each of which has the same value in live.
func omitsOnlyWhatIsLive(before, after, live any) bool {
	if reflect.DeepEqual(before, after) {
		return true
	}
	switch before := before.(type) {
	case map[string]any:
		afterFields, isMap := after.(map[string]any)
		liveFields, _ := live.(map[string]any)
		for key, value := range before {
			remaining, stays := afterFields[key]
			if stays && !omitsOnlyWhatIsLive(value, remaining, liveFields[key]) {
				return false
			}
			if !stays && !reflect.DeepEqual(value, liveFields[key]) {
				return false
			}
		}
		return isMap && sets.KeySet(before).IsSuperset(sets.KeySet(afterFields))
	case []any:
		afterItems, _ := after.([]any)
		liveItems, _ := live.([]any)
		if len(afterItems) != len(before) || len(liveItems) != len(before) {
			return false
		}
		for i, item := range before {
			if !omitsOnlyWhatIsLive(item, afterItems[i], liveItems[i]) {
				return false
			}
		}
		return true
	}
	return false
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
