package schema

import (
	"context"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// schemaPath is where refusals reports errors in the schema of a CRD with one version.
const schemaPath = "spec.versions[0].schema.openAPIV3Schema"

// repairer takes out of united schemas what the server would refuse. Whether a
// rule still compiles, and what it costs once limits are looser, is known only
// to the server's own validation, so repair asks that validation.
type repairer struct {
	// done remembers results, since versions often share a schema and compiling
	// its rules is the slowest part of a bridge.
	done []repaired
}

type repaired struct {
	before, after *props
	status        bool
}

func (r *repairer) repair(v *crdVersion) error {
	schema := schemaOf(v)
	for _, d := range r.done {
		if d.status == hasStatus(v) && reflect.DeepEqual(d.before, schema) {
			v.Schema.OpenAPIV3Schema = d.after.DeepCopy()
			return nil
		}
	}
	r.done = append(r.done, repaired{before: schema.DeepCopy(), after: schema, status: hasStatus(v)})
	for {
		errs, err := refusals(context.Background(), singleVersionCRD(v), nil)
		if err != nil || len(errs) == 0 {
			return err
		}
		if !dropRefused(schema, errs) {
			// Old CRDs are spared some of today's checks. An open object accepts and keeps anything.
			*schema = *openObject()
			return nil
		}
	}
}

// singleVersionCRD returns a CRD with no more than the schema and status subresource of a version.
func singleVersionCRD(v *crdVersion) CRD {
	only := crdVersion{Name: "v1", Served: true, Storage: true, Schema: v.Schema}
	if hasStatus(v) {
		only.Subresources = &apiextensionsv1.CustomResourceSubresources{Status: v.Subresources.Status}
	}
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "bridges.example.com"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group:    "example.com",
			Scope:    apiextensionsv1.ClusterScoped,
			Names:    apiextensionsv1.CustomResourceDefinitionNames{Plural: "bridges", Kind: "Bridge"},
			Versions: []crdVersion{only},
		},
	}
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
