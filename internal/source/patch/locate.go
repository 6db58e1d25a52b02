package patch

import (
	"reflect"
	"strconv"
	"strings"

	"dunnage.dev/dunnage/bundle"
)

// locateIn returns the Locate of a patched object. A field that the patch has set, such as
// a misspelt one, is in the patch. Any other field is where the source has it.
func (p Patch) locateIn(before bundle.Object, after map[string]any) func(field string) bundle.Origin {
	return func(field string) bundle.Origin {
		path := strings.FieldsFunc(field, func(c rune) bool { return strings.ContainsRune(".[]", c) })
		// A merge may reorder a list, so a value that differs is not enough.
		isInPatch := len(path) > 0 && strings.Contains(p.text, path[len(path)-1]+`"`)
		if isInPatch && !reflect.DeepEqual(valueAt(before.Object, path), valueAt(after, path)) {
			return p.locate(field)
		}
		return before.OriginOf(field)
	}
}

func valueAt(value any, path []string) any {
	for _, step := range path {
		fields, _ := value.(map[string]any)
		items, _ := value.([]any)
		value = fields[step]
		for i, item := range items {
			named, _ := item.(map[string]any)
			name, _ := named["name"].(string)
			if step == strconv.Itoa(i) || step == "name="+strconv.Quote(name) {
				value = item
			}
		}
	}
	return value
}
