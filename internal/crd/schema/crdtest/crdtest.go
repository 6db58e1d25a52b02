// Package crdtest builds CRDs and their objects for tests: from a line of YAML,
// or at random.
package crdtest

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/internal/object/meta"
)

// Group is the API group of what this package builds.
const Group = "example.com"

// Version is one version of a CRD.
type Version = apiextensionsv1.CustomResourceDefinitionVersion

// Schema is one node of a schema.
type Schema = apiextensionsv1.JSONSchemaProps

// CRD returns the cluster-scoped CRD of Widget. The first version is the storage version.
func CRD(versions ...Version) *meta.CRD {
	crd := &meta.CRD{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: "widgets." + Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: Group, Scope: apiextensionsv1.ClusterScoped, Versions: versions,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "widgets", Kind: "Widget"},
		},
	}
	crd = crd.DeepCopy()
	for i := range crd.Spec.Versions {
		crd.Spec.Versions[i].Storage = i == 0
	}
	return crd
}

// V returns a served version whose spec has these properties, given as the
// inside of a YAML flow mapping: "size: {type: integer}".
func V(name, properties string) Version {
	return Root(name, "spec: {type: object, properties: {"+properties+"}}")
}

// Root is V for the properties of the whole object.
func Root(name, properties string) Version {
	return Of(name, Decode[Schema]("{type: object, properties: {"+properties+"}}"))
}

// Of returns a served version with this schema.
func Of(name string, root Schema) Version {
	return Version{Name: name, Served: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &root}}
}

// Unserved returns the version, not served.
func Unserved(v Version) Version {
	v.Served = false
	return v
}

// Stored returns crd with these stored versions.
func Stored(crd *meta.CRD, versions ...string) *meta.CRD {
	crd = crd.DeepCopy()
	crd.Status.StoredVersions = versions
	return crd
}

// Converted returns crd with a conversion webhook, at a Service that does not exist.
func Converted(crd *meta.CRD) *meta.CRD {
	crd = crd.DeepCopy()
	crd.Spec.Conversion = new(Decode[apiextensionsv1.CustomResourceConversion](
		"{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: absent}}}}"))
	return crd
}

// Widget returns an object with these fields, given as the inside of a YAML flow mapping.
func Widget(version, fields string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	if err := utilyaml.Unmarshal([]byte("{"+strings.TrimSpace(fields)+"}"), &obj.Object); err != nil {
		panic(err)
	}
	obj.SetAPIVersion(Group + "/" + version)
	obj.SetKind("Widget")
	if obj.GetName() == "" {
		obj.SetName("a")
	}
	return obj
}

// Decode reads YAML, and panics if it is wrong.
func Decode[T any](text string) (value T) {
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}
