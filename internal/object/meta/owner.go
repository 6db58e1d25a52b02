// Package meta reads and writes what objects say about themselves: which release they
// belong to, what kind they are, and the hints in their annotations.
package meta

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

const (
	// Manager is the field manager of everything that a bundle sets.
	Manager = "dunnage"
	// ClaimManager is the field manager of a write that only claims or locks a CRD, and so must not touch what Manager owns.
	ClaimManager = "dunnage-claim"

	// AnyRelease is the label selector for the objects of all releases, CRDs apart.
	AnyRelease = releaseLabel

	releaseLabel   = "dunnage.dev/release"
	namespaceLabel = "dunnage.dev/release-namespace"
	// A CRD may serve several releases, so it has this label and a claim for each.
	managedLabel = "dunnage.dev/managed"
	claimPrefix  = "claims.dunnage.dev/"
	// LockKey is the annotation that names the run which is changing a CRD, as "namespace/lease/holder".
	// It counts only while that run has that Lease.
	LockKey = "dunnage.dev/held-by"
)

// Labels returns the labels that mark an object as the release's.
func Labels(release plan.Release, ref bundle.Ref) map[string]string {
	if IsCRD(ref) {
		return map[string]string{managedLabel: "true"}
	}
	return map[string]string{releaseLabel: release.Name, namespaceLabel: release.Namespace}
}

// Selector returns the label selector for the objects that have the result of Labels.
func Selector(release plan.Release, ref bundle.Ref) string {
	if IsCRD(ref) {
		return managedLabel + "=true"
	}
	return releaseLabel + "=" + release.Name + "," + namespaceLabel + "=" + release.Namespace
}

// ReleaseOf returns the release that an object's labels name, if any.
func ReleaseOf(object metav1.Object) (plan.Release, bool) {
	labels := object.GetLabels()
	return plan.Release{Namespace: labels[namespaceLabel], Name: labels[releaseLabel]}, labels[releaseLabel] != ""
}

// Managed reports whether a CRD was created or adopted by any release.
func Managed(crd metav1.Object) bool { return crd.GetLabels()[managedLabel] == "true" }

// ClaimKey returns the annotation by which a release claims a CRD. Its value
// is the release's namespace and name, which together are too long for a key.
func ClaimKey(release plan.Release) string {
	sum := sha256.Sum256([]byte(release.String()))
	return claimPrefix + hex.EncodeToString(sum[:8])
}

// Claims returns the releases that claim a CRD, in a fixed order.
func Claims(crd metav1.Object) []plan.Release {
	var claims []plan.Release
	annotations := crd.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		namespace, name, ok := strings.Cut(annotations[key], "/")
		if ok && IsClaim(key) {
			claims = append(claims, plan.Release{Namespace: namespace, Name: name})
		}
	}
	return claims
}

// ClaimsToApply returns the claims that a release's apply of a CRD has to carry: its own, and all that the live CRD has.
// All releases share one field manager, so an apply that left out another's claim would remove it. live is nil for a new CRD.
func ClaimsToApply(release plan.Release, live metav1.Object) map[string]string {
	annotations := map[string]string{ClaimKey(release): release.String()}
	if live != nil {
		for _, claimant := range Claims(live) {
			annotations[ClaimKey(claimant)] = claimant.String()
		}
	}
	return annotations
}

// ClaimsAndLock returns the annotations of a CRD that come from runs, and from no bundle.
func ClaimsAndLock(crd metav1.Object) map[string]string {
	annotations := maps.Clone(crd.GetAnnotations())
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !IsClaimOrLock(key) })
	return annotations
}

// IsClaimOrLock reports whether an annotation's key is one of those that ClaimsAndLock returns.
func IsClaimOrLock(key string) bool { return IsClaim(key) || key == LockKey }

// IsClaim reports whether an annotation's key is that of a claim.
func IsClaim(key string) bool { return strings.HasPrefix(key, claimPrefix) }

// Merged returns the union of two sets of labels or annotations. Where both have a key, top wins.
func Merged(base, top map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, top)
	return all
}
