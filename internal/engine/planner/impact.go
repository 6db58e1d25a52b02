package planner

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// DecideImpact settles what goes with the objects that the run destroys, and reports it. It refuses the loss of
// a volume or of others' custom resources that the user has not accepted. The request is the run's Destruction.
func DecideImpact(s *work.State, request impact.Request, survey impact.Survey) (impact.Request, impact.Assessment) {
	if len(request.Targets) == 0 {
		return request, impact.Assessment{}
	}
	orphanUnsearched(s, request, survey)
	request = Destruction(s) // What is deleted alone has no dependents any more.
	for i, target := range request.Targets {
		if len(s.LeftClaims) > 0 && meta.IsSecret(target.Ref()) && target.Action == impact.Delete {
			request.Targets[i].Backup = impact.Always // An application may read its key through the API, where no workload shows it.
		}
	}
	a := impact.Assess(request, survey)
	s.Findings = slices.Concat(s.Findings, unlistedFindings(s, request, a), doomedVolumes(s, request), VolumeFindings(a.Dependents),
		crdFindings(s, a.Dependents), DataFindings(a.Dependents), KeptFindings(a.Kept))
	return request, a
}

// orphanUnsearched deletes some objects without their dependents if volumes cannot be listed, so that none can be lost.
// That suits an object that keeps nothing running. An automatic rollback does it for all, since it has to arrive.
func orphanUnsearched(s *work.State, request impact.Request, survey impact.Survey) {
	if s.Allows(code.VolumesUnchecked, homeOf(s)) {
		return
	}
	var alone tally.Objects
	ownsNothingSeen := ownersOfNothingSeen(survey)
	for _, target := range request.Targets {
		item := s.ByRef[target.Ref()]
		if item == nil || target.Action != impact.Delete || !mayLoseUnlisted(target, survey.Unlisted) {
			continue
		}
		if s.GoingBack() || keepsNothingRunning(item.Ref) || ownsNothingSeen(target) {
			item.KeepsDependants = true
			alone.Add(item.Ref, "")
		}
	}
	s.Findings = append(s.Findings, alone.Finding(plan.Finding{Severity: plan.Warning, Code: code.DependentsKept,
		Summary: "volumes cannot be listed, so whatever is owned by " + tally.Of(alone.Count(), "deleted object") + " stays"})...)
}

// ownersOfNothingSeen returns a test for the custom resources, such as a ServiceMonitor, that own nothing of all that a user with
// Kubernetes' role edit can list. It is false for all unless the only volumes that cannot be listed are snapshots.
func ownersOfNothingSeen(survey impact.Survey) func(impact.Target) bool {
	seesClaims := !slices.ContainsFunc(survey.Unlisted, func(u impact.Unlisted) bool {
		return u.Kind == "PersistentVolumeClaim" && !u.OnlyElsewhere
	})
	owners := sets.New[types.UID]()
	for _, object := range survey.Objects {
		for _, ref := range object.Owners {
			owners.Insert(ref.UID)
		}
	}
	return func(target impact.Target) bool {
		return seesClaims && meta.IsInstance(target.Ref()) && !target.ReachesCluster() && !owners.Has(target.UID)
	}
}

// keepsNothingRunning reports whether Kubernetes itself makes no dependents for an object, as for a ConfigMap or a Role.
func keepsNothingRunning(ref bundle.Ref) bool {
	return meta.BuiltIn(ref.Group) && !meta.IsWorkload(ref) && !meta.HoldsData(ref) && !meta.Is(ref, "", "Service")
}

func mayLoseUnlisted(target impact.Target, unlisted []impact.Unlisted) bool {
	return target.HasImpact() && !target.Disposable && slices.ContainsFunc(unlisted, func(u impact.Unlisted) bool { return u.HidesVolumesOf(target) })
}

func homeOf(s *work.State) bundle.Ref { return meta.NamespaceRef(s.Release.Namespace) }

func unlistedFindings(s *work.State, request impact.Request, a impact.Assessment) (findings plan.Findings) {
	exposed := slices.DeleteFunc(slices.Clone(request.Targets), func(target impact.Target) bool { return !mayLoseUnlisted(target, a.Unlisted) })
	var volumes, others []string
	for _, u := range a.Unlisted {
		if u.HidesVolumes() && len(exposed) > 0 {
			volumes = append(volumes, u.String())
		} else {
			others = append(others, u.String())
		}
	}
	if len(volumes) > 0 {
		f := plan.Finding{Severity: plan.Error, Code: code.VolumesUnchecked, Ref: homeOf(s), Details: volumes,
			Summary: "volumes cannot be listed, so it is not known whether any would be deleted with " + tally.Of(len(exposed), "object")}
		f = remedy.Offer(f, remedy.Do("Use an account that may list them"), remedy.Permit("Or accept that, with no backup", f.Code, f.Ref))
		if s.Allows(f.Code, f.Ref) || s.GoingBack() {
			f = remedy.Accepted(f)
		} else if s.Preview {
			f.Severity = plan.Unchecked
			f = remedy.Advise(f, "Apply it with an account that may list them")
		}
		findings = append(findings, tally.About(f, refsOf(exposed)))
	}
	if len(others) > 0 {
		const shown = 5
		findings = append(findings, plan.Finding{Severity: plan.Unchecked, Code: code.DependentsUnchecked, Details: others[:min(len(others), shown)],
			Summary: tally.Of(len(others), "kind") + " cannot be listed; an object of one that a deleted object owns goes with it, with no backup"})
	}
	return findings
}

