package rehearse

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/pull"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

// watchedRegistry has no image, and notes what it is asked for.
type watchedRegistry struct {
	mu    sync.Mutex
	asked []string
}

func (r *watchedRegistry) Pull(_ context.Context, name string, secrets []pull.Secret) (pull.Image, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked = append(r.asked, fmt.Sprintf("%s %s", name, secrets))
	return pull.Image{}, errors.New("manifest unknown")
}

func TestNoCopiedDataReachesARegistry(t *testing.T) {
	t.Parallel()
	sandboxtest.NeedsNamespaces(t)
	namespace := sandboxtest.Namespace(t)
	w := twins{T: t, Fixture: fixture.New(namespace+".example.com", namespace), real: sandboxtest.NewClient(t, sandboxtest.Config(t))}
	crd := w.crd("v1: colour: {type: string}")
	w.install("shop", crd)
	w.real.Apply(w.thing("v1", "front", "colour: magenta"))

	dir := t.TempDir()
	definition, _ := crd.MarshalJSON()
	for name, text := range map[string]string{
		"Chart.yaml":         "{apiVersion: v2, name: shop, version: 1.0.0}",
		"templates/crd.yaml": string(definition),
		"templates/web.yaml": strings.ReplaceAll(`{{ $colour := dig "spec" "colour" "unknown" (lookup "$GROUP/v1" "Thing" .Release.Namespace "front") }}
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {colour: {{ $colour }} }}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  imagePullSecrets: [{name: login}]
  containers:
  - {name: a, image: "example.com/web:{{ $colour }}"}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: idle}, spec: {replicas: 0, selector: {matchLabels: {app: idle}}, template: {
  metadata: {labels: {app: idle}}, spec: {containers: [{name: b, image: "example.com/upgrade:{{ .Release.IsUpgrade }}"}]}}}}
`, "$GROUP", w.Group),
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	registry := &watchedRegistry{}
	result, err := RunLike(t.Context(), sandboxtest.Config(t), Options{
		Release: plan.Release{Namespace: w.Namespace, Name: "shop"}, Bundle: Sources([]string{dir}, source.Options{}, nil),
		Sandbox: sandbox.Options{Pull: sandbox.Pull{Installed: true}, Images: registry},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Log("\n" + report.Text(report.Rehearsal{Report: result}, report.Style{}))
	wantFinding(t, result, plan.Error, code.NotReady, "named only after", "--pull=example.com/web:")
	isOfUpgrade := func(request string) bool { return strings.HasPrefix(request, "example.com/upgrade:true ") }
	if strings.Contains(fmt.Sprint(registry.asked), "magenta") || !slices.ContainsFunc(registry.asked, isOfUpgrade) {
		t.Errorf("the registry was asked for %q", registry.asked)
	}
}

func TestARewriteThatLosesDoesNotHideTheLossesOfOtherVersions(t *testing.T) {
	t.Parallel()
	const crd = "things.example.com"
	found := (&rehearsal{}).lossFindings(
		[]verdict.Loss{{CRD: crd, Through: "v2", Stored: true}, {CRD: crd, Through: "v1beta1"}},
		plan.Findings{{Code: code.RewriteLoses, Ref: meta.CRDRef(crd)}})
	if len(found) != 1 || found[0].Code != code.ConversionLoses {
		t.Errorf("got %v", found)
	}
}
