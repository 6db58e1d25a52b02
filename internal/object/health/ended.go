package health

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/plan"
)

// HasFailedForGood reports whether Kubernetes has given up on a Job or a Pod, whatever a readiness rule says of it.
func HasFailedForGood(object *unstructured.Unstructured) bool {
	if object.GetKind() == "Pod" {
		return ofPod(object).Health == plan.Failing
	}
	return ofJob(object).Health == plan.Failing
}
