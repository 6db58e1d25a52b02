package schema

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
)

// endpoint treats objects as the server does for one version of a CRD. The
// server's registry strategy runs the same steps, but importing it would bring
// etcd's client into every program that uses Dunnage.
type endpoint struct {
	version    *crdVersion
	prunes     bool
	structural *structuralschema.Structural
	openAPI    validation.SchemaValidator
	rules      func() *cel.Validator
}

func newEndpoint(crd CRD, v *crdVersion) (*endpoint, error) {
	e := &endpoint{version: v, prunes: !crd.Spec.PreserveUnknownFields}
	internal := &apiextensions.JSONSchemaProps{}
	var err error
	if s := schemaOf(v); s != nil {
		if err = apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(s, internal, nil); err != nil {
			return nil, err
		}
	} else if e.prunes {
		return nil, errors.New("there is none")
	}
	// A CRD that does not prune is from before structural schemas, and needs none.
	e.structural, err = structuralschema.NewStructural(internal)
	if e.prunes {
		if err != nil {
			return nil, err
		}
		if errs := structuralschema.ValidateStructural(nil, e.structural); len(errs) > 0 {
			return nil, errs.ToAggregate()
		}
		if err := defaulting.PruneDefaults(e.structural); err != nil {
			return nil, err
		}
	} else if err != nil {
		e.structural = &structuralschema.Structural{}
	}
	if e.openAPI, _, err = validation.NewSchemaValidator(internal); err != nil {
		return nil, err
	}
	e.rules = sync.OnceValue(func() *cel.Validator {
		return cel.NewValidator(e.structural, true, celconfig.PerCallLimit)
	})
	return e, nil
}

// decode prunes and defaults obj in place, and returns the unknown fields.
// Malformed embedded metadata is an error in a request, and dropped from a
// stored object.
func (e *endpoint) decode(obj map[string]any, stored bool) (unknown []string, malformed *field.Error) {
	unknown, malformed = e.prune(obj, stored)
	defaulting.Default(obj, e.structural)
	return unknown, malformed
}

func (e *endpoint) prune(obj map[string]any, stored bool) (unknown []string, malformed *field.Error) {
	if e.prunes {
		options := structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: !stored}
		unknown = pruning.PruneWithOptions(obj, e.structural, true, options)
		defaulting.PruneNonNullableNullsWithoutDefaults(obj, e.structural)
	}
	malformed, embedded := objectmeta.CoerceWithOptions(nil, obj, e.structural, false, objectmeta.CoerceOptions{
		DropInvalidFields:       stored,
		ReturnUnknownFieldPaths: !stored,
	})
	return append(unknown, embedded...), malformed
}

// pruned returns a pruned copy of a stored object.
func (e *endpoint) pruned(obj map[string]any) map[string]any {
	obj = runtime.DeepCopyJSON(obj)
	_, _ = e.prune(obj, true) // Nothing is malformed in a stored object.
	return obj
}

// defaulted applies the defaults to obj in place, and returns it.
func (e *endpoint) defaulted(obj map[string]any) map[string]any {
	defaulting.Default(obj, e.structural)
	return obj
}

// faults returns all that is wrong with a stored object, including what
// ratcheting lets through until the field is next changed. Rules compare the
// object with itself. With thorough, they run even where the server skips them.
func (e *endpoint) faults(ctx context.Context, obj map[string]any, thorough bool) field.ErrorList {
	obj = e.defaulted(e.pruned(obj))
	if apiVersion, ok := obj["apiVersion"].(string); ok {
		group, _, _ := strings.Cut(apiVersion, "/")
		obj["apiVersion"] = group + "/" + e.version.Name
	}
	errs := e.checkSchema(ctx, obj, nil)
	if blocksRules(errs) && !thorough {
		return errs
	}
	broken, _ := e.rules().Validate(ctx, nil, e.structural, obj, obj, celconfig.RuntimeCELCostBudget)
	return append(errs, broken...)
}

// checkSchema runs every check but those of metadata and the CEL rules. With
// an update, what is unchanged is let through.
func (e *endpoint) checkSchema(ctx context.Context, obj map[string]any, update *common.CorrelatedObject) field.ErrorList {
	var errs field.ErrorList
	if update == nil {
		errs = validation.ValidateCustomResource(nil, obj, e.openAPI)
	} else {
		errs = validation.ValidateCustomResourceUpdate(nil, obj, update.OldValue, e.openAPI, validation.WithRatcheting(update))
	}
	errs = append(errs, e.checkScale(obj)...)
	errs = append(errs, objectmeta.Validate(ctx, nil, obj, e.structural, false)...)
	if update != nil {
		if old, _ := update.OldValue.(map[string]any); len(listtype.ValidateListSetsAndMaps(nil, e.structural, old)) > 0 {
			return errs
		}
	}
	return append(errs, listtype.ValidateListSetsAndMaps(nil, e.structural, obj)...)
}

func (e *endpoint) checkRules(ctx context.Context, obj map[string]any, update *common.CorrelatedObject) field.ErrorList {
	var old any
	var options []cel.Option
	if update != nil {
		old, options = update.OldValue, []cel.Option{cel.WithRatcheting(update)}
	}
	errs, _ := e.rules().Validate(ctx, nil, e.structural, obj, old, celconfig.RuntimeCELCostBudget, options...)
	return errs
}

func (e *endpoint) correlate(obj, old map[string]any) *common.CorrelatedObject {
	return common.NewCorrelatedObject(obj, old, &model.Structural{Structural: e.structural})
}

func (e *endpoint) checkScale(obj map[string]any) field.ErrorList {
	scale := scaleOf(e.version)
	if scale == nil {
		return nil
	}
	var errs field.ErrorList
	for _, path := range []string{scale.SpecReplicasPath, scale.StatusReplicasPath} {
		at := field.NewPath(strings.TrimPrefix(path, "."))
		if n, _, err := unstructured.NestedInt64(obj, splitPath(path)...); err != nil {
			errs = append(errs, field.Invalid(at, field.OmitValueType{}, err.Error()))
		} else if n < 0 || n > math.MaxInt32 {
			errs = append(errs, field.Invalid(at, n, fmt.Sprintf("should be an integer from 0 to %d", math.MaxInt32)))
		}
	}
	if path := scale.LabelSelectorPath; path != nil {
		if _, _, err := unstructured.NestedString(obj, splitPath(*path)...); err != nil {
			errs = append(errs, field.Invalid(field.NewPath(strings.TrimPrefix(*path, ".")), field.OmitValueType{}, err.Error()))
		}
	}
	return errs
}

// splitPath splits a path of the form ".spec.replicas".
func splitPath(path string) []string {
	return strings.Split(strings.TrimPrefix(path, "."), ".")
}

// blocksRules reports whether the server would skip the CEL rules, which rely
// on the types and sizes that the schema promises.
func blocksRules(errs field.ErrorList) bool {
	return slices.ContainsFunc(errs, func(err *field.Error) bool {
		switch err.Type {
		case field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid:
			return true
		default:
			return false
		}
	})
}
