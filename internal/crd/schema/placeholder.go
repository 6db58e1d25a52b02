package schema

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// placeholder names a version that is never served or stored. See Storable.
const placeholder = "dunnage-placeholder"

// Storable returns crd in the form that is sent to the API server, which is nearly always crd itself.
//
// The server moves a schema that all versions share to the top of the CRD, and likewise their selectableFields. It refuses a CRD
// in which it has moved only one of the two, with "may only be set when `version.schema.openAPIV3Schema` is not included". A bridge
// may well give two versions one schema, and a write fence may set one apart. Such a CRD gets a placeholder version that
// differs from the others in both, so that nothing is moved and no client loses a field selector. Parse takes it out again.
func Storable(crd CRD) CRD {
	crd = withoutPlaceholder(crd)
	versions := crd.Spec.Versions
	selects := slices.ContainsFunc(versions, func(v crdVersion) bool { return len(v.SelectableFields) > 0 })
	if !selects {
		return crd
	}
	sharesFields := allEqual(versions, func(v crdVersion) any { return v.SelectableFields })
	if sharesFields == sharesSchema(crd) {
		return crd
	}
	root := &props{Type: "object", Description: "Dunnage keeps this version only while it changes the CRD. It has no objects."}
	out := *crd
	out.Spec.Versions = append(slices.Clip(versions),
		crdVersion{Name: placeholder, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: root}})
	return &out
}

func withoutPlaceholder(crd CRD) CRD {
	if versionOf(crd, placeholder) == nil {
		return crd
	}
	out := *crd
	out.Spec.Versions = slices.DeleteFunc(slices.Clone(crd.Spec.Versions), func(v crdVersion) bool { return v.Name == placeholder })
	return &out
}

// sharesSchema reports whether all versions have one schema, which the server then stores only once.
func sharesSchema(crd CRD) bool {
	return allEqual(crd.Spec.Versions, func(v crdVersion) any { return v.Schema })
}

func allEqual(versions []crdVersion, part func(crdVersion) any) bool {
	for i := 1; i < len(versions); i++ {
		if !equality.Semantic.DeepEqual(part(versions[0]), part(versions[i])) {
			return false
		}
	}
	return true
}
