package rollout

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

const deadlineExceeded = "ProgressDeadlineExceeded"

// deadlineFilter hides a Deployment's condition ProgressDeadlineExceeded where that says nothing about what the run will achieve.
type deadlineFilter struct {
	st *step
	// startedRollout is false if the rollout began before the run. The run may cure it from outside
	// the template, as by adding the Secret that its Pods wait for.
	startedRollout bool
	// excused is the time of a condition that is left over from the rollout before, or that came before a hook had had its turn.
	excused string
}

// newDeadlineFilter takes the object as the run has written or read it.
func (st *step) newDeadlineFilter(item *tracked, known *unstructured.Unstructured) *deadlineFilter {
	leftOver, _ := missedDeadline(known)
	return &deadlineFilter{st: st, startedRollout: startsRollout(item, known), excused: leftOver.LastUpdateTime}
}

// apply returns an object as it is to be judged.
func (f *deadlineFilter) apply(live *unstructured.Unstructured) *unstructured.Unstructured {
	missed, hasMissed := missedDeadline(live)
	if !hasMissed {
		return live
	}
	if len(f.st.hooksThatCanRun()) > 0 {
		f.excused = missed.LastUpdateTime
	}
	if f.startedRollout && missed.LastUpdateTime != f.excused {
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

func missedDeadline(object *unstructured.Unstructured) (condition, bool) {
	if !meta.Is(bundle.Object{Unstructured: object}.Ref(), "apps", "Deployment") {
		return condition{}, false
	}
	for _, c := range conditionsOf(object) {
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
