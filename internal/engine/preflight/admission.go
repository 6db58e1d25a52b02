package preflight

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// admissionChanges returns the policies and webhooks that judge the dry run of a write, and that the run changes before the real write.
func (v *validator) admissionChanges(w write) []model.AdmissionChange {
	request := v.AdmissionRequest(w.Item, w.desired)
	// A dry run may be that of a create where the real write is an update, and the other way round.
	other := request
	other.Creates = !request.Creates
	return slices.DeleteFunc(slices.Clone(v.changingAdmission), func(change model.AdmissionChange) bool {
		return !change.AffectsWrite(request, w.Item) && !change.AffectsWrite(other, w.Item)
	})
}

// deniedByChangingAdmission reports whether a denial comes from a policy, webhook, quota or limit range that the run changes first.
func (v *validator) deniedByChangingAdmission(w write, err error) bool {
	if kube.BreaksLimitRange(err) {
		return v.changesLimitRange(w.Ref, err)
	}
	refused := kube.Denied(err) || kube.ExceedsQuota(err)
	return refused && slices.ContainsFunc(v.admissionChanges(w), func(change model.AdmissionChange) bool {
		return slices.Contains(kube.MentionedNames(err), change.Name)
	})
}

// changesLimitRange reports whether the run updates or deletes a LimitRange that may be why an object was refused.
// For a Pod that is any of its namespace, since the defaults of one can break the limits of another.
func (v *validator) changesLimitRange(refused bundle.Ref, err error) bool {
	return slices.ContainsFunc(v.Items, func(item *model.Item) bool {
		changes := item.Action == plan.Update || item.Action == plan.Adopt || item.Action == plan.Delete
		if !changes || !meta.Is(item.Ref, "", "LimitRange") || item.Ref.Namespace != refused.Namespace {
			return false
		}
		return !meta.IsPVC(refused) || mayHaveStorageLimit(item.Live, err)
	})
}

// mayHaveStorageLimit reports whether a LimitRange has the limit that the refusal of a PVC quotes. One that was not read may have it.
func mayHaveStorageLimit(live *unstructured.Unstructured, refusal error) bool {
	var limitRange corev1.LimitRange
	if live == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &limitRange) != nil {
		return true
	}
	return slices.ContainsFunc(limitRange.Spec.Limits, func(limit corev1.LimitRangeItem) bool {
		return kube.NamesStorageLimit(refusal, limit.Min.Storage().String()) || kube.NamesStorageLimit(refusal, limit.Max.Storage().String())
	})
}

// mutatedByChangingAdmission reports whether the result of a dry run may be the work of a policy or webhook that the run changes first.
// One that pins an image, for example, makes the rollback of a Deployment look as if it changed nothing.
func (v *validator) mutatedByChangingAdmission(w write) bool {
	return slices.ContainsFunc(v.admissionChanges(w), func(change model.AdmissionChange) bool { return change.Mutating })
}
