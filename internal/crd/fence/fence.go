// Package fence makes the API server refuse writes that a change to a CRD would destroy. A fence is a set of temporary
// validations in the CRD. All of it is under spec.versions, which every installer replaces as a whole, so whoever applies
// the CRD next lifts the fence. The package has no I/O.
package fence

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

type (
	crd     = apiextensionsv1.CustomResourceDefinition
	version = apiextensionsv1.CustomResourceDefinitionVersion
	schema  = apiextensionsv1.JSONSchemaProps
	column  = apiextensionsv1.CustomResourceColumnDefinition
	rule    = apiextensionsv1.ValidationRule
)

const (
	// mark starts the text of everything that a fence adds to a CRD, and is how Lift finds it.
	mark = "Dunnage write fence"
	// signColumn is the printer column that shows a fence. An API server lists its columns in every table, which is the
	// only way to ask it, without a write, which schema it is validating with.
	signColumn = "Fence"
	howToLift  = "If that run was killed or given up, run it again, or apply the CRD's manifest again, to lift the fence"
)

// Fence says which writes are refused. The zero value refuses none.
type Fence struct {
	// SetBy names the run for the writers that are refused, as in "release shop/shop".
	SetBy string
	// Losses are the fields that no write may set or change.
	Losses []Loss
	// Removal refuses every new custom resource, because the CRD is about to be deleted.
	Removal bool
	// Remaining names the custom resources that still exist in a removal. Their finalizers must be able to clear.
	Remaining []string
	// NoRatcheting is set for a server before Kubernetes 1.30, which also validates the values that an update leaves alone.
	NoRatcheting bool
}

// Empty reports whether the fence refuses nothing.
func (f Fence) Empty() bool { return len(f.Losses) == 0 && !f.Removal }

// Sign returns the text that identifies the fence in a CRD, or "" for an empty fence.
func (f Fence) Sign() string {
	if f.Empty() {
		return ""
	}
	data, _ := json.Marshal([]any{f.Removal, f.Losses}) // These types always encode.
	return fmt.Sprintf("%s%.4x", signPrefix(f.SetBy), sha256.Sum256(data))
}

func signPrefix(setBy string) string { return mark + ", set by " + setBy + ": " }

// SetBy reports whether a sign is that of a fence which the named run has set.
func SetBy(sign, name string) bool { return strings.HasPrefix(sign, signPrefix(name)) }

// SignOf returns the sign of the fence in a CRD as the server has it, or "" if there is none.
func SignOf(live *unstructured.Unstructured) string {
	if live == nil {
		return ""
	}
	spec, _ := live.Object["spec"].(map[string]any)
	versions, _ := spec["versions"].([]any)
	for _, v := range versions {
		fields, _ := v.(map[string]any)
		columns, _ := fields["additionalPrinterColumns"].([]any)
		for _, c := range columns {
			definition, _ := c.(map[string]any)
			description, _ := definition["description"].(string)
			if definition["name"] == signColumn && strings.HasPrefix(description, mark) {
				return description
			}
		}
	}
	return ""
}

// Raise returns a copy of a CRD with this fence in place of any other. It also returns the losses that it could not fence.
func (f Fence) Raise(live *crd) (fenced *crd, unfenced []Loss) {
	fenced = Lift(live).DeepCopy()
	for i := range fenced.Spec.Versions {
		v := &fenced.Spec.Versions[i]
		if !v.Served {
			continue
		}
		addSign(v, f.Sign())
		if f.Removal && rootOf(v) != nil {
			rootOf(v).XValidations = append(rootOf(v).XValidations, f.refuseCreates())
		}
		for _, loss := range f.Losses {
			if loss.Version == v.Name && !f.refuse(rootOf(v), loss) {
				unfenced = append(unfenced, loss)
			}
		}
	}
	return fenced, unfenced
}

func (f Fence) message(why string) string { return signPrefix(f.SetBy) + why + ". " + howToLift }

func rootOf(v *version) *schema {
	if v.Schema == nil {
		return nil
	}
	return v.Schema.OpenAPIV3Schema
}

func addSign(v *version, sign string) {
	if len(v.AdditionalPrinterColumns) == 0 {
		// The server shows the age by itself only where a version has no column.
		v.AdditionalPrinterColumns = []column{{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp", Description: mark}}
	}
	v.AdditionalPrinterColumns = append(v.AdditionalPrinterColumns,
		column{Name: signColumn, Type: "string", JSONPath: ".metadata.fence", Priority: 1, Description: sign})
}

// Stands reports whether a CRD has a fence.
func Stands(live *crd) bool {
	hasSign := func(v version) bool { return slices.ContainsFunc(v.AdditionalPrinterColumns, isFenceColumn) }
	return live != nil && slices.ContainsFunc(live.Spec.Versions, hasSign)
}

// Lift returns a CRD without its fence. One that has no fence is returned as it is.
func Lift(live *crd) *crd {
	if !Stands(live) {
		return live
	}
	lifted := live.DeepCopy()
	for i := range lifted.Spec.Versions {
		v := &lifted.Spec.Versions[i]
		v.AdditionalPrinterColumns = without(v.AdditionalPrinterColumns, isFenceColumn)
		liftSchema(rootOf(v))
	}
	return lifted
}

func liftSchema(s *schema) {
	if s == nil {
		return
	}
	s.XValidations = without(s.XValidations, func(r rule) bool { return strings.HasPrefix(r.Message, mark) })
	s.AllOf = without(s.AllOf, isFenceCheck)
	for name, child := range s.Properties {
		liftSchema(&child)
		s.Properties[name] = child
	}
	if s.Items != nil {
		liftSchema(s.Items.Schema)
	}
	if s.AdditionalProperties != nil {
		liftSchema(s.AdditionalProperties.Schema)
	}
}

func isFenceColumn(c column) bool { return strings.HasPrefix(c.Description, mark) }

func isFenceCheck(check schema) bool {
	data, _ := json.Marshal(check) // A schema always encodes.
	return strings.Contains(string(data), `"`+mark)
}

// without returns nil for an empty result, as a CRD that never had a fence has it.
func without[S ~[]E, E any](all S, unwanted func(E) bool) S {
	rest := slices.DeleteFunc(all, unwanted)
	if len(rest) == 0 {
		return nil
	}
	return rest
}
