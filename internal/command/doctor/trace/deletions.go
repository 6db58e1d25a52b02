package trace

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

const (
	// deletionTimeout is how long a deletion counts as under way if nothing is seen to stop it.
	deletionTimeout = 10 * time.Minute
	// reactionTime is what a controller gets that cannot be seen at all, such as one on a developer's machine.
	reactionTime = 2 * time.Second
)

// Deletion is an object that is being deleted.
type Deletion struct {
	Kind            catalog.Kind
	Namespace, Name string
	UID             types.UID
	// Since is its deletionTimestamp, which for a Pod is the end of its grace period.
	Since time.Time

	labels     labels.Set
	finalizers []string
	// awaits has those of the finalizers that a controller other than Kubernetes' own removes.
	awaits []Finalizer
	// blockedOwners have blockOwnerDeletion set in its references to them.
	blockedOwners []types.UID
}

// Finalizer is a finalizer, and the field manager that added it, if that is known.
type Finalizer struct{ Name, Manager string }

// Ref returns the object's identity.
func (d *Deletion) Ref() bundle.Ref {
	return bundle.Ref{Group: d.Kind.Group, Kind: d.Kind.Kind, Namespace: d.Namespace, Name: d.Name}
}

func deletionOf(kind catalog.Kind, object *metav1.PartialObjectMetadata) *Deletion {
	d := &Deletion{
		Kind: kind, Namespace: object.Namespace, Name: object.Name, UID: object.UID, Since: object.DeletionTimestamp.Time,
		labels: object.Labels, finalizers: object.Finalizers, blockedOwners: blockedOwners(object),
	}
	for _, name := range meta.ControllerFinalizers(object) {
		d.awaits = append(d.awaits, Finalizer{Name: name, Manager: managerOf(object, name)})
	}
	return d
}

func blockedOwners(object metav1.Object) (owners []types.UID) {
	for _, owner := range object.GetOwnerReferences() {
		if ptr.Deref(owner.BlockOwnerDeletion, false) {
			owners = append(owners, owner.UID)
		}
	}
	return owners
}

// managerOf looks for a finalizer's key in managedFields, which is spelt "v:\"example.com/name\"".
func managerOf(object metav1.Object, finalizer string) string {
	key := []byte(strconv.Quote("v:" + strconv.Quote(finalizer)))
	for _, entry := range object.GetManagedFields() {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), key) {
			return entry.Manager
		}
	}
	return ""
}

// follower follows the deletions of one Run.
type follower struct {
	*workloads
	// faults are those that make requests fail.
	faults   []*Fault
	unlisted map[schema.GroupKind]error
	result   Result

	// inForeground has the owners that wait for their dependents.
	inForeground map[types.UID]*Deletion
	// waiters has what waits for each deletion, other than its namespace and CRD: its owners, and a Pod's PVCs.
	waiters map[*Deletion][]*Deletion
	// waiting has the deletions that are among those waiters.
	waiting sets.Set[*Deletion]

	controllers answers[duty, Controller]
	waits       map[waitKey]*Wait
}

func (t *Tracer) followDeletions(ctx context.Context, w *workloads, faults []*Fault, unlisted map[schema.GroupKind]error) Result {
	f := &follower{
		workloads: w, faults: where(faults, func(fault *Fault) bool { return !fault.Optional }), unlisted: unlisted,
		inForeground: map[types.UID]*Deletion{}, waiters: map[*Deletion][]*Deletion{}, waiting: sets.New[*Deletion](),
		waits: map[waitKey]*Wait{},
	}
	all := slices.SortedFunc(maps.Values(t.deletions), func(a, b *Deletion) int { return a.Ref().Compare(b.Ref()) })
	f.linkOwners(all)
	f.followVolumes(ctx, all)
	var unexplained []*Deletion
	for _, d := range all {
		if !f.follow(ctx, d) {
			unexplained = append(unexplained, d)
		}
	}
	f.followUnexplained(ctx, unexplained)
	f.dropFinished(ctx)
	return f.result
}

func (f *follower) linkOwners(all []*Deletion) {
	for _, d := range all {
		if slices.Contains(d.finalizers, metav1.FinalizerDeleteDependents) {
			f.inForeground[d.UID] = d
		}
	}
	for _, d := range all {
		for _, uid := range d.blockedOwners {
			if owner, ok := f.inForeground[uid]; ok {
				f.link(owner, d)
			}
		}
	}
}

func (f *follower) link(waiter, awaited *Deletion) {
	f.waiters[awaited] = append(f.waiters[awaited], waiter)
	f.waiting.Insert(waiter)
}

