package topology

import (
	"cmp"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// IsPolicy reports whether an object is a validating or a mutating admission policy.
func IsPolicy(ref bundle.Ref) bool {
	return meta.Is(ref, meta.Admission, "ValidatingAdmissionPolicy", "MutatingAdmissionPolicy")
}

// IsPolicyBinding reports whether an object binds a validating or a mutating admission policy.
func IsPolicyBinding(ref bundle.Ref) bool {
	return meta.Is(ref, meta.Admission, "ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicyBinding")
}

// IsLimit reports whether an object is a ResourceQuota or a LimitRange, by which Kubernetes' own admission refuses objects.
func IsLimit(ref bundle.Ref) bool { return meta.Is(ref, "", "ResourceQuota", "LimitRange") }

// LimitedRequests matches the requests that a quota or a limit range may refuse, in whichever namespace it is.
func LimitedRequests() Matcher {
	matcher := matcherOf(nil)
	matcher.rules[0].Operations = []admissionv1.OperationType{admissionv1.Create}
	// A limit range checks a PVC's size at every update too, and a quota counts a PVC that grows.
	matcher.rules = append(matcher.rules, admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Update},
		Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"*"}, Resources: []string{"persistentvolumeclaims"}},
	})
	return matcher
}

// Policy is an admission policy. Its Matcher may report a request that the policy's exclusions or conditions exempt.
type Policy struct {
	Ref bundle.Ref
	Matcher
	// paramKind is nil if the policy takes no parameters, or if that is not known.
	paramKind *schema.GroupKind
}

// Mutating reports whether the policy changes objects.
func (p Policy) Mutating() bool { return p.Ref.Kind == "MutatingAdmissionPolicy" }

// PolicyOf reads an admission policy. A mutating one has the same fields, as far as they are read here. So has its binding.
func PolicyOf(object *unstructured.Unstructured) Policy {
	spec := decode[admissionv1.ValidatingAdmissionPolicy](object.Object).Spec
	policy := Policy{Ref: bundle.Object{Unstructured: object}.Ref(), Matcher: matcherOf(spec.MatchConstraints)}
	if spec.ParamKind != nil {
		policy.paramKind = new(schema.FromAPIVersionAndKind(spec.ParamKind.APIVersion, spec.ParamKind.Kind).GroupKind())
	}
	return policy
}

// Binding puts an admission policy in force.
type Binding struct {
	Policy   Policy
	paramRef *admissionv1.ParamRef
}

// BindingOf reads a binding. find returns a policy, or nil if that is not known: the binding's own rules then have to do.
func BindingOf(object *unstructured.Unstructured, find func(bundle.Ref) *unstructured.Unstructured) Binding {
	spec := decode[admissionv1.ValidatingAdmissionPolicyBinding](object.Object).Spec
	ref := bundle.Ref{Group: meta.Admission, Kind: strings.TrimSuffix(object.GetKind(), "Binding"), Name: spec.PolicyName}
	binding := Binding{Policy: Policy{Ref: ref, Matcher: matcherOf(spec.MatchResources)}, paramRef: spec.ParamRef}
	if policy := find(ref); policy != nil {
		binding.Policy = PolicyOf(policy)
	}
	return binding
}

// TakesParameters reports whether the binding may give an object, such as a ConfigMap, to its policy as parameters.
func (b Binding) TakesParameters(ref bundle.Ref, objectLabels labels.Set) bool {
	switch {
	case b.paramRef == nil:
		return false
	case b.Policy.paramKind != nil && *b.Policy.paramKind != ref.GroupKind():
		return false
	case b.paramRef.Namespace != "" && b.paramRef.Namespace != ref.Namespace:
		return false
	case b.paramRef.Name != "":
		return b.paramRef.Name == ref.Name
	}
	return selector(b.paramRef.Selector).Matches(objectLabels)
}

// matcherOf matches every request that it has no rules about.
func matcherOf(resources *admissionv1.MatchResources) Matcher {
	resources = cmp.Or(resources, &admissionv1.MatchResources{})
	matcher := Matcher{namespaces: selector(resources.NamespaceSelector), objects: selector(resources.ObjectSelector)}
	all := []string{"*"}
	for _, named := range resources.ResourceRules {
		rule := named.RuleWithOperations
		rule.APIVersions = all
		matcher.rules = append(matcher.rules, rule)
	}
	if len(matcher.rules) == 0 {
		matcher.rules = []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.OperationAll},
			Rule:       admissionv1.Rule{APIGroups: all, APIVersions: all, Resources: all},
		}}
	}
	return matcher
}
