package planner

import (
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

type version = apiextensionsv1.CustomResourceDefinitionVersion

// setRoute lays out the stages from a live CRD to the item's target.
func setRoute(s *work.State, item *work.Item, live *meta.CRD, diff crdschema.Diff) {
	target := item.Target
	r := &work.Route{Live: live, Diff: diff}
	item.Route, item.Notes = r, describe(diff)
	if !diff.Narrows() {
		if fence.SignOf(item.Live) != "" {
			item.Notes = append(item.Notes, liftsFence)
		}
		return
	}
	bridge, err := crdschema.Bridge(live, target)
	if err != nil {
		s.Report(item.Finding(plan.Error, code.InvalidObject, err.Error(), "Correct the CRD"))
		return
	}
	storage := meta.StorageVersion(target)
	losesConverter := meta.Converter(live) != nil && meta.Converter(target) == nil
	for _, v := range live.Spec.Versions {
		if meta.Version(target, v.Name) == nil {
			r.Dropped = append(r.Dropped, v.Name)
		}
	}
	r.Rewrites = crdschema.Rewrites(live, target)
	migrates := len(r.Dropped) > 0 || losesConverter || r.Rewrites
	r.Early = migrates && convertsTo(live, storage) && !bridgesToNewConverter(s, item, live)
	if !r.Early {
		bridge.Spec.Conversion = target.Spec.Conversion
	}

	add := func(action plan.Action) { r.Stages = append(r.Stages, work.Stage{Action: action, CRD: bridge}) }
	add(plan.Widen)
	if storage != meta.StorageVersion(live) {
		bridge = bridge.DeepCopy()
		for i := range bridge.Spec.Versions {
			bridge.Spec.Versions[i].Storage = bridge.Spec.Versions[i].Name == storage
		}
		add(plan.MoveStorage)
	}
	if migrates {
		bridge = withVersionsOf(target, bridge)
		add(plan.Migrate)
	}
	bridge = target
	add(plan.Narrow)
}

func convertsTo(crd *meta.CRD, name string) bool {
	return meta.Converter(crd) != nil && meta.Version(crd, name) != nil
}

// bridgesToNewConverter reports whether live is the bridge of an unfinished run, and so
// names a conversion that only the target's controller is known to make.
func bridgesToNewConverter(s *work.State, item *work.Item, live *meta.CRD) bool {
	before := beforeUnfinished(s, item)
	return before != nil && meta.Converter(item.Target) != nil && !convertsTo(before, meta.StorageVersion(item.Target)) &&
		!slices.ContainsFunc(live.Spec.Versions, func(v version) bool {
			return meta.Version(before, v.Name) == nil && meta.Version(item.Target, v.Name) == nil
		})
}

// beforeUnfinished returns a CRD as it was before the runs that have not succeeded, or nil if there are none.
func beforeUnfinished(s *work.State, item *work.Item) *meta.CRD {
	object := s.Originals[item.Ref]
	if s.LastGood != nil {
		if i := slices.IndexFunc(s.LastGood.Objects, func(o bundle.Object) bool { return o.Ref() == item.Ref }); i >= 0 {
			object = s.LastGood.Objects[i].Unstructured
		}
	}
	if object == nil {
		return nil
	}
	before, err := crdschema.Parse(object)
	if err != nil {
		return nil
	}
	return before
}

// withVersionsOf returns a CRD with target's versions and conversion, and wide's schemas.
func withVersionsOf(target, wide *meta.CRD) *meta.CRD {
	result := wide.DeepCopy()
	result.Spec.Conversion = target.Spec.Conversion
	result.Spec.Versions = slices.DeleteFunc(result.Spec.Versions, func(v version) bool { return meta.Version(target, v.Name) == nil })
	for i := range result.Spec.Versions {
		result.Spec.Versions[i].Storage = result.Spec.Versions[i].Name == meta.StorageVersion(target)
	}
	return result
}

// StayWide gives up narrowing a CRD on the way back from a failure, because
// objects have come to use what only the new form has.
func StayWide(s *work.State, item *work.Item, reasons plan.Findings) error {
	live := item.Route.Live
	wide, err := crdschema.Bridge(live, item.Target)
	if err != nil {
		return err
	}
	if meta.Converter(live) != nil {
		// The controller that comes back cannot convert the new versions, so those must go all the same.
		wide = withVersionsOf(item.Target, wide)
	}
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&wide.Spec)
	if err != nil {
		return err
	}
	item.Body = withoutSpec(item.Body)
	item.Body.Object["spec"] = spec
	item.Target, item.Differs = wide, true
	setRoute(s, item, live, crdschema.Compare(live, wide))

	f := item.Finding(plan.Warning, code.CRDStaysWide, "stays wide, because going back to its old form would lose data",
		"Change those objects, and apply again to narrow it")
	for _, reason := range reasons {
		f.Details, f.Affected = append(f.Details, reason.Summary), append(f.Affected, reason.Affected...)
	}
	slices.SortFunc(f.Affected, bundle.Ref.Compare)
	f.Affected = slices.Compact(f.Affected)
	f.Details, f.Affected = bounded(f.Details), tally.First(f.Affected)
	s.Report(f)
	return nil
}

