// Package corpus rehearses the published bundles of the corpus. It is a package of its own because it takes minutes.
package corpus

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/rehearse"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// published is one rehearsal of bundles in the corpus.
type published struct {
	path, from, with string
	// withKind narrows with to one kind, where the samples need more CRDs than from has.
	withKind string
	// namespace is set where the bundle expects the release's to have a certain name.
	namespace string
	// refused is the code of every error, and names is what the errors must mention.
	refused plan.Code
	names   []string
	// warns is what the report of a rehearsal that passes must mention.
	warns string
}

// publishedBundles has the bundles that are in no upgrade pair. A pair's rehearsal covers both of its bundles.
func publishedBundles() []published {
	certManager := []string{"Certificate", "Issuer"}
	return []published{
		{path: "rukpak/invalid-crds-and-crs"},
		{path: "rukpak/invalid-missing-crds", refused: code.UnknownKind, names: []string{"CatalogSource", "ClusterServiceVersion", "OLMConfig", "OperatorGroup"}},
		{path: "flux-operator-standin/bundle"},
		{path: "flux-operator-standin/bundle-lists-runtime-crds"},
		{path: "system-upgrade-controller/v0.6.2"},
		{path: "system-upgrade-controller/v0.20.1"},
		{path: "system-upgrade-controller/crd"},
		{path: "pravega-legacy/chart", refused: code.RemovedAPI, names: []string{"apiextensions.k8s.io/v1beta1"}},
		{path: "pravega/chart", warns: "selfsigned-cert-tls-bk"},
		{path: "kubebuilder/duplicate-crds/project-v4/dist", refused: code.DuplicateConflict, names: []string{"admirales", "captains", "firstmates"}},
		{path: "kubebuilder/duplicate-crds/project-v4/config/default"},
		{path: "kubebuilder/duplicate-crds/project-v4-multigroup/config/default", refused: code.RenderFailed, names: []string{"patches/"}},
		{path: "kubebuilder/v4.15.0/project-v4/dist", refused: code.UnknownKind, names: certManager},
		{path: "kubebuilder/v4.15.0/project-v4/config/default", refused: code.UnknownKind, names: certManager},
		{path: "kubebuilder/v4.15.0/project-v4-multigroup/dist", refused: code.UnknownKind, names: certManager},
		{path: "kubebuilder/v4.15.0/project-v4-multigroup/config/default", refused: code.UnknownKind, names: certManager},
		{path: "kube-prometheus/manifests"},
		{path: "traefik/chart"},
		{path: "olm-bundle-webhook-operator/bundle"},
		{path: "olm-bundle-webhook-operator/olmv1-rendered", namespace: "webhook-system"},
	}
}

func publishedUpgrades() []published {
	return []published{
		{from: "olm-v0.20.0/bundle", path: "olm-v0.46.0/bundle"},
		{from: "flux-crds/v2.3.0", path: "flux-crds/v2.7.0", with: "flux-crds/samples"},
		{from: "cert-manager/v1.12.0", path: "cert-manager/v1.21.1", with: "cert-manager/samples"},
		{from: "gateway-api/v0.6.2", path: "gateway-api/v1.0.0", with: "gateway-api/samples/v0.6.2"},
		{from: "gateway-api/v0.6.2", path: "gateway-api/v1.1.0", with: "gateway-api/samples/v0.6.2"},
		{from: "gateway-api/v0.6.2", path: "gateway-api/v1.2.1", with: "gateway-api/samples/v0.6.2"},
		{from: "gateway-api/v1.0.0-experimental-grpcroute", path: "gateway-api/v1.1.0", with: "gateway-api/samples/v1.0.0", withKind: "GRPCRoute"},
		{from: "gateway-api/v1.0.0-experimental-grpcroute", path: "gateway-api/v1.2.1", with: "gateway-api/samples/v1.0.0", withKind: "GRPCRoute"},
		{from: "gateway-api/v1.1.0", path: "gateway-api/v1.2.1", with: "gateway-api/samples/v1.2.1"},
		{from: "node-feature-discovery/v0.15.4", path: "node-feature-discovery/v0.19.0", with: "node-feature-discovery/samples"},
		{from: "olm-bundle-node-healthcheck/v0.9.0", path: "olm-bundle-node-healthcheck/v0.12.0", with: "olm-bundle-node-healthcheck/samples"},
		{from: "tekton/v0.68.0", path: "tekton/v1.15.0"},
		{from: "external-secrets/0.10.0", path: "external-secrets/2.9.0"},
		{from: "envoy-gateway/v1.2.0", path: "envoy-gateway/v1.9.0"},
		{from: "kyverno/v1.12.0", path: "kyverno/v1.16.0"},
		{from: "kube-prometheus-stack/70.0.0", path: "kube-prometheus-stack/88.5.3"},
	}
}