// doomedVolumes covers the volume snapshots that --instances delete reaches, in a release that ships their CRD.
func doomedVolumes(s *work.State, request impact.Request) plan.Findings {
	var volumes []impact.Dependent
	for _, target := range request.Targets {
		item := s.ByRef[target.Ref()]
		decided := item != nil && !item.Dropped
		if meta.IsVolume(target.Ref()) && target.Action != impact.Overwrite && !decided {
			crd := &impact.Target{Object: impact.Object{Kind: s.Catalog.Kinds[meta.CRDRef("").GroupKind()], Name: target.Kind.CRDName()}}
			accepted := s.Allows(code.VolumeData, target.Ref()) || s.Allows(code.VolumeData, crd.Ref())
			volumes = append(volumes, impact.Dependent{Object: target.Object, Target: crd, Accepted: accepted})
		}
	}
	return VolumeFindings(volumes)
}

// VolumeFindings tells of the volumes among the dependents: one finding for each target, and whether their loss is accepted.
func VolumeFindings(dependents []impact.Dependent) (findings plan.Findings) {
	type key struct {
		target   bundle.Ref
		accepted bool
	}
	groups := groupBy(dependents, func(d impact.Dependent) (key, bool) {
		return key{d.Target.Ref(), d.Accepted}, d.Class() == impact.Volume
	})
	for _, volumes := range groups {
		first, count := volumes[0], tally.Of(len(volumes), "volume")
		cause := "deleting it"
		switch {
		case first.Target.Action == impact.ScaleDown:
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
		findings = append(findings, tally.About(f, refsOf(volumes)))
	}
	return findings
}

// crdFindings tells of the CRDs that go with their owners, and have custom resources that the run does not delete itself.
func crdFindings(s *work.State, dependents []impact.Dependent) plan.Findings {
	findings := ForeignFindings(dependents)
	for i := range findings {
		if s.Instances == work.DeleteInstances && findings[i].Count > 0 {
			findings[i] = remedy.Accepted(findings[i])
		}
	}
	return findings
}

// ForeignFindings refuses the loss of the custom resources that go because their CRD goes with its owner.
func ForeignFindings(dependents []impact.Dependent) (findings plan.Findings) {
	for _, d := range dependents {
		if d.Opaque {
			f := plan.Finding{Severity: plan.Error, Code: code.ForeignInstances, Ref: d.Ref(),
				Summary: fmt.Sprintf("would be deleted with its owner, %s, and its custom resources cannot be listed", d.Target.Ref())}
			findings = append(findings, remedy.Offer(f, remedy.Do("Use an account that may list them"), keepInstances()))
		}
	}
	for _, contents := range groupBy(dependents, func(d impact.Dependent) (bundle.Ref, bool) { return d.Container, d.GoesWithCRD() }) {
		f := plan.Finding{Severity: plan.Error, Code: code.ForeignInstances, Ref: contents[0].Container,
			Summary: fmt.Sprintf("goes with its owner, %s, and takes %s that the release does not manage",
				contents[0].Target.Ref(), tally.Of(len(contents), "custom resource"))}
		f = remedy.Offer(f, remedy.Set("Delete them after a backup", remedy.Instances, string(work.DeleteInstances)), keepInstances())
		findings = append(findings, tally.About(f, refsOf(contents)))
	}
	return findings
}

// DataFindings shows the dependents that are backed up and need no flag.
func DataFindings(dependents []impact.Dependent) plan.Findings {
	var deleted, atRisk tally.Objects
	for _, d := range dependents {
		switch {
		case d.Class() != impact.Data, d.GoesWithCRD():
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

// KeptFindings tells of the dependents that stay when their owners go.
func KeptFindings(all []impact.Kept) plan.Findings {
	var kept tally.Objects
	for _, k := range all {
		kept.Add(k.Ref(), "would have gone with "+k.Target.Ref().String())
	}
	return kept.Finding(plan.Finding{Severity: plan.Warning, Code: code.DependentsKept,
		Summary: "the owner references are taken off " + tally.Of(kept.Count(), "object") + ", which the garbage collector then leaves alone"})
}

// groupBy puts together the items that have the same key, in the order of the first of each. It leaves out those with none.
func groupBy[T any, K comparable](items []T, keyOf func(T) (K, bool)) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		key, has := keyOf(item)
		if !has {
			continue
		}
		if _, known := index[key]; !known {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], item)
	}
	return groups
}
