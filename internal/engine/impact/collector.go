package impact

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/object/meta"
)

// collector simulates the garbage collector.
type collector struct {
	request Request
	survey  Survey
	result  Assessment

	dependentsOf map[types.UID][]Object
	pvcs         map[bundle.Ref]Object
	// deleted has the targets that are deleted, and each dependent that was found.
	deleted map[types.UID]Dependent
	kept    sets.Set[types.UID]
	queue   []Dependent
}

func simulate(request Request, survey Survey) Assessment {
	c := newCollector(request, survey)
	for i := range request.Targets {
		c.start(&request.Targets[i])
	}
	c.followQueue()
	// The certain deletions come first, so that none of them is reported as a mere risk.
	for i := range request.Targets {
		c.findAtRisk(&request.Targets[i])
	}
	c.followQueue()
	c.findRetained()
	slices.SortFunc(c.result.Dependents, func(a, b Dependent) int { return a.Ref().Compare(b.Ref()) })
	slices.SortFunc(c.result.Kept, func(a, b Kept) int { return a.Ref().Compare(b.Ref()) })
	return c.result
}

func newCollector(request Request, survey Survey) *collector {
	c := &collector{
		request: request, survey: survey, result: Assessment{Targets: map[types.UID]Object{}, Unlisted: survey.Unlisted},
		dependentsOf: map[types.UID][]Object{}, pvcs: map[bundle.Ref]Object{},
		deleted: map[types.UID]Dependent{}, kept: sets.New[types.UID](),
	}
	targets := sets.New[types.UID]()
	for i, target := range request.Targets {
		targets.Insert(target.UID)
		if target.Action == Delete {
			c.deleted[target.UID] = Dependent{Object: target.Object, Target: &request.Targets[i]}
		}
	}
	for _, object := range survey.Objects {
		if targets.Has(object.UID) {
			c.result.Targets[object.UID] = object
		}
		if meta.IsPVC(object.Ref()) {
			c.pvcs[object.Ref()] = object
		}
		for _, owner := range object.Owners {
			c.dependentsOf[owner.UID] = append(c.dependentsOf[owner.UID], object)
		}
	}
	return c
}

// start queues a target, and decides about the PVCs that its retention policy deletes.
// It ignores what a target contains: a run deletes a Namespace or a CRD only once it has found it empty.
func (c *collector) start(target *Target) {
	if target.Action == Delete {
		c.queue = append(c.queue, c.deleted[target.UID])
	}
	owners := []Object{target.Object}
	if target.Action == ScaleDown {
		owners = podsNamed(target.Namespace, target.Pods)
	}
	for _, name := range target.PVCs {
		pvc, exists := c.pvcs[bundle.Ref{Kind: "PersistentVolumeClaim", Namespace: target.Namespace, Name: name}]
		// The StatefulSet's controller gives the PVC an owner reference, and may not have done so yet.
		notTheSet := func(owner metav1.OwnerReference) bool { return owner.UID != target.UID && owner.Kind != "Pod" }
		if exists && !slices.ContainsFunc(pvc.Owners, notTheSet) {
			c.decide(Dependent{Object: pvc, Target: target}, owners)
		}
	}
}

func (c *collector) followQueue() {
	for ; len(c.queue) > 0; c.queue = c.queue[1:] {
		owner := c.queue[0]
		for _, object := range c.dependentsOf[owner.UID] {
			if owners, allGo := c.ownersThatGo(object); allGo {
				c.decide(Dependent{Object: object, Target: owner.Target, AtRisk: owner.AtRisk}, owners)
			}
		}
	}
}

// ownersThatGo reports whether an object is left with no owner, which is when the garbage collector deletes it.
func (c *collector) ownersThatGo(object Object) (owners []Object, allGo bool) {
	for _, ref := range object.Owners {
		owner, goes := c.deleted[ref.UID]
		kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
		alreadyGone := c.survey.Listed.Has(kind) && !c.survey.Living.Has(ref.UID)
		switch {
		case goes && owner.Ref() == meta.NamespaceRef(object.Namespace):
			return nil, false // The owner is the object's own Namespace, which a run does not delete while the object is in it.
		case goes:
			owners = append(owners, owner.Object)
		case !alreadyGone:
			return nil, false
		}
	}
	return owners, true
}

