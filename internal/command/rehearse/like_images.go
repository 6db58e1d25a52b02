package rehearse

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/sandbox"
	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
	"dunnage.dev/dunnage/internal/sandbox/pull"
)

// pulledAhead is the pull.Puller of a sandbox that has a copy of a cluster's data. A pull is the only request that leaves a
// sandbox, and a chart's "lookup" or an operator could put the data into its image name, its pull secret or its timing.
// So the images are pulled before the data is copied, and afterwards only what a pattern of the user's names.
type pulledAhead struct {
	registries pull.Puller
	choice     sandbox.Pull
	results    sync.Map // From an image's name to its pullResult.
}

type pullResult struct {
	image pull.Image
	err   error
}

// Pull implements pull.Puller.
func (p *pulledAhead) Pull(ctx context.Context, name string, secrets []pull.Secret) (pull.Image, error) {
	if p.choice.Names(name) {
		return p.registries.Pull(ctx, name, secrets)
	}
	if result, ok := p.results.Load(name); ok {
		return result.(pullResult).image, result.(pullResult).err
	}
	return pull.Image{}, fmt.Errorf("it was named only after the cluster's data had been copied; to allow it, add --pull=%s", name)
}

// pullAhead pulls the images of the release and of the new bundle, while the sandbox has no more of the cluster than CRDs.
func (c *copier) pullAhead(ctx context.Context, kinds []backup.Kind) error {
	ahead, ok := c.Sandbox.Images.(*pulledAhead)
	if !ok {
		return nil
	}
	var onlyCRDs []backup.Kind
	for _, kind := range kinds {
		onlyCRDs = append(onlyCRDs, backup.Kind{CRD: kind.CRD})
	}
	if err := c.copyKinds(ctx, onlyCRDs); err != nil {
		return err
	}
	// A chart may have a hook only in an upgrade, or refuse an upgrade in which it finds no password.
	installed := &bundle.Previous{Revision: 1, Bundle: &bundle.Bundle{}}
	next := slices.Concat(c.objectsOf(ctx, c.Bundle, nil), c.objectsOf(ctx, c.Bundle, installed))
	secrets, running := pullSecretsIn(slices.Concat(next, c.objectsOf(ctx, c.With, nil))), c.sandbox.Request().Info()
	images := slices.DeleteFunc(imagesOfUpgrade(slices.Concat(c.original.bundle.Objects, next)), func(name string) bool {
		return ahead.choice.Names(name) || running.Index(name) >= 0 || sandboxinfo.Crashes(name) || sandboxinfo.StaysPending(name)
	})
	_, err := kube.Map(ctx, images, func(name string) (struct{}, error) {
		// A failure counts only once a Pod needs the image.
		image, err := ahead.registries.Pull(ctx, name, secrets)
		ahead.results.Store(name, pullResult{image, err})
		return struct{}{}, nil
	})
	return err
}

// objectsOf returns nothing for a source that is not given or cannot be loaded. The step that needs it reports its errors.
func (c *copier) objectsOf(ctx context.Context, source Loader, previous *bundle.Previous) []bundle.Object {
	if source == nil {
		return nil
	}
	b, err := c.load(ctx, &verdict.Step{}, source, previous)
	if err != nil {
		return nil
	}
	return b.Objects
}

// imagesOfUpgrade leaves out the hooks of other events, and the CronJobs, which do not run in a sandbox.
func imagesOfUpgrade(objects []bundle.Object) (images []string) {
	runs := func(phase string) bool {
		return strings.HasSuffix(phase, "-upgrade") || strings.HasSuffix(phase, "-rollback")
	}
	for _, object := range objects {
		workload := topology.WorkloadOf(object.Unstructured)
		if workload == nil || workload.Ref.Kind == "CronJob" {
			continue
		}
		if hints, err := meta.HintsOf(object); err == nil && hints.Hook != nil && !slices.ContainsFunc(hints.Hook.Phases, runs) {
			continue
		}
		for _, container := range workload.Containers() {
			images = append(images, container.Image)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(images)))
}

// pullSecretsIn returns the data of every Secret. A pull uses only those that have a login for its registry.
func pullSecretsIn(objects []bundle.Object) (secrets []pull.Secret) {
	for _, object := range objects {
		if !meta.IsSecret(object.Ref()) {
			continue
		}
		var secret corev1.Secret
		folded := object.DeepCopy()
		if fields.MoveStringData(folded) == nil && runtime.DefaultUnstructuredConverter.FromUnstructured(folded.Object, &secret) == nil {
			secrets = append(secrets, secret.Data)
		}
	}
	return secrets
}
