package misplaced

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// DropFromCustomResources removes the fields for which an apply would refuse a custom resource, and warns of each.
//
// Only a field goes that no CRD has: neither the one among the objects, nor the live one, nor that of another release of a stack,
// which may add the field in this very run. If the live CRD has it, the cluster may store its value, and the plan must judge that.
// A kind is left alone if another source brings its CRD, whose APIs are then in elsewhere, or if another release brings a new version.
func DropFromCustomResources(
	ctx context.Context, objects []bundle.Object, cluster *target.Target, elsewhere target.APIs,
) (findings plan.Findings, _ error) {
	shipped, byKind := map[schema.GroupKind]*unstructured.Unstructured{}, map[schema.GroupKind][]bundle.Object{}
	var kinds []schema.GroupKind
	comesFromElsewhere := func(kind schema.GroupKind) bool {
		return target.HasKind(elsewhere, kind) || len(cluster.UpcomingAPIs(target.OfKind(kind))) > 0
	}
	for _, o := range objects {
		switch kind := o.Ref().GroupKind(); {
		case meta.IsCRD(o.Ref()):
			defined := catalog.Defined(o.Unstructured)
			shipped[schema.GroupKind{Group: defined.Group, Kind: defined.Kind}] = o.Unstructured
		case meta.IsCustomResource(o.Ref()):
			if byKind[kind] == nil && !comesFromElsewhere(kind) {
				kinds = append(kinds, kind)
			}
			byKind[kind] = append(byKind[kind], o)
		}
	}
	crds := make([]*meta.CRD, len(kinds))
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), runtime.GOMAXPROCS(0), len(kinds), func(i int) {
		crds[i] = parse(shipped[kinds[i]])
	})
	for i, kind := range kinds {
		dropped, err := dropFromKind(ctx, byKind[kind], crds[i], cluster)
		if err != nil {
			return nil, err
		}
		findings = append(findings, dropped...)
	}
	return findings, nil
}

// dropFromKind works on custom resources of one kind. Shipped is nil if their CRD is not among the objects.
func dropFromKind(ctx context.Context, objects []bundle.Object, shipped *meta.CRD, cluster *target.Target) (plan.Findings, error) {
	hasUnknown := func(o bundle.Object) bool { return len(refusedBy(shipped, o)) > 0 }
	if shipped != nil && !slices.ContainsFunc(objects, hasUnknown) {
		return nil, nil
	}
	found, err := cluster.LiveCRD(ctx, objects[0].Ref().GroupKind())
	if err != nil {
		return nil, err
	}
	live := parse(found)
	// Asking makes the chart render again once the stack's other releases have, so only a chart with an unknown field asks.
	upcoming := sync.OnceValue(func() (crds []*meta.CRD) {
		for _, crd := range cluster.UpcomingCRDs(objects[0].Ref().GroupKind()) {
			crds = append(crds, parse(crd))
		}
		return crds
	})
	var findings plan.Findings
	for _, o := range objects {
		unknown := slices.DeleteFunc(refusedBy(cmp.Or(shipped, live), o), func(f Field) bool {
			return slices.ContainsFunc(upcoming(), func(next *meta.CRD) bool { return next != nil && !isPrunedBy(next, o, f) })
		})
		if shipped != nil && live != nil {
			unknown = slices.DeleteFunc(unknown, func(f Field) bool { return !isPrunedBy(live, o, f) })
		}
		findings = append(findings, remove(o, unknown)...)
	}
	return findings, nil
}

// parse returns nil if there is no CRD, or it is malformed, which the planner reports.
func parse(object *unstructured.Unstructured) *meta.CRD {
	if object == nil {
		return nil
	}
	crd, _ := crdschema.Parse(object)
	return crd
}

func refusedBy(crd *meta.CRD, o bundle.Object) (refused []Field) {
	if crd == nil {
		return nil
	}
	for _, unknown := range crdschema.UnknownFields(crd, o.Unstructured) {
		field := Field{parent: unknown.Parent, key: unknown.Key, path: unknown.Path}
		if unknown.Refused && !field.isInStatus() {
			refused = append(refused, field)
		}
	}
	return refused
}

// isPrunedBy reports whether a CRD lacks a field, or one above it.
func isPrunedBy(crd *meta.CRD, o bundle.Object, f Field) bool {
	return slices.ContainsFunc(crdschema.UnknownFields(crd, o.Unstructured), func(unknown crdschema.Unknown) bool {
		return f.path == unknown.Path || strings.HasPrefix(f.path, unknown.Path+".") || strings.HasPrefix(f.path, unknown.Path+"[")
	})
}
