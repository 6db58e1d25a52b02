package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// DecideImpact settles what goes with the objects that the run destroys, and reports it. It refuses the loss
// of a volume, or of custom resources that the release does not manage, unless the user has accepted that.
func DecideImpact(before *model.Decisions, survey impact.Survey) *model.Decisions {
	d := amend(before)
	request := Destruction(d)
	if len(request.Targets) == 0 {
		d.Destruction = request // The gate still needs to know what must stay, since the walk may delete a hook that it has created.
		return d
	}
	keepDependentsIfUnlisted(d, request, survey)
	request = Destruction(d) // What is deleted alone has no dependents any more.
	for i, target := range request.Targets {
		if len(d.RetainedPVCs) > 0 && meta.IsSecret(target.Ref()) && target.Action == impact.Delete {
			request.Targets[i].Backup = impact.Always // A retained PVC may need it: an application may read its key through the API.
		}
	}
	assessment := impact.Assess(request, survey)
	d.Findings = slices.Concat(d.Findings,
		unlistedFindings(d, request, assessment.Unlisted),
		unmanagedVolumeFindings(d, request),
		impact.VolumeFindings(assessment.Dependents),
		crdFindings(d, assessment.Dependents),
		impact.DataFindings(assessment.Dependents),
		impact.KeptFindings(assessment.Kept))
	d.Destruction, d.Impact = request, assessment
	warnOfKeptNamespaces(d)
	return d
}

// keepDependentsIfUnlisted deletes some objects without their dependents if volumes cannot be listed, so that no volume
// can be lost. That suits an object that keeps nothing running. An automatic rollback does it for every object, since it must finish.
func keepDependentsIfUnlisted(d *model.Decisions, request impact.Request, survey impact.Survey) {
	if d.Allows(code.VolumesUnchecked, releaseNamespaceRef(d)) {
		return
	}
	alone := tally.Objects{KeepAll: true}
	ownsNothingSeen := ownersOfNothingSeen(survey)
	for _, target := range request.Targets {
		item := d.ByRef[target.Ref()]
		if item == nil || target.Action != impact.Delete || !mayLoseUnlisted(target, survey.Unlisted) {
			continue
		}
		if d.MustFinish || keepsNothingRunning(item.Ref) || ownsNothingSeen(target) {
			item.KeepsDependents = true
			alone.Add(item.Ref, "")
		}
	}
	d.Findings = append(d.Findings, alone.Finding(plan.Finding{Severity: plan.Warning, Code: code.DependentsKept,
		Summary: "volumes cannot be listed, so whatever is owned by " + tally.Of(alone.Count(), "deleted object") + " stays"})...)
}

// ownersOfNothingSeen returns a test for the custom resources, such as a ServiceMonitor, that own none of the listed objects.
// It serves a user with Kubernetes' role edit, who can list PVCs but not snapshots. If PVCs cannot be listed, it is always false.
func ownersOfNothingSeen(survey impact.Survey) func(impact.Target) bool {
	seesPVCs := !slices.ContainsFunc(survey.Unlisted, func(u impact.Unlisted) bool {
		return u.Kind == "PersistentVolumeClaim" && !u.OnlyElsewhere
	})
	owners := sets.New[types.UID]()
	for _, object := range survey.Objects {
		for _, ref := range object.Owners {
			owners.Insert(ref.UID)
		}
	}
	return func(target impact.Target) bool {
		return seesPVCs && meta.IsCustomResource(target.Ref()) && !target.ReachesCluster() && !owners.Has(target.UID)
	}
}

// keepsNothingRunning reports whether Kubernetes itself makes no dependents for an object, as for a ConfigMap or a Role.
func keepsNothingRunning(ref bundle.Ref) bool {
	return meta.BuiltIn(ref.Group) && !meta.IsWorkload(ref) && !meta.ContainsData(ref) && !meta.Is(ref, "", "Service")
}

func mayLoseUnlisted(target impact.Target, unlisted []impact.Unlisted) bool {
	hidesVolumes := func(kind impact.Unlisted) bool { return kind.HidesVolumesOf(target) }
	return target.HasImpact() && !target.Disposable && slices.ContainsFunc(unlisted, hidesVolumes)
}

func releaseNamespaceRef(d *model.Decisions) bundle.Ref {
	return meta.NamespaceRef(d.Release.Namespace)
}

func unlistedFindings(d *model.Decisions, request impact.Request, unlisted []impact.Unlisted) (findings plan.Findings) {
	isSafe := func(target impact.Target) bool { return !mayLoseUnlisted(target, unlisted) }
	exposed := slices.DeleteFunc(slices.Clone(request.Targets), isSafe)
	var volumes, otherKinds []string
	for _, u := range unlisted {
		if u.HidesVolumes() && len(exposed) > 0 {
			volumes = append(volumes, u.String())
		} else {
			otherKinds = append(otherKinds, u.String())
		}
	}
	if len(volumes) > 0 {
		f := plan.Finding{Severity: plan.Error, Code: code.VolumesUnchecked, Ref: releaseNamespaceRef(d), Details: volumes,
			Summary: "volumes cannot be listed, so it is not known whether any would be deleted with " + tally.Of(len(exposed), "object")}
		f = remedy.Offer(f, remedy.Do("Use an account that may list them"), remedy.Permit("Or accept that, with no backup", f.Code, f.Ref))
		if d.Allows(f.Code, f.Ref) || d.MustFinish {
			f = remedy.Accepted(f)
		} else if d.Preview {
			f.Severity = plan.Unchecked
			f = remedy.Advise(f, "Apply it with an account that may list them")
		}
		findings = append(findings, tally.About(f, catalog.Refs(exposed)))
	}
	if len(otherKinds) > 0 {
		const shown = 5
		findings = append(findings, plan.Finding{
			Severity: plan.Unchecked, Code: code.DependentsUnchecked, Details: otherKinds[:min(len(otherKinds), shown)],
			Summary: tally.Of(len(otherKinds), "kind") +
				" cannot be listed; dependents of those kinds are deleted with their owners, with no backup",
		})
	}
	return findings
}

// unmanagedVolumeFindings covers the volume snapshots that --instances delete reaches, in a release that ships their CRD.
func unmanagedVolumeFindings(d *model.Decisions, request impact.Request) plan.Findings {
	var volumes []impact.Dependent
	for _, target := range request.Targets {
		item := d.ByRef[target.Ref()]
		decided := item != nil && !item.LeavesRecord
		if meta.IsVolume(target.Ref()) && target.Action != impact.Overwrite && !decided {
			crd := &impact.Target{Object: impact.Object{Kind: d.Catalog.Kinds[meta.CRDRef("").GroupKind()], Name: target.Kind.CRDName()}}
			accepted := d.Allows(code.VolumeData, target.Ref()) || d.Allows(code.VolumeData, crd.Ref())
			volumes = append(volumes, impact.Dependent{Object: target.Object, Target: crd, Accepted: accepted})
		}
	}
	return impact.VolumeFindings(volumes)
}

// crdFindings reports the CRDs that are deleted with their owners, and have custom resources that the run does not delete itself.
func crdFindings(d *model.Decisions, dependents []impact.Dependent) plan.Findings {
	findings := impact.CustomResourceFindings(dependents)
	for i := range findings {
		if d.Instances == model.DeleteInstances && findings[i].Count > 0 {
			findings[i] = remedy.Accepted(findings[i])
		}
	}
	return findings
}
