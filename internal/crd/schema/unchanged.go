package schema

import (
	"context"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// PassesUnchanged reports whether, admission aside, the server would accept a write that changes nothing in a stored
// object, and would neither prune nor default a field of it. The write goes through the version that the object was read in.
//
// False means only that the server has to be asked. An object that passes by ratcheting alone gets false, because not
// every server ratchets. So does every object of a CRD with a conversion webhook.
func (v *Validator) PassesUnchanged(ctx context.Context, obj *unstructured.Unstructured) bool {
	through, storage := obj.GroupVersionKind().Version, storageOf(v.crd)
	if hasWebhook(v.crd) || !serves(v.crd, through) || storage == "" {
		return false
	}
	stored := withoutManagedFields(obj)
	content := runtime.DeepCopyJSON(stored)
	var validating *endpoint
	for _, version := range slices.Compact([]string{storage, through}) {
		e, err := v.endpoints[version]()
		if err != nil {
			return false
		}
		if _, malformed := e.decode(content, false); malformed != nil || !reflect.DeepEqual(content, stored) {
			return false
		}
		validating = e
	}
	namespaced := v.crd.Spec.Scope == apiextensionsv1.NamespaceScoped
	errs := metavalidation.ValidateObjectMetaAccessor(
		&unstructured.Unstructured{Object: content}, namespaced, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	if len(errs) > 0 || len(validating.checkSchema(ctx, content, nil)) > 0 {
		return false
	}
	broken, _ := validating.rules().Validate(ctx, nil, validating.structural, content, content, celconfig.RuntimeCELCostBudget)
	return len(broken) == 0 && ctx.Err() == nil
}
