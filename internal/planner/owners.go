package planner

import (
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/catalog"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// Unservings returns the kinds for which owner references may name a version that is not served after the run.
func Unservings(s *work.State) (all []*work.Unserving) {
	latest := s.Record.Latest()
	resumed := latest != nil && latest.State != plan.Succeeded && !s.GoingBack()
	byCRD := map[string]*work.Unserving{}
	for _, item := range s.Items {
		if u := unservedByRoute(s, item, resumed); u != nil {
			all, byCRD[item.Ref.Name] = append(all, u), u
		}
	}
	for _, p := range s.Removal.Populations {
		u := byCRD[p.CRD.Name]
		if u == nil {
			if u = unservedByDetach(p, resumed && latest.Operation == plan.OpDelete); u == nil {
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

func unservedByRoute(s *work.State, item *work.Item, resumed bool) *work.Unserving {
	r := item.Route
	if r == nil || !meta.Established(r.Live) {
		return nil
	}
	u := &work.Unserving{Kind: catalog.OfCRD(item.Target)}
	u.Versions = slices.DeleteFunc(catalog.OfCRD(r.Live).Versions, u.Kind.Serves)
	stage := func(action plan.Action) bool {
		return slices.ContainsFunc(r.Stages, func(stage work.Stage) bool { return stage.Action == action })
	}
	switch {
	case len(u.Versions) == 0:
		// Its controller may have written references back after the version went.
		if u.Elsewhere = true; resumed && item.Entry != nil && item.Entry.Fields == "" && r.Live.Generation > 1 {
			return u
		}
	case stage(plan.Migrate) || stage(plan.Narrow):
		u.Early = r.Early
		return u
	case appliedAgain(s, item):
		// Its installer may go back, so references move only to a version that both forms serve.
		u.Kind.Versions = slices.DeleteFunc(u.Kind.Versions, func(v string) bool { return !catalog.OfCRD(r.Live).Serves(v) })
		if u.Elsewhere = true; len(u.Kind.Versions) > 0 {
			return u
		}
	}
	return nil
}

func unservedByDetach(p *work.Population, resumed bool) *work.Unserving {
	u := &work.Unserving{Kind: catalog.OfCRD(p.CRD), Outlived: p.Remaining > 0}
	switch {
	case len(p.Objects) == 0:
		return nil
	case p.Detach && len(p.CRD.Spec.Versions) > 1:
		storage := meta.StorageVersion(p.CRD)
		u.Versions = slices.DeleteFunc(u.Kind.Versions, func(v string) bool { return v == storage })
		u.Kind.Versions = []string{storage}
	case !resumed || len(u.Kind.Versions) == len(p.CRD.Spec.Versions):
		return nil
	}
	u.Elsewhere = len(u.Versions) == 0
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
}

func (o *orderer) unservings(wanted func(*work.Unserving) bool) []*work.Unserving {
	return slices.DeleteFunc(slices.Clone(o.Unserved), func(u *work.Unserving) bool { return !wanted(u) || u.Elsewhere && u.Dependants == 0 })
}

func (o *orderer) addRepoint(when string, kinds []*work.Unserving, again func(*work.Unserving) bool) []string {
	if len(kinds) == 0 {
		return nil
	}
	step := plan.Step{ID: "repoint:" + when, Action: plan.Repoint, Title: "owner references"}
	for _, u := range kinds {
		note := fmt.Sprintf("to a %s, in %s", u.Kind.Kind, strings.Join(u.Versions, " or "))
		if len(u.Versions) == 0 {
			note = fmt.Sprintf("to a %s, in a version that has gone", u.Kind.Kind)
		}
		if len(u.Kind.Versions) > 0 {
			note += ", move to " + u.Kind.Versions[0]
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
