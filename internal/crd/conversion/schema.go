// Package conversion finds the values that a custom resource loses when it is converted to another version and back.
package conversion

import (
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

	"dunnage.dev/dunnage/internal/object/meta"
)

// Schemas has the schema of each version of a CRD. If it is empty, nothing is known of defaults and nothing is pruned.
type Schemas map[string]*schema.Structural

// SchemasOf returns the structural schemas of a CRD, which may be nil.
func SchemasOf(crd *meta.CRD) Schemas {
	if crd == nil {
		return nil
	}
	schemas := Schemas{}
	for _, version := range crd.Spec.Versions {
		if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
			continue
		}
		var internal apiextensions.JSONSchemaProps
		err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, &internal, nil)
		if err != nil {
			continue // The API server does not prune by such a schema either.
		}
		if structural, err := schema.NewStructural(&internal); err == nil {
			schemas[version.Name] = structural
		}
	}
	return schemas
}

// fieldOf returns the schema of a field of an object, or nil.
func fieldOf(s *schema.Structural, key string) *schema.Structural {
	if s == nil {
		return nil
	}
	if property, ok := s.Properties[key]; ok {
		return &property
	}
	if s.AdditionalProperties != nil {
		return s.AdditionalProperties.Structural
	}
	return nil
}

func itemsOf(s *schema.Structural) *schema.Structural {
	if s == nil {
		return nil
	}
	return s.Items
}

func defaultOf(s *schema.Structural) any {
	if s == nil {
		return nil
	}
	return s.Default.Object
}
