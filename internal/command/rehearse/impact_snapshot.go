package rehearse

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/wire"
	"dunnage.dev/dunnage/plan"
)

// listed is one object of the sandbox.
type listed struct {
	metav1.Object
	// content is read only for workloads, custom resources and Secrets.
	content *unstructured.Unstructured
	// rejection is why a custom resource cannot be updated as it is.
	rejection string
	// watched is set for a custom resource whose changes some running Pod is told of.
	watched bool
}

// snapshot is the sandbox at a moment when its operator has settled.
type snapshot struct {
	objects map[bundle.Ref]listed
	byUID   map[types.UID]bundle.Ref
	// unread are the kinds that could not be listed, such as one whose conversion fails.
	unread map[schema.GroupKind]error
	crds   map[schema.GroupKind]*meta.CRD
	leases leases
}

func newSnapshot(objects map[bundle.Ref]listed) *snapshot {
	s := &snapshot{objects: objects, byUID: map[types.UID]bundle.Ref{}, crds: map[schema.GroupKind]*meta.CRD{}}
	for ref, object := range objects {
		s.byUID[object.GetUID()] = ref
	}
	return s
}

func (s *snapshot) refs() []bundle.Ref {
	return slices.SortedFunc(maps.Keys(s.objects), bundle.Ref.Compare)
}

func (s *snapshot) contents() (all []*unstructured.Unstructured) {
	for _, object := range s.objects {
		all = append(all, object.content)
	}
	return all
}

// markWatched leaves out the watches of Pods that have ended, such as the old operator's or a hook's.
func (s *snapshot) markWatched(watches []wire.Watch) {
	running := map[schema.GroupResource][]wire.Watch{}
	for _, watch := range watches {
		ref, exists := s.byUID[watch.Pod]
		if !exists {
			continue
		}
		pod, ok := asPod(s.objects[ref].content)
		if ok && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning {
			resource := schema.GroupResource{Group: watch.Group, Resource: watch.Resource}
			running[resource] = append(running[resource], watch)
		}
	}
	for ref, object := range s.objects {
		if crd := s.crds[ref.GroupKind()]; crd != nil {
			ofKind := running[schema.GroupResource{Group: ref.Group, Resource: crd.Spec.Names.Plural}]
			object.watched = slices.ContainsFunc(ofKind, func(watch wire.Watch) bool { return watch.Selects(object) })
			s.objects[ref] = object
		}
	}
}

// listing gathers the objects of several kinds at once.
type listing struct {
	mu      sync.Mutex
	objects map[bundle.Ref]listed
	unread  map[schema.GroupKind]error
}

// listKinds calls list for each kind but bookkeeping. It leaves out Dunnage's own record.
func (r *rehearsal) listKinds(ctx context.Context, list func(catalog.Kind) ([]listed, error)) (*listing, error) {
	kinds, err := r.cluster.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	l := &listing{objects: map[bundle.Ref]listed{}, unread: map[schema.GroupKind]error{}}
	_, err = kube.Map(ctx, slices.DeleteFunc(kinds.Stored(), isBookkeeping), func(kind catalog.Kind) (struct{}, error) {
		objects, err := list(kind)
		l.mu.Lock()
		defer l.mu.Unlock()
		if apierrors.IsNotFound(err) {
			return struct{}{}, nil // Discovery still listed a kind whose CRD has just gone.
		}
		if err != nil {
			l.unread[kind.GroupKind] = err
			return struct{}{}, nil
		}
		for _, object := range objects {
			if object.GetLabels()[meta.StoreLabel] == "" {
				l.objects[bundle.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}] = object
			}
		}
		return struct{}{}, nil
	})
	return l, err
}

func (r *rehearsal) listMetadata(ctx context.Context) (map[bundle.Ref]listed, error) {
	l, err := r.listKinds(ctx, func(kind catalog.Kind) ([]listed, error) { return r.metadataOf(ctx, kind) })
	if err != nil {
		return nil, err
	}
	return l.objects, nil
}

func (r *rehearsal) metadataOf(ctx context.Context, kind catalog.Kind) (all []listed, err error) {
	err = r.cluster.ListMetadata(ctx, kube.Selection{Resource: kind.Resource()}, func(o *metav1.PartialObjectMetadata) error {
		o.ManagedFields = nil
		all = append(all, listed{Object: o})
		return nil
	})
	return all, err
}

func (r *rehearsal) contentsOf(ctx context.Context, resource schema.GroupVersionResource) (all []listed, err error) {
	err = r.cluster.Each(ctx, resource, "", func(o *unstructured.Unstructured) error {
		o.SetManagedFields(nil)
		all = append(all, listed{Object: o, content: o})
		return nil
	})
	return all, err
}

// takeSnapshot reads the sandbox. The findings name the kinds that it could not read.
func (r *rehearsal) takeSnapshot(ctx context.Context) (*snapshot, plan.Findings, error) {
	var mu sync.Mutex
	crds := map[schema.GroupKind]*meta.CRD{}
	l, err := r.listKinds(ctx, func(kind catalog.Kind) ([]listed, error) {
		ref := bundle.Ref{Group: kind.Group, Kind: kind.Kind}
		if meta.IsWorkload(ref) || meta.IsSecret(ref) {
			return r.contentsOf(ctx, kind.Resource())
		}
		if !meta.IsCustomResource(ref) {
			return r.metadataOf(ctx, kind)
		}
		crd, err := r.cluster.CRD(ctx, kind.CRDName())
		if err != nil {
			return nil, err
		}
		mu.Lock()
		crds[kind.GroupKind] = crd
		mu.Unlock()
		return r.customResourcesOf(ctx, kind, crd)
	})
	if err != nil {
		return nil, nil, err
	}
	s := newSnapshot(l.objects)
	s.unread, s.crds = l.unread, crds
	watches, err := r.sandbox.Watches(ctx)
	if err != nil {
		return nil, nil, err
	}
	s.markWatched(watches)
	current, err := r.readLeases(ctx)
	s.leases = current.held(time.Now())
	var gaps plan.Findings
	byName := func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) }
	for _, kind := range slices.SortedFunc(maps.Keys(s.unread), byName) {
		gaps = append(gaps, impactUnchecked(bundle.Ref{}, "the objects of "+kind.String()+" cannot be listed: "+s.unread[kind].Error(), ""))
	}
	return s, gaps, err
}

// customResourcesOf reads through the storage version, which needs the fewest conversions, and tries an update of each object.
func (r *rehearsal) customResourcesOf(ctx context.Context, kind catalog.Kind, crd *meta.CRD) ([]listed, error) {
	resource := kind.Resource()
	if storage := meta.StorageVersion(crd); kind.Serves(storage) {
		resource = kind.At(storage)
	}
	all, err := r.contentsOf(ctx, resource)
	if err != nil {
		return nil, err
	}
	return kube.Map(ctx, all, func(object listed) (listed, error) {
		// An empty patch changes nothing, and still passes through every webhook and policy.
		options := metav1.PatchOptions{FieldManager: otherUserManager, DryRun: []string{metav1.DryRunAll}}
		err := kube.Retry(ctx, func() error {
			client := r.cluster.Dynamic.Resource(resource).Namespace(object.GetNamespace())
			_, err := client.Patch(ctx, object.GetName(), types.MergePatchType, []byte("{}"), options)
			return err
		})
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			object.rejection = err.Error()
		}
		return object, nil
	})
}
