package planner

import (
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Unservings returns the kinds for which owner references may name a version that is not served after the run.
func Unservings(s *work.State) (all []*work.Unserving) {
	byCRD := map[string]*work.Unserving{}
	for _, item := range s.Items {
		if u := unservedByRoute(s, item); u != nil {
			all, byCRD[item.Ref.Name] = append(all, u), u
		}
	}
	for _, p := range s.Removal.Populations {
		u := byCRD[p.CRD.Name]
		if u == nil {
			if u = unservedByDetach(s, p); u == nil {
				continue
			}
			all = append(all, u)
		}
		if s.Instances != work.OrphanInstances {
			u.Going = slices.DeleteFunc(slices.Clone(p.Objects), func(o work.Resident) bool { return !s.Removal.Going.Has(o.GetUID()) })
		}
	}
	return all
}

func unservedByRoute(s *work.State, item *work.Item) *work.Unserving {
	r := item.Route
	if r == nil || !meta.Established(r.Live) {
		return nil
	}
	live, u := catalog.OfCRD(r.Live), &work.Unserving{Kind: catalog.OfCRD(item.Target)}
	served := slices.Clone(live.Versions)
	if before := beforeUnfinished(s, item); before != nil {
		// The controller may have written references back after an earlier run took their version.
		served = append(served, slices.DeleteFunc(catalog.OfCRD(before).Versions, live.Serves)...)
	}
	if u.Versions = slices.DeleteFunc(served, u.Kind.Serves); len(u.Versions) == 0 {
		return nil
	}
	if s.CRDPhase != work.WidenPhase || slices.ContainsFunc(r.Stages, func(stage work.Stage) bool { return stage.Action == plan.Migrate }) {
		u.Early = r.Early
		return u
	}
	if !appliedAgain(s, item) {
		return nil
	}
	// Its installer may go back, so a version that both forms serve is the better one to name.
	if i := slices.IndexFunc(u.Kind.Versions, live.Serves); i > 0 {
		u.Kind.Versions[0], u.Kind.Versions[i] = u.Kind.Versions[i], u.Kind.Versions[0]
	}
	u.Elsewhere = true
	return u
}

func unservedByDetach(s *work.State, p *work.Population) *work.Unserving {
	u := &work.Unserving{Kind: catalog.OfCRD(p.CRD), Outlived: p.Remaining > 0}
	latest := s.Record.Latest()
	// A run that did not finish may have detached it, and left the controller running.
	resumed := latest != nil && latest.State != plan.Succeeded && !s.GoingBack() && s.Removal.Services.Len() > 0 && u.Outlived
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
	kinds := o.unservings(func(u *work.Unserving) bool { return u.Early })
	for _, id := range o.addRepoint("early", kinds, func(*work.Unserving) bool { return false }) {
		for _, u := range kinds {
			ref := meta.CRDRef(u.Kind.CRDName())
			o.Hard(id, stepID(string(plan.Widen), ref), "the versions that stay are served")
			o.Hard(stepID(string(plan.Migrate), ref), id, "the owner references")
		}
	}
}

// repointLate moves references before the other versions go. It moves them again once a controller
// that ran on such a version has gone, since that one may have written them back.
func (o *orderer) repointLate(steps *[phases][]string) {
	steps[repointed] = o.addRepoint("late", o.unservings(func(*work.Unserving) bool { return true }), func(u *work.Unserving) bool { return u.Early })
	steps[repointedAgain] = o.addRepoint("last", o.unservings(func(u *work.Unserving) bool { return u.Outlived }), func(*work.Unserving) bool { return true })
	if o.Owners.Blocked && len(steps[repointed]) > 0 {
		steps[deadCallers], steps[callers] = steps[callers], nil // The one in the way may be among them.
	}
}

func (o *orderer) unservings(wanted func(*work.Unserving) bool) []*work.Unserving {
	return slices.DeleteFunc(slices.Clone(o.Owners.Kinds), func(u *work.Unserving) bool { return !wanted(u) || u.Elsewhere && u.Dependants == 0 })
}

func (o *orderer) addRepoint(when string, kinds []*work.Unserving, again func(*work.Unserving) bool) []string {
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
			step.Count += u.Dependants
		}
		step.Notes = append(step.Notes, note)
	}
	step.Notes = bounded(step.Notes)
	return []string{o.add(step, work.Repoint{Kinds: kinds})}
}

// Orphaned returns the objects that the run deletes with no clean-up.
func Orphaned(s *work.State) (objects []work.Resident) {
	if s.Instances != work.OrphanInstances {
		return nil
	}
	for _, item := range s.Items {
		if item.Action == plan.Orphan {
			objects = append(objects, work.Resident{Object: item.Meta, Kind: item.Kind})
		}
	}
	for _, p := range s.Removal.Populations {
		objects = slices.Concat(objects, p.Dependants, p.Doomed)
	}
	return objects
}
