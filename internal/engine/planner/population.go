package planner

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// spread adds to going each object whose owners all go, as the garbage
// collector would, and calls found with its index.
func spread(going sets.Set[types.UID], objects []work.Resident, found func(int)) {
	dependants := map[types.UID][]int{}
	var queue []int
	for i, object := range objects {
		for _, owner := range object.GetOwnerReferences() {
			dependants[owner.UID], queue = append(dependants[owner.UID], i), append(queue, i)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		object := objects[queue[0]]
		if !going.Has(object.GetUID()) && !slices.ContainsFunc(object.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return !going.Has(o.UID) }) {
			going.Insert(object.GetUID())
			found(queue[0])
			queue = append(queue, dependants[object.GetUID()]...)
		}
	}
}

// findDependants finds the instances that go because their owners do. They need
// their controller as much as the release's own.
func findDependants(s *work.State) {
	var objects []work.Resident
	var of []*work.Population
	for _, p := range s.Removal.Populations {
		for _, object := range p.Objects {
			// The gate decides about a volume, and keeps what the release does not remove.
			item := s.ByRef[object.Ref()]
			if !meta.IsVolume(object.Ref()) && !stays(s, item) {
				objects, of = append(objects, object), append(of, p)
			}
		}
	}
	spread(s.Removal.Going, objects, func(i int) { of[i].Dependants = append(of[i].Dependants, objects[i]) })
}

// harm is what a removal does to the objects of one kind that are left.
type harm struct {
	deleted, unreadable bool
	stranded            []work.Resident
}

// decidePopulation is told how many of the kind the bundle wants.
func decidePopulation(s *work.State, p *work.Population, wanted int) {
	crdGoes := p.Item != nil && p.Item.Action == plan.Delete
	if p.Err != nil {
		unlisted(s, p, crdGoes)
		crdGoes = false
	}
	own, others, restored := splitPopulation(s, p)
	resource := p.Kind.Resource().GroupResource()
	service, converted := meta.ConverterService(p.CRD)
	if p.Item != nil && p.Item.Target != nil {
		service, converted = meta.ConverterService(p.Item.Target)
	}
	h := harm{
		// An upgrade never takes a CRD from under its instances, so only a delete is refused for that.
		deleted:    crdGoes && s.Operation == plan.OpDelete,
		unreadable: converted && s.Removal.Services.Has(service),
	}
	lost := map[string]bool{}
	var doubtful []work.Resident
	for _, object := range others {
		namespace := object.GetNamespace()
		if _, ok := lost[namespace]; !ok {
			lost[namespace] = losesController(s, resource, namespace)
		}
		switch {
		case !lost[namespace] || len(work.Finalizers(object)) == 0:
		case servedByOthers(s, p, object):
			doubtful = append(doubtful, object)
		default:
			h.stranded = append(h.stranded, object)
		}
	}
	if len(doubtful) > 0 {
		s.Report(about(p, plan.Warning, code.NoCleanUp, doubtful, "with a finalizer will stay; a controller that leaves could write them, and is taken not to be their only one", ""))
	}
	hurt := h.stranded
	if h.deleted || h.unreadable {
		hurt = others
	}
	shared := p.Item != nil && p.Item.Meta != nil && len(otherClaims(s, p.Item)) > 0
	decideOthers(s, p, h, hurt, others, crdGoes || s.Operation == plan.OpDelete && p.Provided && !shared)

	p.Remaining = len(others) - len(p.Doomed) + wanted + restored
	if crdGoes && p.Remaining > 0 && (!h.deleted || s.Instances != work.RefuseIfHurt) {
		keepCRD(s, p)
	}
	stays := p.Item == nil || p.Item.Action != plan.Delete
	ours := p.Item != nil && p.Item.Leaving()
	if s.Instances == work.OrphanInstances {
		orphan(s, p, own)
		// With the controller stopped, the orphans can be reached only without its conversions.
		p.Detach = h.unreadable && !shared && len(p.Objects) > 0
	} else {
		checkController(s, p, slices.Concat(own, p.Dependants, p.Doomed))
	}
	p.Detach = p.Detach || h.unreadable && !shared && stays && (ours || len(p.Kept) > 0)
}

// servedByOthers reports whether an instance seems not to rest on the release's
// controller: that one is a failed run's and is younger, or has kinds of its
// own and merely implements this one too, as many do with the Gateway API.
func servedByOthers(s *work.State, p *work.Population, object work.Resident) bool {
	controllers := s.Before.Controllers(p.Kind.Resource().GroupResource(), object.GetNamespace())
	younger := !slices.ContainsFunc(controllers, func(w *topology.Workload) bool {
		item := s.ByRef[w.Ref]
		return !s.Fresh(item) || item.Meta != nil && item.Meta.GetCreationTimestamp().Time.Before(object.GetCreationTimestamp().Time)
	})
	return younger || !p.Provided && !slices.ContainsFunc(controllers, (*topology.Workload).Registers) &&
		slices.ContainsFunc(s.Removal.Populations, func(other *work.Population) bool { return other.Provided }) &&
		!slices.ContainsFunc(s.Removal.Populations, func(other *work.Population) bool { return other.Provided && other.Kind.Group == p.Kind.Group })
}

