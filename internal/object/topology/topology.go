// Package topology answers questions about how a set of objects fits together:
// what a workload needs, what it may do, and which workloads a Service selects. It
// has no I/O.
package topology

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Index is a set of objects, each with its namespace filled in.
type Index struct {
	Workloads []*Workload
	Webhooks  []*Webhook

	objects  map[bundle.Ref]*unstructured.Unstructured
	refs     []bundle.Ref
	mentions map[mention][]bundle.Ref
	byLabel  map[podLabel][]*Workload
	// grantees has the accounts by each resource that their roles name, which may be "*".
	grantees map[string]sets.Set[*account]

	writers, controllers memo[controlled, []*Workload]
	backends             memo[bundle.Ref, []*Workload]
	registrars           func() []*Workload
}

type podLabel struct{ namespace, key, value string }

// memo remembers answers. It is safe for concurrent use.
type memo[K comparable, V any] struct{ known sync.Map }

func (m *memo[K, V]) get(key K, find func() V) V {
	answer, ok := m.known.Load(key)
	if !ok {
		answer, _ = m.known.LoadOrStore(key, find())
	}
	return answer.(V)
}

// New indexes objects. One that is malformed counts as having no relations:
// saying what is wrong with it is the server's job.
func New(objects []*unstructured.Unstructured) *Index {
	index := &Index{objects: map[bundle.Ref]*unstructured.Unstructured{}, byLabel: map[podLabel][]*Workload{}}
	for _, object := range objects {
		ref := bundle.Object{Unstructured: object}.Ref()
		index.objects[ref], index.refs = object, append(index.refs, ref)
		if w := WorkloadOf(object); w != nil {
			index.Workloads = append(index.Workloads, w)
			for key, value := range w.Pod.Labels {
				label := podLabel{ref.Namespace, key, value}
				index.byLabel[label] = append(index.byLabel[label], w)
			}
		}
		index.Webhooks = append(index.Webhooks, WebhooksOf(object)...)
	}
	index.resolveGrants()
	index.registrars = sync.OnceValue(func() []*Workload { return filter(index.Workloads, (*Workload).Registers) })
	return index
}

// Has reports whether an object is in the index.
func (index *Index) Has(ref bundle.Ref) bool { return index.objects[ref] != nil }

// Backends returns the long-running workloads whose Pods a Service selects.
func (index *Index) Backends(service bundle.Ref) []*Workload {
	if !index.Has(service) {
		return nil
	}
	return index.backends.get(service, func() []*Workload { return index.selected(service) })
}

func (index *Index) selected(service bundle.Ref) []*Workload {
	selector, _, _ := unstructured.NestedStringMap(index.objects[service].Object, "spec", "selector")
	if len(selector) == 0 {
		return nil
	}
	// Only the workloads that have the selector's rarest label need to be matched.
	candidates := index.Workloads
	for key, value := range selector {
		labelled := index.byLabel[podLabel{service.Namespace, key, value}]
		if len(labelled) <= len(candidates) {
			candidates = labelled
		}
	}
	all := labels.SelectorFromSet(selector)
	return filter(candidates, func(w *Workload) bool { return !w.Batch && all.Matches(labels.Set(w.Pod.Labels)) })
}

// Workload is an object that runs Pods.
type Workload struct {
	Ref bundle.Ref
	Pod corev1.PodTemplateSpec
	// ScaledToZero is set when spec.replicas is 0.
	ScaledToZero bool
	// Batch is set when its Pods run to completion.
	Batch bool

	grants []grant
}

// AllScaledToZero reports whether there are workloads, and none has replicas.
func AllScaledToZero(workloads []*Workload) bool {
	return len(workloads) > 0 && !slices.ContainsFunc(workloads, func(w *Workload) bool { return !w.ScaledToZero })
}

// WorkloadOf returns an object as a workload, or nil if it runs no Pods.
func WorkloadOf(object *unstructured.Unstructured) *Workload {
	w := &Workload{Ref: bundle.Object{Unstructured: object}.Ref()}
	if !meta.IsWorkload(w.Ref) {
		return nil
	}
	path := []string{"spec", "template"}
	switch w.Ref.Kind {
	case "Pod":
		path = nil
	case "CronJob":
		path = []string{"spec", "jobTemplate", "spec", "template"}
	}
	template, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	content, _ := template.(map[string]any)
	w.Pod = decode[corev1.PodTemplateSpec](content)
	replicas, set, _ := unstructured.NestedInt64(object.Object, "spec", "replicas")
	w.ScaledToZero = set && replicas == 0
	alwaysRestarts := w.Pod.Spec.RestartPolicy == "" || w.Pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
	w.Batch = w.Ref.Group == "batch" || !alwaysRestarts
	return w
}

// Containers returns the init containers and the others.
func (w *Workload) Containers() []corev1.Container {
	return slices.Concat(w.Pod.Spec.InitContainers, w.Pod.Spec.Containers)
}

func decode[T any](content map[string]any) T {
	var typed T
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &typed) // A malformed object counts as having no relations.
	return typed
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
