package stack

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/source/target"
)

// index has the objects of all members at one time, in the forms in which charts ask for them. Nothing changes it once it is built.
type index struct {
	// definers has the members that define each API which the cluster does not serve yet.
	definers map[string][]*member
	// objects has each object, in the order of the members, under its kind and name and again under its kind alone.
	// Of the hooks it has only the CRDs, which stay.
	objects map[kindAndName][]memberObject
}

type kindAndName struct {
	kind schema.GroupKind
	name string
}

type memberObject struct {
	member *member
	ref    bundle.Ref
	object *unstructured.Unstructured
}

// indexOf indexes the members' objects. The catalog is nil where there is no cluster.
func indexOf(members []*member, served *catalog.Catalog) *index {
	x := &index{definers: map[string][]*member{}, objects: map[kindAndName][]memberObject{}}
	for _, m := range members {
		for ref, object := range m.objects {
			if meta.IsCRD(ref) && !isServed(served, catalog.Defined(object.Unstructured)) {
				for api := range target.Defined(object) {
					x.definers[api] = append(x.definers[api], m)
				}
			}
			if isHook(object) && !meta.IsCRD(ref) {
				continue
			}
			for _, key := range []kindAndName{{ref.GroupKind(), ref.Name}, {kind: ref.GroupKind()}} {
				x.objects[key] = append(x.objects[key], memberObject{m, ref, object.Unstructured})
			}
		}
	}
	return x
}

func isServed(served *catalog.Catalog, kind catalog.Kind) bool {
	return served != nil && sets.New(served.Kinds[kind.GroupKind].Versions...).HasAll(kind.Versions...)
}

// apis returns those of the APIs that matter which a member other than the asker defines.
func (x *index) apis(asker *member, matters func(api string) bool) target.APIs {
	apis := target.APIs{}
	for api, definers := range x.definers {
		if matters(api) && slices.ContainsFunc(definers, func(m *member) bool { return m != asker }) {
			apis.Insert(api)
		}
	}
	return apis
}

// lookUp returns the objects that a lookup matches, without the asker's own.
func (x *index) lookUp(asker *member, wanted bundle.Ref) (sorted []*unstructured.Unstructured) {
	found := map[bundle.Ref]*unstructured.Unstructured{}
	for _, o := range x.objects[kindAndName{wanted.GroupKind(), wanted.Name}] {
		inNamespace := wanted.Namespace == "" || o.ref.Namespace == "" || wanted.Namespace == o.ref.Namespace
		if inNamespace && o.member != asker {
			found[o.ref] = o.object
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(found), bundle.Ref.Compare) {
		sorted = append(sorted, found[ref])
	}
	return sorted
}

// upcoming implements target.Upcoming for one rendering, and remembers what it was asked.
type upcoming struct {
	asker *member
	index *index

	apiQuestions []func(api string) bool
	lookups      []bundle.Ref
}

// APIs returns those of the APIs that matter which the other members define, and the cluster does not serve yet.
func (u *upcoming) APIs(matters func(api string) bool) target.APIs {
	u.apiQuestions = append(u.apiQuestions, matters)
	return u.index.apis(u.asker, matters)
}

// Objects returns the other members' objects that a lookup matches.
func (u *upcoming) Objects(wanted bundle.Ref) []*unstructured.Unstructured {
	u.lookups = append(u.lookups, wanted)
	return u.index.lookUp(u.asker, wanted)
}

// sameAnswers reports whether a later index answers every question as this rendering's did.
func (u *upcoming) sameAnswers(later *index) bool {
	for _, matters := range u.apiQuestions {
		if !u.index.apis(u.asker, matters).Equal(later.apis(u.asker, matters)) {
			return false
		}
	}
	return !slices.ContainsFunc(u.lookups, func(wanted bundle.Ref) bool {
		return !reflect.DeepEqual(u.index.lookUp(u.asker, wanted), later.lookUp(u.asker, wanted))
	})
}
