package planner

import (
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/crd/versions"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// RemovedVersions returns the kinds for which owner references may name a version that is not served after the run.
func RemovedVersions(d *model.Decisions) []versions.Removal {
	var all []*versions.Removal
	byCRD := map[string]*versions.Removal{}
	for _, item := range d.Items {
		if u := unservedByRoute(d, item); u != nil {
			all, byCRD[item.Ref.Name] = append(all, u), u
		}
	}
	for _, p := range d.Removal.ByKind {
		u := byCRD[p.CRD.Name]
		if u == nil {
			if u = unservedByDetach(d, p); u == nil {
				continue
			}
			all = append(all, u)
		}
		if !d.Orphans() {
			u.Deleted = slices.DeleteFunc(slices.Clone(p.Objects), func(o catalog.Object) bool { return !d.Removal.Deleted.Has(o.GetUID()) })
		}
	}
	removals := make([]versions.Removal, len(all))
	for i, removal := range all {
		removals[i] = *removal
	}
	return removals
}

func unservedByRoute(d *model.Decisions, item *model.Item) *versions.Removal {
	r := item.Upgrade
	if r == nil || !meta.Established(r.Live) {
		return nil
	}
	live, u := catalog.OfCRD(r.Live), &versions.Removal{Kind: catalog.OfCRD(item.Target)}
	served := slices.Clone(live.Versions)
	if before := beforeUnfinished(d, item); before != nil {
		// The controller may have written references back after an earlier run took their version.
		served = append(served, slices.DeleteFunc(catalog.OfCRD(before).Versions, live.Serves)...)
	}
	if u.Versions = slices.DeleteFunc(served, u.Kind.Serves); len(u.Versions) == 0 {
		return nil
	}
	if !d.OnlyWidens || slices.ContainsFunc(r.Stages, func(stage model.Stage) bool { return stage.Action == plan.Migrate }) {
		u.Early = r.Early
		return u
	}
	if !appliedAgain(d, item) {
		return nil
	}
	// Its installer may go back, so a version that both forms serve is the better one to name.
	if i := slices.IndexFunc(u.Kind.Versions, live.Serves); i > 0 {
		u.Kind.Versions[0], u.Kind.Versions[i] = u.Kind.Versions[i], u.Kind.Versions[0]
	}
	u.Elsewhere = true
	return u
}

func unservedByDetach(d *model.Decisions, p *model.KindRemoval) *versions.Removal {
	u := &versions.Removal{Kind: catalog.OfCRD(p.CRD), Outlived: p.Remaining > 0}
	latest := d.Record.Latest()
	// A run that did not finish may have detached it, and left the controller running.
	resumed := latest != nil && latest.State != plan.Succeeded && !d.MustFinish && d.Removal.Services.Len() > 0 && u.Outlived
	if p.Detach {
		storage := meta.StorageVersion(p.CRD)
		u.Pending = !u.Kind.Serves(storage)
		u.Kind.Versions = []string{storage}
	}
	for _, v := range p.CRD.Spec.Versions {
		if !u.Kind.Serves(v.Name) {
			u.Versions = append(u.Versions, v.Name)
		}
	}
	if !p.Detach && !resumed || len(u.Versions) == 0 || len(p.Objects) == 0 {
		return nil
	}
	return u
}

// repointEarly moves references before the migrations that cannot wait for the rollout.
func repointEarly(o *orderer) {
	kinds := o.unservings(func(u versions.Removal) bool { return u.Early })
	for _, id := range o.addRepoint("early", kinds, func(versions.Removal) bool { return false }) {
		for _, u := range kinds {
			ref := meta.CRDRef(u.Kind.CRDName())
			o.Hard(id, stepID(string(plan.Widen), ref), "the versions that stay are served")
			o.Hard(stepID(string(plan.Migrate), ref), id, "the owner references")
		}
	}
}

// repointLate moves references before the other versions go.
func (o *orderer) repointLate() []string {
	all := o.unservings(func(versions.Removal) bool { return true })
	return o.addRepoint("late", all, func(u versions.Removal) bool { return u.Early })
}

// repointLast moves them again once a controller that ran on such a version has gone, since that one may have written them back.
func (o *orderer) repointLast() []string {
	outlived := o.unservings(func(u versions.Removal) bool { return u.Outlived })
	return o.addRepoint("last", outlived, func(versions.Removal) bool { return true })
}

func (o *orderer) unservings(wanted func(versions.Removal) bool) []versions.Removal {
	return slices.DeleteFunc(slices.Clone(o.References.Removals), func(u versions.Removal) bool { return !wanted(u) || u.Elsewhere && u.Dependents == 0 })
}

func (o *orderer) addRepoint(when string, kinds []versions.Removal, again func(versions.Removal) bool) []string {
	if len(kinds) == 0 {
		return nil
	}
	step := plan.Step{ID: "repoint:" + when, Action: plan.Repoint, Title: "owner references"}
	for _, u := range kinds {
		note := u.Kind.Kind + ": " + strings.Join(u.Versions, ", ")
		if len(u.Kind.Versions) > 0 {
			note += " -> " + u.Kind.Versions[0]
		}
		if again(u) {
			note += ", if its controller has put them back"
		} else {
			step.Count += u.Dependents
		}
		step.Notes = append(step.Notes, note)
	}
	step.Notes = tally.Lines(step.Notes)
	return []string{o.add(step, model.MoveOwnerReferences{Move: o.ReferenceMove(kinds)})}
}
