// Package schema reasons about CustomResourceDefinitions without a cluster:
// whether a custom resource is valid, how two definitions differ, which CRD accepts the
// objects of both, and what a change would do to a stored object. Pruning,
// defaulting and validation are the API server's own code.
//
// A CRD may be given as a bundle has it or as the server returns it. No
// function changes its arguments.
package schema

import (
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/version"

	"dunnage.dev/dunnage/internal/crd/fence"
)

// CRD is a definition in the one API version that supported servers have.
type CRD = *apiextensionsv1.CustomResourceDefinition

type (
	crdVersion = apiextensionsv1.CustomResourceDefinitionVersion
	props      = apiextensionsv1.JSONSchemaProps
)

// Parse returns the CRD that obj contains, with the server's defaults applied and
// without a write fence or a placeholder version. It does not validate it.
func Parse(obj *unstructured.Unstructured) (CRD, error) {
	want := apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
	if obj.GroupVersionKind() != want {
		return nil, fmt.Errorf("%s of %s is not a %s of %s", obj.GetKind(), obj.GetAPIVersion(), want.Kind, want.GroupVersion())
	}
	// Unlike the unstructured converter, the JSON decoder names the field at fault.
	data, err := json.Marshal(obj.Object)
	if err != nil {
		return nil, fmt.Errorf("read CRD %s: %w", obj.GetName(), err)
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := json.Unmarshal(data, crd); err != nil {
		return nil, fmt.Errorf("read CRD %s: %w", obj.GetName(), err)
	}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
	return withoutPlaceholder(fence.Lift(crd)), nil
}

// AsDefined returns a CRD that the server has sent as Parse would have: without a write fence or a placeholder version.
func AsDefined(crd CRD) CRD {
	defined := defaulted(crd)
	defined.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	return defined
}

// defaulted returns crd with the server's defaults, and without a write fence or a placeholder, which are no part of what it defines.
func defaulted(crd CRD) CRD { return withServerDefaults(withoutPlaceholder(fence.Lift(crd))) }

// withServerDefaults returns a CRD that shares its versions with crd, because they are large and have no defaults.
func withServerDefaults(crd CRD) CRD {
	out := *crd
	out.Spec.Conversion = crd.Spec.Conversion.DeepCopy()
	out.Status = *crd.Status.DeepCopy()
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(&out)
	return &out
}

// versionOf returns nil if crd has no version of that name.
func versionOf(crd CRD, name string) *crdVersion {
	for i := range crd.Spec.Versions {
		if crd.Spec.Versions[i].Name == name {
			return &crd.Spec.Versions[i]
		}
	}
	return nil
}

func storageOf(crd CRD) string {
	for i := range crd.Spec.Versions {
		if crd.Spec.Versions[i].Storage {
			return crd.Spec.Versions[i].Name
		}
	}
	return ""
}

// preferredOf returns the version that discovery puts first, and so the one that
// kubectl and the garbage collector write through. It is empty if none is served.
func preferredOf(crd CRD) string {
	served := versionsWhere(crd, serves)
	if len(served) == 0 {
		return ""
	}
	return slices.MaxFunc(served, version.CompareKubeAwareVersionStrings)
}

func noStorage(crd CRD) error { return fmt.Errorf("CRD %s has no storage version", crd.Name) }

func serves(crd CRD, name string) bool {
	v := versionOf(crd, name)
	return v != nil && v.Served
}

// stores reports whether objects may be stored in a version.
func stores(crd CRD, name string) bool {
	return name == storageOf(crd) || slices.Contains(crd.Status.StoredVersions, name)
}

func hasWebhook(crd CRD) bool {
	return crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

func schemaOf(v *crdVersion) *props {
	if v == nil || v.Schema == nil {
		return nil
	}
	return v.Schema.OpenAPIV3Schema
}

func hasStatus(v *crdVersion) bool {
	return v.Subresources != nil && v.Subresources.Status != nil
}

func scaleOf(v *crdVersion) *apiextensionsv1.CustomResourceSubresourceScale {
	if v.Subresources == nil {
		return nil
	}
	return v.Subresources.Scale
}
