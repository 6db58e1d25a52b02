package fields

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"dunnage.dev/dunnage/internal/object/meta"
)

// isByController reports whether an entry is that of a controller's writes to the object itself.
func isByController(e entry) bool { return e.Subresource == "" && meta.IsController(e.Manager) }

// isByHand reports whether an entry is that of a person's client, or of another installer.
func isByHand(e entry) bool {
	return e.Subresource == "" && !isOurs(e) && e.Manager != meta.ClaimManager && !meta.IsController(e.Manager)
}

// EditedByHand reports whether a person's client or another installer owns a field of an object.
func EditedByHand(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), isByHand)
}

// HashOfOthers identifies which fields the other field managers own, apart from those of subresources.
func HashOfOthers(object metav1.Object) string {
	var data []byte
	for _, e := range object.GetManagedFields() {
		if !isOurs(e) && e.Subresource == "" && e.FieldsV1 != nil {
			data = append(append(data, e.Manager...), e.FieldsV1.GetRawBytes()...)
		}
	}
	return shortHash(data)
}

// OmitScaleToZero returns body without its replica count, which is at a path such as ".spec.replicas", if live has been
// scaled to zero through /scale. A Scale object leaves a zero out, so that write takes the field from its manager
// and gives it to none. An edit of the object itself always leaves a manager.
func OmitScaleToZero(body, live *unstructured.Unstructured, path string) *unstructured.Unstructured {
	count, managers := Replicas(live, path), live.GetManagedFields()
	if count == nil || *count != 0 || len(managers) == 0 {
		return body
	}
	field := pathOf(path)
	if ownedBy(managers, func(entry) bool { return true }).Has(field) {
		return body
	}
	return &unstructured.Unstructured{Object: without(body.Object, field).(map[string]any)}
}

// ControllersMetadata returns the labels and annotations that controllers have set, as Diff names them.
func ControllersMetadata(object metav1.Object) (names []string) {
	for path := range ownedBy(object.GetManagedFields(), isByController).Leaves().All() {
		isKey := len(path) == 3 && isBelow(path, pathOf("metadata"))
		if isKey && path[2].FieldName != nil {
			names = append(names, describe(path))
		}
	}
	return names
}

// pathOf parses field names that are joined by dots.
func pathOf(dotted string) (path fieldpath.Path) {
	for _, name := range strings.Split(strings.TrimPrefix(dotted, "."), ".") {
		path = append(path, fieldpath.PathElement{FieldName: &name})
	}
	return path
}

// isBelow reports whether a path is root, or leads through it.
func isBelow(path, root fieldpath.Path) bool {
	return len(path) >= len(root) && path[:len(root)].Equals(root)
}

// within returns the fields of a set that are at or below a path.
func within(set *fieldpath.Set, root fieldpath.Path) *fieldpath.Set {
	return set.Difference(set.RecursiveDifference(fieldpath.NewSet(root)))
}

func describe(path fieldpath.Path) string { return strings.TrimPrefix(path.String(), ".") }

func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
