package fields

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Yield returns body without the fields that are another's to set in live.
// Applying the result leaves those as they are. keepScale says that the bundle
// has not changed its replica count, so that one set through /scale stays.
func Yield(body, live *unstructured.Unstructured, keepScale bool) *unstructured.Unstructured {
	entries := live.GetManagedFields()
	theirs := byControllers(entries)
	result := any(body.Object)
	for _, path := range injectable(body) {
		if theirs.Has(path) {
			result = without(result, path)
		}
	}
	for _, keys := range meta.Ignored(body) {
		path := resolve(body.Object, keys)
		others := owned(entries, func(e entry) bool { return !applied(e) })
		for field := range others.Leaves().All() {
			if len(path) > 0 && len(field) >= len(path) && field[:len(path)].Equals(path) {
				result = without(result, field)
			}
		}
	}
	if keepScale {
		for path := range owned(entries, func(e entry) bool { return e.Subresource == "scale" }).Leaves().All() {
			result = without(result, path)
		}
	}
	return &unstructured.Unstructured{Object: result.(map[string]any)}
}

// resolve turns keys into the path that they have in node, or nil if node lacks it.
func resolve(node any, keys []string) (path fieldpath.Path) {
	for _, key := range keys {
		switch parent := node.(type) {
		case map[string]any:
			node, path = parent[key], append(path, fieldpath.PathElement{FieldName: &key})
		case []any:
			node, path = byName(parent)[key], append(path, named(key))
		default:
			return nil
		}
	}
	return path
}

func named(name string) fieldpath.PathElement {
	return fieldpath.PathElement{Key: &value.FieldList{{Name: "name", Value: value.NewValueInterface(name)}}}
}

// injectable lists the fields of an object that a controller is expected to fill in.
func injectable(body *unstructured.Unstructured) []fieldpath.Path {
	var paths []fieldpath.Path
	switch ref := (bundle.Object{Unstructured: body}).Ref(); {
	case meta.IsCRD(ref):
		paths = append(paths, conversionCA())
	case meta.IsAPIService(ref):
		paths = append(paths, fieldpath.MakePathOrDie("spec", "caBundle"))
	case meta.IsWebhookConfiguration(ref):
		webhooks, _ := body.Object["webhooks"].([]any)
		for name := range byName(webhooks) {
			paths = append(paths, fieldpath.MakePathOrDie("webhooks", named(name), "clientConfig", "caBundle"))
		}
	case meta.Is(ref, meta.RBAC, "ClusterRole") && body.Object["aggregationRule"] != nil:
		paths = append(paths, fieldpath.MakePathOrDie("rules"))
	case meta.IsSecret(ref):
		data, _ := body.Object["data"].(map[string]any)
		for key, v := range data {
			if v == "" { // A placeholder, as for a certificate that the controller generates.
				paths = append(paths, fieldpath.MakePathOrDie("data", key))
			}
		}
	}
	return paths
}

// without returns node less one field, copying only what lies on the way to it.
func without(node any, path fieldpath.Path) any {
	switch node := node.(type) {
	case map[string]any:
		if path[0].FieldName == nil {
			return node
		}
		name := *path[0].FieldName
		child, ok := node[name]
		if !ok {
			return node
		}
		node = maps.Clone(node)
		if len(path) == 1 {
			delete(node, name)
		} else {
			node[name] = without(child, path[1:])
		}
		return node
	case []any:
		if i := slices.IndexFunc(node, func(item any) bool { return hasKey(item, path[0]) }); i >= 0 && len(path) > 1 {
			node = slices.Clone(node)
			node[i] = without(node[i], path[1:])
		}
		return node
	}
	return node
}

// Replicas returns the count that an object gives at the path of its /scale
// subresource, such as ".spec.replicas", or nil.
func Replicas(object *unstructured.Unstructured, path string) *int64 {
	if n, ok, _ := unstructured.NestedInt64(object.Object, strings.Split(strings.TrimPrefix(path, "."), ".")...); ok {
		return &n
	}
	return nil
}

// KeepInjectedCA returns next with live's conversion CA, if a controller put
// that there; and with the whole conversion, if a controller set it up and next
// has versions to convert but no webhook.
func KeepInjectedCA(next, live *meta.CRD) *meta.CRD {
	strategy := fieldpath.MakePathOrDie("spec", "conversion", "strategy")
	installers := owned(live.ManagedFields, func(e entry) bool { return meta.IsInstaller(e.Manager) })
	if meta.Converter(next) == nil && meta.Converter(live) != nil && len(next.Spec.Versions) > 1 &&
		byControllers(live.ManagedFields).Has(strategy) && !installers.Has(strategy) {
		next = next.DeepCopy()
		next.Spec.Conversion = live.Spec.Conversion
		return next
	}
	if meta.Converter(next) == nil || meta.Converter(live) == nil || !byControllers(live.ManagedFields).Has(conversionCA()) {
		return next
	}
	next = next.DeepCopy()
	meta.Converter(next).CABundle = meta.Converter(live).CABundle
	return next
}

func conversionCA() fieldpath.Path {
	return fieldpath.MakePathOrDie("spec", "conversion", "webhook", "clientConfig", "caBundle")
}

func byControllers(entries []entry) *fieldpath.Set {
	return owned(entries, func(e entry) bool { return !meta.IsInstaller(e.Manager) })
}
