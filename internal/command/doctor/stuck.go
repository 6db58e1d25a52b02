package doctor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/doctor/trace"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// traced is what the tracer has found. A finding keeps it for its fixer.
type traced struct {
	*trace.Tracer
	trace.Result
}

// traced returns the evidence of a finding of checkStuck.
func (f Finding) traced() *traced { return f.evidence.(*traced) }

// checkStuck finds the webhooks and APIServices that cannot be called, and the deletions that do not finish. They make one
// check because the one is often the cause of the other.
func checkStuck(e *examination) check {
	tracer := e.tracer
	return check{see: tracer.See, conclude: func(ctx context.Context) []Finding {
		found := &traced{Tracer: tracer, Result: tracer.Run(ctx, e.unlisted)}
		findings := slices.Concat(faultFindings(found.Faults), waitFindings(found.Waits))
		for _, volume := range found.VolumesInUse {
			findings = append(findings, volumeFinding(volume))
		}
		for _, stall := range found.Stalls {
			findings = append(findings, stallFinding(stall))
		}
		for _, remnant := range found.Remnants {
			findings = append(findings, remnantFinding(remnant))
		}
		for i := range findings {
			findings[i].evidence = found
		}
		for _, gap := range found.Gaps {
			findings = append(findings, unchecked(gap.Ref, gap.What, gap.Err))
		}
		return findings
	}}
}

// withBlocked adds the deletions that wait for a finding's cause. The namespaces and CRDs come first: they are what people notice.
func withBlocked(f plan.Finding, blocked trace.Blocked) plan.Finding {
	const shown = 5
	rank := func(ref bundle.Ref) int {
		if meta.IsNamespace(ref) || meta.IsCRD(ref) {
			return 0
		}
		return 1
	}
	refs := blocked.UnsortedList()
	slices.SortFunc(refs, func(a, b bundle.Ref) int { return cmp.Or(rank(a)-rank(b), a.Compare(b)) })
	for _, ref := range refs[:min(len(refs), shown)] {
		f.Details = append(f.Details, "it blocks the deletion of "+ref.String())
		if ref != f.Ref {
			f.Affected, f.Detailed = append(f.Affected, ref), append(f.Detailed, ref)
		}
	}
	if len(refs) > shown {
		f.Details = append(f.Details, "it blocks "+tally.Of(len(refs)-shown, "more deletion"))
	}
	return f
}

// describe says what has become of a workload that was found.
func describe(program trace.Program) string {
	switch program.State {
	case trace.Starting:
		return program.Workload.String() + " is starting"
	case trace.Failing:
		return program.Workload.String() + " is down: " + program.Trouble
	case trace.ScaledToZero:
		return program.Workload.String() + " is scaled to zero"
	}
	return program.Workload.String() + " is running"
}

func (r Repair) with(arguments ...string) Repair {
	r.Command = append(slices.Clone(r.Command), arguments...)
	return r
}

// allowing returns the repair with the --allow that accepts a finding.
func (r Repair) allowing(c plan.Code, ref bundle.Ref) Repair {
	return r.with("--allow", string(c)+"="+remedy.Permit("", c, ref).Permit.Object)
}

func volumeFinding(volume *trace.VolumeInUse) Finding {
	pvc := volume.PVC.Ref()
	f := tally.About(plan.Finding{
		Severity: plan.Error, Code: code.VolumeInUse, Ref: pvc,
		Summary: "is stuck in deletion, because it is in use by " + tally.Of(len(volume.Pods), "Pod"),
		Hint:    "The deletion cannot be undone. To keep the data, first set its PersistentVolume's reclaim policy to Retain",
	}, volume.Pods)
	repair := fixCommand("Delete those Pods, after which the PVC goes, and maybe the data on its disk", f.Code, pvc)
	return Finding{Finding: withBlocked(f, volume.Blocked), Repairs: []Repair{repair.allowing(code.VolumeData, pvc)}}
}

func stallFinding(stall *trace.Stall) Finding {
	f := Finding{Finding: plan.Finding{Severity: plan.Error, Code: code.StuckDeletion, Ref: stall.Ref()}}
	switch stall.Reason {
	case trace.ContentsStay:
		f.Summary, f.Details = "is stuck in deletion, because Kubernetes cannot delete its objects", []string{stall.Message}
		f.Hint = "Remove the cause of that error, such as a policy that denies the deletion. Kubernetes then tries again"
	case trace.DependentsStay:
		f.Summary = "is stuck in foreground deletion, because the garbage collector has not deleted " +
			tally.Of(len(stall.Dependents), "dependent")
		f.Finding, f.Hint = tally.About(f.Finding, stall.Dependents), "Delete one of them with --dry-run=server, to see what refuses it"
	case trace.PodStays:
		f.Summary = "is stuck in deletion, because its node has not confirmed that it has stopped"
		f.Repairs = []Repair{{
			Action:  "Bring the node back. Or, once you are sure that the node is off, forget the Pod",
			Command: []string{"kubectl", "delete", "pod", stall.Name, "--namespace", stall.Namespace, "--force"},
		}}
	case trace.VolumeBound:
		f.Severity, f.Summary = plan.Warning, "is being deleted, and stays for as long as it is bound to a PVC"
		f.Hint = "It goes when the PVC in its spec.claimRef is deleted"
	case trace.Unfinished:
		f.Severity, f.Summary = plan.Warning, "has been terminating since "+stall.Since.UTC().Format(time.RFC3339)+", for no visible reason"
		f.Hint = "See its conditions and events, and the log of kube-controller-manager"
		if stall.Message != "" {
			f.Details = []string{"its finalizers: " + stall.Message}
		}
	}
	f.Finding = withBlocked(f.Finding, stall.Blocked)
	return f
}

func remnantFinding(remnant trace.Remnant) Finding {
	return Finding{
		Finding: plan.Finding{
			Severity: plan.Warning, Code: code.NamespaceMissing, Ref: meta.NamespaceRef(remnant.Namespace),
			Summary: "does not exist, and still has " + tally.Of(remnant.Count, "object") +
				", because its spec.finalizers was emptied before they had gone",
			Affected: []bundle.Ref{remnant.Example}, Count: remnant.Count,
		},
		Repairs: []Repair{{
			Action:  "Create it again, so that they can be changed or deleted. Any workload among them starts again",
			Command: []string{"kubectl", "create", "namespace", remnant.Namespace},
		}},
	}
}
