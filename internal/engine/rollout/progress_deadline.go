package rollout

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/object/meta"
)

const deadlineExceeded = "ProgressDeadlineExceeded"

// withoutEarlierDeadline returns a Deployment without its condition ProgressDeadlineExceeded, if that is about a rollout which
// began before this run. The run may cure that rollout from outside the template, as by adding the Secret that its Pods wait for.
// known is the object as the run has written or read it. Any other object is returned as it is.
func withoutEarlierDeadline(item *tracked, known, live *unstructured.Unstructured) *unstructured.Unstructured {
	if !meta.Is(item.Ref, "apps", "Deployment") {
		return live
	}
	missed, hasMissed := missedDeadline(live)
	before, hadMissed := missedDeadline(known)
	isLeftOver := hadMissed && before.LastUpdateTime == missed.LastUpdateTime
	isOfThisRun := startsRollout(item, known) && !isLeftOver
	if !hasMissed || isOfThisRun {
		return live
	}
	conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
	conditions = slices.DeleteFunc(conditions, func(element any) bool {
		content, _ := element.(map[string]any)
		return content["reason"] == deadlineExceeded
	})
	live = live.DeepCopy()
	_ = unstructured.SetNestedSlice(live.Object, conditions, "status", "conditions") // The list was found there.
	return live
}

func missedDeadline(deployment *unstructured.Unstructured) (condition, bool) {
	for _, c := range conditionsOf(deployment) {
		if c.Reason == deadlineExceeded {
			return c, true
		}
	}
	return condition{}, false
}

// startsRollout reports whether the run has created a workload, or has changed its template.
func startsRollout(item *tracked, known *unstructured.Unstructured) bool {
	if item.Live == nil || item.Live.GetUID() != known.GetUID() {
		return true
	}
	before, _, _ := unstructured.NestedFieldNoCopy(item.Live.Object, "spec", "template")
	after, _, _ := unstructured.NestedFieldNoCopy(known.Object, "spec", "template")
	return !reflect.DeepEqual(before, after)
}
