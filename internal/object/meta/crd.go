package meta

import (
	"regexp"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/cert"

	"dunnage.dev/dunnage/bundle"
)

// CRD is a CustomResourceDefinition.
type CRD = apiextensionsv1.CustomResourceDefinition

// StorageVersion returns the version that a CRD's objects are written in.
func StorageVersion(crd *CRD) string {
	for _, v := range crd.Spec.Versions {
		if v.Storage {
			return v.Name
		}
	}
	return ""
}

// Version returns one version of a CRD, or nil.
func Version(crd *CRD, name string) *apiextensionsv1.CustomResourceDefinitionVersion {
	if crd == nil {
		return nil
	}
	i := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == name })
	if i < 0 {
		return nil
	}
	return &crd.Spec.Versions[i]
}

// HasStatus reports whether the objects of a version can have a status.
func HasStatus(v *apiextensionsv1.CustomResourceDefinitionVersion) bool {
	if v.Subresources != nil && v.Subresources.Status != nil {
		return true
	}
	if v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
		return false
	}
	_, declared := v.Schema.OpenAPIV3Schema.Properties["status"]
	return declared || v.Schema.OpenAPIV3Schema.XPreserveUnknownFields != nil
}

// ResourceOf returns the group and plural name of a CRD's custom resources.
func ResourceOf(crd *CRD) schema.GroupResource {
	return schema.GroupResource{Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural}
}

// ConversionWebhook returns the address of a CRD's conversion webhook, or nil if it has none.
func ConversionWebhook(crd *CRD) *apiextensionsv1.WebhookClientConfig {
	if crd == nil {
		return nil
	}
	conversion := crd.Spec.Conversion
	if conversion != nil && conversion.Strategy == apiextensionsv1.WebhookConverter && conversion.Webhook != nil {
		return conversion.Webhook.ClientConfig
	}
	return nil
}

// ConversionService returns the Service that converts a CRD's objects, if one does.
func ConversionService(crd *CRD) (bundle.Ref, bool) {
	webhook := ConversionWebhook(crd)
	if webhook != nil && webhook.Service != nil {
		return bundle.Ref{Kind: "Service", Namespace: webhook.Service.Namespace, Name: webhook.Service.Name}, true
	}
	return bundle.Ref{}, false
}

// UsableCA reports whether a caBundle contains a certificate, rather than nothing
// or a placeholder that waits for an injector.
func UsableCA(caBundle []byte) bool {
	_, err := cert.ParseCertsPEM(caBundle)
	return err == nil
}

var readyColumn = regexp.MustCompile(`conditions\[\s*\?\(\s*@\.type\s*==\s*['"]Ready['"]\s*\)\s*\]`)

// ReportsReady reports whether a printer column of a version selects the
// condition of type Ready, which shows that a controller sets it.
func ReportsReady(crd *CRD, version string) bool {
	v := Version(crd, version)
	return v != nil && slices.ContainsFunc(v.AdditionalPrinterColumns, func(c apiextensionsv1.CustomResourceColumnDefinition) bool {
		return readyColumn.MatchString(c.JSONPath)
	})
}

// Established reports whether the server has ever served a CRD.
func Established(crd *CRD) bool {
	return apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
}

// OutdatedVersions returns the versions that a migration would take out of storedVersions.
func OutdatedVersions(crd *CRD) []string {
	return slices.DeleteFunc(slices.Clone(crd.Status.StoredVersions), func(v string) bool { return v == StorageVersion(crd) })
}