// decide settles whether an object whose owners all go is deleted or kept. A Namespace or CRD is kept if anything in it must stay.
func (c *collector) decide(d Dependent, owners []Object) {
	if c.isDecided(d.Object) {
		return
	}
	contents := c.contentsOf(d.Object)
	mustStay := func(object Object) bool { return !c.isDecided(object) && c.mustStay(object, d) }
	d.Opaque = c.survey.Opaque.Has(d.Ref())
	inUse := d.Opaque || slices.ContainsFunc(contents, func(object Object) bool { return !c.isDecided(object) })
	keptInUse := c.request.KeepCRDs && meta.IsCRD(d.Ref()) && inUse
	if keptInUse || mustStay(d.Object) || slices.ContainsFunc(contents, mustStay) {
		c.kept.Insert(d.UID)
		c.result.Kept = append(c.result.Kept, Kept{Object: d.Object, Target: d.Target, From: owners, AtRisk: d.AtRisk})
		return
	}
	c.deleteWithDependents(d)
	for _, object := range contents {
		if !c.isDecided(object) {
			c.deleteWithDependents(Dependent{Object: object, Target: d.Target, Container: d.Ref(), AtRisk: d.AtRisk})
		}
	}
}

// isDecided reports whether an object's fate is known. Nothing can save a volume that is being deleted already.
func (c *collector) isDecided(object Object) bool {
	_, goes := c.deleted[object.UID]
	pastSaving := object.Terminating && object.Class() == Volume
	return goes || pastSaving || c.kept.Has(object.UID)
}

func (c *collector) mustStay(object Object, with Dependent) bool {
	if c.request.Stays.Has(object.Ref()) && !with.AtRisk {
		return true
	}
	if object.IsBackupKey {
		return true // It may be the only copy, without which a backup in another namespace cannot be opened.
	}
	keepsVolumes := c.request.KeepVolumes || with.Target.KeepsVolumes
	return keepsVolumes && object.Class() == Volume && !c.accepted(object, with.Target)
}

func (c *collector) accepted(volume Object, target *Target) bool {
	if c.request.Approved != nil {
		return c.request.Approved.Has(volume.UID)
	}
	return permit.Covers(c.request.Allow, code.VolumeData, volume.Ref()) || permit.Covers(c.request.Allow, code.VolumeData, target.Ref())
}

func (c *collector) deleteWithDependents(d Dependent) {
	c.queue = append(c.queue, c.addDependent(d))
}

func (c *collector) addDependent(d Dependent) Dependent {
	d.Accepted = d.Class() == Volume && c.accepted(d.Object, d.Target)
	c.deleted[d.UID] = d
	c.result.Dependents = append(c.result.Dependents, d)
	return d
}

func (c *collector) contentsOf(object Object) []Object {
	if !object.IsContainer() {
		return nil
	}
	return c.contentsAt(object.Ref())
}

func (c *collector) contentsAt(container bundle.Ref) []Object {
	contents, read := c.survey.Contents[container]
	if !read && !slices.Contains(c.result.Unread, container) {
		c.result.Unread = append(c.result.Unread, container)
	}
	return contents
}

// findAtRisk adds the custom resources of the CRDs that a target's operator may delete.
func (c *collector) findAtRisk(target *Target) {
	for _, risk := range target.Endangers {
		crd := meta.CRDRef(risk.CRD)
		for _, object := range c.contentsAt(crd) {
			d := Dependent{Object: object, Target: target, Container: crd, AtRisk: true}
			switch {
			case c.isDecided(object):
				// It is certainly deleted, or certainly kept.
			case risk.Likely:
				c.deleteWithDependents(d)
			default:
				c.addDependent(d)
			}
		}
	}
}
