// Package health says whether an object is ready, from the object alone.
package health

import (
	"cmp"
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Verdict is an object's health, and why.
type Verdict struct {
	Health  plan.Health
	Message string
	// Stage changes when the object makes progress, and not when a controller
	// only rewrites the message about the same problem.
	Stage string
	// Silent is set for a custom resource that has no status at all.
	Silent bool
	// effect is set where it does not follow from the health.
	effect Effect
}

// Of judges an object by the rules in its annotations. Without those it judges a custom resource by common conventions, and a
// built-in object by kstatus, except for the kinds that kstatus calls ready too soon. With needsCondition a custom resource
// must have a true condition of type Ready.
func Of(object *unstructured.Unstructured, needsCondition bool) Verdict {
	if verdict, decided := byRules(object); decided {
		return verdict
	}
	ref := bundle.Object{Unstructured: object}.Ref()
	switch {
	case object.GetDeletionTimestamp() != nil:
		return Verdict{Health: plan.Terminating, Message: "it is being deleted"}
	case meta.IsCustomResource(ref):
		return ofCustomResource(object, needsCondition, rulesFor(ref.GroupKind()))
	case meta.IsAPIService(ref):
		return byCondition(object, "Available")
	case meta.IsCRD(ref):
		return ofCRD(object)
	case meta.Is(ref, "batch", "Job"):
		return ofJob(object)
	case meta.Is(ref, "", "Pod"):
		return ofPod(object)
	case meta.Is(ref, "apps", "DaemonSet"):
		object = countOldPodsIfOnDelete(object)
	case meta.Is(ref, "apps", "Deployment") && isPaused(object):
		return Verdict{Health: plan.Ready, Message: "paused"}
	}

	verdict := byKstatus(object)
	if meta.Is(ref, "apps", "Deployment") && verdict.Health == plan.Progressing {
		verdict.Message = rollingOut(object)
	}
	return verdict
}

func byKstatus(object *unstructured.Unstructured) Verdict {
	result, err := status.Compute(object)
	switch {
	case err != nil: // The status has a shape that kstatus does not know, which is no sign of trouble.
		return Verdict{Health: plan.Ready}
	case result.Status == status.CurrentStatus:
		return Verdict{Health: plan.Ready}
	case result.Status == status.FailedStatus:
		return Verdict{Health: plan.Failing, Message: result.Message, Stage: result.Message}
	}
	return Verdict{Health: plan.Progressing, Message: result.Message, Stage: result.Message}
}

// countOldPodsIfOnDelete returns a DaemonSet whose strategy is OnDelete as if all its Pods were updated, since nothing will update them.
func countOldPodsIfOnDelete(daemonSet *unstructured.Unstructured) *unstructured.Unstructured {
	strategy, _, _ := unstructured.NestedString(daemonSet.Object, "spec", "updateStrategy", "type")
	if strategy != "OnDelete" {
		return daemonSet
	}
	daemonSet = daemonSet.DeepCopy()
	desired, _, _ := unstructured.NestedInt64(daemonSet.Object, "status", "desiredNumberScheduled")
	_ = unstructured.SetNestedField(daemonSet.Object, desired, "status", "updatedNumberScheduled") // The server wrote a well-formed status.
	return daemonSet
}

func isPaused(deployment *unstructured.Unstructured) bool {
	paused, _, _ := unstructured.NestedBool(deployment.Object, "spec", "paused")
	return paused
}

func phaseOf(pod *unstructured.Unstructured) string {
	phase, _, _ := unstructured.NestedString(pod.Object, "status", "phase")
	return phase
}

// rollingOut describes a Deployment's progress. While a new Pod is stuck, kstatus
// mentions only the old Pod that is still there.
func rollingOut(deployment *unstructured.Unstructured) string {
	count := func(field string) int64 {
		n, _, _ := unstructured.NestedInt64(deployment.Object, "status", field)
		return n
	}
	if count("observedGeneration") < deployment.GetGeneration() {
		return unseen
	}
	desired, _, _ := unstructured.NestedInt64(deployment.Object, "spec", "replicas")
	message := fmt.Sprintf("%d of %d Pods are updated, %d available", count("updatedReplicas"), desired, count("availableReplicas"))
	old := count("replicas") - count("updatedReplicas")
	if old > 0 {
		message += fmt.Sprintf("; %d of the old template still there", old)
	}
	return message
}

// Completion judges a hook, which is done only when it has ended. A Pod is not done when it is ready, nor a Job while it is
// suspended, as by a job queue that will resume it.
func Completion(object *unstructured.Unstructured) Verdict {
	verdict := Of(object, false)
	if verdict.Health != plan.Ready {
		return verdict
	}
	switch {
	case object.GetKind() == "Pod" && phaseOf(object) != "Succeeded":
		return Verdict{Health: plan.Progressing, Message: "it is running", Stage: phaseOf(object)}
	case object.GetKind() == "Job" && isJobSuspended(object) && condition(object, "Complete").Status != metav1.ConditionTrue:
		return Verdict{Health: plan.Progressing, Message: "it is suspended, and has not completed", Stage: "suspended"}
	}
	return verdict
}

func condition(object *unstructured.Unstructured, kind string) metav1.Condition {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, item := range conditions {
		content, _ := item.(map[string]any)
		if content["type"] == kind {
			var c metav1.Condition
			_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &c) // A malformed time leaves the rest readable.
			return c
		}
	}
	return metav1.Condition{}
}

