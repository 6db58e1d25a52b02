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

	// failureAnnotation holds the back-off, for which rukpak's status has no field.
	failureAnnotation = "dunnage.dev/failure"

	// These keep a message within the 32 KiB of a condition. A line is in characters of up to four bytes.
	maxDetails, maxLine = 5, 400
)

func (kind) Show(object client.Object, s reconciler.State) {
	bd := object.(*v1alpha1.BundleDeployment)
	if delete(bd.Annotations, failureAnnotation); s.Failure != nil {
		text, _ := json.Marshal(s.Failure) // It holds only text, a number and a time.
		metav1.SetMetaDataAnnotation(&bd.ObjectMeta, failureAnnotation, string(text))
	}
	bd.Status.ObservedGeneration = bd.Generation
	if s.Sources != nil {
		bd.Status.ActiveBundle = fmt.Sprintf("%s-%.4x", bd.Name, sha256.Sum256(fmt.Append(nil, s.Sources)))
	}
	for _, c := range conditions(bd, s) {
		c.ObservedGeneration = bd.Generation
		shown := apimeta.FindStatusCondition(bd.Status.Conditions, c.Type)
		if s.Unchanged && s.Failure != nil && shown != nil && shown.Reason == c.Reason && shown.ObservedGeneration == c.ObservedGeneration {
			continue // A back-off has only a summary of what the run said.
		}
		apimeta.SetStatusCondition(&bd.Status.Conditions, c)
	}
}

// conditions returns those that a state has news of. As under rukpak, a bundle that does not load leaves Installed as it is.
func conditions(bd *v1alpha1.BundleDeployment, s reconciler.State) []metav1.Condition {
	said := func(kind string, status metav1.ConditionStatus, reason string) metav1.Condition {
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
		return []metav1.Condition{said(hasValidBundle, metav1.ConditionFalse, reason)}
	case v1.ReasonSucceeded:
		return []metav1.Condition{valid, said(installed, metav1.ConditionTrue, "InstallationSucceeded")}
	case v1.ReasonProgressing:
		return []metav1.Condition{valid, said(installed, metav1.ConditionUnknown, s.Reason)}
	case v1.ReasonRefused, v1.ReasonWentBack, v1.ReasonFailed:
		return []metav1.Condition{valid, said(installed, metav1.ConditionFalse, failed)}
	case v1.ReasonNotReady:
		return []metav1.Condition{valid, said(installed, metav1.ConditionFalse, "ReconcileFailed")}
	case v1.ReasonError:
		return []metav1.Condition{said(installed, metav1.ConditionFalse, "ReconcileFailed")}
	}
	return []metav1.Condition{said(installed, metav1.ConditionUnknown, s.Reason)}
}

// message adds the first error's cause and way out, since this status has no findings.
func message(s reconciler.State, deleting bool) string {
	parts := []string{s.Message}
	if i := slices.IndexFunc(s.Findings, func(f plan.Finding) bool { return f.Severity == plan.Error }); i >= 0 {
		f := s.Findings[i]
		if !strings.Contains(s.Message, f.Summary) {
			parts = append(parts, f.Summary)
		}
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
