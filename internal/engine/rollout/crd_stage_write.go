package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/change"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// canApply reports whether an apply of the bundle's CRD, with the versions of the next form, gives a live CRD that form. An apply
// is preferred, since after an update it takes two more writes until the release owns exactly the bundle's fields.
func canApply(item *tracked, live, next *meta.CRD) bool {
	final := fields.KeepInjectedCA(item.FinalCRD, live)
	convertsLikeLive := func(crd *meta.CRD) bool {
		samePruning := crd.Spec.PreserveUnknownFields == live.Spec.PreserveUnknownFields
		return samePruning && equality.Semantic.DeepEqual(crd.Spec.Conversion, live.Spec.Conversion)
	}
	return convertsLikeLive(next) && convertsLikeLive(final) && equality.Semantic.DeepEqual(next.Spec.Names, final.Spec.Names)
}

// writeAndLock gives one of the release's CRDs a form that is not its last, and claims and locks it by the same write.
func (st *step) writeAndLock(ctx context.Context, item *tracked, live change.Live, next *meta.CRD) (written *meta.CRD, _ error) {
	err := st.Lock.LockCRDBy(item.Ref.Name, func(holder string) (err error) {
		annotations := meta.ClaimsToApply(st.Release, live.CRD)
		annotations[meta.LockKey] = holder
		if !canApply(item, live.CRD, next) {
			written, err = st.replaceSpec(ctx, item, live, next, annotations)
			return err
		}
		body, err := withVersionsOf(item.Body, next)
		if err != nil {
			return err
		}
		written, err = st.applyToLiveCRD(ctx, item, fields.WithAnnotations(body, annotations), live)
		return err
	})
	return written, err
}

// replaceSpec writes a stage as an update. The CRD also gets the bundle's labels and annotations, by which a CA injector finds it.
func (st *step) replaceSpec(
	ctx context.Context, item *tracked, live change.Live, next *meta.CRD, annotations map[string]string,
) (*meta.CRD, error) {
	live.CRD.Labels = meta.Merged(live.CRD.Labels, item.Body.GetLabels())
	live.CRD.Annotations = meta.Merged(live.CRD.Annotations, meta.Merged(item.Body.GetAnnotations(), annotations))
	return st.editorOf(item).Replace(ctx, live, next)
}

// withVersionsOf returns the body of a CRD with the spec.versions of another.
func withVersionsOf(body *unstructured.Unstructured, crd *meta.CRD) (*unstructured.Unstructured, error) {
	versions, err := json.Marshal(crdschema.Storable(crd).Spec.Versions)
	if err != nil {
		return nil, fmt.Errorf("encode the CRD: %w", err)
	}
	spec, _ := body.Object["spec"].(map[string]any)
	spec = maps.Clone(spec)
	spec["versions"] = json.RawMessage(versions) // It is only sent, so it need not be decoded into maps.
	result := fields.ShallowCopy(body)
	result.Object["spec"] = spec
	return result, nil
}
