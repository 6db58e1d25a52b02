package ownerrefs

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// risk is what it means for a dependent if its references stay as they are.
type risk int

const (
	// ownerDeleted means that the run deletes the owner, so that the dependent is meant to be deleted too.
	ownerDeleted risk = iota
	// versionGone means that the version is no longer served already, so that stopping the run would not help.
	versionGone
	// imminent means that this run would stop serving the version, and so put the dependent at risk.
	imminent
	riskLevels
)

// refusals has the dependents that could not be written, by their risk.
type refusals [riskLevels]tally.Objects

// riskOf returns the worst risk among an object's references, and the kind that this reference names.
func (s *Survey) riskOf(object catalog.Object) (from *ownerKind, worst risk) {
	from = s.kinds[0] // This serves an object whose references have moved, and whose managedFields are still to be restored.
	for _, ref := range object.GetOwnerReferences() {
		owning, r := s.stale(ref), versionGone
		switch {
		case owning == nil:
			continue
		case owning.deleted.Has(ref.UID):
			r = ownerDeleted
		case owning.served.Serves(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Version):
			r = imminent
		}
		if r >= worst {
			from, worst = owning, r
		}
	}
	return from, worst
}

// Vital reports whether the run must not go on with an object's references as they are.
func (s *Survey) Vital(object catalog.Object) bool {
	_, r := s.riskOf(object)
	return r == imminent
}

// Refused notes that an object could not be written. It is safe for concurrent use.
func (s *Survey) Refused(object catalog.Object, cause error) {
	owning, r := s.riskOf(object)
	owning.refusals[r].Add(object.Ref(), cause.Error())
}

// Findings reports the objects that were refused. Those that are Vital get the given severity.
func (s *Survey) Findings(vital plan.Severity) (findings plan.Findings) {
	for _, owning := range s.kinds {
		finding := func(r risk, severity plan.Severity, version, hint string) plan.Findings {
			summary := fmt.Sprintf("the owner references of %s name a version that %s, and cannot be changed; "+
				"the garbage collector may delete such an object", tally.Of(owning.refusals[r].Count(), "object"), version)
			crd := meta.CRDRef(owning.Kind.CRDName())
			return owning.refusals[r].Finding(plan.Finding{Severity: severity, Code: code.StaleOwner, Ref: crd, Summary: summary, Hint: hint})
		}
		findings = slices.Concat(findings,
			finding(imminent, vital, "would stop being served", "Let an update of their metadata through, or change the references yourself"),
			finding(versionGone, plan.Warning, "is no longer served", "Set the apiVersion of those references to one that is served"))
	}
	return findings
}

// Untold returns what could not be listed, less what the plan has reported already.
func (s *Survey) Untold() (untold []catalog.Unlisted) {
	for _, u := range s.Unlisted {
		same := func(other catalog.Unlisted) bool { return other.GroupKind == u.GroupKind }
		if !slices.ContainsFunc(s.move.Reported, same) && !slices.ContainsFunc(untold, same) {
			untold = append(untold, u)
		}
	}
	return untold
}

// Unchecked returns a finding for the kinds that could not be listed, unless the plan has reported them.
func (s *Survey) Unchecked() plan.Findings {
	untold := s.Untold()
	if len(untold) == 0 {
		return nil
	}
	f := plan.Finding{Severity: plan.Unchecked, Code: code.StaleOwner,
		Summary: tally.Of(len(untold), "kind") + " cannot be searched for owner references that name a version which would stop being served; " +
			"the garbage collector may delete an object that has one",
		Hint: "If the custom resources own objects of these kinds, use an account that may list them, or wait until their API answers"}
	for _, u := range untold[:min(len(untold), 5)] {
		f.Details = append(f.Details, u.String())
	}
	return plan.Findings{f}
}
