package planner

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// AcceptVerdicts amends the decisions by what preflight has found. An update that would change nothing loses its action.
func AcceptVerdicts(before *model.Decisions, verdicts model.Verdicts) *model.Decisions {
	d := amend(before)
	var crds []*model.DesiredItem
	for _, item := range d.Items {
		if item.SendsDesired() && item.CRD != nil {
			crds = append(crds, d.Desired.ByRef[item.Ref])
		}
	}
	if !d.MustFinish {
		report(d, NameConflicts(d.Desired, crds)...)
	}
	for _, item := range d.Items {
		if verdict, checked := verdicts.ByRef[item.Ref]; checked {
			acceptVerdict(d, item, verdict)
		}
	}
	report(d, verdicts.Findings...)
	return d
}

func acceptVerdict(d *model.Decisions, item *model.Item, verdict model.Verdict) {
	for _, f := range verdict.Findings {
		if d.MustFinish {
			f.Severity = plan.Warning // The object was there before, and trying is better than stopping half way.
		}
		report(d, f)
	}
	item.Validated, item.DryRunPassed, item.Unions = true, verdict.Exact, verdict.Unions
	if len(verdict.KeptFields) > 0 {
		keepOneWayFields(d, item, verdict)
	}
	if verdict.Exact {
		item.Changes = verdict.Changes
	}
	switch {
	case verdict.NoOp:
		item.Action, item.Notes, item.Differs = plan.None, nil, verdict.MovesOwnership
	case verdict.Exact && len(verdict.Changes) == 0 && item.Action == plan.Update:
		item.Notes = []string{"no value changes; only which fields the release owns"}
	case len(verdict.Immutable) > 0:
		decideImmutable(d, item, verdict.Immutable)
	}
}

// keepOneWayFields applies the rest of an object, some of whose fields cannot be reverted to the bundle's values.
func keepOneWayFields(d *model.Decisions, item *model.Item, verdict model.Verdict) {
	item.Body = verdict.Body
	item.Changes = predictedChanges(d, item)
	f := item.Finding(plan.Warning, code.ImmutableField, "keeps the present value of some fields, which cannot be changed back",
		"Give the bundle the present value")
	f.Details = verdict.KeptFields
	report(d, f)
}

// AcceptScans amends the decisions by what the scans of stored objects have found. An automatic rollback that
// would lose data keeps the CRD wide instead. That is another change to the CRD, which may need a scan of its own.
func AcceptScans(before *model.Decisions, scans model.Scans) (*model.Decisions, error) {
	d := amend(before)
	for _, item := range d.Items {
		scan, scanned := scans[item.Ref]
		if !scanned {
			continue
		}
		findings := d.AcceptLosses(item, scan.Findings)
		keptWide := item.Differs // An earlier call has given up narrowing it, and this is the scan of the wide form.
		if d.MustFinish && findings.Refused() && !keptWide {
			if err := keepCRDWide(d, item, findings); err != nil {
				return nil, err
			}
			continue
		}
		item.Upgrade.Scanned, item.Upgrade.Objects, item.Upgrade.Lossy = true, scan.Objects, model.Lossy(findings)
		report(d, findings...)
	}
	return d, nil
}

// AcceptUnmanaged amends the decisions by the dry runs on objects that the release does not manage, which are the last checks.
func AcceptUnmanaged(before *model.Decisions, verdicts model.UnmanagedVerdicts) *model.Decisions {
	d := amend(before)
	d.References = verdicts.References
	report(d, verdicts.Findings...)
	dropIdleWidening(d)
	return d
}

// decideImmutable settles an update that the server refuses, although it would
// take the object as a new one. The reasons name the fields.
func decideImmutable(d *model.Decisions, item *model.Item, reasons []string) {
	keep := remedy.Do("Keep the old value")
	recreate := remedy.Permit("Or delete it and create it anew, after a backup", code.ImmutableField, item.Ref)
	f := item.Offering(plan.Error, code.ImmutableField, "cannot be changed in place", keep, recreate)
	f.Details = reasons
	allowed := d.Allows(code.ImmutableField, item.Ref)
	switch {
	case meta.IsNamespace(item.Ref):
		allowed, f = false, remedy.Advise(f, keep.Action)
	case meta.IsStatefulSet(item.Ref) && sameSelector(item):
		item.KeepsDependents = true // The new one takes over the Pods and their PVCs.
	case meta.IsVolume(item.Ref):
		allowed = allowed && d.Allows(code.VolumeData, item.Ref)
		recreate.Action = "Or delete it and create it anew, which may delete the data on its disk"
		f = remedy.Offer(f, keep, recreate, remedy.Permit("", code.VolumeData, item.Ref))
	}
	switch {
	case allowed:
		item.Action, item.Body = plan.Recreate, item.Desired.Unstructured
		f.Summary = "cannot be changed in place, and is deleted and created anew"
		f = remedy.Accepted(f)
	case hookMayDelete(d, item):
		f = item.Finding(plan.Unchecked, code.ImmutableField, "cannot be changed in place, so the run fails unless a hook deletes it first", "")
		f.Details = reasons
	case d.MustFinish:
		item.Action, item.Differs = plan.None, true
		f.Severity, f.Summary = plan.Warning, "cannot be changed back, and stays as it is"
	}
	report(d, f)
}

func sameSelector(item *model.Item) bool {
	live, _, _ := unstructured.NestedFieldNoCopy(item.Live.Object, "spec", "selector")
	desired, _, _ := unstructured.NestedFieldNoCopy(item.Body.Object, "spec", "selector")
	return reflect.DeepEqual(live, desired)
}
