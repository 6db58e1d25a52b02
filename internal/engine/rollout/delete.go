package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/gate"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// delete deletes one of the release's objects, and waits until it has gone.
func (st *step) delete(ctx context.Context, item *tracked) error {
	live := item.lastSeen()
	if live == nil {
		item.Result.Gone = true
		return nil
	}
	if meta.IsCRD(item.Ref) {
		return st.deleteCRD(ctx, item)
	}
	err := st.deleteAndAwait(ctx, item, live)
	if errors.Is(err, gate.ErrInUse) {
		st.note(item.Finding(plan.Warning, code.VolumeData, "stays, because "+err.Error(), ""))
		st.kept, err = true, nil
	}
	item.Result.Gone = err == nil
	return err
}

// deleteToRecreate is deleteAndAwait for a step that goes on to write, and so needs a slot again.
func (st *step) deleteToRecreate(ctx context.Context, item *tracked, live metav1.Object) error {
	if err := st.deleteAndAwait(ctx, item, live); err != nil {
		return err
	}
	return st.takeSlot(ctx)
}

// deleteAndAwait deletes an item's object, and waits until it has gone.
func (st *step) deleteAndAwait(ctx context.Context, item *tracked, live metav1.Object) (err error) {
	if item.Desired == nil {
		item.Version, err = st.servedVersion(ctx, item.Kind, item.Version)
		if err != nil {
			return err
		}
	}
	propagation := metav1.DeletePropagationBackground
	switch {
	case item.KeepsDependents:
		propagation = metav1.DeletePropagationOrphan
	case meta.IsWorkload(item.Ref) && item.Ref.Kind != "Pod":
		propagation = metav1.DeletePropagationForeground // A controller has stopped only when its Pods have.
	}
	if err := st.deleteByUID(ctx, item, item.Resource(), live.GetUID(), propagation); err != nil {
		return err
	}
	target := st.watchTargetOf(item)
	selector, err := labels.Parse(target.Labels)
	predatesWalk := live == item.Meta
	target.wasSelected = err == nil && predatesWalk && selector.Matches(labels.Set(live.GetLabels()))
	if propagation == metav1.DeletePropagationForeground {
		return st.awaitWorkloadGone(ctx, item, target, live.GetUID())
	}
	return st.awaitGone(ctx, target, live.GetUID())
}

// awaitWorkloadGone gives a workload's Pods their termination grace period and some more. A Pod that is still there then is
// on a node that does not answer. Waiting would not help, so the workload is deleted again without waiting for its Pods.
func (st *step) awaitWorkloadGone(ctx context.Context, item *tracked, target watchTarget, uid types.UID) error {
	podsCtx, cancel := context.WithTimeout(ctx, terminationGracePeriod(item)+st.grace())
	defer cancel()
	resume := st.suspendTimeout(podsCtx)
	defer resume()
	err := st.awaitGone(podsCtx, target, uid)
	podsOverdue := err != nil && podsCtx.Err() != nil && ctx.Err() == nil
	if !podsOverdue {
		return err
	}
	st.note(item.Finding(plan.Warning, code.Finalizer, "is deleted, and one of its Pods has not stopped within its grace period",
		"See that Pod's node and finalizers"))
	if err := st.deleteByUID(ctx, item, item.Resource(), uid, metav1.DeletePropagationBackground); err != nil {
		return err
	}
	return st.awaitGone(ctx, target, uid)
}

func terminationGracePeriod(workload *tracked) time.Duration {
	seconds := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if workload.Live != nil {
		seconds = ptr.Deref(topology.WorkloadOf(workload.Live).Pod.Spec.TerminationGracePeriodSeconds, seconds)
	}
	return time.Duration(seconds) * time.Second
}

// awaitGone waits until the object with this UID has gone.
func (st *step) awaitGone(ctx context.Context, target watchTarget, uid types.UID) error {
	return st.watchUntil(ctx, target, func(live *unstructured.Unstructured) (_ bool, err error) {
		if live != nil && live.GetUID() != uid {
			// That is either the object's successor, or its predecessor in a watch that is behind. Only a read can tell.
			live, err = served.Get(ctx, st.cluster, target.Resource, target.Namespace, target.name)
			if err != nil {
				return false, err
			}
		}
		if live == nil || live.GetUID() != uid {
			return true, nil
		}
		if live.GetDeletionTimestamp() != nil {
			st.reportTerminating(live)
		}
		return false, nil
	})
}

