// Package health says whether an object is ready, from the object alone.
package health

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Verdict is an object's health, and why.
type Verdict struct {
	Health  plan.Health
	Message string
	// Stage changes when the object gets somewhere, and not when a controller
	// merely words its trouble anew.
	Stage string
}

// Of judges an object by the rules in its annotations, or else by kstatus, but
// for the kinds that kstatus passes too soon. With needsCondition, it takes a true
// condition of type Ready too: a custom resource passes kstatus before any controller has seen it.
func Of(object *unstructured.Unstructured, needsCondition bool) Verdict {
	if v, decided := byRules(object); decided {
		return v
	}
	switch ref := (bundle.Object{Unstructured: object}).Ref(); {
	case object.GetDeletionTimestamp() != nil:
		return Verdict{Health: plan.Terminating, Message: "it is being deleted"}
	case meta.IsAPIService(ref):
		return byCondition(object, "Available")
	case meta.IsCRD(ref):
		return ofCRD(object)
	case meta.Is(ref, "batch", "Job"):
		return ofJob(object)
	case meta.Is(ref, "", "Pod"):
		return ofPod(object)
	case meta.Is(ref, "apps", "DaemonSet"):
		if strategy, _, _ := unstructured.NestedString(object.Object, "spec", "updateStrategy", "type"); strategy == "OnDelete" {
			// Nothing will update its Pods, so the old ones count.
			object = object.DeepCopy()
			wanted, _, _ := unstructured.NestedInt64(object.Object, "status", "desiredNumberScheduled")
			_ = unstructured.SetNestedField(object.Object, wanted, "status", "updatedNumberScheduled") // The server wrote its status.
		}
	case meta.Is(ref, "apps", "Deployment"):
		if paused, _, _ := unstructured.NestedBool(object.Object, "spec", "paused"); paused {
			return Verdict{Health: plan.Ready, Message: "paused"}
		}
	}
	result, err := status.Compute(object)
	if err != nil {
		// Its status has a shape of its own, which says nothing either way.
		result = &status.Result{Status: status.CurrentStatus}
	}
	v := Verdict{Health: plan.Progressing, Message: result.Message, Stage: result.Message}
	switch result.Status {
	case status.CurrentStatus:
		if v = (Verdict{Health: plan.Ready}); needsCondition {
			return byCondition(object, "Ready")
		}
	case status.FailedStatus:
		v.Health = plan.Failing
	}
	switch ref := (bundle.Object{Unstructured: object}).Ref(); {
	case meta.IsInstance(ref):
		v.Stage = condition(object, "Ready").Reason
	case meta.Is(ref, "apps", "Deployment") && v.Health == plan.Progressing:
		v.Message = rollingOut(object)
	}
	return v
}

// rollingOut words a Deployment's progress. While a new Pod is stuck, kstatus
// speaks only of the old one that is still there.
func rollingOut(deployment *unstructured.Unstructured) string {
	count := func(field string) int64 {
		n, _, _ := unstructured.NestedInt64(deployment.Object, "status", field)
		return n
	}
	if count("observedGeneration") < deployment.GetGeneration() {
		return unseen
	}
	wanted, _, _ := unstructured.NestedInt64(deployment.Object, "spec", "replicas")
	message := fmt.Sprintf("%d of %d Pods are updated, %d available", count("updatedReplicas"), wanted, count("availableReplicas"))
	if old := count("replicas") - count("updatedReplicas"); old > 0 {
		message += fmt.Sprintf("; %d of the old template still there", old)
	}
	return message
}

// Completion judges a hook, which is done when it has run to its end.
func Completion(object *unstructured.Unstructured) Verdict {
	v := Of(object, false)
	if phase, _, _ := unstructured.NestedString(object.Object, "status", "phase"); v.Health == plan.Ready && object.GetKind() == "Pod" && phase != "Succeeded" {
		return Verdict{Health: plan.Progressing, Message: "it is running", Stage: phase}
	}
	return v
}

func condition(object *unstructured.Unstructured, kind string) metav1.Condition {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, item := range conditions {
		if content, _ := item.(map[string]any); content["type"] == kind {
			var c metav1.Condition
			_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &c) // A malformed time leaves the rest readable.
			return c
		}
	}
	return metav1.Condition{}
}

func byCondition(object *unstructured.Unstructured, kind string) Verdict {
	switch c := condition(object, kind); {
	case c.Type == "":
		return Verdict{Health: plan.Progressing, Message: "it has no condition " + kind + " yet"}
	case c.ObservedGeneration != 0 && c.ObservedGeneration < object.GetGeneration():
		return Verdict{Health: plan.Progressing, Message: unseen}
	case c.Status != metav1.ConditionTrue:
		return Verdict{Health: plan.Progressing, Message: fmt.Sprintf("%s is %s: %s", kind, c.Status, cmp.Or(c.Message, c.Reason, "no reason is given")), Stage: c.Reason}
	}
	return Verdict{Health: plan.Ready}
}

func ofCRD(object *unstructured.Unstructured) Verdict {
	if names := condition(object, "NamesAccepted"); names.Status == metav1.ConditionFalse {
		return Verdict{Health: plan.Failing, Message: names.Message}
	}
	if c := condition(object, "Established"); c.Status != metav1.ConditionTrue {
		return Verdict{Health: plan.Progressing, Message: "it is not served yet: " + cmp.Or(c.Message, "the server has not taken it up")}
	}
	return Verdict{Health: plan.Ready}
}

func ofJob(object *unstructured.Unstructured) Verdict {
	suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
	succeeded, _, _ := unstructured.NestedInt64(object.Object, "status", "succeeded")
	switch failed := condition(object, "Failed"); {
	case failed.Status == metav1.ConditionTrue:
		return Verdict{Health: plan.Failing, Message: "it has failed: " + cmp.Or(failed.Message, failed.Reason)}
	case suspended, condition(object, "Complete").Status == metav1.ConditionTrue:
		return Verdict{Health: plan.Ready}
	}
	return Verdict{Health: plan.Progressing, Message: "it has not completed", Stage: fmt.Sprint(succeeded)}
}

// ofPod leaves crash loops to the caller, who knows whether to hope for better.
func ofPod(object *unstructured.Unstructured) Verdict {
	switch phase, _, _ := unstructured.NestedString(object.Object, "status", "phase"); phase {
	case "Succeeded":
		return Verdict{Health: plan.Ready}
	case "Failed":
		return Verdict{Health: plan.Failing, Message: "it has failed"}
	}
	return byCondition(object, "Ready")
}