func byCondition(object *unstructured.Unstructured, kind string) Verdict {
	c := condition(object, kind)
	switch {
	case c.Type == "":
		return Verdict{Health: plan.Progressing, Message: "it has no condition " + kind + " yet"}
	case c.ObservedGeneration != 0 && c.ObservedGeneration < object.GetGeneration():
		return Verdict{Health: plan.Progressing, Message: unseen}
	case c.Status != metav1.ConditionTrue:
		cause := cmp.Or(c.Message, c.Reason, "no reason is given")
		return Verdict{Health: plan.Progressing, Message: fmt.Sprintf("%s is %s: %s", kind, c.Status, cause), Stage: c.Reason}
	}
	return Verdict{Health: plan.Ready}
}

func ofCRD(object *unstructured.Unstructured) Verdict {
	names := condition(object, "NamesAccepted")
	if names.Status == metav1.ConditionFalse {
		return Verdict{Health: plan.Failing, Message: names.Message}
	}
	established := condition(object, "Established")
	if established.Status != metav1.ConditionTrue {
		cause := cmp.Or(established.Message, "the API server has not established it")
		return Verdict{Health: plan.Progressing, Message: "it is not served yet: " + cause}
	}
	return Verdict{Health: plan.Ready}
}

func isJobSuspended(job *unstructured.Unstructured) bool {
	suspended, _, _ := unstructured.NestedBool(job.Object, "spec", "suspend")
	return suspended
}

func ofJob(object *unstructured.Unstructured) Verdict {
	succeeded, _, _ := unstructured.NestedInt64(object.Object, "status", "succeeded")
	failed := condition(object, "Failed")
	switch {
	case failed.Status == metav1.ConditionTrue:
		return Verdict{Health: plan.Failing, Message: "it has failed: " + cmp.Or(failed.Message, failed.Reason)}
	case isJobSuspended(object), condition(object, "Complete").Status == metav1.ConditionTrue:
		return Verdict{Health: plan.Ready}
	}
	return Verdict{Health: plan.Progressing, Message: "it has not completed", Stage: fmt.Sprint(succeeded)}
}

// ofPod does not call a Pod in a crash loop failing. Only the caller knows whether a later step may fix the cause.
func ofPod(object *unstructured.Unstructured) Verdict {
	switch phaseOf(object) {
	case "Succeeded":
		return Verdict{Health: plan.Ready}
	case "Failed":
		return Verdict{Health: plan.Failing, Message: "it has failed"}
	}
	return byCondition(object, "Ready")
}
