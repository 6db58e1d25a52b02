package effects

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// rolloutOf returns what happens to an object's Pods, and reports whether anything does.
func rolloutOf(o Object, secrets *redact.Redactor) (plan.Rollout, bool) {
	if meta.IsCustomResource(o.Ref) {
		images := imageFields(o, secrets)
		return plan.Rollout{Ref: o.Ref, Effect: plan.PodsByOperator, Images: images}, len(images) > 0
	}
	if !meta.IsWorkload(o.Ref) {
		return plan.Rollout{}, false
	}
	rollout := plan.Rollout{Ref: o.Ref}
	for _, c := range o.Changes {
		if c.Field == "spec.replicas" {
			rollout.Replicas = &plan.Change{Field: c.Field, Before: c.Before, After: c.After}
		}
	}
	rollout.Effect = podEffect(o, rollout.Replicas != nil)
	if rollout.Effect == "" {
		return rollout, false
	}
	rollout.Images = images(o, secrets)
	return rollout, true
}

// podEffect is empty if the Pods stay as they are.
func podEffect(o Object, scales bool) plan.PodEffect {
	isNew := o.Before == nil
	isReplaced := o.Action == plan.Recreate && !o.KeepsPods
	getsNewPods := isNew || isReplaced
	runsOnce := o.Ref.Kind == "Job" || o.Action == plan.RunHook
	changesPods := slices.ContainsFunc(o.Changes, func(c plan.Change) bool { return isInPodTemplate(o.Ref, c.Field) })
	switch {
	case !getsNewPods && !changesPods && !scales:
		return ""
	case o.Ref.Kind == "CronJob":
		return plan.PodsLater
	case getsNewPods && runsOnce:
		return plan.PodsRun
	case scales && hasNoReplicas(o.After), scales && !getsNewPods && !changesPods:
		return plan.PodsScale
	case hasNoReplicas(o.After):
		return plan.PodsLater
	case isNew, hasNoReplicas(o.Before):
		return plan.PodsStart
	case !isReplaced && holdsRollout(o):
		return plan.PodsLater
	}
	return plan.PodsRestart
}

func isInPodTemplate(ref bundle.Ref, field string) bool {
	if ref.Kind == "Pod" {
		return strings.HasPrefix(field, "spec.") && strings.HasSuffix(field, ".image")
	}
	return strings.HasPrefix(field, "spec.template.") || strings.HasPrefix(field, "spec.jobTemplate.")
}

func hasNoReplicas(workload *unstructured.Unstructured) bool {
	replicas, set, _ := unstructured.NestedInt64(workload.Object, "spec", "replicas")
	return set && replicas == 0
}

// holdsRollout reports whether a workload leaves its Pods running when its template changes.
func holdsRollout(o Object) bool {
	paused, _, _ := unstructured.NestedBool(o.After.Object, "spec", "paused")
	strategy, _, _ := unstructured.NestedString(o.After.Object, "spec", "updateStrategy", "type")
	return paused || strategy == "OnDelete" || slices.Contains([]string{"ReplicaSet", "ReplicationController", "Job"}, o.Ref.Kind)
}

func images(o Object, secrets *redact.Redactor) (images []plan.Image) {
	before, after := containers(o.Before), containers(o.After)
	old := map[string]string{}
	for _, c := range before {
		old[c.Name] = hide(c.Image, secrets)
	}
	for _, c := range after {
		images = append(images, plan.Image{Container: hide(c.Name, secrets), Before: old[c.Name], After: hide(c.Image, secrets)})
		delete(old, c.Name)
	}
	for _, c := range before {
		// A container that another field manager has added is not in the bundle, and stays.
		goes := func(change plan.Change) bool {
			return change.After == "" && strings.HasSuffix(change.Field, "ontainers["+hide(c.Name, secrets)+"]")
		}
		if image, ok := old[c.Name]; ok && slices.ContainsFunc(o.Changes, goes) {
			images = append(images, plan.Image{Container: hide(c.Name, secrets), Before: image})
		}
	}
	return images
}

func containers(workload *unstructured.Unstructured) []corev1.Container {
	if workload == nil {
		return nil
	}
	return topology.WorkloadOf(workload).Containers()
}
