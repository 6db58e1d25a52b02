package preflight

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// locally checks an object against its schema, where no dry run can work.
func (k *validator) locally(ctx context.Context, f form, unasked []*topology.Webhook) (model.Verdict, error) {
	k.noteUnasked(f, unasked)
	if crd := k.Definition(f.Item); crd != nil {
		return k.againstCRD(ctx, f, crd)
	}
	converter, err := k.openAPI(ctx, f.Resource().GroupVersion())
	if err != nil {
		k.note(k.unchecked, "no dry run can work yet, and the server's schema cannot be read", f.Item, err.Error())
		return model.Verdict{}, context.Cause(ctx)
	}
	if _, err := converter.ObjectToTyped(f.body); err != nil {
		if problems := schemaProblems(err.Error()); len(problems) > 0 {
			return k.invalid(f, problems), nil
		}
	}
	if k.lacksNamespace(f.Item) {
		problems, answered := k.elsewhere(ctx, f)
		if !answered {
			k.note(k.unchecked, "their namespace does not exist yet, so only their schema is checked", f.Item, "")
		}
		return k.invalid(f, problems), nil
	}
	return model.Verdict{}, nil
}

func (k *validator) openAPI(ctx context.Context, gv schema.GroupVersion) (managedfields.TypeConverter, error) {
	k.mu.Lock()
	if k.schemas[gv] == nil {
		k.schemas[gv] = sync.OnceValues(func() (managedfields.TypeConverter, error) { return k.c.Schemas(ctx, gv) })
	}
	load := k.schemas[gv]
	k.mu.Unlock()
	return load()
}

func (k *validator) againstCRD(ctx context.Context, f form, crd *meta.CRD) (model.Verdict, error) {
	k.mu.Lock()
	if k.validators[crd] == nil {
		k.validators[crd] = crdschema.NewValidator(crd)
	}
	validator := k.validators[crd]
	k.mu.Unlock()

	validate := func(object, old *unstructured.Unstructured) []problem {
		problems, err := validator.Validate(ctx, object, old)
		if err != nil {
			k.note(k.unchecked, "their CRD's schema cannot be used", f.Item, err.Error())
		}
		return problems
	}
	alone := validate(f.body, nil)
	if f.Live == nil || f.Action == plan.Create || f.IsHook() || f.Live.GetAPIVersion() != f.body.GetAPIVersion() {
		return k.invalid(f, alone), context.Cause(ctx)
	}
	// A field of another's that the schema drops is the scan's business.
	unknown := func(p problem) bool { return p.Unknown }
	predicted := fields.Predict(fields.Gathered(f.Live, f.Action == plan.Adopt), f.body)
	merged := slices.DeleteFunc(validate(predicted, f.Live), unknown)
	if len(alone) == 0 && len(merged) > 0 && len(slices.DeleteFunc(validate(predicted, nil), unknown)) == 0 {
		return model.Verdict{Immutable: f.lines(merged)}, nil
	}
	return k.invalid(f, append(slices.DeleteFunc(alone, func(p problem) bool { return !p.Unknown }), merged...)), context.Cause(ctx)
}
