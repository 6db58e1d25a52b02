package rehearse

import (
	"maps"
	"reflect"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// witness is an object of another user, as the server first stored it. After each step, the live object is compared with
// it.
type witness struct {
	ref    bundle.Ref
	origin bundle.Origin
	uid    types.UID
	// generation tells whether anyone has written the spec since.
	generation int64
	// resource has the version that the object was written in.
	resource schema.GroupVersionResource
	// crd is empty for a built-in kind. releaseKind is set if the CRD came with the release.
	crd         string
	releaseKind bool
	// reshaped is set once a webhook converts the kind, so that versions may differ in shape.
	reshaped bool
	// owners are the owner references of a copy's original. The copy has none, since few of the owners are in the
	// sandbox.
	owners []metav1.OwnerReference
	// fields has what the user wrote. A value that only a default supplied is no loss.
	fields map[string]any
}

func newWitness(given bundle.Object, stored *unstructured.Unstructured, resource schema.GroupVersionResource) *witness {
	w := &witness{
		ref: bundle.Object{Unstructured: stored}.Ref(), origin: given.Origin, uid: stored.GetUID(),
		generation: stored.GetGeneration(), resource: resource, fields: leaves(stored),
	}
	if meta.IsCustomResource(w.ref) {
		w.crd = resource.GroupResource().String()
	}
	// All of a stored Secret is watched: it has no defaults that matter, and its stringData is stored under data.
	if !meta.IsSecret(w.ref) {
		written := leaves(given.Unstructured)
		maps.DeleteFunc(w.fields, func(path string, _ any) bool {
			_, ok := written[path]
			return !ok
		})
	}
	return w
}

// lost returns the paths of the fields that are gone from an object, or have another value.
func (w *witness) lost(now *unstructured.Unstructured) []string {
	found := leaves(now)
	// An operator that adds its finalizer with an update writes the whole custom resource back, in the spelling of its Go types.
	rewritten := w.crd != "" && now.GetGeneration() != w.generation
	var paths []string
	for path, value := range w.fields {
		respelled := rewritten && isRespelling(found[path], value)
		if !respelled && !reflect.DeepEqual(found[path], value) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// isRespelling lets a map or a list be left out, since each value in it is judged by itself.
func isRespelling(current, given any) bool {
	if _, isContainer := given.(container); isContainer {
		return current == nil
	}
	return fields.IsRespelling(current, given)
}

// container is the value that is recorded for a map or a list, so that losing an empty one counts as a loss too.
type container reflect.Kind

// leaves returns every value of an object that is its user's to set, by its path.
func leaves(object *unstructured.Unstructured) map[string]any {
	all := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch v := value.(type) {
		case nil:
		case map[string]any:
			all[path] = container(reflect.Map)
			for key, item := range v {
				walk(path+"."+key, item)
			}
		case []any:
			all[path] = container(reflect.Slice)
			for i, item := range v {
				walk(path+"["+strconv.Itoa(i)+"]", item)
			}
		default:
			all[path] = v
		}
	}
	for key, value := range object.Object {
		if key != "apiVersion" && key != "kind" && key != "metadata" {
			walk(key, value)
		}
	}
	for key, value := range object.GetLabels() {
		walk("metadata.labels."+key, value)
	}
	for key, value := range object.GetAnnotations() {
		walk("metadata.annotations."+key, value)
	}
	return all
}
