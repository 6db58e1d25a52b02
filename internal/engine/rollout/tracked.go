package rollout

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

func track(items []*model.Item, earlier model.Results) map[bundle.Ref]*tracked {
	objects := make(map[bundle.Ref]*tracked, len(items))
	for _, item := range items {
		objects[item.Ref] = &tracked{Item: *item, Result: earlier[item.Ref]}
	}
	return objects
}

// trackUnmanaged is for an object that is no item of the plan. The walk writes to it, and returns no result for it.
func trackUnmanaged(object catalog.Object) *tracked {
	item := &tracked{}
	item.Ref, item.Kind, item.Version = object.Ref(), object.Kind, object.Kind.Resource().Version
	return item
}

// objectOf returns the walk's object for one of the plan's items.
func (w *walk) objectOf(item *model.Item) *tracked { return w.objects[item.Ref] }

// providerOf returns the CRD or APIService of an object's kind, if the bundle has it.
func (w *walk) providerOf(item *tracked) *tracked {
	if item.Provider == nil {
		return nil
	}
	return w.objects[item.Provider.Ref]
}

// isUsedAsIs reports whether the object is a namespace or CRD that the release uses and does not manage.
func (item *tracked) isUsedAsIs() bool { return item.UsedAsIs || item.Result.FoundUnmanaged }

// lastSeen returns the live object as the run last saw it, or nil if there is none.
func (item *tracked) lastSeen() metav1.Object {
	switch {
	case item.Result.Gone:
		return nil
	case item.Result.Object != nil:
		return item.Result.Object
	}
	return item.Meta
}

// markWritten notes that a write may have reached the server. The item is nil for a write that is about no item.
func (w *walk) markWritten(item *tracked) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outcome.Wrote = true
	if item != nil {
		item.Result.Touched = true
	}
}

func (w *walk) results() model.Results {
	results := make(model.Results, len(w.objects))
	for ref, item := range w.objects {
		results[ref] = item.Result
	}
	return results
}
