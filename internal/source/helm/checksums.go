package helm

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

// keepChecksums keeps a workload from restarting only because its chart has read a generated password back.
//
// Grafana's chart, for one, quotes a password that it generates, and not one that it finds with lookup. The Secret is the same
// either way, but the checksum of its text in the Pod's annotations is not. So a run that repeats the last one, or takes over
// from another installer, leaves such an annotation as it is while the workload's Secrets and ConfigMaps are unchanged.
func (r *Release) keepChecksums(ctx context.Context, out *rendering) error {
	repeats := r.next.Input == r.last.Input
	takesOver := r.adopt && r.target.Previous.Revision == 0
	rendered := r.byName(out.objects)
	readBack := slices.DeleteFunc(slices.Clone(out.found), func(ref bundle.Ref) bool {
		return !meta.IsSecret(ref) || rendered[r.nameOf(ref)].Unstructured == nil
	})
	mayKeep := repeats || takesOver
	if !mayKeep || len(readBack) == 0 {
		return nil
	}
	before := func(o bundle.Object) (*unstructured.Unstructured, error) {
		return r.live(ctx, o.GroupVersionKind().Version, o.Ref())
	}
	if repeats {
		last := r.byName(r.lastObjects)
		before = func(o bundle.Object) (*unstructured.Unstructured, error) {
			return last[r.nameOf(o.Ref())].Unstructured, nil
		}
	}
	unfound := sync.OnceValues(func() (*rendering, error) {
		return r.renderIfAccepted(ctx, pass{apis: out.apis, hidden: readBack, lenient: true})
	})

	for _, o := range out.objects {
		stale, err := r.staleAnnotations(o, rendered, readBack, before)
		if err != nil {
			return err
		}
		if len(stale) == 0 {
			continue
		}
		// If the chart, its values and all else that it has looked up may be new, each annotation must be seen to follow the lookup.
		if !repeats || len(readBack) < len(out.found) {
			other, err := unfound()
			if other == nil {
				return err
			}
			now, otherwise := podAnnotations(o.Unstructured), podAnnotations(r.byName(other.objects)[r.nameOf(o.Ref())].Unstructured)
			maps.DeleteFunc(stale, func(key string, _ any) bool { return now[key] == otherwise[key] })
		}
		maps.Copy(podAnnotations(o.Unstructured), stale)
	}
	return nil
}

// staleAnnotations returns the former values of those of a workload's Pod annotations that a rendering changes. It returns
// none unless the workload reads one of the Secrets that were read back, and all that it reads of the chart is as before.
func (r *Release) staleAnnotations(
	o bundle.Object, rendered map[string]bundle.Object, readBack []bundle.Ref, before func(bundle.Object) (*unstructured.Unstructured, error),
) (map[string]any, error) {
	if len(podAnnotations(o.Unstructured)) == 0 || !meta.IsWorkload(o.Ref()) {
		return nil, nil
	}
	mounts := topology.WorkloadOf(o.Unstructured).Mounts()
	isReadBack := func(mount bundle.Ref) bool {
		return slices.ContainsFunc(readBack, func(ref bundle.Ref) bool { return r.nameOf(ref) == r.nameOf(mount) })
	}
	if !slices.ContainsFunc(mounts, isReadBack) {
		return nil, nil
	}
	for _, mount := range mounts {
		source := rendered[r.nameOf(mount)]
		if source.Unstructured == nil || !meta.ContainsValues(mount) {
			continue
		}
		if old, err := before(source); old == nil || !reflect.DeepEqual(dataOf(old), dataOf(source.Unstructured)) {
			return nil, err
		}
	}
	old, err := before(o)
	stale := maps.Clone(podAnnotations(old))
	maps.DeleteFunc(stale, func(key string, value any) bool {
		now, isSet := podAnnotations(o.Unstructured)[key].(string)
		return !isSet || value == now
	})
	return stale, err
}

// podAnnotations returns the annotations of a workload's Pod template, and not a copy. The workload may be nil.
func podAnnotations(workload *unstructured.Unstructured) map[string]any {
	if workload == nil {
		return nil
	}
	field, _, _ := unstructured.NestedFieldNoCopy(workload.Object, "spec", "template", "metadata", "annotations")
	annotations, _ := field.(map[string]any)
	return annotations
}

// dataOf returns the values of a Secret or ConfigMap as the server stores them.
func dataOf(object *unstructured.Unstructured) map[string]string {
	stored := object.DeepCopy()
	if stored.GetKind() == "Secret" {
		_ = fields.MoveStringData(stored) // The plan reports a value that is not valid.
	}
	values := map[string]string{}
	for _, section := range []string{"data", "binaryData"} {
		texts, _ := stored.Object[section].(map[string]any)
		for key, text := range texts {
			values[key], _ = text.(string)
		}
	}
	return values
}
