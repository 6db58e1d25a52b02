package target

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Upcoming is what the other releases of a stack will put into the cluster.
type Upcoming interface {
	// APIs returns those of the APIs that they define which matter to the caller. A change to any other needs no new rendering.
	APIs(matters func(api string) bool) APIs
	// Objects returns their objects of a kind. An empty namespace or name matches any.
	Objects(bundle.Ref) []*unstructured.Unstructured
}

// UpcomingAPIs returns those of the APIs that matter which the cluster will serve once the other releases of a stack are installed.
func (t *Target) UpcomingAPIs(matters func(api string) bool) APIs {
	if t.Upcoming == nil {
		return APIs{}
	}
	return t.Upcoming.APIs(matters)
}

// UpcomingCRDs returns the CRDs that the other releases of a stack ship for a kind, whether or not the cluster serves it yet.
func (t *Target) UpcomingCRDs(kind schema.GroupKind) []*unstructured.Unstructured {
	if t.Upcoming == nil {
		return nil
	}
	definesOther := func(crd *unstructured.Unstructured) bool { return catalog.Defined(crd).GroupKind != kind }
	return slices.DeleteFunc(t.Upcoming.Objects(meta.CRDRef("")), definesOther)
}

// withUpcoming returns the answer to a lookup as it will be once the other releases have applied their objects.
// The live answer is an object or, without a name, a list. It is empty if there is none.
func (t *Target) withUpcoming(wanted bundle.Ref, live map[string]any) map[string]any {
	if t.Upcoming == nil {
		return live
	}
	upcoming := t.Upcoming.Objects(wanted)
	switch {
	case len(upcoming) == 0:
		return live
	case wanted.Name != "":
		return afterApply(live, upcoming[0])
	}
	items, _ := live["items"].([]any)
	for _, object := range upcoming {
		i := slices.IndexFunc(items, func(item any) bool {
			listed := unstructured.Unstructured{Object: item.(map[string]any)}
			return listed.GetNamespace() == object.GetNamespace() && listed.GetName() == object.GetName()
		})
		if i < 0 {
			items = append(items, afterApply(nil, object))
		} else {
			items[i] = afterApply(items[i].(map[string]any), object)
		}
	}
	live["items"] = items
	return live
}

func afterApply(live map[string]any, desired *unstructured.Unstructured) map[string]any {
	body := desired.DeepCopy()
	if meta.IsSecret(bundle.Object{Unstructured: body}.Ref()) {
		_ = fields.MoveStringData(body) // The plan of the Secret's own release reports a value that is not valid.
	}
	if len(live) == 0 {
		return body.Object
	}
	return fields.Predict(&unstructured.Unstructured{Object: live}, body).Object
}
