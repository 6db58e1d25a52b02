package trace

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/topology"
)

// Backend is what stands behind the Service of a call.
type Backend struct {
	// Problem is empty if the Service has a ready endpoint, and for a URL or an external name, which are never contacted.
	Problem string
	// Program is the workload that should be the endpoint. It is read only if there is a Problem.
	Program Program

	selector labels.Set
}

type servicePort struct {
	service bundle.Ref
	port    int32
}

// BackendNow reads the backend of a call again, and for an APIService also whether the aggregator uses it.
func (t *Tracer) BackendNow(ctx context.Context, call Call) (Backend, error) {
	backend, err := t.newWorkloads(ctx).backendOf(ctx, call)
	if err != nil || backend.Problem != "" || call.unavailable == "" {
		return backend, err
	}
	live, err := t.get(ctx, t.kinds.Kinds[call.Caller.GroupKind()], call.Caller)
	if live == nil {
		return backend, err
	}
	for _, now := range aggregationCalls(live) {
		backend.Problem = now.unavailable
	}
	return backend, nil
}

func (w *workloads) backendOf(ctx context.Context, call Call) (Backend, error) {
	if call.Service == (bundle.Ref{}) {
		return Backend{}, nil
	}
	return w.backends.get(servicePort{call.Service, call.Port}, func() (Backend, error) { return w.readBackend(ctx, call) })
}

func (w *workloads) readBackend(ctx context.Context, call Call) (Backend, error) {
	service, problem, err := w.readEndpoints(ctx, call)
	if err != nil {
		return Backend{}, err
	}
	if service == nil {
		return Backend{Problem: problem, Program: Program{State: Missing}}, nil
	}
	backend := Backend{Problem: problem, selector: service.Spec.Selector}
	if problem != "" {
		backend.Program, err = w.selectedBy(ctx, service)
		if err != nil {
			w.noteGap(call.Service, "the workloads behind it", err)
		}
	}
	return backend, nil
}

// ProblemNow returns only the Problem of BackendNow. It reads no workloads, and so suits polling.
func (t *Tracer) ProblemNow(ctx context.Context, call Call) (string, error) {
	_, problem, err := t.readEndpoints(ctx, call)
	return problem, err
}

// readEndpoints returns a call's Service, or nil, and why it leads to no endpoint.
func (t *Tracer) readEndpoints(ctx context.Context, call Call) (_ *corev1.Service, problem string, _ error) {
	ref := call.Service
	service, err := kube.Fetch(ctx, func() (*corev1.Service, error) {
		return t.cluster.Core.CoreV1().Services(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return nil, ref.String() + " does not exist", nil
	}
	if err != nil || service.Spec.Type == corev1.ServiceTypeExternalName {
		return service, "", err
	}
	i := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == call.Port })
	if i < 0 {
		return service, fmt.Sprintf("%s has no port %d", ref, call.Port), nil
	}
	ready, err := t.hasReadyEndpoint(ctx, ref, service.Spec.Ports[i].Name)
	if ready || err != nil {
		return service, "", err
	}
	return service, ref.String() + " has no ready endpoint", nil
}

func (t *Tracer) hasReadyEndpoint(ctx context.Context, service bundle.Ref, portName string) (ready bool, _ error) {
	request := func(options metav1.ListOptions) ([]discoveryv1.EndpointSlice, string, error) {
		page, err := t.cluster.Core.DiscoveryV1().EndpointSlices(service.Namespace).List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return page.Items, page.Continue, nil
	}
	isPort := func(port discoveryv1.EndpointPort) bool { return ptr.Deref(port.Name, "") == portName }
	isReady := func(endpoint discoveryv1.Endpoint) bool { return ptr.Deref(endpoint.Conditions.Ready, true) }
	ofService := kube.Selection{Labels: discoveryv1.LabelServiceName + "=" + service.Name}
	err := kube.Pages(ctx, ofService, request, func(page []discoveryv1.EndpointSlice) error {
		for _, slice := range page {
			if slices.ContainsFunc(slice.Ports, isPort) && slices.ContainsFunc(slice.Endpoints, isReady) {
				ready = true
			}
		}
		return nil
	})
	return ready, err
}

// selectedBy returns the program whose Pods a Service selects, or would select if it had any.
func (w *workloads) selectedBy(ctx context.Context, service *corev1.Service) (Program, error) {
	if len(service.Spec.Selector) == 0 {
		return Program{State: Unknown}, nil // Something else writes its endpoints, and may do so again.
	}
	index, err := w.index()
	if err != nil {
		return Program{State: Unknown}, err
	}
	selector := labels.SelectorFromSet(service.Spec.Selector)
	selected := selectedIn(index, service.Namespace, service.Spec.Selector)
	if len(selected) > 0 {
		return w.best(ctx, selected)
	}
	// The Pods may belong to a kind of workload that the index lacks, such as an Argo Rollout.
	others, err := w.listPods(ctx, kube.Selection{Namespace: service.Namespace, Labels: selector.String()}, isActive)
	if err != nil {
		return Program{State: Unknown}, err
	}
	if len(others) == 0 {
		return Program{State: Missing}, nil
	}
	program := Program{Workload: bundle.Ref{Kind: "Pod", Namespace: service.Namespace, Name: others[0].Name}}
	program.State, program.Trouble = stateOf(others, w.now)
	return program, nil
}

// selectedIn returns the long-running workloads of a namespace whose Pods have some labels.
func selectedIn(index *topology.Index, namespace string, podLabels labels.Set) []*topology.Workload {
	selector := podLabels.AsSelectorPreValidated()
	return where(index.Workloads, func(workload *topology.Workload) bool {
		return !workload.Batch && workload.Ref.Namespace == namespace && selector.Matches(labels.Set(workload.Pod.Labels))
	})
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
