package read

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// references finds the objects that a spec refers to by convention: in a field whose name
// ends in Ref, Refs or From, or in dependsOn, which defaults to objects of the same kind.
type references struct {
	from  bundle.Ref
	kinds *catalog.Catalog
	links []view.Link
}

// referencesOf returns the objects that an object's spec names.
func referencesOf(object *unstructured.Unstructured, kinds *catalog.Catalog) []view.Link {
	named := references{from: bundle.Object{Unstructured: object}.Ref(), kinds: kinds}
	named.walk("spec", "spec", object.Object["spec"])
	return named.links
}

// isReferenceField reports whether a field has a name such as sourceRef, parentRefs or valuesFrom.
func isReferenceField(key string) bool {
	return key == "dependsOn" || strings.HasSuffix(strings.TrimSuffix(key, "s"), "Ref") || strings.HasSuffix(key, "From")
}

func (r *references) walk(path, key string, value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			r.walk(path, key, item)
		}
	case map[string]any:
		if name, _ := value["name"].(string); name != "" {
			if kind, ok := r.kindOf(key, value); ok {
				r.links = append(r.links, link(kind, cmp.Or(text(value, "namespace"), r.from.Namespace), name, "named in "+path))
			}
		}
		for _, inner := range slices.Sorted(maps.Keys(value)) {
			r.walk(path+"."+inner, inner, value[inner])
		}
	}
}

// kindOf returns the kind that a reference under a key points to. It reports false if the field is no reference, or the kind is ambiguous.
func (r *references) kindOf(key string, reference map[string]any) (catalog.Kind, bool) {
	if !isReferenceField(key) {
		return catalog.Kind{}, false
	}
	stem := strings.TrimSuffix(strings.TrimSuffix(key, "s"), "Ref")
	wanted := schema.FromAPIVersionAndKind(text(reference, "apiVersion"), text(reference, "kind")).GroupKind()
	wanted.Group = cmp.Or(wanted.Group, text(reference, "group"), text(reference, "apiGroup"))
	stem = strings.TrimSuffix(strings.ToLower(stem), "key")
	switch {
	case key == "dependsOn" && wanted.Kind == "":
		wanted = r.from.GroupKind()
	case wanted.Kind == "" && strings.HasSuffix(stem, "secret"):
		wanted.Kind = "Secret"
	case wanted.Kind == "" && strings.HasSuffix(stem, "configmap"):
		wanted.Kind = "ConfigMap"
	}
	candidates := r.kindsNamed(wanted)
	if len(candidates) != 1 {
		return catalog.Kind{}, false
	}
	if candidates[0].Namespaced && cmp.Or(text(reference, "namespace"), r.from.Namespace) == "" {
		return catalog.Kind{}, false
	}
	return candidates[0], true
}

// kindsNamed returns the kinds that a reference may mean. If it gives no group and the core group has no such kind, any group may.
func (r *references) kindsNamed(wanted schema.GroupKind) (candidates []catalog.Kind) {
	if kind, served := r.kinds.Kinds[wanted]; served {
		return []catalog.Kind{kind}
	}
	for _, kind := range r.kinds.Kinds {
		if kind.Kind == wanted.Kind && wanted.Group == "" {
			candidates = append(candidates, kind)
		}
	}
	return candidates
}
