package rukpak

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/controller/reconciler"
	"dunnage.dev/dunnage/internal/controller/release"
	"dunnage.dev/dunnage/internal/controller/rukpak/v1alpha1"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

const (
	hasValidBundle = "HasValidBundle"
	installed      = "Installed"

	// failureAnnotation stores the back-off, because rukpak's status has no field for it.
	failureAnnotation = "dunnage.dev/failure"

	// These limits keep a message within the 32 KiB of a condition. maxLine is in characters, of up to four bytes each.
	maxDetails, maxLine = 5, 400
)

func (adapter) SetStatus(object client.Object, s reconciler.Status) {
	bd := object.(*v1alpha1.BundleDeployment)
	delete(bd.Annotations, failureAnnotation)
	if s.Failure != nil {
		text, _ := json.Marshal(s.Failure) // Strings, a number and a time always marshal.
		metav1.SetMetaDataAnnotation(&bd.ObjectMeta, failureAnnotation, string(text))
	}
	bd.Status.ObservedGeneration = bd.Generation
	if s.Sources != nil {
		bd.Status.ActiveBundle = fmt.Sprintf("%s-%.4x", bd.Name, sha256.Sum256(fmt.Append(nil, s.Sources)))
	}
	for _, c := range conditions(bd, s) {
		c.ObservedGeneration = bd.Generation
		shown := apimeta.FindStatusCondition(bd.Status.Conditions, c.Type)
		backingOff := s.Unchanged && s.Failure != nil
		sameState := shown != nil && shown.Reason == c.Reason && shown.ObservedGeneration == c.ObservedGeneration
		if backingOff && sameState {
			continue // Keep the failed run's full message. A back-off has only a summary of it.
		}
		apimeta.SetStatusCondition(&bd.Status.Conditions, c)
	}
}

// conditions returns the conditions to update. As under rukpak, a bundle that fails to load leaves Installed as it is.
func conditions(bd *v1alpha1.BundleDeployment, s reconciler.Status) []metav1.Condition {
	withMessage := func(kind string, status metav1.ConditionStatus, reason string) metav1.Condition {
		return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message(s, bd.DeletionTimestamp != nil)}
	}
	valid := metav1.Condition{Type: hasValidBundle, Status: metav1.ConditionTrue, Reason: "UnpackSuccessful", Message: "the bundle was loaded"}
	failed := "InstallFailed"
	if s.Record != nil && s.Record.Installed {
		failed = "UpgradeFailed"
	}
	switch s.Reason {
	case v1.ReasonSourceUnavailable, v1.ReasonSourceInvalid:
		reason := "BundleLoadFailed"
		if s.Reason == v1.ReasonSourceUnavailable || bd.Spec.Template.Spec.Source.Type == uploadType ||
			slices.ContainsFunc(s.Findings, func(f plan.Finding) bool { return f.Code == code.SourceForbidden }) {
			reason = "UnpackFailed"
		}
		return []metav1.Condition{withMessage(hasValidBundle, metav1.ConditionFalse, reason)}
	case v1.ReasonSucceeded:
		return []metav1.Condition{valid, withMessage(installed, metav1.ConditionTrue, "InstallationSucceeded")}
	case v1.ReasonProgressing:
		return []metav1.Condition{valid, withMessage(installed, metav1.ConditionUnknown, s.Reason)}
	case v1.ReasonRefused, v1.ReasonWentBack, v1.ReasonFailed:
		return []metav1.Condition{valid, withMessage(installed, metav1.ConditionFalse, failed)}
	case v1.ReasonNotReady:
		return []metav1.Condition{valid, withMessage(installed, metav1.ConditionFalse, "ReconcileFailed")}
	case v1.ReasonError:
		return []metav1.Condition{withMessage(installed, metav1.ConditionFalse, "ReconcileFailed")}
	}
	return []metav1.Condition{withMessage(installed, metav1.ConditionUnknown, s.Reason)}
}

// message appends the first error's details and hint to the status's message, because rukpak's status has no list of findings.
func message(s reconciler.Status, deleting bool) string {
	parts := []string{s.Message}
	if i := slices.IndexFunc(s.Findings, func(f plan.Finding) bool { return f.Severity == plan.Error }); i >= 0 {
		f := s.Findings[i]
		parts = append(parts, f.Details[:min(len(f.Details), maxDetails)]...)
		for _, ref := range f.Affected[:min(len(f.Affected), maxDetails)] {
			parts = append(parts, ref.String())
		}
		parts = append(parts, release.Hint(f, settingsPath, deleting))
	}
	for i, part := range parts[1:] {
		parts[i+1] = fmt.Sprintf("%.*s", maxLine, part)
	}
	return strings.TrimSpace(strings.Join(parts, "\n"))
}
