// Package trace finds the webhooks and APIServices that the API server cannot call, and follows each deletion that does not
// finish to its root cause. It only gets and lists. Package doctor words the result, and makes the repairs.
//
// A deletion that waits for another, as a namespace does for its contents, is never a root cause. It is listed as Blocked
// by whatever stops that other deletion.
package trace

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

// Result has the root causes.
type Result struct {
	Faults       []*Fault
	Waits        []*Wait
	VolumesInUse []*VolumeInUse
	Stalls       []*Stall
	Remnants     []Remnant
	Gaps         []Gap
}

// Blocked is the set of deletions that wait for a root cause.
type Blocked = sets.Set[bundle.Ref]

// Gap is something that could not be read.
type Gap struct {
	Ref bundle.Ref
	// What ends the sentence "could not check ...".
	What string
	Err  error
}

// Tracer traces one cluster. Show it every object with See, and then call Run.
type Tracer struct {
	cluster *kube.Cluster
	now     time.Time
	kinds   *catalog.Catalog
	crds    map[schema.GroupKind]*meta.CRD

	deletions       map[bundle.Ref]*Deletion
	namespaceLabels map[string]labels.Set
	// contents has what each namespace and each CRD contains.
	contents map[bundle.Ref]*contents
	// barePods are the Pods that no Deployment, StatefulSet, DaemonSet or Job runs.
	barePods []bundle.Ref
	// examined has the one answer of Workloads.
	examined answers[struct{}, *topology.Index]

	mu   sync.Mutex
	gaps []Gap
}

// contents counts the objects in a namespace or of a CRD, and names one.
type contents struct {
	count, terminating int
	kind               catalog.Kind
	example            bundle.Ref
}

// New returns a Tracer, and makes no request. The CRDs need no schemas.
func New(cluster *kube.Cluster, now time.Time, kinds *catalog.Catalog, crds map[schema.GroupKind]*meta.CRD) *Tracer {
	return &Tracer{
		cluster: cluster, now: now, kinds: kinds, crds: crds,
		deletions: map[bundle.Ref]*Deletion{}, namespaceLabels: map[string]labels.Set{}, contents: map[bundle.Ref]*contents{},
	}
}

// See notes an object. Of one that is not being deleted it keeps next to nothing. It is not safe for concurrent use.
func (t *Tracer) See(kind catalog.Kind, object *metav1.PartialObjectMetadata) {
	ref := catalog.Object{Object: object, Kind: kind}.Ref()
	terminating := object.DeletionTimestamp != nil
	if terminating {
		t.deletions[ref] = deletionOf(kind, object)
	}
	if meta.IsNamespace(ref) {
		t.namespaceLabels[ref.Name] = object.Labels
	}
	if isBarePod(ref, object) && len(t.barePods) < maxBarePods {
		t.barePods = append(t.barePods, ref)
	}
	for _, container := range t.containersOf(ref) {
		inside := t.contents[container]
		if inside == nil {
			inside = &contents{kind: kind, example: ref}
			t.contents[container] = inside
		}
		inside.count++
		if terminating {
			inside.terminating++
		}
	}
}

// containersOf returns an object's CRD and its namespace, as far as it has them.
func (t *Tracer) containersOf(ref bundle.Ref) (containers []bundle.Ref) {
	if crd, ok := t.crds[ref.GroupKind()]; ok {
		containers = append(containers, meta.CRDRef(crd.Name))
	}
	if ref.Namespace != "" {
		containers = append(containers, meta.NamespaceRef(ref.Namespace))
	}
	return containers
}

// Run finds the root causes. unlisted has the error of each kind whose objects were not all shown to See.
func (t *Tracer) Run(ctx context.Context, unlisted map[schema.GroupKind]error) Result {
	workloads := &workloads{Tracer: t, index: func() (*topology.Index, error) { return t.Workloads(ctx) }}
	faults := t.findFaults(ctx, workloads)
	result := t.followDeletions(ctx, workloads, faults, unlisted)
	if unlisted[meta.NamespaceRef("").GroupKind()] == nil {
		result.Remnants = t.findRemnants(ctx)
	}
	result.Faults, result.Gaps = faults, t.gaps
	return result
}

// TerminatingNamespaces returns the names of the namespaces that are being deleted, in order.
func (t *Tracer) TerminatingNamespaces() []string {
	names := sets.New[string]()
	for ref := range t.deletions {
		if meta.IsNamespace(ref) {
			names.Insert(ref.Name)
		}
	}
	return sets.List(names)
}

func (t *Tracer) noteGap(ref bundle.Ref, what string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, known := range t.gaps {
		if known.Ref == ref && known.What == what {
			return
		}
	}
	t.gaps = append(t.gaps, Gap{Ref: ref, What: what, Err: err})
}

// answers remembers what was read for each key, so that many CRDs with one conversion webhook cost no more than one.
type answers[K comparable, V any] struct{ known sync.Map }

func (a *answers[K, V]) get(key K, read func() (V, error)) (V, error) {
	once, _ := a.known.LoadOrStore(key, sync.OnceValues(read))
	return once.(func() (V, error))()
}
