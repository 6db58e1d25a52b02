package health

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/plan"
)

func reportOf(object *unstructured.Unstructured) report {
	fields, _ := object.Object["status"].(map[string]any)
	return newReport("status", fields, object.GetGeneration())
}

// ofCustomResource judges a custom resource, with the help of the rules for its kind if there are any.
func ofCustomResource(object *unstructured.Unstructured, needsCondition bool, known knownKind) Verdict {
	status := reportOf(object)
	if holds(known.static, object) {
		return Verdict{Health: plan.Ready}
	}
	if len(status.fields) == 0 && !isSuspended(object, status) {
		verdict := Verdict{Health: plan.Unknown, Message: "no controller has reported on it", Silent: true, effect: Proceed}
		if needsCondition {
			verdict.effect = Linger // Some objects of a kind with a Ready condition never get a status, by design.
		}
		return verdict
	}
	verdict, decided := known.judge(object, status)
	if !decided {
		verdict = byConventions(object, status)
	}
	if isSuspended(object, status) {
		return whileSuspended(verdict)
	}
	if stalled, ok := status.find("Stalled"); ok && stalled.isTrue() && !status.isStale(stalled) {
		return Verdict{Health: plan.Failing, Message: stalled.describe()}
	}
	ready, _ := status.find("Ready")
	verdict.Stage = ready.reason
	isUnwell := verdict.Health == plan.Progressing || verdict.Health == plan.Failing
	awaited := outstanding(status, needsCondition)
	switch {
	case awaited != "" && isUnwell:
		verdict.effect = Wait
	case awaited != "":
		verdict.Health, verdict.Message, verdict.effect = plan.Progressing, awaited, Wait
	case isUnwell:
		verdict.effect = Linger
	default:
		verdict.effect = Proceed
	}
	return verdict
}

// outstanding says what a run must still wait for, or returns "". It reads only the fields whose meaning
// is agreed on: observedGeneration, and the conditions Ready, Reconciling and Stalled.
func outstanding(status report, needsCondition bool) string {
	observed, hasObserved := status.fields["observedGeneration"].(int64)
	if hasObserved && observed < status.generation {
		return unseen
	}
	// A controller that reports the generation for the whole status may leave that of an unchanged condition as it is.
	isOutdated := func(c reported) bool { return c.generation > 0 && status.isStale(c) }
	ready, hasReady := status.find("Ready")
	reconciling, _ := status.find("Reconciling")
	stalled, _ := status.find("Stalled")
	switch {
	case isOutdated(ready) && needsCondition, isOutdated(ready) && !hasObserved:
		return unseen
	case hasReady && !ready.isTrue():
		return ready.describe()
	case reconciling.isTrue() && !isOutdated(reconciling):
		return reconciling.describe()
	case hasReady:
		return ""
	case needsCondition:
		return "it has no condition Ready yet"
	case stalled.isTrue() && status.isBehind(), reconciling.isTrue() && status.isBehind():
		return unseen
	}
	return ""
}

// isSuspended reports whether someone has told an object's controller to leave it alone.
func isSuspended(object *unstructured.Unstructured, status report) bool {
	spec, _ := object.Object["spec"].(map[string]any)
	if slices.ContainsFunc([]string{"suspend", "suspended", "pause", "paused"}, func(key string) bool { return spec[key] == true }) {
		return true
	}
	for key, value := range object.GetAnnotations() {
		if strings.HasSuffix(key, "/paused") && isOneOf(value, "true", "") {
			return true
		}
	}
	if status.isBehind() {
		return false // It may have been resumed since.
	}
	saysSo := func(c reported) bool {
		if c.isTrue() {
			return isOneOf(c.kind, "Paused", "Suspended")
		}
		return isVital(c.kind) && isOneOf(c.reason, "Paused", "Suspended", "ReconcilePaused", "ReconciliationPaused")
	}
	return slices.ContainsFunc(status.current(), saysSo) || weightiest(phaseSigns(status, isPhase, toneOf)).tone == idle
}

// whileSuspended returns the verdict on an object whose status nobody keeps up. It is not failing, and no wait would help.
func whileSuspended(last Verdict) Verdict {
	verdict := Verdict{Health: plan.Unknown, Message: "it is suspended", effect: Proceed}
	switch last.Health {
	case plan.Ready:
		verdict.Health = plan.Ready
	case plan.Failing:
		verdict.Message += "; before that, " + last.Message
	default:
	}
	return verdict
}
