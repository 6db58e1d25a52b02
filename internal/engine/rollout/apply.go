package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// errDeleted means that an object has been deleted since the plan was made, and perhaps created again.
var errDeleted = errors.New("it was deleted while this run was under way")

// apply creates, updates, adopts or recreates an object.
func (st *step) apply(ctx context.Context, item *tracked) (err error) {
	switch {
	case meta.IsCRD(item.Ref) && item.Action == plan.Create:
		err = st.createCRD(ctx, item, item.Body)
	case meta.IsCRD(item.Ref):
		err = st.updateCRD(ctx, item)
	case item.Action == plan.Create, item.Action == plan.Recreate:
		err = st.createAnew(ctx, item)
	default:
		err = st.update(ctx, item)
	}
	item.Result.Done = err == nil
	return err
}

// createAnew creates an object once any earlier one of its name has gone.
func (st *step) createAnew(ctx context.Context, item *tracked) (err error) {
	switch {
	case item.Action == plan.Recreate:
		err = st.deleteToRecreate(ctx, item, item.Meta)
	case item.Meta != nil: // The plan found it terminating.
		err = st.awaitGone(ctx, st.watchTargetOf(item), item.Meta.GetUID())
	}
	if err != nil {
		return err
	}
	return st.create(ctx, item, item.Body)
}

// create creates an object. It never writes over one that someone else has made since the plan.
func (st *step) create(ctx context.Context, item *tracked, body *unstructured.Unstructured) (err error) {
	const tries = 5 // Each further try needs someone to create the object and delete it again.
	for range tries {
		var existing *unstructured.Unstructured
		existing, err = st.createOrGet(ctx, item, body)
		if existing == nil {
			return err
		}
		err = st.useExisting(ctx, item, body, existing)
		// An apply that names the UID of a deleted object gets a conflict.
		if !errors.Is(err, errDeleted) && !apierrors.IsConflict(err) {
			return err
		}
	}
	return err
}

// createOrGet creates an object and returns nil, or returns the object that has its name already.
func (st *step) createOrGet(
	ctx context.Context, item *tracked, body *unstructured.Unstructured,
) (existing *unstructured.Unstructured, _ error) {
	err := kube.RetryOnConflict(ctx, func() (err error) {
		createErr := st.sendApply(ctx, item, body, applyOptions{resourceVersion: kube.CreateOnly})
		if !apierrors.IsConflict(createErr) {
			return createErr
		}
		existing, err = st.get(ctx, item)
		switch {
		case err != nil:
			return fmt.Errorf("it exists already, and cannot be read: %w", err)
		case existing == nil:
			return createErr // It has gone again.
		}
		return nil
	})
	return existing, err
}

// useExisting decides what becomes of an object that was to be created, and that turned out to exist.
// If the item is marked as written, the object may come from this run's own create, whose answer was lost.
func (st *step) useExisting(ctx context.Context, item *tracked, body, live *unstructured.Unstructured) error {
	_, hasReleaseLabel := meta.ReleaseOf(live)
	causedByRun := st.canOnlyStemFromRun(item)
	switch {
	case meta.IsCRD(item.Ref) && item.Result.Touched && st.isOwnCreation(item, live):
		item.Result.Object = live
		return nil
	case meta.IsCRD(item.Ref):
		return shareCRD(item, live)
	case item.OwnedBy(st.Release, live), causedByRun && !hasReleaseLabel:
		item.Result.Existed = !item.Result.Touched && !causedByRun
		return st.applyOver(ctx, item, fields.OmitUnowned(body, live, true), live, live.GetUID())
	case meta.IsNamespace(item.Ref):
		item.Result.FoundUnmanaged = true
		return nil
	}
	return failure{item.Offering(plan.Error, code.NotOurs, "was created by someone else while this run was under way",
		remedy.Set("To take it over in the next run", remedy.Adopt, ""))}
}

// canOnlyStemFromRun reports whether an object's namespace or kind is so new that only something which the run has
// started can have made the object. Kubernetes does that with the default ServiceAccount of a new namespace.
func (st *step) canOnlyStemFromRun(item *tracked) bool {
	namespace, provider := st.objects[meta.NamespaceRef(item.Ref.Namespace)], st.providerOf(item)
	inNewNamespace := namespace != nil && namespace.Action == plan.Create && !namespace.isUsedAsIs()
	ofNewKind := provider != nil && provider.Action == plan.Create
	return item.KindPending || inNewNamespace || ofNewKind
}

// update updates or adopts the object that the plan has seen. If that has been deleted since, it creates the desired object.
func (st *step) update(ctx context.Context, item *tracked) error {
	var uid types.UID
	if item.Meta != nil {
		uid = item.Meta.GetUID()
	} else {
		uid = item.Entry.UID // The object could not be read when the plan was made.
	}
	if err := st.resumeAfterHooks(ctx, item); err != nil {
		return err
	}
	body, err := st.undoTakeover(ctx, item)
	if err != nil {
		return err
	}
	patchedByUs := item.Meta != nil && fields.PatchedByUs(item.Meta)
	if len(item.Unions) > 0 || len(item.Reclaims) > 0 || item.Action == plan.Adopt || patchedByUs {
		if err := kube.RetryOnConflict(ctx, func() error { return st.prepareForApply(ctx, item, uid) }); err != nil {
			return err
		}
	}
	err = st.applyOver(ctx, item, body, cmp.Or(item.Result.Object, item.Live), uid)
	// The server refuses an apply that names another UID with either of these two statuses.
	mayBeDeleted := apierrors.IsConflict(err) || apierrors.IsInvalid(err) || errors.Is(err, errDeleted)
	if !mayBeDeleted {
		return err
	}
	if same, readErr := st.getSame(ctx, item, uid); readErr != nil || same != nil {
		return err
	}
	return st.create(ctx, item, item.Desired.Unstructured)
}

