package planner

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Permit places a scan's findings at a CRD's origin, and accepts the losses that the user allows.
func Permit(s *work.State, crd *work.Item, findings plan.Findings) plan.Findings {
	for i := range findings {
		f := &findings[i]
		f.Origin = crd.Origin()
		allowable := slices.Contains(permit.CRDLosses(), f.Code)
		if f.Severity == plan.Error && allowable && s.Allows(f.Code, crd.Ref) {
			if s.Reviewed != nil && !showsLoss(s.Reviewed, *f) {
				*f = remedy.Advise(*f, "The saved plan does not show this loss. Make a new plan, and review that")
				continue
			}
			*f = remedy.Accepted(*f)
		}
	}
	return findings
}

// Lossy reports whether a scan's findings call for a backup.
func Lossy(findings plan.Findings) bool {
	return slices.ContainsFunc(findings, func(f plan.Finding) bool { return f.Severity == plan.Accepted || f.Code == code.StatusFieldLost })
}

// DecideImmutable settles an update that the server refuses, although it would
// take the object as a new one. The reasons name the fields.
func DecideImmutable(s *work.State, item *work.Item, reasons []string) {
	keep := remedy.Do("Keep the old value")
	recreate := remedy.Permit("Or delete it and create it anew, after a backup", code.ImmutableField, item.Ref)
	f := item.Offering(plan.Error, code.ImmutableField, "cannot be changed in place", keep, recreate)
	f.Details = reasons
	allowed := s.Allows(code.ImmutableField, item.Ref)
	switch {
	case meta.IsNamespace(item.Ref):
		allowed, f = false, remedy.Advise(f, keep.Action)
	case meta.IsStatefulSet(item.Ref) && sameSelector(item):
		item.KeepsDependants = true // The new one takes the Pods and their claims over.
	case meta.IsVolume(item.Ref):
		allowed = allowed && s.Allows(code.VolumeData, item.Ref)
		recreate.Action = "Or delete it and create it anew, which may delete the data on its disk"
		f = remedy.Offer(f, keep, recreate, remedy.Permit("", code.VolumeData, item.Ref))
	}
	switch {
	case allowed:
		item.Action, item.Body = plan.Recreate, item.Want.Unstructured
		f.Summary = "cannot be changed in place, and is deleted and created anew"
		f = remedy.Accepted(f)
	case s.GoingBack():
		item.Action, item.Differs = plan.None, true
		f.Severity, f.Summary = plan.Warning, "cannot be changed back, and stays as it is"
	}
	s.Report(f)
}

func sameSelector(item *work.Item) bool {
	was, _, _ := unstructured.NestedFieldNoCopy(item.Live.Object, "spec", "selector")
	is, _, _ := unstructured.NestedFieldNoCopy(item.Body.Object, "spec", "selector")
	return reflect.DeepEqual(was, is)
}
