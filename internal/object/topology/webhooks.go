package topology

import (
	"maps"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Webhook is one admission webhook.
type Webhook struct {
	Configuration bundle.Ref
	Name          string
	// Service is zero for a webhook that is called by URL.
	Service  bundle.Ref
	CABundle []byte
	Mutating bool
	// FailsOpen is set for failurePolicy Ignore, with which a failed call lets the request through.
	FailsOpen bool
	// Conditional is set when CEL conditions may exempt a request that Intercepts reports.
	Conditional bool
	Matcher
}

// Matcher picks the requests that a webhook or an admission policy sees.
type Matcher struct {
	rules               []admissionv1.RuleWithOperations
	namespaces, objects labels.Selector
}

// WebhooksOf returns the webhooks that an object registers, if any.
func WebhooksOf(object *unstructured.Unstructured) []*Webhook {
	ref := bundle.Object{Unstructured: object}.Ref()
	if !meta.IsWebhookConfiguration(ref) {
		return nil
	}
	var webhooks []*Webhook
	// A mutating configuration has the same fields, as far as they are read here.
	for _, h := range decode[admissionv1.ValidatingWebhookConfiguration](object.Object).Webhooks {
		w := &Webhook{
			Configuration: ref, Name: h.Name, CABundle: h.ClientConfig.CABundle,
			Mutating:    ref.Kind == "MutatingWebhookConfiguration",
			FailsOpen:   h.FailurePolicy != nil && *h.FailurePolicy == admissionv1.Ignore,
			Conditional: len(h.MatchConditions) > 0,
			Matcher:     Matcher{rules: h.Rules, namespaces: selector(h.NamespaceSelector), objects: selector(h.ObjectSelector)},
		}
		if s := h.ClientConfig.Service; s != nil {
			w.Service = bundle.Ref{Kind: "Service", Namespace: s.Namespace, Name: s.Name}
		}
		if h.MatchPolicy == nil || *h.MatchPolicy == admissionv1.Equivalent {
			for i := range w.rules {
				w.rules[i].APIVersions = []string{"*"}
			}
		}
		webhooks = append(webhooks, w)
	}
	return webhooks
}

func selector(s *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(s)
	if s == nil || err != nil {
		return labels.Everything()
	}
	return parsed
}

// Request is a write that a webhook might intercept.
type Request struct {
	Resource  schema.GroupVersionResource
	Namespace string
	// A request that neither creates nor deletes is an update.
	Creates, Deletes bool
	Labels           labels.Set
	// NamespaceLabels is nil for a cluster-scoped object, and where they are unknown.
	NamespaceLabels labels.Set
}

// Equal reports whether two requests look the same to every webhook.
func (r Request) Equal(other Request) bool {
	sameLabels := maps.Equal(r.Labels, other.Labels) && maps.Equal(r.NamespaceLabels, other.NamespaceLabels)
	sameOperation := r.Creates == other.Creates && r.Deletes == other.Deletes
	sameNamespace := r.Namespace == other.Namespace && (r.NamespaceLabels == nil) == (other.NamespaceLabels == nil)
	return r.Resource == other.Resource && sameOperation && sameNamespace && sameLabels
}

// Intercepts reports whether the server would call the webhook, or evaluate the policy, for a request.
func (m *Matcher) Intercepts(r Request) bool { return m.hasRule(r) && m.selects(r) }

func (m *Matcher) selects(r Request) bool {
	selectsNamespace := r.NamespaceLabels == nil || m.namespaces.Matches(r.NamespaceLabels)
	return selectsNamespace && m.objects.Matches(r.Labels)
}

func (m *Matcher) hasRule(r Request) bool { return slices.ContainsFunc(m.rules, r.ruleTest()) }

// ruleTest returns a function that reports whether a rule covers the request.
func (r Request) ruleTest() func(admissionv1.RuleWithOperations) bool {
	operation := admission.Update
	switch {
	case r.Deletes:
		operation = admission.Delete
	case r.Creates:
		operation = admission.Create
	}
	attributes := admission.NewAttributesRecord(
		nil, nil, schema.GroupVersionKind{}, r.Namespace, "", r.Resource, "", operation, nil, false, nil)
	return func(rule admissionv1.RuleWithOperations) bool {
		if r.Resource.Group == meta.Admission {
			return false // The server calls no webhook for webhook configurations, so that a broken webhook can be removed.
		}
		if r.Resource.Resource == "" { // A kind that is not registered yet may have any plural.
			rule.Resources = []string{"*"}
		}
		return (&rules.Matcher{Rule: rule, Attr: attributes}).Matches()
	}
}

// Chain finds the webhooks for many requests, and matches their rules once for each resource. It is safe for concurrent use.
type Chain struct {
	Webhooks []*Webhook
	byRules  memo[ruleInput, []*Webhook]

	// byPlural has the rules by the resource that they name, which may be "*". It is filled at the first request.
	byPlural map[string][]chainRule
	indexed  sync.Once
}

// chainRule is one resource of one rule of the webhook at a place in the chain.
type chainRule struct {
	webhook  int
	rule     *admissionv1.RuleWithOperations
	resource string
}

// ruleInput is all that a rule sees of a request.
type ruleInput struct {
	resource                     schema.GroupVersionResource
	namespaced, creates, deletes bool
}

// Intercepting returns the webhooks that the server would call for a request.
func (c *Chain) Intercepting(r Request) []*Webhook {
	matching := c.byRules.get(ruleInput{r.Resource, r.Namespace != "", r.Creates, r.Deletes}, func() []*Webhook {
		return c.withRuleFor(r)
	})
	return filter(matching, func(w *Webhook) bool { return w.selects(r) })
}

// withRuleFor tries only the rules that name the request's resource, or all resources.
func (c *Chain) withRuleFor(r Request) (webhooks []*Webhook) {
	if r.Resource.Resource == "" {
		return filter(c.Webhooks, func(w *Webhook) bool { return w.hasRule(r) })
	}
	c.indexed.Do(c.index)
	var places []int
	matches := r.ruleTest()
	for _, candidate := range slices.Concat(c.byPlural[r.Resource.Resource], c.byPlural["*"]) {
		rule := *candidate.rule
		rule.Resources = []string{candidate.resource}
		if matches(rule) {
			places = append(places, candidate.webhook)
		}
	}
	slices.Sort(places)
	for _, place := range slices.Compact(places) {
		webhooks = append(webhooks, c.Webhooks[place])
	}
	return webhooks
}

func (c *Chain) index() {
	c.byPlural = map[string][]chainRule{}
	for place, webhook := range c.Webhooks {
		for i, rule := range webhook.rules {
			for _, resource := range rule.Resources {
				plural, _, _ := strings.Cut(resource, "/")
				c.byPlural[plural] = append(c.byPlural[plural], chainRule{place, &webhook.rules[i], resource})
			}
		}
	}
}

// ServiceOf returns the Service behind an APIService, if it has one.
func ServiceOf(apiService *unstructured.Unstructured) (bundle.Ref, bool) {
	namespace, _, _ := unstructured.NestedString(apiService.Object, "spec", "service", "namespace")
	name, _, _ := unstructured.NestedString(apiService.Object, "spec", "service", "name")
	return bundle.Ref{Kind: "Service", Namespace: namespace, Name: name}, name != ""
}

// Injectors returns the workloads that may write the CA into a webhook's configuration, as cert-manager's cainjector does.
func (index *Index) Injectors(webhook *Webhook) []*Workload {
	resource := schema.GroupResource{Group: meta.Admission, Resource: "validatingwebhookconfigurations"}
	if webhook.Mutating {
		resource.Resource = "mutatingwebhookconfigurations"
	}
	return index.Controllers(resource, "")
}

// ServicesCalledBy returns the Services that a webhook configuration, an APIService or a CRD's conversion has the API server call.
func ServicesCalledBy(caller *unstructured.Unstructured) (services []bundle.Ref) {
	ref := bundle.Object{Unstructured: caller}.Ref()
	if service, ok := ServiceOf(caller); ok && meta.IsAPIService(ref) {
		services = append(services, service)
	}
	conversion, _, _ := unstructured.NestedMap(caller.Object, "spec", "conversion", "webhook", "clientConfig", "service")
	if conversion != nil && meta.IsCRD(ref) {
		service := decode[admissionv1.ServiceReference](conversion)
		services = append(services, bundle.Ref{Kind: "Service", Namespace: service.Namespace, Name: service.Name})
	}
	for _, webhook := range WebhooksOf(caller) {
		if !slices.Contains(services, webhook.Service) {
			services = append(services, webhook.Service)
		}
	}
	return services
}
