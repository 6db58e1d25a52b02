package fields

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/rbac"
)

// Diff lists the fields that differ between two forms of an object, leaving out what only the server sets.
func Diff(before, after *unstructured.Unstructured) []Change {
	d := differ{uid: before.GetUID(), isRole: rbac.IsRole(bundle.Object{Unstructured: after}.Ref())}
	d.compare("", side{value: withoutServerFields(before)}, side{value: withoutServerFields(after)})
	return d.changes
}

func withoutServerFields(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	delete(content, "status")
	if metadata, ok := content["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		for _, name := range serverMetadata() {
			delete(metadata, name)
		}
		content["metadata"] = metadata
	}
	return content
}

func serverMetadata() []string {
	return []string{
		"managedFields", "resourceVersion", "generation", "uid", "selfLink",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	}
}

type differ struct {
	uid     types.UID
	changes []Change
	isRole  bool
	// list is the outermost value that is not a map, while the comparison is inside it.
	list *Change
	// itemKeys are the keys of the list items that the comparison is inside.
	itemKeys []string
	// asFormat1 pairs the items of lists as a saved plan of format 1 does.
	asFormat1 bool
}

// templateGeneration is an annotation in which the server counts the changes to a DaemonSet's Pod template.
const templateGeneration = "metadata.annotations." + appsv1.DeprecatedTemplateGeneration

func (s side) field(name string) side {
	fields, _ := s.value.(map[string]any)
	return side{fields[name], s.at.Field(fields, name)}
}

func (s side) item(i int) side {
	list, _ := s.value.([]any)
	return side{list[i], s.at.Item(list, i)}
}

func (d *differ) compare(path string, before, after side) {
	beforeMap, wasMap := before.value.(map[string]any)
	afterMap, isMap := after.value.(map[string]any)
	wasMap, isMap = wasMap || before.value == nil, isMap || after.value == nil
	if wasMap && isMap && len(beforeMap)+len(afterMap) > 0 {
		for _, name := range allKeys(beforeMap, afterMap) {
			d.compare(strings.TrimPrefix(path+"."+name, "."), before.field(name), after.field(name))
		}
		return
	}
	if path == templateGeneration || value.Equals(value.NewValueInterface(before.value), value.NewValueInterface(after.value)) {
		return
	}
	if d.list == nil {
		d.list = &Change{Field: path, before: before, after: after, uid: d.uid}
		defer func() { d.list = nil }()
	}
	found := len(d.changes)
	d.compareLists(path, before, after)
	if len(d.changes) == found {
		d.record(path, before, after)
	}
}

func (d *differ) record(path string, before, after side) {
	d.changes = append(d.changes, Change{
		Field: path, before: before, after: after, uid: d.uid, list: d.list, keys: slices.Clone(d.itemKeys), isRules: d.isRules(path),
	})
}

func (d *differ) isRules(path string) bool { return d.isRole && path == "rules" }

func allKeys[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
