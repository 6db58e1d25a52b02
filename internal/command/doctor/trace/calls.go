package trace

import (
	"cmp"
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

const defaultPort = 443

// Call is one admission webhook, conversion webhook or APIService.
type Call struct {
	// Caller is the webhook configuration, the CRD or the APIService.
	Caller bundle.Ref
	// Webhook is set for an admission webhook.
	Webhook *topology.Webhook
	// Serves is the kind that a webhook converts. For an APIService it has only the group.
	Serves schema.GroupKind
	// Service is zero for a webhook that is called by URL.
	Service  bundle.Ref
	Port     int32
	CABundle []byte
	// Optional is set if no request fails with the call: its failurePolicy is Ignore, or nothing needs it.
	Optional bool
	// Certificate is the cert-manager Certificate whose CA is injected, if an annotation names one.
	Certificate bundle.Ref

	// uid and generation are the caller's, as it was judged.
	uid        types.UID
	generation int64
	// caSecret is the Secret from which cert-manager injects the CA, if an annotation names one.
	caSecret    bundle.Ref
	skipsVerify bool
	// unavailable is the aggregator's own reason for not using an APIService.
	unavailable string
}

// IsOf reports whether the call was read from this very object, with this spec.
func (c Call) IsOf(caller metav1.Object) bool {
	return caller.GetUID() == c.uid && caller.GetGeneration() == c.generation
}

// Fault is a call that fails.
type Fault struct {
	Call
	// Backend says why nothing answers. If it has no Problem, then TLS has one.
	Backend Backend
	TLS     TLS
	// SelfSigner is the backend's workload, if its certificate has expired and it may write itself a new one.
	SelfSigner bundle.Ref
	Blocked    Blocked
}

// findFaults judges every call. A certificate is of no interest for as long as nothing answers.
func (t *Tracer) findFaults(ctx context.Context, w *workloads) []*Fault {
	certificates := &certificates{Tracer: t}
	faults, _ := kube.Map(ctx, t.listCalls(ctx), func(call Call) (*Fault, error) { // It fails only if the context has ended.
		backend, err := w.backendOf(ctx, call)
		if err != nil {
			t.noteGap(call.Service, "whether it has a ready endpoint", err)
		}
		fault := &Fault{Call: call, Backend: backend, Blocked: sets.New[bundle.Ref]()}
		if backend.Problem != "" {
			return fault, nil
		}
		fault.TLS = certificates.check(ctx, call, backend)
		if fault.TLS.HasExpired {
			fault.SelfSigner = w.selfSigner(call, backend)
		}
		if fault.TLS.Problem != "" {
			return fault, nil
		}
		if call.unavailable != "" {
			fault.Backend.Problem = call.unavailable
			return fault, nil
		}
		return nil, nil
	})
	return slices.DeleteFunc(faults, func(fault *Fault) bool { return fault == nil })
}

func (t *Tracer) listCalls(ctx context.Context) (calls []Call) {
	list := func(group, plural string, callsOf func(*unstructured.Unstructured) []Call) {
		resource := schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}
		err := t.cluster.Each(ctx, resource, "", func(object *unstructured.Unstructured) error {
			calls = append(calls, callsOf(object)...)
			return nil
		})
		if err != nil {
			t.noteGap(bundle.Ref{}, "the backends of the "+plural, err)
		}
	}
	list(meta.Admission, "mutatingwebhookconfigurations", admissionCalls)
	list(meta.Admission, "validatingwebhookconfigurations", admissionCalls)
	list(meta.Aggregation, "apiservices", aggregationCalls)
	for kind, crd := range t.crds {
		calls = append(calls, conversionCalls(kind, crd)...)
	}
	slices.SortStableFunc(calls, func(a, b Call) int { return a.Caller.Compare(b.Caller) })
	return calls
}

func newCall(caller bundle.Ref, object metav1.Object) Call {
	annotations := object.GetAnnotations()
	return Call{
		Caller:      caller,
		uid:         object.GetUID(),
		generation:  object.GetGeneration(),
		Certificate: namedRef("cert-manager.io", "Certificate", annotations["cert-manager.io/inject-ca-from"]),
		caSecret:    namedRef("", "Secret", annotations["cert-manager.io/inject-ca-from-secret"]),
	}
}

func (c *Call) setService(namespace, name string, port *int32) {
	c.Service, c.Port = bundle.Ref{Kind: "Service", Namespace: namespace, Name: name}, ptr.Deref(port, defaultPort)
}

func admissionCalls(object *unstructured.Unstructured) (calls []Call) {
	// A mutating one has the same fields, as far as they are read here.
	var configuration admissionv1.ValidatingWebhookConfiguration
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &configuration) // The server has validated it.
	for i, webhook := range topology.WebhooksOf(object) {
		spec, call := configuration.Webhooks[i], newCall(webhook.Configuration, object)
		call.Webhook, call.CABundle, call.Optional = webhook, webhook.CABundle, webhook.FailsOpen || len(spec.Rules) == 0
		if service := spec.ClientConfig.Service; service != nil {
			call.setService(service.Namespace, service.Name, service.Port)
		}
		calls = append(calls, call)
	}
	return calls
}

func conversionCalls(kind schema.GroupKind, crd *meta.CRD) []Call {
	config := meta.ConversionWebhook(crd)
	if config == nil {
		return nil
	}
	call := newCall(meta.CRDRef(crd.Name), crd)
	call.Serves, call.CABundle, call.Optional = kind, config.CABundle, len(crd.Spec.Versions) == 1
	if service := config.Service; service != nil {
		call.setService(service.Namespace, service.Name, service.Port)
	}
	return []Call{call}
}

// apiService has the fields of an APIService that are read here. Its own type would link the aggregator.
type apiService struct {
	Spec struct {
		Group                 string                        `json:"group"`
		Service               *admissionv1.ServiceReference `json:"service"`
		CABundle              []byte                        `json:"caBundle"`
		InsecureSkipTLSVerify bool                          `json:"insecureSkipTLSVerify"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func aggregationCalls(object *unstructured.Unstructured) []Call {
	var api apiService
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &api) // The server has validated it.
	service := api.Spec.Service
	if service == nil {
		return nil // The API server serves this group itself.
	}
	call := newCall(bundle.Object{Unstructured: object}.Ref(), object)
	call.Serves.Group, call.CABundle, call.skipsVerify = api.Spec.Group, api.Spec.CABundle, api.Spec.InsecureSkipTLSVerify
	call.setService(service.Namespace, service.Name, service.Port)
	for _, condition := range api.Status.Conditions {
		if condition.Type == "Available" && condition.Status == metav1.ConditionFalse {
			call.unavailable = "it is not available: " + cmp.Or(condition.Message, condition.Reason)
		}
	}
	return []Call{call}
}
