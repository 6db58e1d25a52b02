package rehearse

import (
	"context"
	"errors"
	"testing"
	"time"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/pull"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// slowRegistry takes a while to say that it has no image.
type slowRegistry struct{ delay time.Duration }

func (r slowRegistry) Pull(ctx context.Context, _ string, _ []pull.Secret) (pull.Image, error) {
	return pull.Image{}, errors.Join(kube.Sleep(ctx, r.delay), errors.New("manifest unknown"))
}

func TestThePullAndNotTheTimeoutEndsTheWaitForAnImage(t *testing.T) {
	t.Parallel()
	sandboxtest.NeedsNamespaces(t)
	for name, c := range map[string]struct{ pull, timeout time.Duration }{
		"a missing image": {0, time.Hour},
		"a slow pull":     {7 * time.Second, 5 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := sandboxtest.Start(t, sandbox.Options{Rehearsal: true, Pull: sandbox.Pull{Patterns: []string{"*"}}, Images: slowRegistry{c.pull}})
			result, err := RunIn(t.Context(), s, Options{
				Release: plan.Release{Namespace: "default", Name: "shop"}, Timeout: c.timeout,
				Bundle: holding(fixture.Objects(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
					template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: example.com/absent}]}}}}`)...),
			})
			if err != nil {
				t.Fatal(err)
			}
			wantFinding(t, result, plan.Error, code.NotReady, "an image cannot be pulled", "ImagePullBackOff", "manifest unknown")
		})
	}
}
