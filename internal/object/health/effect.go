package health

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/plan"
)

// Effect is what a verdict means for a run. It is apart from the health that is shown, because a run that fails
// is rolled back: it may act on what an API promises, and not on what a status seems to say.
type Effect int

const (
	// Proceed means that there is nothing to wait for.
	Proceed Effect = iota + 1
	// Linger means that the object is worth a short wait, and may never be ready. The run then goes on.
	Linger
	// Wait means that the run needs the object to be ready, and fails only at its timeout.
	Wait
	// Fail means that the object will not become ready.
	Fail
)

// Effect returns what the verdict means for a run.
func (v Verdict) Effect() Effect {
	switch {
	case v.effect != 0:
		return v.effect
	case v.Health == plan.Ready:
		return Proceed
	case v.Health == plan.Failing:
		return Fail
	}
	return Wait
}

// SameReport reports whether two states of an object have the same report of a failure, so that the later one is no news.
// That is the condition Stalled if there is one, and otherwise the whole status.
func SameReport(earlier, later *unstructured.Unstructured) bool {
	before, after := reportOf(earlier), reportOf(later)
	stalled, ok := after.find("Stalled")
	if !ok || !stalled.isTrue() {
		return len(after.fields) > 0 && reflect.DeepEqual(before.fields, after.fields)
	}
	stalledBefore, _ := before.find("Stalled")
	observedBefore, _ := before.observed()
	observed, _ := after.observed()
	return stalled == stalledBefore && observed == observedBefore
}
