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

// risk is what it means for a dependant if its references stay as they are.
type risk int

const (
	none     risk = iota // The run deletes its owner.
	standing             // The version has gone already, so stopping the run would not help.
	imminent
	risks
)

// refusals holds the dependants that could not be written.
type refusals [risks]tally.Objects

func (s *Survey) riskOf(object catalog.Object) (from *owners, worst risk) {
	from = s.kinds[0] // For one that only has an entry of ours left.
	for _, ref := range object.GetOwnerReferences() {
		o, r := s.stale(ref), standing
		switch {
		case o == nil:
			continue
		case o.going.Has(ref.UID):
			r = none
		case o.served.Serves(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Version):
			r = imminent
		}
		if r >= worst {
			from, worst = o, r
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
	o, r := s.riskOf(object)
	o.refusals[r].Add(object.Ref(), cause.Error())
}

// Findings tells of the objects that were refused. Those that are Vital get the given severity.
func (s *Survey) Findings(vital plan.Severity) (findings plan.Findings) {
	for _, o := range s.kinds {
		finding := func(r risk, severity plan.Severity, version, hint string) plan.Findings {
			return o.refusals[r].Finding(plan.Finding{Severity: severity, Code: code.StaleOwner, Ref: meta.CRDRef(o.Kind.CRDName()), Hint: hint,
				Summary: fmt.Sprintf("the owner references of %s name a version that %s, and cannot be changed; the garbage collector may delete such an object",
					tally.Of(o.refusals[r].Count(), "object"), version)})
		}
		findings = slices.Concat(findings,
			finding(imminent, vital, "goes", "Let an update of their metadata through, or change the references yourself"),
			finding(standing, plan.Warning, "has gone", "Set the apiVersion of those references to one that is served"))
	}
	return findings
}

// Untold returns what could not be listed, less what the user has been told of.
func (s *Survey) Untold() (untold []catalog.Unlisted) {
	for _, u := range s.Unlisted {
		same := func(other catalog.Unlisted) bool { return other.GroupKind == u.GroupKind }
		if !slices.ContainsFunc(s.move.Reported, same) && !slices.ContainsFunc(untold, same) {
			untold = append(untold, u)
		}
	}
	return untold
}

// Unchecked tells of the Untold.
func (s *Survey) Unchecked() plan.Findings {
	untold := s.Untold()
	if len(untold) == 0 {
		return nil
	}
	f := plan.Finding{Severity: plan.Unchecked, Code: code.StaleOwner,
		Summary: tally.Of(len(untold), "kind") + " cannot be searched for owner references that name a version which goes; the garbage collector may delete an object that has one",
		Hint:    "If instances own objects of these kinds, use an account that may list them, or wait until their API answers"}
	for _, u := range untold[:min(len(untold), 5)] {
		f.Details = append(f.Details, u.String())
	}
	return plan.Findings{f}
}
