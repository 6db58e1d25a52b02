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
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// checkLocally checks an object against its schema, where no dry run can work.
func (v *validator) checkLocally(ctx context.Context, w write, unasked []*topology.Webhook) (model.Verdict, error) {
	v.noteUnasked(w, unasked)
	if isStaged(w.Item) {
		verdict, err := v.checkStagesLocally(ctx, w)
		if err != nil || len(verdict.Findings) > 0 {
			return verdict, err
		}
	}
	if crd := v.Definition(w.Item); crd != nil {
		return v.againstCRD(ctx, w, crd)
	}
	converter, err := v.openAPI(ctx, w.Resource().GroupVersion())
	if err != nil {
		v.note(v.unchecked, "no dry run can work yet, and the server's schema cannot be read", w.Item, err.Error())
		return model.Verdict{}, context.Cause(ctx)
	}
	if _, err := converter.ObjectToTyped(w.body); err != nil {
		if problems := asProblems(kube.SchemaProblems(err)); len(problems) > 0 {
			return v.invalid(w, problems), nil
		}
	}
	if v.lacksNamespace(w.Item) {
		problems, answered := v.tryInDefaultNamespace(ctx, w)
		if !answered {
			v.note(v.unchecked, "their namespace does not exist yet, so only their schema is checked", w.Item, "")
		}
		return v.invalid(w, problems), nil
	}
	return model.Verdict{}, nil
}

func (v *validator) openAPI(ctx context.Context, gv schema.GroupVersion) (managedfields.TypeConverter, error) {
	v.mu.Lock()
	if v.schemas[gv] == nil {
		v.schemas[gv] = sync.OnceValues(func() (managedfields.TypeConverter, error) { return v.cluster.Schemas(ctx, gv) })
	}
	load := v.schemas[gv]
	v.mu.Unlock()
	return load()
}

func (v *validator) againstCRD(ctx context.Context, w write, crd *meta.CRD) (model.Verdict, error) {
	v.mu.Lock()
	if v.validators[crd] == nil {
		v.validators[crd] = crdschema.NewValidator(crd)
	}
	schemaValidator := v.validators[crd]
	v.mu.Unlock()

	validate := func(object, old *unstructured.Unstructured) []problem {
		problems, err := schemaValidator.Validate(ctx, object, old)
		if err != nil {
			v.note(v.unchecked, "their CRD's schema cannot be used", w.Item, err.Error())
		}
		return problems
	}
	dropped := crdschema.DroppedByApply(crd, w.body) // The server takes these, and droppedFields warns of them.
	alone := slices.DeleteFunc(validate(w.body, nil), func(p problem) bool { return p.Unknown && slices.Contains(dropped, p.Field) })
	if w.Live == nil || w.Action == plan.Create || w.IsHook() || w.Live.GetAPIVersion() != w.body.GetAPIVersion() {
		return v.invalid(w, alone), context.Cause(ctx)
	}
	// Only the bundle's own unknown fields count here. The scan of the CRD reports those that other field managers have set.
	isUnknown := func(p problem) bool { return p.Unknown }
	predicted := fields.Predict(fields.WithUpgradedManagedFields(w.Live, w.Action == plan.Adopt), w.body)
	asUpdate := slices.DeleteFunc(validate(predicted, w.Live), isUnknown)
	if len(alone) == 0 && len(asUpdate) > 0 {
		asCreate := slices.DeleteFunc(validate(predicted, nil), isUnknown)
		if len(asCreate) == 0 {
			return w.immutable(asUpdate), nil // Only a transition rule refuses it.
		}
	}
	unknown := slices.DeleteFunc(alone, func(p problem) bool { return !p.Unknown })
	return v.invalid(w, append(unknown, asUpdate...)), context.Cause(ctx)
}
