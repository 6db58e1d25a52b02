package rollout

import (
	"cmp"
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

func (st *step) apply(ctx context.Context, item *tracked) (err error) {
	switch {
	case meta.IsCRD(item.Ref):
		err = st.applyCRD(ctx, item)
	case item.Action == plan.Recreate:
		if err = st.remove(ctx, item, item.Meta); err == nil {
			err = st.create(ctx, item, item.Body)
		}
	case item.Action == plan.Create && item.Meta != nil:
		if err = st.awaitGone(ctx, st.targetOf(item), item.Meta.GetUID()); err == nil {
			err = st.create(ctx, item, item.Body)
		}
	case item.Action == plan.Create:
		err = st.create(ctx, item, item.Body)
	default:
		err = st.update(ctx, item)
	}
	item.Result.Done = err == nil
	return err
}

// send applies body with a precondition: a UID, a resource version, or both.
func (st *step) send(ctx context.Context, item *tracked, body *unstructured.Unstructured, uid types.UID, version string) error {
	return st.sendAs(ctx, item, body, uid, version, kube.Write{})
}

func (st *step) sendAs(ctx context.Context, item *tracked, body *unstructured.Unstructured, uid types.UID, version string, how kube.Write) error {
	how.Manager = cmp.Or(item.Installer, meta.Manager)
	guarded := fields.Shallow(body)
	guarded.SetNamespace(item.Ref.Namespace)
	guarded.SetUID(uid)
	guarded.SetResourceVersion(version)
	return st.write(ctx, item, func(ctx context.Context) error {
		result, err := st.c.Apply(ctx, item.Resource(), guarded, how)
		if err == nil {
			item.Result.Object = result
		}
		return err
	})
}

// create never writes over an object that someone else has made since the plan.
func (st *step) create(ctx context.Context, item *tracked, body *unstructured.Unstructured) error {
	return onConflict(ctx, func() error {
		conflict := st.send(ctx, item, body, "", kube.CreateOnly)
		if !apierrors.IsConflict(conflict) {
			return conflict
		}
		live, err := st.get(ctx, item)
		_, labelled := meta.Owner(orEmpty(live))
		switch {
		case err != nil || live == nil:
			return errors.Join(err, conflict)
		case meta.IsCRD(item.Ref) && item.Result.Touched && isOwnCopy(item, live):
			item.Result.Object = live
			return nil
		case meta.IsCRD(item.Ref):
			return st.shareCRD(item, live)
		case item.OwnedBy(st.Release, live), !labelled && st.bornInThisRun(item):
			// If it is touched, it comes from a write of this run whose answer was lost.
			item.Result.Existed = !item.Result.Touched && !st.bornInThisRun(item)
			if err := st.applyOver(ctx, item, fields.Yield(body, live, true), live, live.GetUID()); !errors.Is(err, errReplaced) {
				return err
			}
			return conflict
		case meta.IsNamespace(item.Ref):
			item.Result.FoundUnmanaged = true
			return nil
		}
		return failure{item.Offering(plan.Error, code.NotOurs, "was created by someone else while this run was under way",
			remedy.Set("To take it over in the next run", remedy.Adopt, ""))}
	})
}

func orEmpty(object *unstructured.Unstructured) *unstructured.Unstructured {
	if object == nil {
		return &unstructured.Unstructured{}
	}
	return object
}

// bornInThisRun reports whether an object's namespace or kind is so new that only what the
// run started can have made it, as Kubernetes does with the default ServiceAccount.
func (st *step) bornInThisRun(item *tracked) bool {
	namespace, provider := st.objects[meta.NamespaceRef(item.Ref.Namespace)], st.providerOf(item)
	inNewNamespace := namespace != nil && namespace.Action == plan.Create && !namespace.usesAsItIs()
	ofNewKind := provider != nil && provider.Action == plan.Create
	return item.KindPending || inNewNamespace || ofNewKind
}

func (st *step) update(ctx context.Context, item *tracked) error {
	var uid types.UID
	if item.Meta != nil {
		uid = item.Meta.GetUID()
	} else {
		uid = item.Entry.UID // It could not be read when the plan was made.
	}
	body, err := st.giveBack(ctx, item)
	if err != nil {
		return err
	}
	if len(item.Unions) > 0 || item.Action == plan.Adopt || item.Meta != nil && fields.Patched(item.Meta) {
		if err := onConflict(ctx, func() error { return st.switchUnions(ctx, item, uid) }); err != nil {
			return err
		}
	}
	err = st.applyOver(ctx, item, body, cmp.Or(item.Result.Object, item.Live), uid)
	if !apierrors.IsConflict(err) && !apierrors.IsInvalid(err) && !errors.Is(err, errReplaced) {
		return err
	}
	if live, readErr := st.get(ctx, item); readErr != nil || live != nil && live.GetUID() == uid {
		return err
	}
	return st.create(ctx, item, item.Desired.Unstructured) // It has been deleted or replaced since the plan.
}

// switchUnions clears, with an update, the defaulted fields that no apply can remove.
func (st *step) switchUnions(ctx context.Context, item *tracked, uid types.UID) error {
	live, err := st.get(ctx, item)
	if err != nil || live == nil || live.GetUID() != uid {
		return err
	}
	if switched := fields.Switch(live, item.Body, item.Unions); switched != nil && len(item.Unions) > 0 {
		if live, err = st.replace(ctx, item, switched); err != nil {
			return err
		}
	}
	if live, err = st.fold(ctx, item, live); err == nil {
		item.Result.Object = live // It counts as the release's from here on, should the apply fail.
	}
	return err
}

func (st *step) replace(ctx context.Context, item *tracked, object *unstructured.Unstructured) (result *unstructured.Unstructured, err error) {
	err = st.write(ctx, item, func(ctx context.Context) error {
		result, err = st.c.Replace(ctx, item.Resource(), object, writing())
		return err
	})
	return result, err
}

// fold gives the apply that follows all the fields that it may have to remove.
func (st *step) fold(ctx context.Context, item *tracked, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	// Kubernetes adds fields to a Job as it creates it, and none of them can be removed.
	entries, changed := fields.Gather(live, item.Adopts() && !meta.Is(item.Ref, "batch", "Job"))
	if !changed {
		return live, nil
	}
	return st.patch(ctx, item, live, kube.MetadataPatch{ManagedFields: &entries}, meta.Manager)
}

func (st *step) patch(ctx context.Context, item *tracked, read metav1.Object, patch kube.MetadataPatch, manager string) (result *unstructured.Unstructured, err error) {
	err = st.write(ctx, item, func(ctx context.Context) error {
		result, err = st.c.PatchMetadata(ctx, item.Resource(), read, patch, kube.Write{Manager: manager})
		return err
	})
	return result, err
}
