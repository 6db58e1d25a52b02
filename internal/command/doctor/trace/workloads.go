package trace

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/pods"
	"dunnage.dev/dunnage/internal/object/topology"
)

const (
	// startPatience is how long a Pod that shows no trouble may take to become ready.
	startPatience = 2 * time.Minute
	// maxBarePods bounds the Pods that are read one by one, in case one of them is a controller.
	maxBarePods = 100
)

// State is what has become of the program behind a Service or a finalizer. The states go from the best to the worst.
type State int

// The states of a program.
const (
	Running State = iota
	Starting
	// Failing means that it should run, and has no ready Pod.
	Failing
	ScaledToZero
	// Forbidden means that it runs, and RBAC does not let it remove its finalizer.
	Forbidden
	Missing
	// Unknown means that the workloads could not be read.
	Unknown
)

// Program is the workload that should answer a call or remove a finalizer.
type Program struct {
	State State
	// Workload and Account are zero if it is Missing or Unknown.
	Workload, Account bundle.Ref
	// Trouble says why it is Failing.
	Trouble string
}

// IsAlive reports whether the program runs, or is about to.
func (p Program) IsAlive() bool { return p.State == Running || p.State == Starting }

// workloads reads the cluster's workloads when they are first needed.
type workloads struct {
	*Tracer
	index    func() (*topology.Index, error)
	programs answers[bundle.Ref, Program]
	backends answers[servicePort, Backend]
	// outside has the one answer of the index's OutsideControllers.
	outside answers[struct{}, func(schema.GroupResource) bool]
}

func (t *Tracer) newWorkloads(ctx context.Context) *workloads {
	return &workloads{Tracer: t, index: sync.OnceValues(func() (*topology.Index, error) { return t.readIndex(ctx) })}
}

// Workloads returns the cluster's workloads with their RBAC, as they were at the first call. Call it after the last See.
func (t *Tracer) Workloads(ctx context.Context) (*topology.Index, error) {
	return t.examined.get(struct{}{}, func() (*topology.Index, error) { return t.readIndex(ctx) })
}

// readIndex leaves out the workloads that are being deleted, or whose namespace is, since nothing can start those again.
// One that still has a ready Pod is therefore Missing a little early.
func (t *Tracer) readIndex(ctx context.Context) (*topology.Index, error) {
	apps, rbac := appsv1.SchemeGroupVersion.WithResource, rbacv1.SchemeGroupVersion.WithResource
	resources := []schema.GroupVersionResource{
		apps("deployments"), apps("statefulsets"), apps("daemonsets"),
		rbac("roles"), rbac("rolebindings"), rbac("clusterroles"), rbac("clusterrolebindings"),
	}
	listed, err := kube.Map(ctx, resources, func(resource schema.GroupVersionResource) (kept []*unstructured.Unstructured, _ error) {
		err := t.cluster.Each(ctx, resource, metav1.NamespaceAll, func(object *unstructured.Unstructured) error {
			kept = append(kept, trimmed(object))
			return nil
		})
		return kept, err
	})
	if err != nil {
		return nil, err
	}
	bare, err := kube.Map(ctx, t.barePods, func(pod bundle.Ref) (*unstructured.Unstructured, error) {
		return t.cluster.Get(ctx, meta.Core("pods"), pod.Namespace, pod.Name)
	})
	if err != nil {
		return nil, err
	}
	return topology.New(slices.DeleteFunc(append(slices.Concat(listed...), bare...), t.isLeaving)), nil
}

// trimmed returns a listed object without its bulk, and with no pointer into its page.
func trimmed(listed *unstructured.Unstructured) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: listed.Object}
	object.SetManagedFields(nil)
	object.SetAnnotations(nil)
	delete(object.Object, "status")
	return object
}

func (t *Tracer) isLeaving(object *unstructured.Unstructured) bool {
	return object == nil || object.GetDeletionTimestamp() != nil || t.deletions[meta.NamespaceRef(object.GetNamespace())] != nil
}

func isBarePod(ref bundle.Ref, object metav1.Object) bool {
	if !meta.Is(ref, "", "Pod") {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(object)
	return owner == nil || owner.Kind == "ReplicationController"
}

// best returns the program that is in the best state, of some workloads that could each do the job.
func (w *workloads) best(ctx context.Context, candidates []*topology.Workload) (Program, error) {
	best := Program{State: Missing}
	for _, candidate := range candidates {
		program, err := w.programs.get(candidate.Ref, func() (Program, error) { return w.readProgram(ctx, candidate) })
		if err != nil {
			return Program{State: Unknown}, err
		}
		if program.State < best.State {
			best = program
		}
	}
	return best, nil
}

func (t *Tracer) readProgram(ctx context.Context, workload *topology.Workload) (Program, error) {
	program := Program{State: ScaledToZero, Workload: workload.Ref, Account: workload.Account()}
	if workload.ScaledToZero {
		return program, nil
	}
	selection := kube.Selection{Namespace: workload.Ref.Namespace, Labels: labels.Set(workload.Pod.Labels).String()}
	if workload.Ref.Kind == "Pod" {
		selection.Fields = "metadata.name=" + workload.Ref.Name
	}
	all, err := t.listPods(ctx, selection, isActive)
	if err != nil {
		return Program{}, err
	}
	program.State, program.Trouble = stateOf(all, t.now)
	return program, nil
}

// stateOf judges a workload that should run by its active Pods.
func stateOf(all []corev1.Pod, now time.Time) (_ State, trouble string) {
	isReady := func(pod corev1.Pod) bool { return !pods.IsUnready(pod) }
	isNew := func(pod corev1.Pod) bool { return now.Sub(pod.CreationTimestamp.Time) < startPatience }
	trouble = pods.NewestTrouble(all).AppendTo("")
	switch {
	case len(all) == 0:
		return Failing, "it has no Pod"
	case slices.ContainsFunc(all, isReady):
		return Running, ""
	case trouble != "":
		return Failing, trouble
	case slices.ContainsFunc(all, isNew):
		return Starting, ""
	}
	return Failing, fmt.Sprintf("Pod %s is not ready", all[0].Name)
}

func isActive(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded
}

func (t *Tracer) listPods(ctx context.Context, selection kube.Selection, keep func(corev1.Pod) bool) (kept []corev1.Pod, _ error) {
	selection.Resource = meta.Core("pods")
	err := t.cluster.List(ctx, selection, func(object *unstructured.Unstructured) error {
		if pod := pods.Parse(object); keep(pod) {
			kept = append(kept, pod)
		}
		return nil
	})
	return kept, err
}
