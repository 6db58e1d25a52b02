package planner_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/plan"
)

const (
	widgets = "CustomResourceDefinition/widgets.example.com"
	check   = "ValidatingWebhookConfiguration/check"
	called  = "webhook check.example.com"
)

func TestRulesOfOrder(t *testing.T) {
	widget := object("Widget", "a", "")
	intercepted := []wait{
		{"apply Widget/a", called, called},
		{called, "apply " + check, "it is registered"},
		{called, "apply Service/operator", "Service shop/operator"},
		{called, "ready Deployment/operator", "Deployment shop/operator is ready"},
		{"apply " + check, "apply Deployment/operator", ""},
	}
	for name, c := range map[string]struct {
		scene
		waits []wait
	}{
		"a namespace comes before its contents, and only those": {
			scene{wanted: []string{object("ConfigMap", "a", ""), object("ClusterRole", "r", ""), object("Namespace", "shop", "")}},
			[]wait{{"apply ConfigMap/a", "apply Namespace/shop", "its namespace"}, {"apply ClusterRole/r", "apply Namespace/shop", ""}},
		},
		"an instance waits until its own CRD is served": {
			scene{wanted: []string{widget, crd("Widget", ""), crd("Gadget", "")}},
			[]wait{{"apply Widget/a", "ready " + widgets, "its CRD"}, {"ready " + widgets, "apply " + widgets, "it is written"},
				{"apply Widget/a", "apply CustomResourceDefinition/gadgets.example.com", ""}},
		},
		"an instance waits until a changed CRD is in force": {
			scene{installed: []string{crd("Widget", "", "v0")}, wanted: []string{widget, crd("Widget", "", "v0", "v1")}},
			[]wait{{"apply Widget/a", "ready " + widgets, "its CRD"}},
		},
		"a workload waits for what it needs": {
			scene{wanted: append(operator("operator", "example.com", "widgets", mounting("tls")+", priorityClassName: high"),
				object("Secret", "tls", ""), object("Secret", "other", ""), object("PriorityClass", "high", ""), crd("Widget", ""))},
			[]wait{
				{"apply Deployment/operator", "apply ServiceAccount/operator", "its ServiceAccount"},
				{"apply Deployment/operator", "apply ClusterRoleBinding/operator", "its permissions"},
				{"apply Deployment/operator", "apply ClusterRole/operator", "its permissions"},
				{"apply ClusterRoleBinding/operator", "apply ClusterRole/operator", "its role"},
				{"apply Deployment/operator", "apply Secret/tls", "what it mounts"},
				{"apply Deployment/operator", "apply PriorityClass/high", "its class"},
				{"apply Deployment/operator", "ready " + widgets, "the CRDs"},
				{"apply Deployment/operator", "apply Secret/other", ""},
			},
		},
		"a token waits for its account": {
			scene{wanted: []string{annotated("kubernetes.io/service-account.name: a", object("Secret", "token", "")), object("ServiceAccount", "a", "")}},
			[]wait{{"apply Secret/token", "apply ServiceAccount/a", "its ServiceAccount"}},
		},
		"an object waits for its webhook": {
			scene{wanted: append(widgetOperator(), widget, crd("Widget", ""), webhook("widgets", ""))}, intercepted,
		},
		"also for one that may be skipped": {
			scene{wanted: append(widgetOperator(), widget, crd("Widget", ""), webhook("widgets", "failurePolicy: Ignore"))}, intercepted,
		},
		"also in a run that does not wait": {
			scene{Policy: model.Policy{NoWait: true}, wanted: append(widgetOperator(), widget, crd("Widget", ""), webhook("widgets", ""))}, intercepted,
		},
		"also for the cluster's": {
			scene{wanted: []string{widget, crd("Widget", "")}, others: []string{webhook("widgets", "")}},
			[]wait{{"apply Widget/a", called, called}},
		},
		"a webhook's selector exempts an object": {
			scene{wanted: append(widgetOperator(), widget, with("labels: {checked: x}", object("Widget", "b", "")), crd("Widget", ""),
				webhook("widgets", "objectSelector: {matchLabels: {checked: x}}"))},
			[]wait{{"apply Widget/b", called, called}, {"apply Widget/a", called, ""}},
		},
		"what a backend needs comes before the webhook that would intercept it": {
			scene{wanted: append(operator("operator", "example.com", "widgets", mounting("tls")), object("Secret", "tls", ""), object("Secret", "other", ""), webhook("secrets", ""))},
			[]wait{{"apply " + check, "apply Secret/tls", "Secret shop/tls, which its backend needs"}, {"apply Secret/other", called, called}},
		},
		"a webhook on Pods comes after its backend, and before other workloads": {
			scene{wanted: append(widgetOperator(), deployment("web", ""), webhook("pods", ""))},
			[]wait{{"apply " + check, "ready Deployment/operator", "Deployment shop/operator is ready"}, {"apply Deployment/web", "apply " + check, called + ", for its Pods"}},
		},
		"an instance waits for its conversion webhook": {
			scene{wanted: append(widgetOperator(), widget, crd("Widget", converted, "v1", "v2"))},
			[]wait{{"apply Widget/a", "ready Deployment/operator", "its conversion webhook"}},
		},
		"an instance that yields a Secret does not wait for the workload that mounts it": {
			scene{wanted: append(widgetOperator(), deployment("web", mounting("tls")), object("Widget", "a", "spec: {secretName: tls}"), crd("Widget", ""), webhook("widgets", ""))},
			[]wait{{"ready Deployment/web", "apply Widget/a", "Widget shop/a, which yields what it mounts"}, {"apply Widget/a", "ready Deployment/web", ""}},
		},
		"an instance is judged once its controller is ready": {
			scene{wanted: append(widgetOperator(), widget, crd("Widget", ""))},
			[]wait{{"ready Widget/a", "ready Deployment/operator", "Deployment shop/operator is ready"}, {"apply Widget/a", "apply Deployment/operator", ""}},
		},
		"an instance waits for a kind that is registered at run time": {
			scene{wanted: append(registrar(), widget)},
			[]wait{{"apply Widget/a", "kind Widget in example.com/v1", "its kind is registered"}},
		},
		"an instance waits for its APIService": {
			scene{wanted: []string{widget, object("APIService", "v1.example.com", "")}},
			[]wait{{"apply Widget/a", "ready APIService/v1.example.com", "its kind is registered"}},
		},
		"depends-on waits for readiness": {
			scene{wanted: []string{annotated("config.kubernetes.io/depends-on: apps/namespaces/shop/Deployment/db", object("ConfigMap", "a", "")), deployment("db", "")}},
			[]wait{{"apply ConfigMap/a", "ready Deployment/db", "Deployment shop/db"}},
		},
		"depends-on wins over a soft rule": {
			scene{wanted: []string{annotated("config.kubernetes.io/depends-on: apps/namespaces/shop/Deployment/db", crd("Widget", "")), deployment("db", "")}},
			[]wait{{"apply " + widgets, "ready Deployment/db", "Deployment shop/db"}, {"apply Deployment/db", "apply " + widgets, ""}},
		},
		"a sync wave waits for all earlier ones": {
			scene{wanted: []string{annotated("argocd.argoproj.io/sync-wave: '-1'", deployment("db", "")), object("ConfigMap", "a", ""),
				annotated("argocd.argoproj.io/sync-wave: '10'", object("ConfigMap", "b", ""))}},
			[]wait{{"apply ConfigMap/a", "ready Deployment/db", "sync wave -1"}, {"apply ConfigMap/b", "apply ConfigMap/a", "sync wave 0"}},
		},
		"a sync wave gives way to a need": {
			scene{wanted: []string{annotated("argocd.argoproj.io/sync-wave: '-1'", widget), crd("Widget", "")}},
			[]wait{{"apply Widget/a", "ready " + widgets, "its CRD"}},
		},
		"hooks run by weight and name, around the release and after the CRDs": {
			scene{wanted: []string{deployment("web", ""), crd("Widget", ""), job("a", "helm.sh/hook: pre-install, helm.sh/hook-weight: '5'"),
				job("c", "helm.sh/hook: pre-install"), job("b", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded"), job("d", "helm.sh/hook: post-install")}},
			[]wait{
				{"pre-install Job/b", "ready " + widgets, "the CRDs"},
				{"pre-install Job/c", "pre-install Job/b", "the hook before"},
				{"pre-install Job/a", "pre-install Job/c", "the hook before"},
				{"clear-pre-install Job/b", "pre-install Job/a", "the pre-install hooks"},
				{"apply Deployment/web", "pre-install Job/a", "the pre-install hooks"},
				{"post-install Job/d", "ready Deployment/web", "the release is ready"},
			},
		},
		"a new version is stored once the new controller converts it": {
			scene{installed: append(widgetOperator(), crd("Widget", "", "v1")), wanted: append(replaced(widgetOperator(), "image: operator", "image: new"), crd("Widget", converted, "v2"))},
			[]wait{
				{"apply Deployment/operator", "widen " + widgets, "the CRDs"},
				{"move-storage " + widgets, "ready Deployment/operator", "Deployment shop/operator is ready"},
				{"migrate " + widgets, "move-storage " + widgets, "the stage before"},
				{"narrow " + widgets, "migrate " + widgets, "the stage before"},
			},
		},
		"a downgrade migrates before the controller that converts is replaced": {
			scene{installed: append(widgetOperator(), crd("Widget", converted, "v2", "v1")), wanted: append(replaced(widgetOperator(), "image: operator", "image: old"), crd("Widget", "", "v1"))},
			[]wait{
				{"apply Deployment/operator", "migrate " + widgets, "what needs the old controller"},
				{"narrow " + widgets, "ready Deployment/operator", "all that stays is ready"},
			},
		},
	} {
		t.Run(name, func(t *testing.T) { c.plan(t).expect(c.waits...) })
	}
}

func TestARunThatDoesNotWaitHasNoWaitsOfItsOwn(t *testing.T) {
	for _, noWait := range []bool{false, true} {
		p := scene{Policy: model.Policy{NoWait: noWait}, wanted: widgetOperator()}.plan(t)
		if waits := slices.ContainsFunc(p.Steps, func(s plan.Step) bool { return s.Action == plan.Wait }); waits == noWait {
			t.Errorf("with NoWait %v:%s", noWait, p)
		}
	}
}

func TestFindingsAboutABundle(t *testing.T) {
	widget, off := object("Widget", "a", ""), func(objects []string) []string { return replaced(objects, "replicas: 1", "replicas: 0") }
	after := func(name, other string) string {
		return annotated("config.kubernetes.io/depends-on: /namespaces/shop/ConfigMap/"+other, object("ConfigMap", name, ""))
	}
	for name, c := range map[string]struct {
		scene
		want, says string
	}{
		"nothing":                 {scene{}, "error[empty-source]", ""},
		"identical duplicates":    {scene{wanted: []string{crd("Widget", ""), crd("Widget", "")}}, "", ""},
		"conflicting duplicates":  {scene{wanted: []string{object("ConfigMap", "a", "data: {k: a}"), object("ConfigMap", "a", "data: {k: b}")}}, "error[duplicate-conflict]", "data.k: a there, b here"},
		"a cycle":                 {scene{wanted: []string{after("a", "b"), after("b", "a")}}, "error[cycle]", "ConfigMap shop/a (all.yaml:1) comes after ConfigMap shop/b"},
		"a dependency outside":    {scene{wanted: []string{after("a", "b")}}, "warning[invalid-hint]", "ConfigMap shop/b"},
		"a misspelt kind":         {scene{wanted: []string{object("Widgit", "a", ""), crd("Widget", "")}}, "error[unknown-kind]", "nearest known kind is Widget"},
		"a version not served":    {scene{wanted: []string{widget, crd("Widget", "", "v2")}}, "error[unknown-kind]", "does not serve the version v1"},
		"no right to register":    {scene{wanted: append(widgetOperator(), widget)}, "error[unknown-kind]", "dunnage capture"},
		"a right to register":     {scene{wanted: append(registrar(), widget)}, "warning[runtime-kind]", "Deployment shop/registrar"},
		"a registrar that is off": {scene{wanted: append(off(registrar()), widget)}, "error[unknown-kind]", "has no replicas"},
		"a declared kind":         {scene{wanted: append(widgetOperator(), widget), runtimeKinds: []schema.GroupKind{{Group: "example.com", Kind: "Widget"}}}, "", ""},
		"a webhook that is off":   {scene{wanted: append(off(widgetOperator()), widget, crd("Widget", ""), webhook("widgets", ""))}, "error[denied]", "has no replicas"},
		"a removed API":           {scene{wanted: replaced([]string{deployment("a", "")}, "apps/v1", "extensions/v1beta1")}, "error[removed-api]", "apps/v1"},
		"another's object":        {scene{wanted: []string{object("ConfigMap", "a", "")}, others: []string{object("ConfigMap", "a", "")}}, "error[not-ours]", "--adopt"},
		"another's namespace":     {scene{wanted: []string{object("Namespace", "shop", "")}, others: []string{object("Namespace", "shop", "")}}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			if p := c.plan(t); strings.Join(p.verdicts(), " ") != c.want || !strings.Contains(p.String(), c.says) {
				t.Errorf("want %q, saying %q, in%s", c.want, c.says, p)
			}
		})
	}
}