// addWaiters adds every deletion that cannot finish before this one has.
func (f *follower) addWaiters(blocked Blocked, d *Deletion) {
	waiters := slices.Clone(f.waiters[d])
	for _, container := range f.containersOf(d.Ref()) {
		if waiter, ok := f.deletions[container]; ok {
			waiters = append(waiters, waiter)
		}
	}
	for _, waiter := range waiters {
		if !blocked.Has(waiter.Ref()) {
			f.block(blocked, waiter)
		}
	}
}

func (f *follower) block(blocked Blocked, d *Deletion) {
	blocked.Insert(d.Ref())
	f.addWaiters(blocked, d)
}

// follow reports whether it is known what a deletion waits for, whether that is a root cause or is simply under way.
func (f *follower) follow(ctx context.Context, d *Deletion) bool {
	switch {
	case meta.IsNamespace(d.Ref()):
		return f.followNamespace(ctx, d)
	case meta.IsCRD(d.Ref()):
		return f.followCRD(ctx, d)
	case meta.Is(d.Ref(), "", "Pod") && f.now.Before(d.Since):
		return true
	case slices.Contains(d.finalizers, volumeProtection):
		return false // Its provisioner keeps its own finalizer for as long as the volume is bound.
	case len(d.awaits) > 0:
		f.followFinalizers(ctx, d)
		return true
	}
	// Kubernetes' own controllers remove their finalizers by an update, which passes the webhooks like any other.
	if fault := f.refuser(d.Kind, d.Namespace, d.labels, false); fault != nil && len(d.finalizers) > 0 {
		f.block(fault.Blocked, d)
		return true
	}
	return f.waiting.Has(d)
}

// refuser returns a broken admission webhook that an update or a deletion of an object would meet, or nil.
func (f *follower) refuser(kind catalog.Kind, namespace string, objectLabels labels.Set, deletes bool) *Fault {
	request := topology.Request{
		Resource: kind.Resource(), Namespace: namespace, Deletes: deletes, Labels: objectLabels, NamespaceLabels: f.namespaceLabels[namespace],
	}
	if kind.GroupKind == meta.NamespaceRef("").GroupKind() {
		request.NamespaceLabels = objectLabels // A namespaceSelector is matched against a Namespace's own labels.
	}
	return f.firstFault(func(fault *Fault) bool { return fault.Webhook != nil && fault.Webhook.Intercepts(request) })
}

// converter returns a kind's conversion webhook if that is broken, or nil.
func (f *follower) converter(kind schema.GroupKind) *Fault {
	return f.firstFault(func(fault *Fault) bool { return fault.Serves == kind })
}

func (f *follower) firstFault(matches func(*Fault) bool) *Fault {
	if i := slices.IndexFunc(f.faults, matches); i >= 0 {
		return f.faults[i]
	}
	return nil
}

// dropFinished looks again at one object of each root cause, since a deletion may have finished after the object was listed.
func (f *follower) dropFinished(ctx context.Context) {
	f.result.Waits = stillThere(ctx, f.Tracer, f.result.Waits, func(w *Wait) *Deletion { return w.Objects[0] })
	f.result.VolumesInUse = stillThere(ctx, f.Tracer, f.result.VolumesInUse, func(v *VolumeInUse) *Deletion { return v.PVC })
	f.result.Stalls = stillThere(ctx, f.Tracer, f.result.Stalls, func(s *Stall) *Deletion { return s.Deletion })
}

func stillThere[T any](ctx context.Context, t *Tracer, causes []*T, objectOf func(*T) *Deletion) []*T {
	var pause time.Duration
	for _, cause := range causes {
		// A deletionTimestamp is rounded down to a second.
		pause = max(pause, min(reactionTime, time.Until(objectOf(cause).Since.Add(reactionTime+time.Second))))
	}
	if kube.Sleep(ctx, pause) != nil {
		return causes
	}
	kept, _ := kube.Map(ctx, causes, func(cause *T) (*T, error) { // It fails only if the context has ended.
		d := objectOf(cause)
		live, err := t.get(ctx, d.Kind, d.Ref())
		hasGone := live == nil || live.GetUID() != d.UID
		if err == nil && hasGone {
			cause = nil
		}
		return cause, nil
	})
	return slices.DeleteFunc(kept, func(cause *T) bool { return cause == nil })
}

// get reads one object, and does not wait long for a conversion webhook whose packets are dropped.
func (t *Tracer) get(ctx context.Context, kind catalog.Kind, ref bundle.Ref) (*unstructured.Unstructured, error) {
	const conversionTimeout = 5 * time.Second
	if meta.ConversionWebhook(t.crds[kind.GroupKind]) != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, conversionTimeout)
		defer cancel()
	}
	return t.cluster.Get(ctx, kind.Resource(), ref.Namespace, ref.Name)
}
