package topology

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// IsPolicyBinding reports whether an object puts an admission policy into force.
func IsPolicyBinding(ref bundle.Ref) bool {
	return meta.Is(ref, meta.Admission, "ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicyBinding")
}

// PolicyParts returns the policy of a binding, and those objects of the index that may be its parameters.
func (index *Index) PolicyParts(binding bundle.Ref) []bundle.Ref {
	// The mutating kinds have the same fields, as far as they are read here.
	spec := decode[admissionv1.ValidatingAdmissionPolicyBinding](index.objects[binding].Object).Spec
	policy := bundle.Ref{Group: meta.Admission, Kind: "ValidatingAdmissionPolicy", Name: spec.PolicyName}
	if binding.Kind == "MutatingAdmissionPolicyBinding" {
		policy.Kind = "MutatingAdmissionPolicy"
	}
	parts := []bundle.Ref{policy}
	if !index.Has(policy) || spec.ParamRef == nil {
		return parts
	}
	paramKind := decode[admissionv1.ValidatingAdmissionPolicy](index.objects[policy].Object).Spec.ParamKind
	if paramKind == nil {
		return parts
	}
	kind := schema.FromAPIVersionAndKind(paramKind.APIVersion, paramKind.Kind).GroupKind()
	return append(parts, filter(index.refs, func(ref bundle.Ref) bool {
		hasName := spec.ParamRef.Name == "" || spec.ParamRef.Name == ref.Name
		return hasName && ref.GroupKind() == kind
	})...)
}

// Injectors returns the workloads that may write the CA into a webhook's configuration, as cert-manager's cainjector does.
func (index *Index) Injectors(webhook *Webhook) []*Workload {
	resource := schema.GroupResource{Group: meta.Admission, Resource: "validatingwebhookconfigurations"}
	if webhook.Mutating {
		resource.Resource = "mutatingwebhookconfigurations"
	}
	return index.Controllers(resource, "")
}
