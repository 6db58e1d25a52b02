package rollout

import (
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// tracked is one object that the walk acts on: what the plan says of it, and what has become of it so far.
// Steps on one object are ordered by the plan's edges, so no two of them change this at a time.
type tracked struct {
	// Item is a copy of the plan's, in which the walk keeps how the object is reached now. The scope of a kind that
	// is registered during the walk was only a guess, and the version to write through may stop being served.
	model.Item
	Result model.Result
}

// objectOf returns the walk's object for one of the plan's items.
func (w *walk) objectOf(item *model.Item) *tracked { return w.objects[item.Ref] }

func objectsOf(items []*model.Item, earlier model.Results) map[bundle.Ref]*tracked {
	objects := make(map[bundle.Ref]*tracked, len(items))
	for _, item := range items {
		objects[item.Ref] = &tracked{Item: *item, Result: earlier[item.Ref]}
	}
	return objects
}

// unmanaged returns an object for one that is no item of the plan. The walk writes to it, and keeps no result.
func unmanaged(ref bundle.Ref, kind catalog.Kind) *tracked {
	o := &tracked{}
	o.Ref, o.Kind, o.Version = ref, kind, kind.Resource().Version
	return o
}

// usesAsItIs reports whether the object is a namespace or CRD that the release uses and does not manage.
func (o *tracked) usesAsItIs() bool { return o.UsedAsIs || o.Result.FoundUnmanaged }

// providerOf returns the CRD or APIService of an object's kind, if the bundle has it.
func (w *walk) providerOf(o *tracked) *tracked {
	if o.Provider == nil {
		return nil
	}
	return w.objects[o.Provider.Ref]
}

func (w *walk) results() model.Results {
	results := make(model.Results, len(w.objects))
	for ref, o := range w.objects {
		results[ref] = o.Result
	}
	return results
}