func TestCorpus(t *testing.T) {
	root := os.Getenv("DUNNAGE_CORPUS")
	if root == "" {
		t.Skip("DUNNAGE_CORPUS does not name the corpus")
	}
	values := map[string]string{
		"cert-manager/v1.12.0": "cert-manager/values-v1.12.0.yaml",
		"cert-manager/v1.21.1": "cert-manager/values-v1.21.1.yaml",
		"traefik/chart":        "traefik/values-dashboard.yaml",
	}
	load := func(path string) rehearse.Loader {
		if path == "" {
			return nil
		}
		var options source.Options
		if file := values[path]; file != "" {
			options.Chart.ValueFiles = []string{filepath.Join(root, file)}
		}
		return rehearse.Sources([]string{filepath.Join(root, path)}, options, nil)
	}

	// A rehearsal that passes or is refused leaves the sandbox fit for the next.
	var s *sandbox.Sandbox
	for i, c := range append(publishedBundles(), publishedUpgrades()...) {
		name := strings.ReplaceAll(strings.TrimPrefix(c.from+" to "+c.path, " to "), "/", "_")
		passed := t.Run(name, func(sub *testing.T) {
			if s == nil {
				s = sandboxtest.Start(t, sandbox.Options{Rehearsal: true})
			}
			release := plan.Release{Name: "test", Namespace: cmp.Or(c.namespace, fmt.Sprint("case", i))}
			result, err := rehearse.RunIn(sub.Context(), s, rehearse.Options{
				Release: release, Bundle: load(c.path), From: load(c.from), With: only(c.withKind, load(c.with)), Timeout: 2 * time.Minute,
			})
			sub.Log("\n" + report.Text(report.Rehearsal{Report: result}, report.Style{}))
			if err != nil {
				sub.Fatal(err)
			}
			c.check(sub, result)
		})
		if !passed && s != nil {
			s.Stop()
			s = nil
		}
	}
}

func only(kind string, load rehearse.Loader) rehearse.Loader {
	if kind == "" {
		return load
	}
	return func(ctx context.Context, target rehearse.Target) (*bundle.Bundle, plan.Findings, error) {
		b, findings, err := load(ctx, target)
		if b != nil {
			b.Objects = slices.DeleteFunc(b.Objects, func(o bundle.Object) bool { return o.GetKind() != kind })
		}
		return b, findings, err
	}
}

func (c published) check(t *testing.T, result *verdict.Report) {
	t.Helper()
	if c.refused == "" {
		if result.Verdict != verdict.Passed {
			t.Errorf("the verdict is %s", result.Verdict)
		}
		if !strings.Contains(report.Text(report.Rehearsal{Report: result}, report.Style{}), c.warns) {
			t.Errorf("the report does not mention %s", c.warns)
		}
		return
	}
	errs := slices.DeleteFunc(result.AllFindings(), func(f plan.Finding) bool { return f.Severity != plan.Error })
	if result.Verdict != verdict.Failed || slices.ContainsFunc(errs, func(f plan.Finding) bool { return f.Code != c.refused }) {
		t.Errorf("want it refused for %s alone", c.refused)
	}
	for _, name := range c.names {
		if !strings.Contains(report.Text(report.Failure{Findings: errs}, report.Style{}), name) {
			t.Errorf("no error names %s", name)
		}
	}
}
