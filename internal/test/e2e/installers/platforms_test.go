package installers_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// patchAs sends a JSON patch, if it is a list, or else a merge patch, under the name of a field manager.
func patchAs(s *e2e.Scene, manager string, object e2e.Object, patch string) {
	s.Helper()
	patchType := types.MergePatchType
	if strings.HasPrefix(patch, "[") {
		patchType = types.JSONPatchType
	}
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	_, err := dynamic.NewForConfigOrDie(s.Config).Resource(resource).Namespace(object.GetNamespace()).
		Patch(s.Context(), object.GetName(), patchType, []byte(patch), metav1.PatchOptions{FieldManager: manager})
	s.Check(err)
}

func accountWith(s *e2e.Scene, pullSecrets string) e2e.Object {
	return s.One(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: $NS}, %s}`, pullSecrets)
}

const (
	pullSecretNames = "{.imagePullSecrets[*].name}"
	addPullSecret   = `[{"op": "add", "path": "/imagePullSecrets/-", "value": {"name": %q}}]`
)

func TestAControllersPullSecretOutlastsUpgradesAndAKilledRun(t *testing.T) {
	s := e2e.NewScene(t)
	with := func(name string) e2e.Object { return accountWith(s, "imagePullSecrets: [{name: "+name+"}]") }
	account := with("a")
	s.Apply(account)
	patchAs(s, "secret-spreader", account, fmt.Sprintf(addPullSecret, "mirror"))
	s.Steady(account)
	s.Apply(with("b"))
	s.Has(account, pullSecretNames, "b mirror")

	s.KillAt("/serviceaccounts/", with("c"))
	s.Apply(with("d"))
	s.Has(account, pullSecretNames, "d mirror")

	s.Apply(accountWith(s, ""))
	s.Has(account, pullSecretNames, "mirror")
	s.Apply(accountWith(s, "automountServiceAccountToken: false"))
	s.Has(account, pullSecretNames, "mirror")
	s.Steady(accountWith(s, "automountServiceAccountToken: false"))
}

func TestAPersonsEntryIsDriftBesideThePlatforms(t *testing.T) {
	s := e2e.NewScene(t)
	with := func(selector string) e2e.Object {
		return s.One(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore,
  clientConfig: {service: {namespace: $NS, name: none}}, %s}]}`, selector)
	}
	const selector = "{.webhooks[0].namespaceSelector.matchLabels.team}/{.webhooks[0].namespaceSelector.matchExpressions[*].key}"
	webhook := with("namespaceSelector: {matchLabels: {team: a}}")
	s.Apply(webhook)
	patchAs(s, "admissionsenforcer", webhook, `[{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions", "value": [
  {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
  {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}]}]`)
	s.Steady(webhook)

	patchAs(s, "kubectl-edit", webhook,
		`[{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", "value": {"key": "skip", "operator": "DoesNotExist"}}]`)
	s.Apply(webhook)
	s.Has(webhook, selector, "a/control-plane kubernetes.azure.com/managedby")
	s.Apply(with(""))
	s.Has(webhook, selector, "/control-plane kubernetes.azure.com/managedby")
}

func TestAScaleToZeroOutlastsAnUpgradeAndARollback(t *testing.T) {
	s := e2e.NewScene(t)
	app := s.Deployment("app", e2e.AnyImage)
	s.Apply(app)
	s.Scale("app", 0)
	s.Steady(app)
	next := s.Deployment("app", "example.com/app:2")
	s.Apply(next)
	s.Has(app, "{.spec.replicas} "+e2e.Image, "0 example.com/app:2")

	failing := e2e.Hook(s.Job("check", e2e.Crashes), "post-upgrade", "0", "")
	s.Try(e2e.With(next, "spec/replicas", 2), failing).Is(plan.WentBack)
	s.Has(app, "{.spec.replicas}", "0")

	patchAs(s, "kubectl-edit", app, `{"spec": {"replicas": 3}}`)
	patchAs(s, "kubectl-edit", app, `{"spec": {"replicas": 0}}`)
	s.Apply(e2e.Annotated(next, "a", "b"))
	s.Has(app, "{.spec.replicas}", "1")
}

func TestAFailedHooksScaleToZeroIsRolledBack(t *testing.T) {
	s := e2e.NewScene(t)
	app := s.Deployment("app", e2e.AnyImage)
	s.Apply(app)
	s.During(plan.RunHook, func() { s.Scale("app", 0) })
	s.Try(app, e2e.Hook(s.Job("migrate", e2e.Crashes), "pre-upgrade", "0", "")).Is(plan.WentBack)
	s.Has(app, "{.spec.replicas}", "1")

	s.Scale("app", 0)
	s.Steady(app)
}

func TestAnOperatorsSpellingStaysUntilTheBundleChangesTheValue(t *testing.T) {
	s := e2e.NewScene(t)
	crd := s.Things(`every: {type: string}, cpu: {type: string}, paused: {type: boolean},
  steps: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}`)
	thing := s.Thing("a", "every: 90m, cpu: 2000m, paused: false, steps: [{wait: 60s, skip: false}]")
	s.Apply(crd, thing)
	patchAs(s, "operator", thing, `{"spec": {"every": "1h30m0s", "cpu": "2", "paused": null, "steps": [{"wait": "1m0s", "limits": {}}]}}`)
	s.Steady(crd, thing)

	patchAs(s, "kubectl-edit", thing, `{"spec": {"cpu": "3"}}`)
	s.Apply(crd, thing)
	s.Has(thing, "{.spec.every} {.spec.cpu}", "1h30m0s 2000m")

	next := s.Thing("a", "cpu: 2000m, steps: [{wait: 2m}]")
	s.Apply(crd, next)
	s.Has(thing, "{.spec}", `{"cpu":"2000m","steps":[{"wait":"2m"}]}`)
	s.Steady(crd, next)
}