// prepareForApply does what an apply cannot do. An update clears the defaulted fields of a union whose member
// changes, such as rollingUpdate for the strategy Recreate. Patches then upgrade the managedFields,
// and take back the fields that have left the bundle, so that the apply removes them.
func (st *step) prepareForApply(ctx context.Context, item *tracked, uid types.UID) error {
	live, err := st.getSame(ctx, item, uid)
	if live == nil {
		return err
	}
	if switched := fields.SwitchUnions(live, item.Body, item.Unions); switched != nil && len(item.Unions) > 0 {
		live, err = st.sendUpdate(ctx, item, switched)
		if err != nil {
			return err
		}
	}
	live, err = st.upgradeManagedFields(ctx, item, live)
	if err != nil {
		return err
	}
	item.Result.Object = live // The object counts as the release's from here on, even if the apply fails.
	entries, changed := fields.Reclaim(live, item.Live, item.Reclaims)
	if !changed {
		return nil
	}
	live, err = st.patchMetadata(ctx, item, live, kube.MetadataPatch{ManagedFields: &entries}, meta.Manager)
	if err == nil {
		item.Result.Object = live
	}
	return err
}

// upgradeManagedFields gives Dunnage's apply entry all the fields that the next apply may have to remove:
// those of its own updates and, in an adoption, those of the earlier installer.
func (st *step) upgradeManagedFields(
	ctx context.Context, item *tracked, live *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	// Kubernetes adds fields to a Job as it creates it, and none of them can be removed.
	takesInstallersFields := item.Adopts() && !meta.Is(item.Ref, "batch", "Job")
	entries, changed := fields.UpgradeManagedFields(live, takesInstallersFields)
	if !changed {
		return live, nil
	}
	return st.patchMetadata(ctx, item, live, kube.MetadataPatch{ManagedFields: &entries}, meta.Manager)
}

// applyOver applies body to the existing object with this UID. lastSeen is that object, or nil if it could not be read.
// An apply that replaces someone else's value, or makes a StatefulSet delete its PVCs, passes the gate first.
func (st *step) applyOver(ctx context.Context, item *tracked, body, lastSeen *unstructured.Unstructured, uid types.UID) error {
	mayDeletePVCs := impact.DeletesPVCsWhenScaled(body) || impact.DeletesPVCsWhenScaled(lastSeen)
	isGateTarget := st.gate.IsTarget(uid)
	if !meta.ContainsValues(item.Ref) && !mayDeletePVCs && !isGateTarget {
		return st.sendApply(ctx, item, body, applyOptions{uid: uid})
	}
	// The server itself refuses an unforced apply that would replace what another field manager has written since the plan.
	// Unlike a resourceVersion, that check ignores a busy controller's writes of the status. It does not do for a Secret,
	// which has no status anyway: a write to stringData does not show as a conflict with data.
	if lastSeen != nil && !meta.IsSecret(item.Ref) && !isGateTarget && !fields.SetsFieldsOfOthers(body, lastSeen) {
		if err := st.sendApply(ctx, item, body, applyOptions{uid: uid, unforced: true}); !apierrors.IsConflict(err) {
			return err
		}
		lastSeen = nil
	}
	// A busy controller cannot use up the tries: the gate stops asking for a resourceVersion if only the status keeps changing.
	return kube.RetryOnConflict(ctx, func() (err error) {
		live := lastSeen
		lastSeen = nil // After a conflict it is out of date.
		if live == nil {
			live, err = st.get(ctx, item)
		}
		switch {
		case err != nil:
			return err
		case live == nil || live.GetUID() != uid:
			return errDeleted
		}
		return st.overwrite(ctx, item, body, live)
	})
}

// overwrite applies body to the object as it was read, once the gate has backed up what the apply destroys.
func (st *step) overwrite(ctx context.Context, item *tracked, body, live *unstructured.Unstructured) error {
	target, scalesDown := item.ScaleDown(body, live)
	if !scalesDown {
		target = impact.Target{Object: impact.ObjectOf(item.Kind, live), Action: impact.Overwrite, Backup: impact.Never}
	}
	if item.Overwrites(body, live) {
		target.Backup = impact.Always
	}
	st.gate.Admit(target)
	clearance, err := st.clearAsRead(ctx, live)
	if err != nil {
		return err
	}
	return clearance.Write(func(uid types.UID, resourceVersion string) error {
		return st.sendApply(ctx, item, body, applyOptions{uid: uid, resourceVersion: resourceVersion})
	})
}
