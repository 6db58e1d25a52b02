package doctor

import (
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/doctor/trace"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// maxSingleWaits is how many objects with one cause get a finding each, so that each can be repaired alone.
const maxSingleWaits = 3

// namedWaits returns the waits by the object that their finding is about: the one that waits, or the container of several.
func namedWaits(all []*trace.Wait) map[bundle.Ref][]*trace.Wait {
	named := map[bundle.Ref][]*trace.Wait{}
	for _, wait := range all {
		containerIsDeleted := wait.Blocked.Has(wait.Container)
		goTogether := containerIsDeleted && len(wait.Objects) > 1
		areMany := len(wait.Objects) > maxSingleWaits && wait.Container != (bundle.Ref{})
		if goTogether || areMany {
			named[wait.Container] = append(named[wait.Container], wait)
			continue
		}
		for _, object := range wait.Objects {
			single := *wait
			single.Objects, single.Blocked = []*trace.Deletion{object}, wait.BlockedBy(object)
			named[object.Ref()] = append(named[object.Ref()], &single)
		}
	}
	return named
}

func waitFindings(all []*trace.Wait) (findings []Finding) {
	for ref, waits := range namedWaits(all) {
		for _, wait := range waits {
			findings = append(findings, waitFinding(ref, wait))
		}
	}
	return findings
}

func waitFinding(ref bundle.Ref, wait *trace.Wait) Finding {
	f := Finding{Finding: plan.Finding{Severity: plan.Error, Code: code.Finalizer, Ref: ref, Summary: "is stuck in deletion"}}
	if wait.Objects[0].Ref() != ref {
		f.Finding = tally.About(f.Finding, catalog.Refs(wait.Objects))
		f.Summary = "has " + tally.Of(len(wait.Objects), "object") + " stuck in deletion"
	}
	f.Summary += " on the finalizer " + wait.Finalizer + ", "
	strip := func(condition string) Repair {
		return fixCommand(condition+", remove the finalizer with no clean-up, after a backup", f.Code, ref).with("--finalizer", wait.Finalizer)
	}
	switch controller := wait.Controller; controller.State {
	case trace.Missing:
		if controller.IsOutside {
			f.Summary += "whose controller seems to run outside the cluster, and has not finished"
			f.Hint, f.Repairs = "See the object's events, and the log of the control plane", []Repair{strip("If the clean-up cannot finish")}
			break
		}
		f.Summary += "whose controller is missing, unless it runs outside the cluster"
		if controller.Other != (bundle.Ref{}) {
			f.Details = []string{controller.Other.String() + " has permission to remove it, but does not look like its controller"}
		}
		f.Repairs = []Repair{strip("Install the controller again. Or, if it has gone for good")}
	case trace.ScaledToZero:
		f.Summary += "whose controller " + describe(controller.Program)
		f.Repairs = []Repair{fixCommand("Start the controller again, and let it clean up", f.Code, ref), strip("If it must not run")}
	case trace.Forbidden:
		f.Summary += "which " + controller.Workload.String() + " has no permission to remove"
		if !isGrantable(wait) {
			f.Hint, f.Repairs = "If that is its controller, restore its roles", []Repair{strip("If it is not")}
			break
		}
		grant := fixCommand("If that is its controller, give it the permission in all namespaces, and let it clean up", f.Code, ref)
		f.Repairs = []Repair{grant.allowing(code.Forbidden, controller.Account), strip("If it is not")}
	case trace.Failing:
		f.Summary += "whose controller " + describe(controller.Program)
		f.Hint, f.Repairs = "See the controller's events and log", []Repair{strip("If the controller cannot be repaired")}
	case trace.Running, trace.Starting:
		f.Severity, f.Summary = plan.Warning, f.Summary+"although "+describe(controller.Program)
		f.Hint, f.Repairs = "Its clean-up may be slow or may fail: see its log", []Repair{strip("If the clean-up cannot finish")}
	case trace.Unknown:
		f.Severity, f.Summary = plan.Warning, f.Summary+"whose controller could not be looked for"
	}
	if wait.Refuser != nil {
		f.Details = append(f.Details, "first repair "+wait.Refuser.Caller.String()+", which refuses each update")
	}
	f.Finding = withBlocked(f.Finding, wait.Blocked)
	return f
}

// isGrantable reports whether a repair may give a controller the permission that it lacks. That is only so for custom resources:
// the controller is a guess, which must not end with a workload that may read every Secret or change every role.
func isGrantable(wait *trace.Wait) bool {
	isBuiltIn := func(object *trace.Deletion) bool { return !meta.IsCustomResource(object.Ref()) }
	return wait.Controller.State == trace.Forbidden && !slices.ContainsFunc(wait.Objects, isBuiltIn)
}
