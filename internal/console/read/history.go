package read

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// The limits on one object's difference: the number of changes, and the bytes of its patch.
const (
	maxChanges = 200
	maxPatch   = 32 << 10
)

// History compares two revisions of a release. A negative "to" means the latest revision, and a negative "from" the one before "to".
func (r *Reader) History(ctx context.Context, name plan.Release, from, to int) (*view.History, error) {
	type key struct {
		name     plan.Release
		from, to int
	}
	return live.Shared(ctx, r.hub, key{name, from, to}, func(ctx context.Context) (*view.History, error) {
		release := engine.Open(r.cluster, name)
		revisions, err := release.History(ctx)
		if err != nil {
			return nil, releaseError(name, err)
		}
		v := &view.History{Release: name, Revisions: revisions, From: max(from, 0), To: to, Differences: []view.Difference{}}
		if to < 0 {
			v.To = revisions[len(revisions)-1].Number
		}
		for _, revision := range revisions {
			if from < 0 && revision.Number < v.To {
				v.From = revision.Number
			}
		}
		v.Problem = problem(r.compare(ctx, release, v))
		return v, nil
	})
}

func (r *Reader) compare(ctx context.Context, release *engine.Release, v *view.History) error {
	kinds, err := r.cluster.Catalog(ctx)
	if err != nil {
		return err
	}
	bundles := [2]*bundle.Bundle{{}, {}}
	for i, number := range []int{v.From, v.To} {
		if number == 0 {
			continue
		}
		if !slices.ContainsFunc(v.Revisions, func(kept plan.Revision) bool { return kept.Number == number }) {
			return fmt.Errorf("the history has no revision %d", number)
		}
		bundles[i], err = release.Bundle(ctx, number)
		if err != nil {
			return err
		}
	}
	before, after := objectsOf(v.Release, bundles[0], kinds), objectsOf(v.Release, bundles[1], kinds)
	v.InputsDiffer = len(before) > 0 && len(after) > 0 && !bytes.Equal(bundles[0].Memo, bundles[1].Memo)
	secrets := redact.New()
	secrets.AddBundle(bundles[0])
	secrets.AddBundle(bundles[1])
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, ref := range slices.SortedFunc(maps.Keys(all), bundle.Ref.Compare) {
		switch {
		case before[ref] == nil:
			v.Differences = append(v.Differences, view.Difference{Ref: ref, Action: plan.Create})
		case after[ref] == nil:
			v.Differences = append(v.Differences, view.Difference{Ref: ref, Action: plan.Delete})
		case !reflect.DeepEqual(before[ref].Object, after[ref].Object):
			v.Differences = append(v.Differences, difference(ref, before[ref], after[ref], secrets.Unless(r.showSecrets)))
		}
	}
	return nil
}

// objectsOf returns a bundle's objects as they are sent, each in its namespace.
func objectsOf(name plan.Release, b *bundle.Bundle, kinds *catalog.Catalog) map[bundle.Ref]*unstructured.Unstructured {
	objects := map[bundle.Ref]*unstructured.Unstructured{}
	for _, item := range planner.ResolveBundle(b, name, kinds).Items {
		if item.Desired != nil {
			objects[item.Ref] = item.Desired.Unstructured
		}
	}
	return objects
}

func difference(ref bundle.Ref, before, after *unstructured.Unstructured, secrets *redact.Redactor) view.Difference {
	d := view.Difference{Ref: ref, Action: plan.Update}
	d.Patch = patch(shownForm(before, secrets), shownForm(after, secrets))
	if meta.IsCRD(ref) {
		old, oldErr := crdschema.Parse(before)
		if current, err := crdschema.Parse(after); err == nil && oldErr == nil {
			for _, change := range crdschema.Compare(old, current).Changes {
				// The text of an added or removed version names the version already.
				inBoth := meta.Version(old, change.Version) != nil && meta.Version(current, change.Version) != nil
				withinVersion := inBoth || change.Field != ""
				if change.Version != "" && withinVersion {
					change.Text = change.Version + ": " + change.Text
				}
				d.Notes = append(d.Notes, secrets.Text(change.Text))
			}
			before, after = fields.Clean(before), fields.Clean(after)
			before.Object["spec"], after.Object["spec"] = nil, nil
		}
	}
	d.Changes = fields.Show(fields.Diff(before, after), secrets)
	if more := max(0, len(d.Changes)-maxChanges) + max(0, len(d.Notes)-maxChanges); more > 0 {
		d.Changes = d.Changes[:min(len(d.Changes), maxChanges)]
		d.Notes = append(d.Notes[:min(len(d.Notes), maxChanges)], fmt.Sprintf("and %d more", more))
	}
	if len(d.Changes)+len(d.Notes) == 0 {
		d.Notes = []string{"the two differ only in notation"}
	}
	return d
}

func patch(before, after *unstructured.Unstructured) string {
	old, _ := yaml.Marshal(before.Object) // Both came from JSON.
	current, _ := yaml.Marshal(after.Object)
	if _, hunks, found := strings.Cut(string(diff.Diff("", old, "", current)), "\n@@"); found && len(hunks) <= maxPatch {
		return "@@" + hunks
	}
	return ""
}