func TestAnOperatorMayReplaceItsCRDsMetadata(t *testing.T) {
	s := e2e.NewScene(t)
	crd := e2e.Annotated(s.Things(e2e.Sized), "example.com/generator", "1")
	s.Apply(crd)
	patchAs(s, "operator", crd, `{"metadata": {"annotations": {"example.com/generator": "2"}}}`)
	s.Steady(crd)
	patchAs(s, "operator", crd, `{"metadata": {"annotations": null, "labels": null}}`)
	s.Steady(crd)

	// A run that has other work claims the CRD again, and a person's edit is drift.
	s.Apply(crd, s.Settings("a", "1"))
	patchAs(s, "kubectl-annotate", crd, `{"metadata": {"annotations": {"example.com/generator": "3"}}}`)
	s.Apply(crd, s.Settings("a", "1"))
	s.Has(crd, `{.metadata.annotations.example\.com/generator}`, "1")

	patchAs(s, "operator", crd, `{"metadata": {"annotations": null, "labels": null}}`)
	s.Delete(true).Is(plan.Done)
	s.Gone(crd)
}

func TestRepairsLeaveTheRealRevisionsInTheHistory(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Settings("a", "1"))
	s.Apply(s.Settings("a", "2"))
	for range record.MaxRevisions + 1 {
		s.Kube.Delete(s.Settings("a", ""))
		s.Apply(s.Settings("a", "2"))
	}
	if got := len(s.States()); got != 2+record.MaxRevisions {
		t.Errorf("the history has %d revisions, want two real ones and %d repairs", got, record.MaxRevisions)
	}
	s.Rollback(0).Is(plan.Done)
	s.Has(s.Settings("a", ""), "{.data.key}", "1")
}

func TestWhatTheServerDerivedFromAFieldLeavesWithIt(t *testing.T) {
	s := e2e.NewScene(t)
	all := func(account, egress, address string) e2e.Objects {
		return s.YAML(fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly, namespace: $NS}, spec: {schedule: "@daily",
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.com/app:1}], %s}}}}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: web, namespace: $NS}, spec: {podSelector: {}, %s}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $NS}, spec: {ports: [{port: 80}], %s}}`, account, egress, address))
	}
	const account = "{.spec.jobTemplate.spec.template.spec.serviceAccountName}"
	first := all("serviceAccount: a", "egress: [{ports: [{port: 53}]}]", "clusterIP: None")
	s.Apply(first)
	s.Apply(all("serviceAccount: b", "", "")).Finds(plan.Warning, code.FieldKept, "Service", "spec.clusterIP")
	s.Has(first[0], account, "b")
	s.Has(first[1], "{.spec.policyTypes[*]}", "Ingress")
	s.Apply(all("serviceAccountName: c", "", ""))
	s.Apply(all("", "", ""))
	s.Has(first[0], account, "")
	s.Steady(all("", "", ""))
}

func TestAFieldThatOthersOwnTooLeavesOrIsReported(t *testing.T) {
	s := e2e.NewScene(t)
	with := func(data string) e2e.Object {
		return s.One(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: $NS}, data: {%s}}`, data)
	}
	s.Apply(with("stays: a, edited: b, declared: c"))
	patchAs(s, "kubectl-edit", with(""), `{"data": {"hotfix": "d", "theirs": "e"}}`)
	s.Kube.Apply(with("declared: c"))
	s.Apply(with("stays: a, edited: b, declared: c, hotfix: d"))
	patchAs(s, "kubectl-edit", with(""), `{"data": {"edited": "f"}}`)

	e := s.Apply(with("stays: a")).Finds(plan.Warning, code.FieldKept, "data.edited (kubectl-edit)", "data.declared ("+s.Kube.Manager)
	if changes := e.Step(plan.Update, "ConfigMap").Changes; len(changes) != 1 || changes[0].Field != "data.hotfix" {
		t.Errorf("the plan shows %+v, want the removal of data.hotfix", changes)
	}
	s.Has(with(""), "{.data}", `{"declared":"c","edited":"f","stays":"a","theirs":"e"}`)
	s.Steady(with("stays: a"))
}

func TestWhatPlatformsInjectKeepsNoNamespace(t *testing.T) {
	const (
		deployer = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer, namespace: $NS-app}}"
		platform = deployer + `
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: "system:deployers", namespace: $NS-app},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}
---
{apiVersion: v1, kind: Secret, metadata: {name: deployer-dockercfg-4bq9z, namespace: $NS-app,
  annotations: {openshift.io/internal-registry-auth-token.service-account: deployer}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: roots, namespace: $NS-app, labels: {trust.cert-manager.io/bundle: roots}}}`
	)
	for name, contents := range map[string]string{"a platform's": platform, "a team's of the same name": deployer} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			namespace := s.NamespaceNamed(s.Namespace + "-app")
			s.Apply(namespace)
			s.Kube.Apply(s.YAML(contents)...)
			e := s.Delete(false).Is(plan.Done)
			if contents == platform {
				s.Gone(namespace)
				return
			}
			e.Finds(plan.Warning, code.NamespaceKept)
			s.Exists(namespace)
		})
	}
}