// splitPopulation returns the release's own objects that go, the objects that
// would be left, and how many it gives back.
func splitPopulation(s *work.State, p *work.Population) (own, others []work.Resident, restored int) {
	for _, object := range p.Objects {
		item := s.ByRef[object.Ref()]
		switch going := s.Removal.Going.Has(object.GetUID()); {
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
func decideOthers(s *work.State, p *work.Population, h harm, hurt, others []work.Resident, all bool) {
	switch s.Instances {
	case work.DeleteInstances, work.OrphanInstances:
		if p.Doomed = hurt; all {
			p.Doomed = others
		}
		for _, object := range p.Doomed {
			s.Removal.Going.Insert(object.GetUID())
		}
		if len(p.Doomed) > 0 {
			s.Report(about(p, plan.Accepted, code.ForeignInstances, p.Doomed, "that this release did not create will be deleted, after a backup", ""))
		}
	case work.KeepInstances:
		if p.Kept = hurt; len(h.stranded) > 0 {
			s.Report(about(p, plan.Warning, code.NoCleanUp, h.stranded, "will keep a finalizer that no controller is left to clear",
				"Install the controller again before you delete them"))
		}
	case work.RefuseIfHurt:
		fate := "would be stranded on a finalizer, with the controller gone"
		switch {
		case len(hurt) == 0:
			return
		case h.deleted:
			fate = "would be deleted with the CRD"
		case h.unreadable:
			fate = "would be left unreadable, with the conversion webhook gone"
		}
		s.Report(remedy.Offer(about(p, plan.Error, code.ForeignInstances, hurt, "that this release did not create "+fate, ""),
			remedy.Set("Delete them after a backup, and let the controller clean up", remedy.Instances, string(work.DeleteInstances)),
			keepInstances(),
			remedy.Set("Or delete them and leave what they made running", remedy.Instances, string(work.OrphanInstances))))
	}
}

func keepInstances() plan.Remedy {
	return remedy.Set("Or keep them and their CRD", remedy.Instances, string(work.KeepInstances))
}

// SkipCleanUp is the remedy for custom resources whose finalizers do not clear.
func SkipCleanUp() plan.Remedy {
	return remedy.Set("Or skip its clean-up", remedy.Instances, string(work.OrphanInstances))
}

func about(p *work.Population, severity plan.Severity, c plan.Code, objects []work.Resident, predicate, hint string) plan.Finding {
	f := plan.Finding{Severity: severity, Code: c, Ref: meta.CRDRef(p.Kind.CRDName()), Summary: tally.Of(len(objects), "instance") + " " + predicate, Hint: hint}
	return tally.About(f, refsOf(objects))
}

func refsOf[T interface{ Ref() bundle.Ref }](objects []T) []bundle.Ref {
	refs := make([]bundle.Ref, len(objects))
	for i, object := range objects {
		refs[i] = object.Ref()
	}
	return refs
}

func unlisted(s *work.State, p *work.Population, crdGoes bool) {
	f := plan.Finding{Severity: plan.Unchecked, Code: code.Unreadable, Ref: meta.CRDRef(p.Kind.CRDName()),
		Summary: "its instances cannot all be listed, so others' may be hurt: " + p.Err.Error()}
	switch {
	case crdGoes && s.Operation != plan.OpDelete:
		stayCRD(s, p.Item)
	case crdGoes, p.CRD != nil && meta.Converter(p.CRD) != nil:
		f.Severity, f.Hint = plan.Error, "Repair its conversion webhook, or use an account that may list them in all namespaces"
	}
	s.Report(f)
}

func keepCRD(s *work.State, p *work.Population) {
	stayCRD(s, p.Item)
	s.Report(p.Item.Finding(plan.Warning, code.CRDKept, "stays, because it has "+tally.Of(p.Remaining, "instance"), ""))
}

// stayCRD keeps a CRD in the record while there is one, so that a later run
// removes it once it is empty.
func stayCRD(s *work.State, item *work.Item) {
	if item.Action = plan.None; s.EndsRelease() {
		item.Action = plan.Unclaim
	}
}

func orphan(s *work.State, p *work.Population, own []work.Resident) {
	for _, object := range own {
		s.ByRef[object.Ref()].Action = plan.Orphan
	}
	if all := slices.Concat(own, p.Dependants, p.Doomed); len(all) > 0 {
		s.Report(about(p, plan.Accepted, code.NoCleanUp, all, "will be deleted with no clean-up; what they made keeps running", ""))
	}
}

// checkController refuses to delete objects whose finalizer nothing is running to clear.
func checkController(s *work.State, p *work.Population, going []work.Resident) {
	resource := p.Kind.Resource().GroupResource()
	controllers := s.Before.Controllers(resource, topology.AnyNamespace)
	held := slices.DeleteFunc(going, func(object work.Resident) bool { return len(work.Finalizers(object)) == 0 })
	// A shared kind may have another release's controller, and one that the run brings back will serve too.
	shared := p.Item != nil && p.Item.Meta != nil && len(otherClaims(s, p.Item)) > 0
	revived := slices.ContainsFunc(s.Wanted.Controllers(resource, topology.AnyNamespace), func(w *topology.Workload) bool { return !w.Off })
	if len(held) == 0 || !topology.AllOff(controllers) || shared || revived {
		return
	}
	state := "has no replicas"
	if live := s.ByRef[controllers[0].Ref].Meta; live == nil || live.GetDeletionTimestamp() != nil {
		state = "is gone"
	}
	hangs := fmt.Sprintf("would hang on the finalizer %s, because %s %s", strings.Join(work.Finalizers(held[0]), ", "), controllers[0].Ref, state)
	s.Report(remedy.Offer(about(p, plan.Error, code.ControllerDown, held, hangs, ""),
		remedy.Do("Bring the controller back, by scaling it up or applying the release again"), SkipCleanUp()))
}
