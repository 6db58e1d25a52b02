package model

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/object/fields"
)

// Repair brings back the objects that the run would not write, if they were deleted or changed while the pre hooks ran.
// It asks for no permission beforehand: it rarely writes, and a user need not be allowed to write what a run leaves unchanged.
type Repair struct {
	noPermissions
	Items []*Item
	// Waits are those for the items' readiness. Only an item that was brought back is waited for.
	Waits []AwaitReady
}

// KeepsScale reports whether a replica count that others have set stays after the pre hooks, given the object as it is then.
// One from before the run does, even if an autoscaler has changed it since. But an autoscaler would not undo a hook's scale to zero.
func (i *Item) KeepsScale(now *unstructured.Unstructured) bool {
	if i.Live != nil && !isStopped(i.Live) && isStopped(now) {
		return false
	}
	isScale := func(e metav1.ManagedFieldsEntry) bool { return e.Subresource == "scale" }
	return i.wasStopped() || slices.ContainsFunc(i.Meta.GetManagedFields(), isScale)
}

// BodyAfterHooks returns what to apply over the object as it is after the pre hooks.
func (i *Item) BodyAfterHooks(now *unstructured.Unstructured) *unstructured.Unstructured {
	body, keepsScale := fields.ShallowCopy(i.Body), i.KeepsScale(now)
	count := fields.Replicas(i.Desired.Unstructured, ".spec.replicas")
	if spec, _ := body.Object["spec"].(map[string]any); spec != nil && count != nil {
		spec = maps.Clone(spec)
		body.Object["spec"], spec["replicas"] = spec, *count
		if keepsScale {
			delete(spec, "replicas")
		}
	}
	return fields.OmitUnowned(body, now, keepsScale)
}

// wasStopped reports whether someone had scaled the object to zero before the run. That may leave no entry in its managedFields.
func (i *Item) wasStopped() bool {
	return i.Live != nil && isStopped(i.Live) && !isStopped(i.Desired.Unstructured)
}

func isStopped(object *unstructured.Unstructured) bool {
	count := fields.Replicas(object, ".spec.replicas")
	return count != nil && *count == 0
}
