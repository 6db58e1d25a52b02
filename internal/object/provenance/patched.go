package provenance

import (
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
)

// PatchedKey names the section that has a Patched. A bundle lacks it unless an object of a chart was changed.
const PatchedKey Key = "patched/charts"

// Patched has the objects of charts as they were before a patch or a post-renderer changed or deleted them.
// A chart's next rendering starts from those: otherwise an object that the chart keeps would be patched twice.
type Patched struct {
	// Originals are keyed by their ObjectName.
	Originals map[string]*unstructured.Unstructured `json:"originals"`
	// Results has the ObjectName of what became of each original that was not deleted.
	Results []string `json:"results,omitempty"`
}

// PatchedOf reads the section from a bundle's memo. It is empty if it is absent or damaged.
func PatchedOf(stored []byte) (p Patched) {
	memo, _ := DecodeMemo(stored) // The next load reports a memo that is damaged.
	if json.Unmarshal(memo[PatchedKey], &p) != nil {
		return Patched{}
	}
	return p
}

// Unpatched returns a bundle's objects, with those of its charts as the charts gave them. The bundle may be nil.
func Unpatched(b *bundle.Bundle, releaseNamespace string) []bundle.Object {
	if b == nil {
		return nil
	}
	p := PatchedOf(b.Memo)
	objects := slices.DeleteFunc(slices.Clone(b.Objects), func(o bundle.Object) bool {
		return slices.Contains(p.Results, ObjectName(o.Ref(), releaseNamespace))
	})
	for _, name := range slices.Sorted(maps.Keys(p.Originals)) {
		if p.Originals[name] != nil {
			objects = append(objects, bundle.Object{Unstructured: p.Originals[name]})
		}
	}
	return objects
}