// Projection returns a function that gives a CRD's stored objects as they will
// be once the run has rewritten or removed them.
func Projection(s *work.State, crd *work.Item) func(*unstructured.Unstructured) *unstructured.Unstructured {
	kind := catalog.OfCRD(crd.Target)
	converts := meta.Converter(crd.Route.Live) != nil || meta.Converter(crd.Target) != nil
	// Between the phases, another installer applies the source's own objects.
	replaced := map[bundle.Ref]bool{}
	for _, object := range s.Bundle.Objects {
		if s.CRDPhase == work.WidenPhase && object.Ref().GroupKind() == kind.GroupKind {
			replaced[(&resolver{State: s}).place(object.Ref())] = true
		}
	}
	return func(object *unstructured.Unstructured) *unstructured.Unstructured {
		ref := bundle.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
		switch item := s.ByRef[ref]; {
		case s.Removal.Going.Has(object.GetUID()), replaced[ref] && len(crd.Route.Stages) == 1:
			return nil
		case item == nil:
			return object
		case item.Action == plan.Restore && item.Original.GetAPIVersion() == object.GetAPIVersion():
			return item.Original
		case item.Body == nil || !item.Action.Writes():
			return object
		case converts && item.Body.GetAPIVersion() != object.GetAPIVersion():
			return nil // Only the webhook knows what the write makes of this version. The last scan will see it.
		}
		projected := fields.Predict(fields.Gathered(object, s.ByRef[ref].Action == plan.Adopt), s.ByRef[ref].Body)
		projected.SetAPIVersion(object.GetAPIVersion())
		return projected
	}
}

func stageNotes(item *work.Item, stage work.Stage) []string {
	r := item.Route
	switch stage.Action {
	case plan.Widen:
		notes := describe(part(r.Diff, func(c crdschema.Change) bool { return c.Effect < crdschema.Narrows }))
		if r.Lossy && r.Stages[len(r.Stages)-1].Action != plan.Narrow {
			notes = append(notes, "stored objects are backed up first")
		}
		for _, field := range bounded(fence.Fields(r.Fence.Losses)) {
			notes = append(notes, "writes are refused until the CRD is narrowed: "+field)
		}
		return notes
	case plan.MoveStorage:
		return []string{fmt.Sprintf("%s -> %s", meta.StorageVersion(r.Live), meta.StorageVersion(stage.CRD))}
	case plan.Migrate:
		var notes []string
		if r.Rewrites {
			notes = append(notes, "stored objects are backed up, and rewritten in "+meta.StorageVersion(stage.CRD))
		}
		for _, dropped := range r.Dropped {
			notes = append(notes, "- "+dropped)
		}
		return notes
	}
	// The stages before tell of the versions.
	notes := describe(part(r.Diff, func(c crdschema.Change) bool {
		return c.Effect >= crdschema.Narrows && !slices.Contains(r.Dropped, c.Version) && !strings.HasPrefix(c.Text, "storage version")
	}))
	if r.Lossy {
		notes = append(notes, "stored objects are backed up first")
	}
	return notes
}

func part(diff crdschema.Diff, keep func(crdschema.Change) bool) crdschema.Diff {
	return crdschema.Diff{Changes: slices.DeleteFunc(slices.Clone(diff.Changes), func(c crdschema.Change) bool { return !keep(c) })}
}
