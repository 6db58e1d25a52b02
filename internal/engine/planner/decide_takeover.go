package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// decideTakeover refuses to adopt objects that Flux or Argo CD would take back,
// and plans to delete the record of each Helm release that the run takes over whole.
func decideTakeover(d *model.Decisions) {
	refuseReconciled(d, func(item *model.Item) bool { return item.Action == plan.Adopt })
	byName := func(a, b plan.Release) int { return strings.Compare(a.String(), b.String()) }
	for _, release := range slices.SortedFunc(maps.Keys(d.Helm), byName) {
		decideHelmRecord(d, release, d.Helm[release])
	}
}

// refuseReconciled gives one finding for each object of Flux or Argo CD that may still apply any of the selected items.
func refuseReconciled(d *model.Decisions, selected func(*model.Item) bool) {
	groups := impact.GroupBy(d.Items, func(item *model.Item) (bundle.Ref, bool) {
		if item.Meta == nil || !selected(item) {
			return bundle.Ref{}, false
		}
		reconciler, found := d.ReconcilerOf(item.Ref, item.Meta)
		return reconciler.Ref, found && d.Reconcilers[reconciler.Ref] != model.ReconcilerSuspended
	})
	for _, items := range groups {
		f := reconciledFinding(d, items[0])
		f.Affected = refsAfterFirst(items)
		report(d, f)
	}
}

func reconciledFinding(d *model.Decisions, item *model.Item) plan.Finding {
	reconciler, _ := d.ReconcilerOf(item.Ref, item.Meta)
	who := "Flux's " + reconciler.String()
	howToStop := fmt.Sprintf("Suspend it (flux suspend %s %s -n %s), run again, and then delete it while it is suspended",
		strings.ToLower(reconciler.Kind), reconciler.Name, reconciler.Namespace)
	if reconciler.GroupKind() == meta.ArgoApplications() {
		who = "Argo CD's " + reconciler.String()
		howToStop = fmt.Sprintf("Delete it and keep its objects (argocd app delete %s --cascade=false), and run again",
			cmp.Or(reconciler.Name, "NAME"))
	}
	if reconciler.Name == "" {
		who = "an Application of Argo CD"
	}
	if d.Reconcilers[reconciler.Ref] == model.ReconcilerNotFound {
		return item.Finding(plan.Warning, code.Reconciled,
			who+" has applied it, and is not in this cluster; if it works from a hub cluster, it will undo this run",
			"Unless it has been deleted, stop it in that cluster first")
	}
	howToConfirm := "remove the " + reconciler.Mark
	if reconciler.Mark == "" {
		howToConfirm = fmt.Sprintf("say so for each CRD: kubectl annotate crd %s %s=true", item.Ref.Name, meta.ArgoStoppedKey)
	}
	return item.Finding(plan.Error, code.Reconciled, who+" applies it, and would undo this run",
		fmt.Sprintf("%s. If that is done where this run cannot see it, %s", howToStop, howToConfirm))
}

// refsAfterFirst returns the other affected objects of a finding that is about the first of some items.
func refsAfterFirst(items []*model.Item) (refs []bundle.Ref) {
	for _, item := range items[1:min(len(items), tally.Max+1)] {
		refs = append(refs, item.Ref)
	}
	return refs
}

