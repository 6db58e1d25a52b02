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
	// HasEndpoint is set if the Problem is that of an APIService whose endpoint is ready, and does not serve the API.
	HasEndpoint bool

	selector labels.Set
}

type servicePort struct {
	service bundle.Ref
	port    int32
}

// BackendNow reads the backend of a call again.
func (t *Tracer) BackendNow(ctx context.Context, call Call) (Backend, error) {
	return t.newWorkloads(ctx).backendOf(ctx, call)
}

func (w *workloads) backendOf(ctx context.Context, call Call) (Backend, error) {
	if call.Service == (bundle.Ref{}) {
		return Backend{}, nil
	}
	return w.backends.get(servicePort{call.Service, call.Port}, func() (Backend, error) { return w.readBackend(ctx, call.Service, call.Port) })
}

func (w *workloads) readBackend(ctx context.Context, ref bundle.Ref, port int32) (Backend, error) {
	service, err := kube.Fetch(ctx, func() (*corev1.Service, error) {
		return w.cluster.Core.CoreV1().Services(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return Backend{Problem: ref.String() + " does not exist", Program: Program{State: Missing}}, nil
	}
	if err != nil || service.Spec.Type == corev1.ServiceTypeExternalName {
		return Backend{}, err
	}
	backend := Backend{selector: service.Spec.Selector}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port })
	if i < 0 {
		backend.Problem = fmt.Sprintf("%s has no port %d", ref, port)
	} else {
		ready, err := w.hasReadyEndpoint(ctx, ref, service.Spec.Ports[i].Name)
		if ready || err != nil {
			return backend, err
		}
		backend.Problem = ref.String() + " has no ready endpoint"
	}
	backend.Program, err = w.selectedBy(ctx, service)
	if err != nil {
		w.noteGap(ref, "the workloads behind it", err)
	}
	return backend, nil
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
	selected := where(index.Workloads, func(workload *topology.Workload) bool {
		return !workload.Batch && workload.Ref.Namespace == service.Namespace && selector.Matches(labels.Set(workload.Pod.Labels))
	})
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

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
