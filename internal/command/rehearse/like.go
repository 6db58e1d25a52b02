package rehearse

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"
	baseversion "k8s.io/component-base/version"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/plan"
)

// original is the cluster that "rehearse --like-cluster" copies.
type original struct {
	*kube.Cluster
	version *version.Version
	// bundle is what the release last applied there, and apis are its kinds.
	bundle *bundle.Bundle
	apis   []plan.API
	latest plan.Revision
}

// RunLike is Run on a copy of a release in a real cluster: the bundle is rehearsed as an upgrade of that release. The
// cluster is only read.
func RunLike(ctx context.Context, config *rest.Config, opts Options) (report *verdict.Report, err error) {
	if opts.original, err = readOriginal(ctx, config, opts.Release); err != nil {
		return verdict.NewReport(opts.Release), err
	}
	if opts.Sandbox.KubeVersion == "" {
		opts.Sandbox.KubeVersion = nearestEmulated(opts.original.version)
	}
	// A controller that manages something outside the cluster would act on the real thing, with the user's credentials.
	if opts.Sandbox.Confinement != sandbox.Unconfined {
		opts.Sandbox.Confinement = sandbox.Confined
	}
	if opts.Sandbox.Pull.Installed && opts.Sandbox.Images != nil {
		opts.Sandbox.Images = &pulledAhead{registries: opts.Sandbox.Images, choice: opts.Sandbox.Pull}
	}
	return Run(ctx, opts)
}

func readOriginal(ctx context.Context, config *rest.Config, release plan.Release) (*original, error) {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return readOnly{next} })
	client, err := dunnage.New(config)
	if err != nil {
		return nil, err
	}
	o := &original{}
	if o.Cluster, err = kube.New(config); err != nil {
		return nil, err
	}
	previous, err := client.Previous(ctx, release)
	if err != nil {
		return nil, err
	}
	if previous == nil {
		return nil, dunnage.ErrNotFound
	}
	o.bundle = previous.Bundle
	if o.apis, err = client.APIs(ctx, release); err != nil {
		return nil, err
	}
	history, err := client.History(ctx, release)
	if err != nil {
		return nil, err
	}
	if len(history) > 0 {
		o.latest = history[len(history)-1]
	}
	o.version, err = serverVersion(ctx, o.Cluster)
	return o, err
}

func serverVersion(ctx context.Context, c *kube.Cluster) (*version.Version, error) {
	info, err := c.Core.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's version: %w", err)
	}
	return version.ParseMajorMinor(info.GitVersion)
}

// nearestEmulated returns the version closest to v that the sandbox can emulate. An API server emulates its own version
// and the three before it.
func nearestEmulated(v *version.Version) string {
	newest := version.MustParse(baseversion.DefaultKubeBinaryVersion)
	return version.MajorMinor(newest.Major(), min(max(v.Minor(), newest.Minor()-3), newest.Minor())).String()
}

// readOnly makes it impossible for a rehearsal to write to the user's cluster, whatever code it calls.
type readOnly struct{ next http.RoundTripper }

// RoundTrip implements http.RoundTripper.
func (t readOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		return nil, errors.New("a rehearsal only reads the cluster")
	}
	return t.next.RoundTrip(request)
}

// likeScript has no delete: a real controller would clean up after the copies as if they were the originals.
func (r *rehearsal) likeScript() []scene {
	script := []scene{{"copy", r.copyOriginal}}
	if r.With != nil {
		script = append(script, scene{"create objects", r.createUserObjects})
	}
	upgrade := func(ctx context.Context, step *verdict.Step) (err error) {
		if r.report.Upgrade, err = r.upgrade(ctx, step); err == nil {
			step.Findings = append(step.Findings, r.garbageCollected(r.report.Upgrade)...)
		}
		return err
	}
	return append(script, scene{"upgrade", upgrade}, scene{applyAgainStep, r.applyAgain}, scene{"roll back", r.rollBack})
}
