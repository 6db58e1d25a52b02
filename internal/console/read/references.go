package read

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// references finds the objects that a spec refers to by convention: in a field whose name
// ends in Ref or Refs, or in dependsOn, which defaults to objects of the same kind.
type references struct {
	from  bundle.Ref
	kinds *catalog.Catalog
	links []view.Link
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
	stem, isRef := strings.CutSuffix(strings.TrimSuffix(key, "s"), "Ref")
	wanted := schema.FromAPIVersionAndKind(text(reference, "apiVersion"), text(reference, "kind")).GroupKind()
	wanted.Group = cmp.Or(wanted.Group, text(reference, "group"), text(reference, "apiGroup"))
	stem = strings.TrimSuffix(strings.ToLower(stem), "key")
	switch {
	case key == "dependsOn" && wanted.Kind == "":
		wanted = r.from.GroupKind()
	case !isRef && key != "dependsOn":
		return catalog.Kind{}, false
	case wanted.Kind == "" && strings.HasSuffix(stem, "secret"):
		wanted.Kind = "Secret"
	case wanted.Kind == "" && strings.HasSuffix(stem, "configmap"):
		wanted.Kind = "ConfigMap"
	}
	var candidates []catalog.Kind
	for _, kind := range r.kinds.Kinds {
		if kind.GroupKind == wanted {
			candidates = []catalog.Kind{kind}
			break
		}
		if kind.Kind == wanted.Kind && wanted.Group == "" {
			candidates = append(candidates, kind)
		}
	}
	if len(candidates) != 1 {
		return catalog.Kind{}, false
	}
	if candidates[0].Namespaced && cmp.Or(text(reference, "namespace"), r.from.Namespace) == "" {
		return catalog.Kind{}, false
	}
	return candidates[0], true
}
