package helm

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// addHelmMarks gives the objects of Dunnage's releases, in a result of "lookup", the label and annotations that Helm would have
// put on them. By those a chart tells its own objects from those of another installation. The cluster's objects do not get them.
func (r *Release) addHelmMarks(found map[string]any) {
	live := &unstructured.Unstructured{Object: found}
	if live.GetName() == "" {
		items, _ := found["items"].([]any)
		for _, item := range items {
			object, _ := item.(map[string]any)
			r.addHelmMarks(object)
		}
		return
	}
	release, managed := r.releaseOf(live)
	if !managed || hookOf(bundle.Object{Unstructured: live}) != nil { // Helm does not mark a hook.
		return
	}
	labels, annotations := meta.HelmMarks(release)
	live.SetLabels(meta.Merged(live.GetLabels(), labels))
	live.SetAnnotations(meta.Merged(live.GetAnnotations(), annotations))
}

// releaseOf returns the release that manages a live object, under the name that the object's chart knows it by.
func (r *Release) releaseOf(live *unstructured.Unstructured) (release plan.Release, managed bool) {
	own := plan.Release{Namespace: r.target.Namespace, Name: r.target.Release}
	ref := bundle.Object{Unstructured: live}.Ref()
	release, managed = meta.ReleaseOf(live)
	managed = managed && fields.Applied(live) // A controller may copy the labels to the objects that it makes.
	if claims := meta.Claims(live); meta.IsCRD(ref) && len(claims) > 0 {
		release, managed = claims[0], true
		if slices.Contains(claims, own) {
			release = own
		}
	}
	isOfAnotherSource := len(r.last.Made) > 0 && !slices.Contains(r.last.Made, r.nameOf(ref))
	if release == own && !isOfAnotherSource {
		release.Name = r.name
	}
	return release, managed
}
