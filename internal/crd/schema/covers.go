package schema

import "k8s.io/apimachinery/pkg/api/equality"

// Covers reports whether a can be used in place of b: it serves every version that b
// serves, with the same subresources, and accepts, without pruning, every object that b
// accepts. It may have defaults that b lacks where they cannot make an object
// invalid, but it has each of b's, since b's controller relies on them.
//
// The storage version, the address of a webhook and cosmetics do not matter.
func Covers(a, b CRD) bool {
	a, b = defaulted(a), defaulted(b)
	prunesMore := b.Spec.PreserveUnknownFields && !a.Spec.PreserveUnknownFields
	lacksWebhook := hasWebhook(b) && !hasWebhook(a)
	if prunesMore || lacksWebhook {
		return false
	}
	if a.Spec.Group != b.Spec.Group || a.Spec.Scope != b.Spec.Scope || a.Spec.Names.Plural != b.Spec.Names.Plural ||
		a.Spec.Names.Kind != b.Spec.Names.Kind || a.Spec.Names.ListKind != b.Spec.Names.ListKind {
		return false
	}
	for i := range b.Spec.Versions {
		if v := &b.Spec.Versions[i]; v.Served && !coversVersion(a, b, v) {
			return false
		}
	}
	return true
}

func coversVersion(a, b CRD, needed *crdVersion) bool {
	have := versionOf(a, needed.Name)
	if have == nil || !have.Served || hasStatus(have) != hasStatus(needed) ||
		!equality.Semantic.DeepEqual(scaleOf(have), scaleOf(needed)) ||
		len(without(needed.SelectableFields, have.SelectableFields)) > 0 ||
		compareSchemas(rootOf(b, needed.Name), rootOf(a, needed.Name)).prunesOrRejects() {
		return false
	}
	if hasWebhook(a) {
		return true
	}
	// Without a webhook, the storage schema prunes whatever is written.
	storage := rootOf(a, storageOf(a))
	return keeps(storage, rootOf(b, needed.Name)) || keeps(storage, rootOf(b, storageOf(b)))
}
