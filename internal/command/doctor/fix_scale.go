package doctor

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// scaleUp returns the steps that give each of some workloads one replica, unless it has been given some meanwhile. The
// findings say who may take that replica away again.
func (f *fixing) scaleUp(ctx context.Context, workloads []bundle.Ref) (steps []Step, findings plan.Findings) {
	slices.SortFunc(workloads, bundle.Ref.Compare)
	for _, workload := range slices.Compact(workloads) {
		kind := f.kinds.Kinds[workload.GroupKind()]
		client := f.cluster.Dynamic.Resource(kind.Resource()).Namespace(workload.Namespace)
		scale := func(ctx context.Context) error {
			live, err := client.Get(ctx, workload.Name, metav1.GetOptions{}, "scale")
			if err != nil {
				return err
			}
			if replicas, _, _ := unstructured.NestedInt64(live.Object, "spec", "replicas"); replicas > 0 {
				return nil
			}
			live.Object["spec"] = map[string]any{"replicas": int64(1)}
			_, err = client.Update(ctx, live, metav1.UpdateOptions{FieldManager: fieldManager}, "scale")
			return err
		}
		undoers, err := f.scalersOf(ctx, workload)
		if err != nil {
			findings = append(findings, unchecked(workload, "whether anything would scale it to zero again", err).Finding)
		}
		findings = append(findings, undoneBy(workload, undoers)...)
		needs := permissionOn(kind, workload.Namespace, "get", "update")
		needs.Subresource = "scale"
		steps = append(steps, Step{
			Summary: "scale " + workload.String() + " to 1 replica", Details: []string{"it takes up all its work again, and is left running"},
			needs: []model.Permission{needs},
			run: func(ctx context.Context) error {
				return kube.RetryOnConflict(ctx, func() error { return kube.Retry(ctx, func() error { return scale(ctx) }) })
			},
		})
	}
	return steps, findings
}

// scalersOf returns what may set a workload's replicas. A HorizontalPodAutoscaler is not among them: it keeps one replica.
func (f *fixing) scalersOf(ctx context.Context, workload bundle.Ref) ([]bundle.Ref, error) {
	live, err := f.cluster.Get(ctx, f.kinds.Kinds[workload.GroupKind()].Resource(), workload.Namespace, workload.Name)
	if live == nil {
		return nil, err
	}
	scalers := keepersOf(live)
	keda, isServed := f.kinds.Kinds[schema.GroupKind{Group: "keda.sh", Kind: "ScaledObject"}]
	if !isServed {
		return scalers, nil
	}
	err = f.cluster.Each(ctx, keda.Resource(), workload.Namespace, func(scaled *unstructured.Unstructured) error {
		if target, _, _ := unstructured.NestedString(scaled.Object, "spec", "scaleTargetRef", "name"); target == workload.Name {
			scalers = append(scalers, bundle.Object{Unstructured: scaled}.Ref())
		}
		return nil
	})
	return scalers, err
}

// keepersOf returns what keeps writing an object: Flux or Argo CD, and its controlling owner.
func keepersOf(object metav1.Object) (keepers []bundle.Ref) {
	if reconciler, ok := meta.ReconcilerOf(object); ok {
		keepers = append(keepers, reconciler.Ref)
	}
	if owner := metav1.GetControllerOf(object); owner != nil {
		keepers = append(keepers, bundle.Ref{Kind: owner.Kind, Name: owner.Name})
	}
	return keepers
}

// undoneBy warns of each keeper. That refuses nothing, since a repair that lasts for a minute may be enough to free a deletion.
func undoneBy(ref bundle.Ref, keepers []bundle.Ref) (findings plan.Findings) {
	for _, keeper := range keepers {
		findings = append(findings, plan.Finding{
			Severity: plan.Warning, Code: code.Reconciled, Ref: ref,
			Summary: keeper.String() + " manages it, and may undo this repair", Hint: "Make the same change there, or suspend it",
		})
	}
	return findings
}
