package planfile

import (
	"maps"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
)

// A file of format 1 has a finding's count and field only in its summary. These patterns match the wording that such
// files were written with, so they never change with today's messages.
var (
	format1Count = regexp.MustCompile(`(\d+)(?: of \d+)? (?:object|instance)s?\b`)
	format1Field = regexp.MustCompile(`^the new schema (?:drops (.+), which|rejects (.+) in) \d+ of \d+ objects`)
)

// migrateFormat1 gives each finding the count and the field by which a run compares it. The digests stay
// empty, so the plan approves the objects that it names, and no more in all than it counts.
func migrateFormat1(f *File) {
	f.Format = format
	for i := range f.Plan.Findings {
		finding := &f.Plan.Findings[i]
		if match := format1Count.FindStringSubmatch(finding.Summary); match != nil {
			finding.Count, _ = strconv.Atoi(match[1]) // These are digits.
		}
		if match := format1Field.FindStringSubmatch(finding.Summary); match != nil {
			finding.Field = match[1] + match[2]
		}
	}
}

// IsFormat1WithDrawn reports whether a pin is of format 1, and leaves out generated values.
func (p Pin) IsFormat1WithDrawn() bool { return len(p.Seals) == 0 && len(p.Drawn) > 0 }

// AsFormat1 pins a bundle for comparison with a saved pin of format 1. Loaded is the bundle's own pin, and previous may be nil.
//
// Dunnage 0.1.0 generated a chart's password anew whenever the values changed, so its digest leaves that field out. Such a
// password is now kept, so the field is left out here too if it has its previous value. Any other fixed value makes the plan stale.
func AsFormat1(b *bundle.Bundle, previous *bundle.Previous, saved, loaded Pin) (Pin, error) {
	stored := map[bundle.Ref]map[string]any{}
	if previous != nil && previous.Bundle != nil {
		for _, object := range previous.Bundle.Objects {
			stored[object.Ref()] = object.Object
		}
	}
	again := &bundle.Bundle{}
	for _, object := range b.Objects {
		varied, _ := vary(object.Object, stored[object.Ref()], "", func(path string, isKept bool) bool {
			field := drawnField(object.Ref(), path)
			isGenerated := isKept || slices.Contains(loaded.Drawn, field)
			return isGenerated && slices.Contains(saved.Drawn, field)
		}).(map[string]any)
		again.Objects = append(again.Objects, bundle.Object{Unstructured: &unstructured.Unstructured{Object: varied}})
	}
	return PinOf(b, again)
}

// vary returns a copy of a value with another value for each scalar that is picked. isKept is set if the old value has it too.
func vary(value, old any, path string, pick func(path string, isKept bool) bool) any {
	switch value := value.(type) {
	case map[string]any:
		oldFields, _ := old.(map[string]any)
		fields := maps.Clone(value)
		for key := range value {
			fields[key] = vary(value[key], oldFields[key], path+"."+key, pick)
		}
		return fields
	case []any:
		oldItems, _ := old.([]any)
		items := slices.Clone(value)
		for i := range value {
			var oldItem any
			if i < len(oldItems) {
				oldItem = oldItems[i]
			}
			items[i] = vary(value[i], oldItem, path+"["+strconv.Itoa(i)+"]", pick)
		}
		return items
	}
	if pick(path, value == old) {
		return drawnValue
	}
	return value
}
