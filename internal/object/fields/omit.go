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

// OmitUnowned returns body without the fields that other field managers are meant to set, and have set in live: an injected CA,
// for example, or a field that meta.IgnoreKey lists. Applying the result leaves those fields as they are.
// keepScale says that the bundle
// has not changed its replica count, so that one set through /scale stays.
func OmitUnowned(body, live *unstructured.Unstructured, keepScale bool) *unstructured.Unstructured {
	entries := live.GetManagedFields()
	theirs := ownedByControllers(entries)
	result := any(body.Object)
	for _, path := range injectable(body) {
		if theirs.Has(path) {
			result = without(result, path)
		}
	}
	for _, keys := range meta.Ignored(body) {
		path := resolve(body.Object, keys)
		others := ownedBy(entries, func(e entry) bool { return !isOurApply(e) })
		for field := range others.Leaves().All() {
			if len(path) > 0 && len(field) >= len(path) && field[:len(path)].Equals(path) {
				result = without(result, field)
			}
		}
	}
	if keepScale {
		for path := range ownedBy(entries, func(e entry) bool { return e.Subresource == "scale" }).Leaves().All() {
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
	ref := bundle.Object{Unstructured: body}.Ref()
	switch {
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

// without returns node without one field. It copies only the maps and lists on the path to that field.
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
		i := slices.IndexFunc(node, func(item any) bool { return hasKey(item, path[0]) })
		if i >= 0 && len(path) > 1 {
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

// KeepInjectedCA returns the desired CRD with the live CRD's conversion CA, if a controller has injected that. If a controller has
// set up the whole conversion, and the desired CRD has several versions but no webhook, it keeps the whole conversion.
// It also keeps a path that a controller has given to the webhook's Service, as Knative's do, if the desired CRD has none.
func KeepInjectedCA(desired, live *meta.CRD) *meta.CRD {
	if meta.ConversionWebhook(live) == nil {
		return desired
	}
	byControllers := ownedByControllers(live.ManagedFields)
	byInstallers := ownedBy(live.ManagedFields, func(e entry) bool { return meta.IsInstaller(e.Manager) })
	strategy := fieldpath.MakePathOrDie("spec", "conversion", "strategy")
	setUpByController := byControllers.Has(strategy) && !byInstallers.Has(strategy)
	hasWebhook := meta.ConversionWebhook(desired) != nil
	switch {
	case !hasWebhook && len(desired.Spec.Versions) > 1 && setUpByController:
		desired = desired.DeepCopy()
		desired.Spec.Conversion = live.Spec.Conversion
	case hasWebhook && byControllers.Has(conversionCA()):
		desired = desired.DeepCopy()
		meta.ConversionWebhook(desired).CABundle = meta.ConversionWebhook(live).CABundle
	}
	_, hasService := meta.ConversionService(desired)
	lacksPath := hasService && meta.ConversionWebhook(desired).Service.Path == nil
	servicePath := fieldpath.MakePathOrDie("spec", "conversion", "webhook", "clientConfig", "service", "path")
	if liveService := meta.ConversionWebhook(live).Service; lacksPath && liveService != nil && byControllers.Has(servicePath) {
		desired = desired.DeepCopy()
		meta.ConversionWebhook(desired).Service.Path = liveService.Path
	}
	return desired
}

func conversionCA() fieldpath.Path {
	return fieldpath.MakePathOrDie("spec", "conversion", "webhook", "clientConfig", "caBundle")
}

func ownedByControllers(entries []entry) *fieldpath.Set {
	return ownedBy(entries, func(e entry) bool { return !meta.IsInstaller(e.Manager) })
}

// WithAnnotations returns a copy of an object that has these annotations too. It shares all but its metadata with the object.
func WithAnnotations(object *unstructured.Unstructured, annotations map[string]string) *unstructured.Unstructured {
	if len(annotations) == 0 {
		return object
	}
	annotated := ShallowCopy(object)
	annotated.SetAnnotations(meta.Merged(object.GetAnnotations(), annotations))
	return annotated
}
