package observe

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
)

// readRuntime finds out which programs really run. A sandbox says so in a ConfigMap; any other cluster runs them all.
func readRuntime(ctx context.Context, c *kube.Cluster) (model.Runtime, error) {
	object, err := c.Get(ctx, meta.Core("configmaps"), sandboxinfo.Namespace, sandboxinfo.Name)
	switch {
	case absentOrForbidden(err):
		return model.Runtime{}, nil
	case object == nil:
		return model.Runtime{}, err
	}
	data, _, _ := unstructured.NestedStringMap(object.Object, "data")
	sandbox := sandboxinfo.Parse(data)
	return model.Runtime{
		RunsImage: sandbox.Runs,
		// Outside a rehearsal, a user who runs any program may well run a controller that the bundle lacks.
		NoOtherControllers: sandbox.Rehearsal || !sandbox.RunsAny(),
		Unattended:         sandbox.Rehearsal,
		HowToRun:           "Start the real controller with --pull, or --run IMAGE=COMMAND",
	}, nil
}
