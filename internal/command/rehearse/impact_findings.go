package rehearse

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Acceptable returns the findings that Options.Allow can accept.
func Acceptable() []plan.Code {
	return append(permit.Losses(), code.UpdateRejected, code.NoLongerReady)
}

// impactFindings words an impact. The run's own findings are given so that a loss is not reported twice.
func (r *rehearsal) impactFindings(found *verdict.Impact, ofRun plan.Findings) (findings plan.Findings) {
	for _, restart := range found.Restarts {
		findings = append(findings, restartFinding(restart))
	}
	findings = append(findings, r.deletionFindings(found.Deleted)...)
	for _, p := range found.Rejected {
		findings = append(findings, r.errorUnlessAllowed(plan.Finding{Code: code.UpdateRejected, Ref: p.Ref,
			Summary: "after the upgrade, it can no longer be updated as it is", Details: []string{p.Message},
		}, "Correct the object before the upgrade"))
	}
	for _, p := range found.NoLongerReady {
		findings = append(findings, r.errorUnlessAllowed(plan.Finding{Code: code.NoLongerReady, Ref: p.Ref,
			Summary: "it is no longer ready after the upgrade: " + p.Message,
		}, "Read the operator's log, with --keep"))
	}
	var neverReady tally.Objects
	for _, p := range found.NeverReady {
		neverReady.Add(p.Ref, p.Message)
	}
	findings = append(findings, neverReady.Finding(impactUnchecked(bundle.Ref{},
		tally.Of(neverReady.Count(), "custom resource")+" turned ready under neither operator, so the impact on them may not be whole",
		"The sandbox has no outside network, and simulates what an operator creates. Give missing objects with --with."))...)
	return append(findings, r.lossFindings(found.Lost, ofRun)...)
}

func restartFinding(restart verdict.Restart) plan.Finding {
	f := plan.Finding{Severity: plan.Warning, Code: code.WorkloadRestarts, Ref: restart.Ref}
	switch restart.Cause {
	case verdict.TemplateChanged:
		f.Summary = "the new operator changes its Pod template, so its Pods would restart"
	case verdict.TemplateHeld:
		f.Summary = "the new operator changes its Pod template, which each Pod gets when it is next replaced"
	case verdict.Recreated:
		f.Summary = "the new operator deletes it and creates it again, so its Pods would restart"
	case verdict.PodsDeleted:
		f.Summary = "the new operator would stop some of its Pods"
	}
	for _, c := range restart.Changes {
		f.Details = append(f.Details, fmt.Sprintf("%s: %s -> %s", c.Field, cmp.Or(c.Before, "(none)"), cmp.Or(c.After, "(none)")))
	}
	f.Details = tally.Lines(f.Details)
	return f
}

// deletionFindings leaves another user's object to inspect, which reports it as lost.
func (r *rehearsal) deletionFindings(deleted []bundle.Ref) (findings plan.Findings) {
	var others []bundle.Ref
	for _, ref := range deleted {
		switch {
		case slices.ContainsFunc(r.witnesses, func(w *witness) bool { return w.ref == ref }):
		case meta.IsVolume(ref):
			findings = append(findings, r.errorUnlessAllowed(plan.Finding{Code: code.VolumeData, Ref: ref,
				Summary: "the new operator would delete it, and maybe the data on the disk",
			}, "Back up the data before the upgrade"))
		default:
			others = append(others, ref)
		}
	}
	if len(others) == 0 {
		return findings
	}
	return append(findings, tally.About(plan.Finding{Severity: plan.Warning, Code: code.OperatorDeletes,
		Summary: "the new operator or a hook would delete " + tally.Of(len(others), "object") + " that the plan does not show",
	}, others))
}

func (r *rehearsal) lossFindings(losses []verdict.Loss, ofRun plan.Findings) (findings plan.Findings) {
	for _, group := range impact.GroupBy(losses, func(l verdict.Loss) ([2]string, bool) { return [2]string{l.CRD, l.Through}, true }) {
		var objects tally.Objects
		for _, loss := range group {
			objects.Add(loss.Ref, strings.Join(tally.Lines(loss.Fields), ", "))
		}
		first, count := group[0], tally.Of(len(group), "custom resource")
		f := plan.Finding{Severity: plan.Warning, Code: code.ConversionLoses, Ref: meta.CRDRef(first.CRD),
			Summary: fmt.Sprintf("the conversion to %s loses values of %s, when a client of that version writes them", first.Through, count)}
		isRewrite := func(other plan.Finding) bool { return other.Code == code.RewriteLoses && other.Ref == f.Ref }
		if first.Stored && slices.ContainsFunc(ofRun, isRewrite) {
			continue
		}
		if first.Stored {
			f.Code = code.RewriteLoses
			f.Summary = fmt.Sprintf("the conversion to the storage version %s loses values of %s, at their next write", first.Through, count)
			f = r.errorUnlessAllowed(f, "Repair the conversion webhook")
		}
		findings = append(findings, objects.Finding(f)...)
	}
	return findings
}

func (r *rehearsal) errorUnlessAllowed(f plan.Finding, advice string) plan.Finding {
	f.Severity = plan.Error
	f = remedy.Offer(f, remedy.Do(advice), remedy.Permit("Or accept it", f.Code, f.Ref))
	if permit.Covers(r.Allow, f.Code, f.Ref) {
		return remedy.Accepted(f)
	}
	return f
}