// decideHelmRecord plans to delete a Helm release's record, if the run takes all its objects or takes it over under its own name.
func decideHelmRecord(d *model.Decisions, release plan.Release, helm *model.HelmRelease) {
	if len(helm.Secrets) == 0 {
		warnOfUnreadableHelmRecord(d, release)
		return
	}
	taken, left := splitHelmObjects(d, release, helm)
	if len(taken) == 0 {
		return
	}
	succeedsHelmRelease := release == d.Release && !d.Scoped()
	if len(left) > 0 && !succeedsHelmRelease {
		summary := fmt.Sprintf("the Helm release %s keeps its record, as this run takes only %s of it; "+
			"Helm may yet change or delete what is taken", release, tally.Of(len(taken), "object"))
		report(d, taken[0].Finding(plan.Warning, code.HelmRelease, summary,
			"Take them out of that chart, with helm.sh/resource-policy: keep; or adopt it whole, under its own name"))
		return
	}
	d.Removal.HelmRecords = append(d.Removal.HelmRecords, helm.Secrets...)
	if len(left) > 0 {
		report(d, plan.Finding{
			Severity: plan.Warning, Code: code.HelmRelease, Affected: tally.First(left),
			Summary: fmt.Sprintf("the Helm release %s has %s that the bundle lacks, which will stay and belong to no release",
				release, tally.Of(len(left), "object")),
			Hint: "Delete them by hand. Or adopt with the chart and values that Helm has, and upgrade afterwards",
		})
	}
}

// splitHelmObjects returns the objects of a Helm release that the run takes over, and those that it leaves.
// An object that no longer exists, and that the run creates, is in neither list.
func splitHelmObjects(d *model.Decisions, release plan.Release, helm *model.HelmRelease) (taken []*model.Item, left []bundle.Ref) {
	isTaken := func(item *model.Item) bool { return item.Action.Writes() || item.OwnedBy(d.Release, item.Meta) }
	for _, ref := range helm.Objects {
		ref.Namespace = cmp.Or(ref.Namespace, release.Namespace)
		ref = d.Place(ref)
		item := d.ByRef[ref]
		switch {
		case item == nil || item.Leaving() || item.UsedAsIs:
			left = append(left, ref)
		case item.Meta != nil && isTaken(item):
			taken = append(taken, item)
		case item.Action != plan.Create:
			left = append(left, ref)
		}
	}
	return taken, left
}

func warnOfUnreadableHelmRecord(d *model.Decisions, release plan.Release) {
	for _, item := range d.Items {
		if item.Action != plan.Adopt {
			continue
		}
		if helmRelease, _ := meta.HelmReleaseOf(item.Meta); helmRelease == release {
			report(d, item.Finding(plan.Warning, code.HelmRelease,
				fmt.Sprintf("you may not read the record of the Helm release %s; if it exists, Helm may yet change or delete what is taken", release),
				"Use an account that may list and delete the Secrets of that namespace"))
			return
		}
	}
}

// treatSourceAsRecorded serves "delete --source", which has no record: each live object that the source names counts as
// recorded. It refuses the objects that belong to a release of Dunnage or Helm, or that Flux or Argo CD applies.
func treatSourceAsRecorded(d *model.Decisions) {
	for _, item := range d.Items {
		if item.Meta == nil || !item.Leaving() {
			continue
		}
		item.Entry = new(*item.Entry)
		item.Entry.UID = item.Meta.GetUID()

		release, hasRelease := meta.ReleaseOf(item.Meta)
		helmRelease, hasHelmRelease := meta.HelmReleaseOf(item.Meta)
		switch {
		case hasRelease && releaseLists(d, release, item.Ref):
			report(d, item.Finding(plan.Error, code.NotOurs, "belongs to the release "+release.String(),
				fmt.Sprintf("Remove that release: dunnage delete %s -n %s", release.Name, release.Namespace)))
		case hasHelmRelease && d.Helm[helmRelease] != nil:
			report(d, item.Finding(plan.Error, code.NotOurs, "belongs to the Helm release "+helmRelease.String(),
				"Take that over with dunnage apply --adopt, and delete it then"))
		}
	}
	refuseReconciled(d, (*model.Item).Leaving)
}

// decideForget hands over every object that is still the release's, and drops the rest from the record.
func decideForget(d *model.Decisions) {
	for _, item := range d.Items {
		switch {
		case item.ReadErr != nil:
			report(d, item.Finding(plan.Error, code.Unreadable, "cannot be read: "+item.ReadErr.Error(),
				"Repair what serves this kind, and run again"))
		case item.Meta != nil && item.Entry != nil && mayRemove(d, item):
			item.Action = plan.Forget
		default:
			item.LeavesRecord = true
		}
	}
}
