// Package fields works on the fields of an object: which field managers own them, how two forms of an object
// differ, and which fields an apply should leave to other managers. It has no I/O.
package fields

import (
	"bytes"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"dunnage.dev/dunnage/internal/object/meta"
)

type entry = metav1.ManagedFieldsEntry

// isOurs reports whether an entry is Dunnage's, whatever its operation.
func isOurs(e entry) bool { return e.Manager == meta.Manager }

// isOurApply reports whether an entry is that of Dunnage's server-side apply to the object itself.
func isOurApply(e entry) bool {
	return isOurs(e) && e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
}

// isTheirs reports whether an entry is another field manager's, and is not that of the status subresource.
func isTheirs(e entry) bool { return !isOurs(e) && e.Subresource != "status" }

// Applied reports whether Dunnage has applied any field of an object.
func Applied(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), isOurApply)
}

// AppliedField reports whether Dunnage has applied a field, given by its keys.
func AppliedField(object metav1.Object, keys ...any) bool {
	return ownedBy(object.GetManagedFields(), isOurApply).Has(fieldpath.MakePathOrDie(keys...))
}

// PatchedByUs reports whether Dunnage owns fields of an object through an Update rather than an Apply. A later apply could not
// remove those. The entries of subresources do not count: UpgradeManagedFields leaves them, so they would cause a write in every run.
func PatchedByUs(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), isOurUpdate)
}

// Hash identifies the set of fields that Dunnage owns in an object. Whoever
// edits or removes one of them takes it out of that set, so an object whose
// hash is as the last apply left it has not drifted.
//
// The releases that share a CRD share one field manager too, so a CRD's hash
// also covers its generation. It leaves out the claims and the lock, which come and go with no change to the release's fields.
func Hash(object metav1.Object, isCRD bool) string {
	set := ownedBy(object.GetManagedFields(), isOurApply)
	if isCRD {
		set = withoutClaimsAndLock(set)
	}
	data, err := set.ToJSON()
	if err != nil || set.Empty() {
		return ""
	}
	if isCRD {
		data = fmt.Append(data, object.GetGeneration())
	}
	return shortHash(data)
}

func withoutClaimsAndLock(set *fieldpath.Set) *fieldpath.Set {
	ofRuns := &fieldpath.Set{}
	for path := range within(set, pathOf("metadata.annotations")).All() {
		key := path[len(path)-1].FieldName
		if key != nil && meta.IsClaimOrLock(*key) {
			ofRuns.Insert(path)
		}
	}
	return set.Difference(ofRuns)
}

// ownedBy returns the union of the fields of the selected entries. An entry that cannot be parsed has none.
func ownedBy(entries []entry, selected func(entry) bool) *fieldpath.Set {
	all := &fieldpath.Set{}
	for _, e := range entries {
		set := &fieldpath.Set{}
		if selected(e) && e.FieldsV1 != nil && set.FromJSON(bytes.NewReader(e.FieldsV1.GetRawBytes())) == nil {
			all = all.Union(set)
		}
	}
	return all
}

func fieldsOf(e entry) *fieldpath.Set {
	return ownedBy([]entry{e}, func(entry) bool { return true })
}

// PatchedBeyondVersions is PatchedByUs for a CRD, and leaves out spec.versions, which every apply of a CRD replaces as a whole.
func PatchedBeyondVersions(crd metav1.Object) bool {
	patched := ownedBy(crd.GetManagedFields(), isOurUpdate)
	return !patched.Difference(fieldpath.NewSet(fieldpath.MakePathOrDie("spec", "versions"))).Empty()
}

func isOurUpdate(e entry) bool {
	return isOurs(e) && e.Operation == metav1.ManagedFieldsOperationUpdate && e.Subresource == ""
}
