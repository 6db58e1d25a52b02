package crdcheck

import (
	"context"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// schemaPath is where the server reports errors in the schema of a CRD with one version.
const schemaPath = "spec.validation.openAPIV3Schema"

// mender takes out of united schemas what the server would refuse. Whether a
// rule still compiles, and what it costs once limits are looser, is known only
// to the server's own validation, so it asks that.
type mender struct {
	// done remembers results, since versions often share a schema and compiling
	// its rules is the slowest part of a bridge.
	done []mended
}

type mended struct {
	before, after *props
	status        bool
}

func (m *mender) mend(v *crdVersion) error {
	schema := schemaOf(v)
	for _, d := range m.done {
		if d.status == hasStatus(v) && reflect.DeepEqual(d.before, schema) {
			v.Schema.OpenAPIV3Schema = d.after.DeepCopy()
			return nil
		}
	}
	m.done = append(m.done, mended{before: schema.DeepCopy(), after: schema, status: hasStatus(v)})
	for {
		errs, err := refusals(schema, hasStatus(v))
		if err != nil || len(errs) == 0 {
			return err
		}
		if !dropRefused(schema, errs) {
			// Old CRDs are spared some of today's checks. This takes and keeps anything.
			*schema = *openObject()
			return nil
		}
	}
}

// refusals returns what the server would say against a new CRD with this schema.
func refusals(schema *props, status bool) (field.ErrorList, error) {
	internal := &apiextensions.JSONSchemaProps{}
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(schema, internal, nil); err != nil {
		return nil, err
	}
	crd := &apiextensions.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "bridges.example.com"},
		Spec: apiextensions.CustomResourceDefinitionSpec{
			Group:                 "example.com",
			Scope:                 apiextensions.ClusterScoped,
			Names:                 apiextensions.CustomResourceDefinitionNames{Plural: "bridges", Singular: "bridge", Kind: "Bridge", ListKind: "BridgeList"},
			Versions:              []apiextensions.CustomResourceDefinitionVersion{{Name: "v1", Served: true, Storage: true}},
			Validation:            &apiextensions.CustomResourceValidation{OpenAPIV3Schema: internal},
			PreserveUnknownFields: new(bool),
		},
		Status: apiextensions.CustomResourceDefinitionStatus{StoredVersions: []string{"v1"}},
	}
	if status {
		crd.Spec.Subresources = &apiextensions.CustomResourceSubresources{Status: &apiextensions.CustomResourceSubresourceStatus{}}
	}
	return validation.ValidateCustomResourceDefinition(context.Background(), crd), nil
}

// dropRefused removes the rules and defaults that errs name, and reports whether
// there were any.
func dropRefused(schema *props, errs field.ErrorList) bool {
	culprit := regexp.MustCompile(`^(.*?\.(?:x-kubernetes-validations\[\d+\]|default))(?:$|[.\[])`)
	refused := map[string]bool{}
	for _, err := range errs {
		if match := culprit.FindStringSubmatch(err.Field); match != nil {
			refused[match[1]] = true
		}
	}
	found := false
	edit(schema, schemaPath, func(p *props, path string) {
		for i := len(p.XValidations) - 1; i >= 0; i-- {
			if refused[path+".x-kubernetes-validations["+strconv.Itoa(i)+"]"] {
				p.XValidations, found = slices.Delete(p.XValidations, i, i+1), true
			}
		}
		if p.Default != nil && refused[path+".default"] {
			p.Default, found = nil, true
		}
	})
	return found
}

// edit lets change alter every node of a schema. Paths are as the server's
// validation writes them.
func edit(p *props, path string, change func(p *props, path string)) {
	if p == nil {
		return
	}
	change(p, path)
	for name, child := range p.Properties {
		edit(&child, path+".properties["+name+"]", change)
		p.Properties[name] = child
	}
	if p.Items != nil {
		edit(p.Items.Schema, path+".items", change)
	}
	if p.AdditionalProperties != nil {
		edit(p.AdditionalProperties.Schema, path+".additionalProperties", change)
	}
}
