package planner

import (
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// findDependants finds the instances that go because their owners do. They need
// their controller as much as the release's own.
func findDependants(d *model.Decisions) {
	var objects []catalog.Object
	var of []*model.KindRemoval
	for _, p := range d.Removal.ByKind {
		for _, object := range p.Objects {
			// The gate decides about a volume, and keeps what the release does not remove.
			item := d.ByRef[object.Ref()]
			if !meta.IsVolume(object.Ref()) && !stays(d, item) {
				objects, of = append(objects, object), append(of, p)
			}
		}
	}
	for _, i := range impact.Collected(d.Removal.Deleted, objects) {
		d.Removal.Deleted.Insert(objects[i].GetUID())
		of[i].Dependents = append(of[i].Dependents, objects[i])
	}
}

// harm is what a removal does to the objects of one kind that are left.
type harm struct {
	deleted, unreadable bool
	stranded            []catalog.Object
}

// decidePopulation is told how many of the kind the bundle wants.
func decidePopulation(d *model.Decisions, p *model.KindRemoval, wanted int) {
	crd := d.CRDItem(p.Kind)
	crdGoes := crd != nil && crd.Action == plan.Delete
	if p.Err != nil {
		unlisted(d, p, crdGoes)
		crdGoes = false
	}
	own, others, restored := splitPopulation(d, p)
	resource := p.Kind.Resource().GroupResource()
	service, converted := meta.ConverterService(p.CRD)
	if crd != nil && crd.Target != nil {
		service, converted = meta.ConverterService(crd.Target)
	}
	h := harm{
		// An upgrade never takes a CRD from under its instances, so only a delete is refused for that.
		deleted:    crdGoes && d.Uninstalls,
		unreadable: converted && d.Removal.Services.Has(service),
	}
	lost := map[string]bool{}
	var doubtful []catalog.Object
	for _, object := range others {
		namespace := object.GetNamespace()
		if _, ok := lost[namespace]; !ok {
			lost[namespace] = losesController(d, resource, namespace)
		}
		switch {
		case !lost[namespace] || len(meta.ControllerFinalizers(object)) == 0:
		case servedByOthers(d, p, object):
			doubtful = append(doubtful, object)
		default:
			h.stranded = append(h.stranded, object)
		}
	}
	if len(doubtful) > 0 {
		report(d, about(p, plan.Warning, code.NoCleanUp, doubtful, "with a finalizer will stay; a controller that leaves could write them, and is taken not to be their only one", ""))
	}
	hurt := h.stranded
	if h.deleted || h.unreadable {
		hurt = others
	}
	shared := isShared(d, crd)
	decideOthers(d, p, h, hurt, others, crdGoes || d.Uninstalls && p.Provided && !shared)

	p.Remaining = len(others) - len(p.UnmanagedToDelete) + wanted + restored
	if crdGoes && p.Remaining > 0 && (!h.deleted || d.Instances != model.RefuseIfAffected) {
		keepCRD(d, p)
	}
	stays := crd == nil || crd.Action != plan.Delete
	ours := crd != nil && crd.Leaving()
	if d.Orphans() {
		orphan(d, p, own)
		// With the controller stopped, the orphans can be reached only without its conversions.
		p.Detach = h.unreadable && !shared && len(p.Objects) > 0
	} else {
		checkController(d, p, slices.Concat(own, p.Dependents, p.UnmanagedToDelete))
	}
	p.Detach = p.Detach || h.unreadable && !shared && stays && (ours || len(p.Kept) > 0)
}

// servedByOthers reports whether an instance seems not to rest on the release's
// controller: that one is a failed run's and is younger, or has kinds of its
// own and merely implements this one too, as many do with the Gateway API.
func servedByOthers(d *model.Decisions, p *model.KindRemoval, object catalog.Object) bool {
	controllers := d.Before.Controllers(p.Kind.Resource().GroupResource(), object.GetNamespace())
	younger := !slices.ContainsFunc(controllers, func(w *topology.Workload) bool {
		item := d.ByRef[w.Ref]
		return !d.CreatedByFailedRun(item) || item.Meta != nil && item.Meta.GetCreationTimestamp().Time.Before(object.GetCreationTimestamp().Time)
	})
	return younger || !p.Provided && !slices.ContainsFunc(controllers, (*topology.Workload).Registers) &&
		slices.ContainsFunc(d.Removal.ByKind, func(other *model.KindRemoval) bool { return other.Provided }) &&
		!slices.ContainsFunc(d.Removal.ByKind, func(other *model.KindRemoval) bool { return other.Provided && other.Kind.Group == p.Kind.Group })
}

// splitPopulation returns the release's own objects that go, the objects that
// would be left, and how many it gives back.
func splitPopulation(d *model.Decisions, p *model.KindRemoval) (own, others []catalog.Object, restored int) {
	for _, object := range p.Objects {
		item := d.ByRef[object.Ref()]
		switch going := d.Removal.Deleted.Has(object.GetUID()); {
		case going && item != nil && item.Action == plan.Delete:
			own = append(own, object)
		case going, item != nil && !item.Leaving():
		case item != nil && item.Action == plan.Restore:
			restored++
		default:
			others = append(others, object)
		}
	}
	return own, others, restored
}

// decideOthers applies --instances. With all, deleting reaches even those that would not be hurt.
func decideOthers(d *model.Decisions, p *model.KindRemoval, h harm, hurt, others []catalog.Object, all bool) {
	switch d.Instances {
	case model.DeleteInstances, model.OrphanInstances:
		if p.UnmanagedToDelete = hurt; all {
			p.UnmanagedToDelete = others
		}
		for _, object := range p.UnmanagedToDelete {
			d.Removal.Deleted.Insert(object.GetUID())
		}
		if len(p.UnmanagedToDelete) > 0 {
			report(d, about(p, plan.Accepted, code.ForeignInstances, p.UnmanagedToDelete, "that this release did not create will be deleted, after a backup", ""))
		}
	case model.KeepInstances:
		if p.Kept = hurt; len(h.stranded) > 0 {
			report(d, about(p, plan.Warning, code.NoCleanUp, h.stranded, "will keep a finalizer that no controller is left to clear",
				"Install the controller again before you delete them"))
		}
	case model.RefuseIfAffected:
		fate := "would be stranded on a finalizer, with the controller gone"
		switch {
		case len(hurt) == 0:
			return
		case h.deleted:
			fate = "would be deleted with the CRD"
		case h.unreadable:
			fate = "would be left unreadable, with the conversion webhook gone"
		}
		report(d, remedy.Offer(about(p, plan.Error, code.ForeignInstances, hurt, "that this release did not create "+fate, ""),
			remedy.Set("Delete them after a backup, and let the controller clean up", remedy.Instances, string(model.DeleteInstances)),
			impact.KeepCustomResources(),
			remedy.Set("Or delete them and leave what they made running", remedy.Instances, string(model.OrphanInstances))))
	}
}

func about(p *model.KindRemoval, severity plan.Severity, c plan.Code, objects []catalog.Object, predicate, hint string) plan.Finding {
	f := plan.Finding{Severity: severity, Code: c, Ref: meta.CRDRef(p.Kind.CRDName()), Summary: tally.Of(len(objects), "instance") + " " + predicate, Hint: hint}
	return tally.About(f, catalog.Refs(objects))
}

func unlisted(d *model.Decisions, p *model.KindRemoval, crdGoes bool) {
	f := plan.Finding{Severity: plan.Unchecked, Code: code.Unreadable, Ref: meta.CRDRef(p.Kind.CRDName()),
		Summary: "its instances cannot all be listed, so others' may be hurt: " + p.Err.Error()}
	switch {
	case crdGoes && !d.Uninstalls:
		stayCRD(d, d.CRDItem(p.Kind))
	case crdGoes, p.CRD != nil && meta.Converter(p.CRD) != nil:
		f.Severity, f.Hint = plan.Error, "Repair its conversion webhook, or use an account that may list them in all namespaces"
	}
	report(d, f)
}

func keepCRD(d *model.Decisions, p *model.KindRemoval) {
	stayCRD(d, d.CRDItem(p.Kind))
	report(d, d.CRDItem(p.Kind).Finding(plan.Warning, code.CRDKept, "stays, because it has "+tally.Of(p.Remaining, "instance"), ""))
}

// stayCRD keeps a CRD in the record while there is one, so that a later run
// removes it once it is empty.
func stayCRD(d *model.Decisions, item *model.Item) {
	if item.Action = plan.None; d.EndsRelease {
		item.Action = plan.Unclaim
	}
}

func orphan(d *model.Decisions, p *model.KindRemoval, own []catalog.Object) {
	for _, object := range own {
		d.ByRef[object.Ref()].Action = plan.Orphan
	}
	if all := slices.Concat(own, p.Dependents, p.UnmanagedToDelete); len(all) > 0 {
		report(d, about(p, plan.Accepted, code.NoCleanUp, all, "will be deleted with no clean-up; what they made keeps running", ""))
	}
}

// checkController refuses to delete objects whose finalizer nothing is running to clear.
func checkController(d *model.Decisions, p *model.KindRemoval, going []catalog.Object) {
	resource := p.Kind.Resource().GroupResource()
	controllers := d.Before.Controllers(resource, topology.AnyNamespace)
	held := slices.DeleteFunc(going, func(object catalog.Object) bool { return len(meta.ControllerFinalizers(object)) == 0 })
	// A shared kind may have another release's controller, and one that the run brings back will serve too.
	shared := isShared(d, d.CRDItem(p.Kind))
	revived := slices.ContainsFunc(d.After.Controllers(resource, topology.AnyNamespace), func(w *topology.Workload) bool { return !w.Off })
	if len(held) == 0 || !topology.AllOff(controllers) || shared || revived {
		return
	}
	state := "has no replicas"
	if live := d.ByRef[controllers[0].Ref].Meta; live == nil || live.GetDeletionTimestamp() != nil {
		state = "is gone"
	}
	hangs := fmt.Sprintf("would hang on the finalizer %s, because %s %s", strings.Join(meta.ControllerFinalizers(held[0]), ", "), controllers[0].Ref, state)
	report(d, remedy.Offer(about(p, plan.Error, code.ControllerDown, held, hangs, ""),
		remedy.Do("Bring the controller back, by scaling it up or applying the release again"), model.SkipCleanUp()))
}
