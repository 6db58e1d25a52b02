package stack

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// member is a release, and all that one plan of the stack has learned about it.
type member struct {
	*Release
	// removed is set for a release that the plan deletes. Its objects are those that it last applied.
	removed bool
	// previous is nil if the release is not installed.
	previous *bundle.Previous
	// bundle is nil until the release has been rendered without an error.
	bundle   *bundle.Bundle
	findings plan.Findings
	// objects and former are those of bundle and of previous, each in the namespace that it will have.
	objects, former map[bundle.Ref]bundle.Object

	// lookedUp are the objects that its chart has asked for by name.
	lookedUp []bundle.Ref
	// uses is all that its objects use of other members. needs are those that it waits for, each with one reason.
	uses  []use
	needs []dependency
	// group has the members that run at the same time as this one because they need each other. It includes this one.
	group *group

	engine *engine.Release
	goal   engine.Goal
	plan   *plan.Plan
	// leaves is what the plan changes in the cluster.
	leaves model.Expected
}

// dependency says that a member waits for another.
type dependency struct {
	on     *member
	reason string
	origin bundle.Origin
	// forNamespace is set if the member waits only until the other has created the namespace that they share.
	forNamespace bool
}

func membersOf(releases []*Release) []*member {
	members := make([]*member, len(releases))
	for i, release := range releases {
		members[i] = &member{Release: release}
	}
	return members
}

// id returns the release's namespace and name.
func (m *member) id() plan.Release { return m.Release.Release }

// refs returns the member's objects in a fixed order.
func (m *member) refs() []bundle.Ref {
	return slices.SortedFunc(maps.Keys(m.objects), bundle.Ref.Compare)
}

// has reports whether an object is the member's before or after the run.
func (m *member) has(ref bundle.Ref) bool {
	_, after := m.objects[ref]
	_, before := m.former[ref]
	return after || before
}

// open gives each member its access to the cluster, and reads what it last applied.
func (c *Cluster) open(ctx context.Context, members []*member) error {
	return kube.ForEach(ctx, members, func(m *member) (err error) {
		m.engine = engine.Open(c.kube, m.id())
		if m.previous, err = m.engine.Previous(ctx); err != nil {
			return m.wrap(err)
		}
		return nil
	})
}

// wrap says which release an error is about, and where the file has it.
func (m *member) wrap(err error) error {
	if m.Origin == (bundle.Origin{}) {
		return fmt.Errorf("release %s: %w", m.id(), err)
	}
	return fmt.Errorf("%s: release %s: %w", m.Origin, m.id(), err)
}

// kinds are the kinds that the cluster will have: those that it serves, and those that the members define.
type kinds map[schema.GroupKind]catalog.Kind

// place fills in each member's objects and former objects. The catalog is nil where there is no cluster.
func place(members []*member, served *catalog.Catalog) kinds {
	known := kinds{}
	if served != nil {
		maps.Copy(known, served.Kinds)
	}
	for _, m := range members {
		for _, object := range objectsOf(m.bundle) {
			if meta.IsCRD(object.Ref()) {
				kind := catalog.Defined(object.Unstructured)
				known[kind.GroupKind] = kind
			}
		}
	}
	for _, m := range members {
		m.objects = known.placeAll(m.bundle, m.Namespace)
		if m.previous != nil {
			m.former = known.placeAll(m.previous.Bundle, m.Namespace)
		}
	}
	return known
}

func objectsOf(b *bundle.Bundle) []bundle.Object {
	if b == nil {
		return nil
	}
	return b.Objects
}

func (k kinds) placeAll(b *bundle.Bundle, namespace string) map[bundle.Ref]bundle.Object {
	placed := map[bundle.Ref]bundle.Object{}
	for _, object := range objectsOf(b) {
		object = k.place(object, namespace)
		ref := object.Ref()
		if ref.Name != "" { // An object with only a generateName is nobody else's concern.
			placed[ref] = object
		}
	}
	return placed
}

// place returns an object in the namespace that it will have.
func (k kinds) place(object bundle.Object, namespace string) bundle.Object {
	kind, known := k[object.Ref().GroupKind()]
	ref := meta.Place(object.Ref(), known && !kind.Namespaced, namespace)
	if ref.Namespace != object.GetNamespace() {
		object.Unstructured = fields.ShallowCopy(object.Unstructured)
		object.SetNamespace(ref.Namespace)
	}
	return object
}

// resourceOf returns the resource through which an object is written. Without a cluster, a built-in kind's plural is guessed.
func (k kinds) resourceOf(object bundle.Object) schema.GroupVersionResource {
	gvk := object.GroupVersionKind()
	if kind, known := k[gvk.GroupKind()]; known {
		return kind.At(gvk.Version)
	}
	guessed, _ := apimeta.UnsafeGuessKindToResource(gvk)
	return guessed
}

// conflicts reports each object that two members have. They may share a CRD, and a hook is there only while it runs.
func conflicts(members []*member) (findings plan.Findings) {
	owners := map[bundle.Ref]*member{}
	for _, m := range members {
		for _, ref := range m.refs() {
			object := m.objects[ref]
			first := owners[ref]
			switch {
			case meta.IsCRD(ref) || isHook(object):
			case first == nil:
				owners[ref] = m
			default:
				findings = append(findings, plan.Finding{
					Severity: plan.Error, Code: code.DuplicateConflict, Ref: ref, Origin: object.Origin,
					Summary: fmt.Sprintf("is in the release %s, and also in %s at %s", m.id(), first.id(), first.objects[ref].Origin),
					Hint:    "An object belongs to one release. Remove it from the other",
				})
			}
		}
	}
	return findings
}

func isHook(object bundle.Object) bool {
	hints, _ := meta.HintsOf(object) // The release's own plan reports a hint that is not valid.
	return hints.Hook != nil
}