// reportTerminating says what keeps a deleted object from going.
func (st *step) reportTerminating(live *unstructured.Unstructured) {
	ref, finalizers := bundle.Object{Unstructured: live}.Ref(), strings.Join(live.GetFinalizers(), ", ")
	awaitsController := len(meta.ControllerFinalizers(live)) > 0
	message := "it still exists"
	f := plan.Finding{
		Severity: plan.Error, Code: code.Finalizer, Ref: ref,
		Summary: "is deleted, and has not gone", Hint: "See the events of the object, and run again",
	}
	switch {
	case meta.IsWorkload(ref) && !awaitsController:
		message = "its Pods have not stopped yet"
		f.Summary = "is deleted, and its Pods have not stopped"
	case finalizers != "":
		message = "the finalizer " + finalizers + " has not been removed yet"
		f.Summary = "is deleted, and the finalizer " + finalizers + " has not cleared"
	}
	if st.Action == plan.RunHook {
		message = "deleting the one of an earlier run; " + message
	}
	if awaitsController {
		f = remedy.Offer(f, remedy.Do("Its controller is left running: see its log, and run again"), model.SkipCleanUp())
	}
	if ref != st.Ref {
		message = ref.String() + ": " + message
	}
	st.reportWaiting(message, fmt.Sprint(ref, finalizers))
	st.onTimeout(func(ctx context.Context) plan.Finding {
		f.Details = append(troubleConditions(live), st.warningEvents(ctx, live)...)
		return f
	})
}

// deleteUnmanaged deletes objects of one kind that the release does not manage, and waits until their controller has cleaned up.
func (st *step) deleteUnmanaged(ctx context.Context, objects []catalog.Object) error {
	kind := objects[0].Kind
	version, err := st.servedVersion(ctx, kind, kind.Resource().Version)
	if err != nil {
		return err
	}
	objects = slices.Clone(objects)
	for i := range objects {
		objects[i].Kind.Versions = []string{version}
	}
	// A webhook may refuse to delete a parent while it has children, so what it denies is tried again once the others have gone.
	for {
		denials, err := kube.Map(ctx, objects, func(object catalog.Object) (denial, error) { return st.deleteUnlessDenied(ctx, object) })
		if err != nil {
			return err
		}
		var deleted, denied []catalog.Object
		for i, object := range objects {
			if denials[i].message == "" {
				deleted = append(deleted, object)
			} else {
				denied = append(denied, object)
			}
		}
		if len(deleted) == 0 {
			return failure(deniedDeletions(denials))
		}
		if err := st.awaitAllGone(ctx, deleted); err != nil || len(denied) == 0 {
			return err
		}
		objects = denied
	}
}

// denial is what a webhook or policy answered when it refused to delete an object. The zero value means that it did not refuse.
type denial struct {
	ref     bundle.Ref
	message string
}

func (st *step) deleteUnlessDenied(ctx context.Context, object catalog.Object) (denial, error) {
	defer st.markProgress()
	err := st.deleteByUID(ctx, nil, object.Kind.Resource(), object.GetUID(), metav1.DeletePropagationBackground)
	if kube.Denied(err) {
		return denial{ref: object.Ref(), message: err.Error()}, nil
	}
	return denial{}, err
}

// deniedDeletions names the objects that admission keeps. A scheduler's webhook may never let its default queue be deleted, for example.
func deniedDeletions(denials []denial) plan.Findings {
	var objects tally.Objects
	for _, d := range denials {
		objects.Add(d.ref, d.message)
	}
	f := plan.Finding{Severity: plan.Error, Code: code.Denied,
		Summary: "a webhook or policy does not let " + tally.Of(len(denials), "object") + " be deleted"}
	if !meta.IsCustomResource(denials[0].ref) {
		return objects.Finding(remedy.Advise(f, "Do what it asks, and run again"))
	}
	return objects.Finding(remedy.Offer(f, remedy.Do("Do what it asks, and run again"), impact.KeepCustomResources(),
		remedy.Set("Or remove the release's webhooks first, and skip the clean-up", remedy.Instances, string(model.OrphanInstances))))
}

// awaitAllGone waits for objects that the plan has found.
func (st *step) awaitAllGone(ctx context.Context, objects []catalog.Object) error {
	for _, object := range objects {
		selection := kube.Selection{Resource: object.Kind.Resource(), Namespace: object.GetNamespace()}
		target := watchTarget{Selection: selection, name: object.GetName(), wasSelected: true}
		if err := st.awaitGone(ctx, target, object.GetUID()); err != nil {
			return err
		}
		st.markProgress()
	}
	return nil
}
