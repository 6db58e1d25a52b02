package fields

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Diff lists the fields that differ between two forms of an object, leaving out what only the server sets.
func Diff(before, after *unstructured.Unstructured) []Change {
	d := differ{uid: before.GetUID()}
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
}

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
	if value.Equals(value.NewValueInterface(before.value), value.NewValueInterface(after.value)) {
		return
	}
	found := len(d.changes)
	d.compareLists(path, before, after)
	if len(d.changes) == found {
		d.record(path, before, after)
	}
}

// compareLists pairs items by name, or by position where the lists are as long as each other.
func (d *differ) compareLists(path string, before, after side) {
	beforeList, wasList := before.value.([]any)
	afterList, isList := after.value.([]any)
	if !wasList || !isList {
		return
	}
	beforeByName, afterByName := before.itemsByName(beforeList), after.itemsByName(afterList)
	switch {
	case beforeByName != nil && afterByName != nil:
		for _, name := range allKeys(beforeByName, afterByName) {
			item, was, is := path+"["+name+"]", beforeByName[name], afterByName[name]
			if was.value == nil || is.value == nil {
				d.record(item, was, is)
			} else {
				d.compare(item, was, is)
			}
		}
	case len(beforeList) == len(afterList):
		for i := range beforeList {
			d.compare(fmt.Sprintf("%s[%d]", path, i), before.item(i), after.item(i))
		}
	}
}

// itemsByName is byName for one side of a change. Each item gets the list's place, which tells whether it is secret.
func (s side) itemsByName(list []any) map[string]side {
	named := byName(list)
	if named == nil {
		return nil
	}
	items := map[string]side{}
	for name, item := range named {
		items[name] = side{item, s.at}
	}
	return items
}

func (d *differ) record(path string, before, after side) {
	d.changes = append(d.changes, Change{Field: path, before: before, after: after, uid: d.uid})
}

// byName returns nil unless each item of a list has a unique name.
func byName(list []any) map[string]any {
	items := map[string]any{}
	for _, item := range list {
		object, _ := item.(map[string]any)
		name, ok := object["name"].(string)
		if !ok || items[name] != nil {
			return nil
		}
		items[name] = item
	}
	return items
}

func allKeys[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
