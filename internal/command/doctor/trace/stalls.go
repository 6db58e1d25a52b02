package trace

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// kubeletTimeout is how long a Pod may outlast its grace period.
const kubeletTimeout = 2 * time.Minute

// Stall is a deletion that one of Kubernetes' own controllers does not finish.
type Stall struct {
	*Deletion
	Reason StallReason
	// Message is the controller's error for ContentsStay, and the object's finalizers for Unfinished.
	Message string
	// Dependents are those that are meant by DependentsStay.
	Dependents []bundle.Ref
	Blocked    Blocked
}

// StallReason says which controller a Stall waits for.
type StallReason int

// The reasons for a Stall.
const (
	// Unfinished means that nothing was seen to stop the deletion.
	Unfinished StallReason = iota
	// ContentsStay means that the objects in a namespace, or those of a CRD, cannot be deleted.
	ContentsStay
	// DependentsStay means that the garbage collector has not deleted what blocks a foreground deletion.
	DependentsStay
	// PodStays means that no kubelet has confirmed that a Pod has stopped.
	PodStays
	// VolumeBound means that a PersistentVolume still has its PVC.
	VolumeBound
)

func (f *follower) addStall(stall *Stall) {
	stall.Blocked = sets.New[bundle.Ref]()
	f.addWaiters(stall.Blocked, stall.Deletion)
	f.result.Stalls = append(f.result.Stalls, stall)
}

// followUnexplained reports the deletions that wait for nothing that is known, once they have taken too long.
func (f *follower) followUnexplained(ctx context.Context, all []*Deletion) {
	dependents := f.undeletedDependents(ctx, all)
	for _, d := range all {
		if fault := f.protector(d, dependents[d.UID]); fault != nil {
			f.block(fault.Blocked, d)
			continue
		}
		awaitsKubelet := meta.Is(d.Ref(), "", "Pod") && len(d.finalizers) == 0
		limit := deletionTimeout
		if awaitsKubelet {
			limit = kubeletTimeout
		}
		if f.now.Sub(d.Since) <= limit {
			continue
		}
		stall := &Stall{Deletion: d, Message: strings.Join(d.finalizers, ", "), Dependents: catalog.Refs(dependents[d.UID])}
		switch {
		case len(stall.Dependents) > 0:
			stall.Reason = DependentsStay
		case awaitsKubelet:
			stall.Reason = PodStays
		case slices.Contains(d.finalizers, volumeProtection):
			stall.Reason = VolumeBound
		}
		f.addStall(stall)
	}
}

// protector returns a broken webhook that refuses the deletion of an object or of one of its dependents, or nil.
// The last step in the deletion of a Pod is another delete, by its kubelet.
func (f *follower) protector(d *Deletion, dependents []catalog.Object) *Fault {
	for _, dependent := range dependents {
		if fault := f.refuser(dependent.Kind, dependent.GetNamespace(), dependent.GetLabels(), true); fault != nil {
			return fault
		}
	}
	if meta.Is(d.Ref(), "", "Pod") {
		return f.refuser(d.Kind, d.Namespace, d.labels, true)
	}
	return nil
}

// undeletedDependents finds what blocks the owners among some deletions, by the owner's UID. That takes a second list of each
// kind, so it is done only for an owner that is overdue, or if a webhook is broken.
func (f *follower) undeletedDependents(ctx context.Context, all []*Deletion) map[types.UID][]catalog.Object {
	hasBrokenWebhook := f.firstFault(func(fault *Fault) bool { return fault.Webhook != nil }) != nil
	owners, namespaces := sets.New[types.UID](), sets.New[string]()
	for _, d := range all {
		isSuspect := hasBrokenWebhook || f.now.Sub(d.Since) > deletionTimeout
		if isSuspect && f.inForeground[d.UID] != nil {
			owners.Insert(d.UID)
			namespaces.Insert(d.Namespace)
		}
	}
	if owners.Len() == 0 {
		return nil
	}
	listable := &catalog.Catalog{Kinds: maps.Clone(f.kinds.Kinds)}
	for kind := range f.unlisted {
		delete(listable.Kinds, kind)
	}
	found, err := search.Dependents(ctx, f.cluster, listable, namespaces, func(object metav1.Object) bool {
		return owners.HasAny(blockedOwners(object)...)
	})
	if err != nil {
		f.noteGap(bundle.Ref{}, "what blocks the foreground deletions", err)
	}
	byOwner := map[types.UID][]catalog.Object{}
	for _, dependent := range found.Objects {
		for _, owner := range blockedOwners(dependent) {
			byOwner[owner] = append(byOwner[owner], dependent)
		}
	}
	return byOwner
}
