package trace

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
)

// unknownControllerTimeout is how long a deletion counts as under way if the finalizer's controller was not found, and some other
// workload could be it.
const unknownControllerTimeout = 2 * time.Minute

// Wait is some objects that wait in vain for one controller to remove one finalizer.
type Wait struct {
	// Container has all the objects: it is their namespace, or their CRD. It is zero for a cluster-scoped built-in object.
	Container  bundle.Ref
	Objects    []*Deletion
	Finalizer  string
	Controller Controller
	// Refuser is a broken admission webhook that would refuse the removal of the finalizer, whoever tried.
	Refuser *Fault
	Blocked Blocked

	duty     duty
	follower *follower
}

// BlockedBy returns the part of Blocked that waits for one of the objects.
func (w *Wait) BlockedBy(object *Deletion) Blocked {
	blocked := sets.New[bundle.Ref]()
	w.follower.addWaiters(blocked, object)
	return blocked
}

type waitKey struct {
	container  bundle.Ref
	finalizer  string
	controller Controller
	refuser    *Fault
}

// followFinalizers finds the controller of each finalizer that an object waits for.
func (f *follower) followFinalizers(ctx context.Context, d *Deletion) {
	refuser := f.refuser(d.Kind, d.Namespace, d.labels, false)
	for _, finalizer := range d.awaits {
		duty := dutyOf(d, finalizer)
		controller, err := f.controllers.get(duty, func() (Controller, error) { return f.controllerOf(ctx, duty) })
		if err != nil {
			f.noteGap(bundle.Ref{}, "the controllers of the finalizers that deleted objects wait for", err)
		}
		if fault := rootFault(controller, refuser, f.converter(d.Kind.GroupKind)); fault != nil {
			f.block(fault.Blocked, d)
		} else if isOverdue(controller, f.now.Sub(d.Since)) {
			f.addWait(d, duty, controller, refuser)
		}
	}
}

// rootFault returns the broken webhook whose repair is all that a finalizer needs, or nil. That is so if the controller
// is only kept from its work, or if it also serves the webhook that refuses the update.
func rootFault(controller Controller, refuser, converter *Fault) *Fault {
	if controller.IsAlive() {
		return cmp.Or(refuser, converter)
	}
	isFound := controller.Workload != (bundle.Ref{})
	if isFound && refuser != nil && refuser.Backend.Program.Workload == controller.Workload {
		return refuser
	}
	return nil
}

// isOverdue reports whether a deletion of this age is no longer simply under way.
func isOverdue(controller Controller, age time.Duration) bool {
	switch {
	case controller.IsAlive(), controller.IsOutside, controller.State == Unknown:
		return age > deletionTimeout
	case controller.State != Missing:
		return true
	case controller.Other != (bundle.Ref{}):
		return age > unknownControllerTimeout
	}
	return true
}

func (f *follower) addWait(d *Deletion, duty duty, controller Controller, refuser *Fault) {
	key := waitKey{container: f.containerToBlame(d), finalizer: duty.Name, controller: controller, refuser: refuser}
	wait := f.waits[key]
	if wait == nil {
		wait = &Wait{
			Container: key.container, Finalizer: duty.Name, Controller: controller, Refuser: refuser, Blocked: sets.New[bundle.Ref](),
			duty: duty, follower: f,
		}
		f.waits[key], f.result.Waits = wait, append(f.result.Waits, wait)
	}
	wait.Objects = append(wait.Objects, d)
	f.addWaiters(wait.Blocked, d)
}

// containerToBlame returns the container whose deletion has deleted an object, or else the narrowest that it has.
func (t *Tracer) containerToBlame(d *Deletion) (container bundle.Ref) {
	for _, container = range t.containersOf(d.Ref()) {
		if t.deletions[container] != nil {
			break
		}
	}
	return container
}
