package schema

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
)

// OneSchema reports whether every version of two CRDs prunes, defaults and validates alike, and no webhook converts between
// them. That is so where a version is promoted as it is. Such a change cannot harm a stored object, whatever it contains.
func OneSchema(from, to CRD) bool {
	from, to = defaulted(from), defaulted(to)
	first := versionOf(from, storageOf(from))
	prunesAlike := from.Spec.PreserveUnknownFields == to.Spec.PreserveUnknownFields
	if first == nil || !prunesAlike || hasWebhook(from) || hasWebhook(to) {
		return false
	}
	for _, crd := range []CRD{from, to} {
		for i := range crd.Spec.Versions {
			version := &crd.Spec.Versions[i]
			sameSubresources := hasStatus(version) == hasStatus(first) && equality.Semantic.DeepEqual(scaleOf(version), scaleOf(first))
			if !sameSubresources || !compareSchemas(rootOf(from, first.Name), rootOf(crd, version.Name)).cosmetic() {
				return false
			}
		}
	}
	return true
}

// ShowsAllStored reports whether a read through one version gives all that is stored of an object, in whichever version.
func ShowsAllStored(crd CRD, version string) bool {
	u := upgrade{from: defaulted(crd)}
	isHidden := func(stored string) bool { return !u.shows(version, stored) }
	return !hasWebhook(u.from) && serves(u.from, version) && !slices.ContainsFunc(versionsWhere(u.from, stores), isHidden)
}
