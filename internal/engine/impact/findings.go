package impact

import (
	"fmt"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/plan"
)

// VolumeFindings reports the volumes among the dependents: one finding for each target, and whether their loss is accepted.
func VolumeFindings(dependents []Dependent) (findings plan.Findings) {
	type key struct {
		target   bundle.Ref
		accepted bool
	}
	groups := GroupBy(dependents, func(d Dependent) (key, bool) {
		return key{d.Target.Ref(), d.Accepted}, d.Class() == Volume
	})
	for _, volumes := range groups {
		first, count := volumes[0], tally.Of(len(volumes), "volume")
		cause := "deleting it"
		switch {
		case first.Target.Action == ScaleDown:
			cause = "scaling it down, with whenScaled: Delete,"
		case first.AtRisk:
			cause = "if its operator deletes the CRDs that it registered, deleting it"
		}
		f := plan.Finding{Severity: plan.Error, Code: code.VolumeData, Ref: first.Target.Ref(),
			Summary: fmt.Sprintf("%s would delete %s too, and maybe the data on the disks", cause, count)}
		f = remedy.Offer(f, remedy.Set("Keep them, by taking their owner references off", remedy.KeepVolumes, ""),
			remedy.Permit("Or delete them", f.Code, f.Ref))
		if first.Accepted {
			f = remedy.Accepted(f)
			f.Summary = fmt.Sprintf("%s deletes %s too; the backup has the objects, and not the data on the disks", cause, count)
		}
		findings = append(findings, tally.About(f, catalog.Refs(volumes)))
	}
	return findings
}

// CustomResourceFindings refuses the loss of the custom resources that go because their CRD goes with its owner.
func CustomResourceFindings(dependents []Dependent) (findings plan.Findings) {
	for _, d := range dependents {
		if d.Opaque {
			f := plan.Finding{Severity: plan.Error, Code: code.ForeignInstances, Ref: d.Ref(),
				Summary: fmt.Sprintf("would be deleted with its owner, %s, and its custom resources cannot be listed", d.Target.Ref())}
			findings = append(findings, remedy.Offer(f, remedy.Do("Use an account that may list them"), KeepCustomResources()))
		}
	}
	for _, contents := range GroupBy(dependents, func(d Dependent) (bundle.Ref, bool) { return d.Container, d.GoesWithCRD() }) {
		f := plan.Finding{Severity: plan.Error, Code: code.ForeignInstances, Ref: contents[0].Container,
			Summary: fmt.Sprintf("goes with its owner, %s, and takes %s that the release does not manage",
				contents[0].Target.Ref(), tally.Of(len(contents), "custom resource"))}
		f = remedy.Offer(f, remedy.Set("Delete them after a backup", remedy.Instances, "delete"), KeepCustomResources())
		findings = append(findings, tally.About(f, catalog.Refs(contents)))
	}
	return findings
}

// DataFindings shows the dependents that are backed up and need no flag.
func DataFindings(dependents []Dependent) plan.Findings {
	deleted, atRisk := tally.Objects{KeepAll: true}, tally.Objects{KeepAll: true}
	for _, d := range dependents {
		switch {
		case d.Class() != Data, d.GoesWithCRD():
			// It loses nothing, or another finding reports it.
		case d.AtRisk:
			atRisk.Add(d.Ref(), "may go when "+d.Target.Ref().String()+" does")
		default:
			deleted.Add(d.Ref(), "goes with "+d.Target.Ref().String())
		}
	}
	return slices.Concat(
		deleted.Finding(plan.Finding{Severity: plan.Warning, Code: code.DependentsDeleted,
			Summary: "Kubernetes deletes " + tally.Of(deleted.Count(), "object") + " with data along with the owners, after a backup"}),
		atRisk.Finding(plan.Finding{Severity: plan.Warning, Code: code.AtRisk,
			Summary: "an operator may delete the CRDs that it registered in its clean-up, and " + tally.Of(atRisk.Count(), "object") + " with them",
			Hint:    "They are backed up first, and the run says afterwards whether they are still there"}),
	)
}

// KeptFindings reports the dependents that stay when their owners go.
func KeptFindings(all []Kept) plan.Findings {
	kept := tally.Objects{KeepAll: true}
	for _, k := range all {
		kept.Add(k.Ref(), "would have gone with "+k.Target.Ref().String())
	}
	return kept.Finding(plan.Finding{Severity: plan.Warning, Code: code.DependentsKept,
		Summary: "the owner references are taken off " + tally.Of(kept.Count(), "object") + ", which the garbage collector then leaves alone"})
}

// GroupBy puts together the items that have the same key, in the order of the first of each. It leaves out an item with no key.
func GroupBy[T any, K comparable](items []T, keyOf func(T) (K, bool)) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		key, has := keyOf(item)
		if !has {
			continue
		}
		if _, known := index[key]; !known {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], item)
	}
	return groups
}

// KeepCustomResources is the remedy for custom resources that would be deleted with their CRD.
func KeepCustomResources() plan.Remedy {
	return remedy.Set("Or keep them and their CRD", remedy.Instances, "keep")
}
