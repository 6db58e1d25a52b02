package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// decideTakeover refuses to take objects from a tool that would take them back,
// and retires the record of a Helm release that the run takes over whole.
func decideTakeover(d *model.Decisions) {
	refuseReconciled(d, func(item *model.Item) bool { return item.Action == plan.Adopt })
	for _, name := range slices.SortedFunc(maps.Keys(d.Helm), func(a, b plan.Release) int { return strings.Compare(a.String(), b.String()) }) {
		retireHelm(d, name, d.Helm[name])
	}
}

func refuseReconciled(d *model.Decisions, touched func(*model.Item) bool) {
	first := map[bundle.Ref]int{}
	for _, item := range d.Items {
		if item.Meta == nil || !touched(item) {
			continue
		}
		by, marked := meta.ReconcilerOf(item.Meta)
		if !marked || d.StoppedReconcilers[by.Ref] {
			continue
		}
		if i, ok := first[by.Ref]; ok {
			if f := &d.Findings[i]; len(f.Affected) < tally.Max {
				f.Affected = append(f.Affected, item.Ref)
			}
			continue
		}
		tool, hint := "Flux", fmt.Sprintf("Suspend it (flux suspend %s %s -n %s), run again, and then delete it while it is suspended", strings.ToLower(by.Kind), by.Name, by.Namespace)
		if by.GroupKind() == meta.ArgoApplications() {
			tool, hint = "Argo CD", fmt.Sprintf("Delete it and keep its objects (argocd app delete %s --cascade=false), and run again", by.Name)
		}
		first[by.Ref] = len(d.Findings)
		report(d, item.Finding(plan.Error, code.Reconciled, fmt.Sprintf("%s's %s applies it, and would undo this run", tool, by.Ref),
			fmt.Sprintf("%s. If that is done where this run cannot see it, remove the %s", hint, by.Mark)))
	}
}

func retireHelm(d *model.Decisions, name plan.Release, helm *model.HelmRelease) {
	if len(helm.Secrets) == 0 {
		warnOfHiddenHelm(d, name)
		return
	}
	var taken []*model.Item
	var left []bundle.Ref
	for _, ref := range helm.Objects {
		if ref.Namespace == "" {
			ref.Namespace = name.Namespace
		}
		ref = d.Place(ref)
		switch item := d.ByRef[ref]; {
		case item == nil || item.Leaving() || item.UsedAsIs:
			left = append(left, ref)
		case item.Meta != nil && (item.Action.Writes() || item.OwnedBy(d.Release, item.Meta)):
			taken = append(taken, item)
		case item.Action != plan.Create:
			left = append(left, ref)
		}
	}
	switch whole := len(left) == 0 || name == d.Release && !d.Scoped(); {
	case len(taken) == 0:
	case !whole:
		report(d, taken[0].Finding(plan.Warning, code.HelmRelease,
			fmt.Sprintf("the Helm release %s keeps its record, as this run takes only %s of it; Helm may yet change or delete what is taken", name, tally.Of(len(taken), "object")),
			"Take them out of that chart, with helm.sh/resource-policy: keep; or adopt it whole, under its own name"))
	default:
		d.Removal.HelmRecords = append(d.Removal.HelmRecords, helm.Secrets...)
		if len(left) > 0 {
			report(d, plan.Finding{Severity: plan.Warning, Code: code.HelmRelease, Affected: tally.First(left),
				Summary: fmt.Sprintf("the Helm release %s has %s that the bundle lacks, which will stay and belong to no release", name, tally.Of(len(left), "object")),
				Hint:    "Delete them by hand. Or adopt with the chart and values that Helm has, and upgrade afterwards"})
		}
	}
}

func warnOfHiddenHelm(d *model.Decisions, name plan.Release) {
	for _, item := range d.Items {
		if item.Action != plan.Adopt {
			continue
		}
		if owner, _ := meta.HelmOwner(item.Meta); owner == name {
			report(d, item.Finding(plan.Warning, code.HelmRelease,
				fmt.Sprintf("you may not read the record of the Helm release %s; if it exists, Helm may yet change or delete what is taken", name),
				"Use an account that may list and delete the Secrets of that namespace"))
			return
		}
	}
}

// claimUnrecorded counts the objects of a source as the release's for the sake
// of removing them, unless an installer that keeps a record has them.
func claimUnrecorded(d *model.Decisions) {
	for _, item := range d.Items {
		if item.Meta == nil || !item.Leaving() {
			continue
		}
		item.Entry = new(*item.Entry)
		item.Entry.UID = item.Meta.GetUID()
		if owner, ok := meta.Owner(item.Meta); ok && lists(d, owner, item.Ref) {
			report(d, item.Finding(plan.Error, code.NotOurs, "belongs to the release "+owner.String(), fmt.Sprintf("Remove that release: dunnage delete %s -n %s", owner.Name, owner.Namespace)))
		} else if owner, ok := meta.HelmOwner(item.Meta); ok && d.Helm[owner] != nil {
			report(d, item.Finding(plan.Error, code.NotOurs, "belongs to the Helm release "+owner.String(), "Take that over with dunnage apply --adopt, and delete it then"))
		}
	}
	refuseReconciled(d, (*model.Item).Leaving)
}

// decideForget lets go of every object that is still the release's.
func decideForget(d *model.Decisions) {
	for _, item := range d.Items {
		switch {
		case item.ReadErr != nil:
			report(d, item.Finding(plan.Error, code.Unreadable, "cannot be read: "+item.ReadErr.Error(), "Repair what serves this kind, and run again"))
		case item.Meta != nil && item.Entry != nil && removable(d, item):
			item.Action = plan.Forget
		default:
			item.LeavesRecord = true
		}
	}
}
