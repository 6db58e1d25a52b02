package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/command/doctor/trace"
	"dunnage.dev/dunnage/internal/engine/gate"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// fixVolumeInUse deletes the Pods that use a deleted PVC. It never removes the PVC's finalizer, which would take the disk
// from under a running Pod.
func fixVolumeInUse(ctx context.Context, f *fixing, finding Finding) ([]Step, plan.Findings, error) {
	volumes := finding.traced().VolumesInUse
	volume := volumes[slices.IndexFunc(volumes, func(v *trace.VolumeInUse) bool { return v.PVC.Ref() == finding.Ref })]
	kind := f.kinds.Kinds[volume.Pods[0].GroupKind()]
	var targets []impact.Target
	step := Step{
		Summary: "delete " + tally.Of(len(volume.Pods), "Pod"), needs: []model.Permission{permissionOn(kind, finding.Ref.Namespace, "delete")},
	}
	for _, pod := range volume.Pods {
		live, err := f.cluster.Get(ctx, kind.Resource(), pod.Namespace, pod.Name)
		if err != nil {
			return nil, nil, err
		}
		if live == nil {
			return nil, nil, fmt.Errorf("%s has just gone: %w", pod, errChanged)
		}
		targets, step.Details = append(targets, impact.Target{Object: impact.ObjectOf(kind, live)}), append(step.Details, pod.String())
	}
	// The PVC goes with the Pods, and takes its own dependents with it.
	pvc := objectOf(volume.PVC)
	g, err := f.passGate(ctx, finding, append(slices.Clone(targets), impact.Target{Object: pvc})...)
	if err != nil {
		return nil, nil, err
	}
	step.run = func(ctx context.Context) error {
		live, err := f.cluster.Get(ctx, pvc.Kind.Resource(), pvc.Namespace, pvc.Name)
		if live == nil || live.GetUID() != pvc.UID {
			return cmp.Or(err, fmt.Errorf("the PVC has gone since the plan: %w", errChanged))
		}
		return kube.ForEach(ctx, targets, func(pod impact.Target) error {
			return g.withClearance(ctx, pod.Object, func(_ *unstructured.Unstructured, clearance gate.Clearance) error {
				return clearance.Delete(ctx, kind.Resource(), metav1.DeletePropagationBackground)
			})
		})
	}
	return g.steps(step), g.findings, nil
}
