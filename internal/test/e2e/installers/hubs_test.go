package installers_test

import (
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func openCRD(s *e2e.Scene, group, kind string) e2e.Object {
	return s.One(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[2]s},
  spec: {group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, strings.ToLower(kind), group, kind)
}

func TestNothingOfArgoCDsOrOfAHubsIsAdoptedUnnoticed(t *testing.T) {
	s := e2e.NewIsolatedScene(t)
	s.Kube.Apply(s.NamespaceNamed(s.Namespace))
	s.Options.Adopt = true
	crd := s.Things(e2e.Sized)
	s.Kube.Manager = "argocd-controller"
	s.Kube.Apply(crd)
	s.Kube.Manager = "administrator"
	s.Plan(crd).Finds(plan.Error, code.Reconciled, "Argo CD", meta.ArgoStoppedKey)
	patchAs(s, "kubectl-annotate", crd, `{"metadata": {"annotations": {"`+meta.ArgoStoppedKey+`": "true"}}}`)
	if e := s.Plan(crd); e.Plan.Findings.Refused() {
		t.Errorf("after Argo CD has stopped: %s", e)
	}
	patchAs(s, "kubectl-annotate", crd, `{"metadata": {"annotations": null}}`)

	application := s.One(`{apiVersion: argoproj.io/v1, kind: Application, metadata: {name: platform-crds, namespace: $NS},
  spec: {destination: {server: "https://kubernetes.default.svc"}},
  status: {resources: [{group: apiextensions.k8s.io, kind: CustomResourceDefinition, name: things.$GROUP}]}}`)
	fluxObject := s.One(`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: local, namespace: $NS}}`)
	s.Kube.Apply(openCRD(s, "argoproj.io", "Application"), openCRD(s, "kustomize.toolkit.fluxcd.io", "Kustomization"), application, fluxObject)
	s.Plan(crd).Finds(plan.Error, code.Reconciled, "argocd app delete platform-crds")
	s.Kube.Delete(application)
	s.Apply(crd).Finds(plan.Warning, code.Reconciled, "hub")
	s.Steady(crd)

	// This cluster runs Flux too, but not the Kustomization that applies the object.
	for namespace, severity := range map[string]plan.Severity{"fleet": plan.Error, s.Namespace: plan.Warning} {
		s.Kube.Apply(s.One(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: $NS,
  labels: {kustomize.toolkit.fluxcd.io/name: remote, kustomize.toolkit.fluxcd.io/namespace: %s}}}`, namespace))
		s.Plan(crd, s.Settings("a", "1")).Finds(severity, code.Reconciled, "remote")
	}
}
