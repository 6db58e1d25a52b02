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

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/gate"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

func (st *step) delete(ctx context.Context, item *tracked) (err error) {
	switch live := current(item); {
	case live == nil:
	case meta.IsCRD(item.Ref):
		return st.deleteCRD(ctx, item)
	default:
		err = st.deleteAndAwait(ctx, item, live)
	}
	if errors.Is(err, gate.ErrInUse) {
		st.note(item.Finding(plan.Warning, code.VolumeData, "stays, because "+err.Error(), ""))
		st.instead, err = "kept", nil
	}
	item.Result.Gone = err == nil
	return err
}

// current returns an item's object as the run last saw it, or nil if there is none.
func current(item *tracked) metav1.Object {
	switch {
	case item.Result.Gone:
		return nil
	case item.Result.Object != nil:
		return item.Result.Object
	}
	return item.Meta
}

// remove is deleteAndAwait for a step that goes on to write, and so queues for its turn again.
func (st *step) remove(ctx context.Context, item *tracked, live metav1.Object) error {
	if err := st.deleteAndAwait(ctx, item, live); err != nil {
		return err
	}
	return st.acquire(ctx)
}

// deleteAndAwait deletes an item's object, and waits until it has gone.
func (st *step) deleteAndAwait(ctx context.Context, item *tracked, live metav1.Object) (err error) {
	if item.Desired == nil {
		if item.Version, err = st.servedNow(ctx, item.Kind, item.Version); err != nil {
			return err
		}
	}
	// A controller has stopped only when its Pods have.
	propagation := metav1.DeletePropagationBackground
	switch {
	case item.KeepsDependents:
		propagation = metav1.DeletePropagationOrphan
	case meta.IsWorkload(item.Ref) && item.Ref.Kind != "Pod":
		propagation = metav1.DeletePropagationForeground
	}
	if err := st.sendDelete(ctx, item, item.Resource(), live.GetUID(), propagation); err != nil {
		return err
	}
	t := st.targetOf(item)
	selector, err := labels.Parse(t.Labels)
	t.listed = err == nil && live == item.Meta && selector.Matches(labels.Set(live.GetLabels()))
	if propagation == metav1.DeletePropagationForeground {
		return st.awaitPods(ctx, item, t, live)
	}
	return st.awaitGone(ctx, t, live.GetUID())
}

// servedNow returns the version through which to reach a kind whose versions the run changes.
// Through one that is no longer served, every object would seem to be gone.
func (st *step) servedNow(ctx context.Context, kind catalog.Kind, version string) (string, error) {
	if item := st.objects[meta.CRDRef(kind.CRDName())]; item == nil || item.Upgrade == nil {
		return version, nil
	}
	crd, err := st.c.CRD(ctx, kind.CRDName())
	if err != nil {
		return version, err
	}
	if served := catalog.OfCRD(crd); !served.Serves(version) && len(served.Versions) > 0 {
		return served.Versions[0], nil
	}
	return version, nil
}

// awaitPods gives a workload's Pods their grace period and some more. One that is
// still there then is on a node that does not answer, and waiting would not help.
func (st *step) awaitPods(ctx context.Context, item *tracked, t target, live metav1.Object) error {
	period := corev1.DefaultTerminationGracePeriodSeconds * time.Second
	if item.Live != nil {
		if seconds := topology.WorkloadOf(item.Live).Pod.Spec.TerminationGracePeriodSeconds; seconds != nil {
			period = time.Duration(*seconds) * time.Second
		}
	}
	stopping, stopped := context.WithTimeout(ctx, period+st.patience())
	defer stopped()
	go st.keepAlive(stopping)
	if err := st.awaitGone(stopping, t, live.GetUID()); err == nil || stopping.Err() == nil || ctx.Err() != nil {
		return err
	}
	st.note(item.Finding(plan.Warning, code.Finalizer, "is deleted, and a Pod of it has not stopped within its grace period", "See that Pod's node and finalizers"))
	if err := st.sendDelete(ctx, item, item.Resource(), live.GetUID(), metav1.DeletePropagationBackground); err != nil {
		return err
	}
	return st.awaitGone(ctx, t, live.GetUID())
}

func (st *step) awaitGone(ctx context.Context, t target, uid types.UID) error {
	return st.until(ctx, t, func(object *unstructured.Unstructured) (bool, error) {
		if object != nil && object.GetUID() != uid {
			// That is its successor, or the watch is behind.
			var err error
			if object, err = st.c.Get(ctx, t.Resource, t.Namespace, t.name); err != nil {
				return false, err
			}
		}
		if object == nil || object.GetUID() != uid {
			return true, nil
		}
		if object.GetDeletionTimestamp() != nil {
			st.waitingToGo(object)
		}
		return false, nil
	})
}

func (st *step) waitingToGo(object *unstructured.Unstructured) {
	ref, finalizers := bundle.Object{Unstructured: object}.Ref(), strings.Join(object.GetFinalizers(), ", ")
	f := plan.Finding{Severity: plan.Error, Code: code.Finalizer, Ref: ref, Summary: "is deleted, and has not gone",
		Hint: "See the events of the object, and run again"}
	message := "it has not gone yet"
	switch {
	case len(meta.ControllerFinalizers(object)) > 0:
		message, f.Summary = "the finalizer "+finalizers, "is deleted, and the finalizer "+finalizers+" has not cleared"
		f = remedy.Offer(f, remedy.Do("Its controller is left running: see its log, and run again"), model.SkipCleanUp())
	case meta.IsWorkload(ref):
		message, f.Summary = "its Pods to stop", "is deleted, and its Pods have not stopped"
	case finalizers != "":
		message, f.Summary = "the finalizer "+finalizers, "is deleted, and the finalizer "+finalizers+" has not cleared"
	}
	if ref != st.Ref {
		message += ", of " + ref.String()
	}
	st.waiting(message, fmt.Sprint(ref, finalizers))
	st.ifStuck(func(ctx context.Context) plan.Finding {
		f.Details = append(trueConditions(object), st.events(ctx, object)...)
		return f
	})
}

// deleteResidents deletes objects that are not the release's, and waits until their controller has let them go.
func (st *step) deleteResidents(ctx context.Context, objects []catalog.Object) error {
	// They are all of one kind.
	version, err := st.servedNow(ctx, objects[0].Kind, objects[0].Kind.Resource().Version)
	if err != nil {
		return err
	}
	objects = slices.Clone(objects)
	for i := range objects {
		objects[i].Kind.Versions = []string{version}
	}
	err = kube.ForEach(ctx, objects, func(object catalog.Object) error {
		defer st.advance()
		return st.sendDelete(ctx, nil, object.Kind.Resource(), object.GetUID(), metav1.DeletePropagationBackground)
	})
	if err != nil {
		return err
	}
	return st.awaitAllGone(ctx, objects)
}

func (st *step) awaitAllGone(ctx context.Context, objects []catalog.Object) error {
	for _, object := range objects {
		t := target{Selection: kube.Selection{Resource: object.Kind.Resource(), Namespace: object.GetNamespace()}, name: object.GetName(), listed: true}
		if err := st.awaitGone(ctx, t, object.GetUID()); err != nil {
			return err
		}
		st.advance()
	}
	return nil
}
