package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// certificateManager has a controller, a webhook on its Certificates, and an injector of CAs.
func certificateManager() []string {
	admit := strings.NewReplacer("check", "admit", "name: operator", "name: admitter").Replace(webhook("certificates", ""))
	return slices.Concat(
		operator("issuer", "example.com", "certificates", ""), operator("admitter", "other.example.com", "things", ""),
		operator("injector", meta.Admission, "validatingwebhookconfigurations", ""), list(admit, crd("Certificate", "")))
}

func certifiedOperator(resources, more string) []string {
	return append(operator("operator", "example.com", "widgets", mounting("tls")),
		object("Certificate", "serving", "spec: {secretName: tls}"), webhook(resources, more))
}

func TestAWebhookComesAfterAllThatItsCertificateNeeds(t *testing.T) {
	for _, resources := range []string{"deployments", "pods", "replicasets", "certificates", "services", "'*'"} {
		for _, noWait := range []bool{false, true} {
			t.Run(fmt.Sprint(resources, " ", noWait), func(t *testing.T) {
				wanted := slices.Concat(certificateManager(), certifiedOperator(resources, ""), list(deployment("web", "")))
				p := scene{Policy: model.Policy{NoWait: noWait}, wanted: wanted}.plan(t)
				p.expect(wait{"apply Certificate/serving", "webhook admit.example.com", "webhook admit.example.com"})
				for _, name := range []string{"issuer", "admitter", "injector", "operator"} {
					p.expect(
						wait{"apply Deployment/" + name, "apply " + check, ""},
						wait{"apply " + check, "ready Deployment/" + name, "Deployment shop/" + name + " is ready"})
				}
				if interceptsWeb := resources != "certificates" && resources != "services"; interceptsWeb {
					if len(p.reasons("apply Deployment/web", called)) == 0 {
						t.Errorf("a workload that the webhook does not need slips past it:%s", p)
					}
				}
			})
		}
	}
}

func TestASlowImagePullDoesNotLetAWebhookBlockItsOwnCertificate(t *testing.T) {
	wanted := slices.Concat(certificateManager(), certifiedOperator("secrets", ""))
	p := scene{wanted: wanted}.plan(t)
	for _, name := range []string{"issuer", "operator"} {
		ready := p.find("ready Deployment/" + name).ID
		if !slices.ContainsFunc(p.find("apply "+check).After, func(edge plan.Edge) bool { return edge.Step == ready }) {
			t.Errorf("the registration gives up on %s when the run stalls:%s", name, p)
		}
	}

	// A backend that may inject its own CA may need the registration, but only once its certificate can be issued.
	p = scene{wanted: replaced(wanted, "[example.com], resources: [widgets]", "["+meta.Admission+"], resources: ['*']")}.plan(t)
	var firm []string
	for _, edge := range p.find("Deployment shop/operator is ready").After {
		if !edge.Soft {
			firm = append(firm, nameOf(p.byID[edge.Step]))
		}
	}
	if want := list("apply Deployment/operator", "apply Certificate/serving", "ready Deployment/issuer"); !slices.Equal(firm, want) {
		t.Errorf("the barrier insists on %q, want %q", firm, want)
	}
}

func TestAWebhookGoesBeforeItsBackend(t *testing.T) {
	const before = "the webhooks and APIServices"
	installed := slices.Concat(certificateManager(), certifiedOperator("deployments", ""))
	for name, c := range map[string]struct {
		scene
		waits []wait
	}{
		"a backend that goes before its Certificate": {
			scene{deletes: true, installed: installed},
			[]wait{
				{"remove Deployment/operator", "remove " + check, before},
				{"remove ValidatingWebhookConfiguration/admit", "remove Certificate/serving", "the custom resources that workloads need"},
			},
		},
		"the same in a prune": {
			scene{installed: slices.Concat(certificateManager(), certifiedOperator("widgets", "")), wanted: certificateManager()},
			[]wait{{"remove Deployment/operator", "remove " + check, before}},
		},
		"a webhook that such a backend has registered": {
			scene{deletes: true, installed: installed[:len(installed)-1], others: list(webhook("deployments", ""))},
			[]wait{
				{"remove Deployment/operator", "unhook " + check, before},
				{"remove Certificate/serving", "unhook-again " + check, "the webhooks that workloads registered"},
			},
		},
		"a backend whose new version has no webhook": {
			scene{installed: append(widgetOperator(), webhook("pods", "")), wanted: replaced(widgetOperator(), "image: operator", "image: new")},
			[]wait{{"apply Deployment/operator", "remove " + check, "ValidatingWebhookConfiguration check is removed"}},
		},
	} {
		t.Run(name, func(t *testing.T) { c.plan(t).expect(c.waits...) })
	}
}

func TestAWebhookOfAnotherRelease(t *testing.T) {
	theirs := func(more string) []string { return list(labelledFor("base", webhook("widgets", more))) }
	for name, c := range map[string]struct {
		scene
		want      string
		isRemoved bool
	}{
		"fails closed":         {scene{others: theirs("")}, "error[stray-webhook]", true},
		"fails open":           {scene{others: theirs("failurePolicy: Ignore")}, "warning[stray-webhook]", false},
		"is given up":          {scene{others: theirs(""), Policy: allowing("shop/base", code.StrayWebhook)}, "accepted[stray-webhook]", true},
		"has the wrong permit": {scene{others: theirs(""), Policy: allowing("other", code.StrayWebhook)}, "error[stray-webhook]", true},
	} {
		t.Run(name, func(t *testing.T) {
			c.deletes, c.installed = true, widgetOperator()
			p := c.plan(t)
			if _, isRemoved := p.byName["unhook "+check]; strings.Join(p.verdicts(), " ") != c.want || isRemoved != c.isRemoved {
				t.Errorf("want %q, in%s", c.want, p)
			}
		})
	}
}

func TestAKindOfAnotherReleasesController(t *testing.T) {
	widget, declared := object("Widget", "a", ""), []schema.GroupKind{{Group: "example.com", Kind: "Widget"}}
	templates := list(crd("Template", ""))
	for name, c := range map[string]struct {
		scene
		want string
	}{
		"declared":       {scene{wanted: list(widget), runtimeKinds: declared}, ""},
		"in a rehearsal": {scene{wanted: list(widget), runtimeKinds: declared, runtime: model.Runtime{Unattended: true}}, "error[unknown-kind]"},
		"defined by a custom resource": {
			scene{others: templates, wanted: list(widget, object("Template", "t", "spec: {crd: {names: {kind: Widget}}}"))}, "warning[runtime-kind]",
		},
		"only referred to": {
			scene{others: templates, wanted: list(widget, object("Template", "t", "spec: {targetRef: {kind: Widget}}"))}, "error[unknown-kind]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if p := c.plan(t); strings.Join(p.verdicts(), " ") != c.want {
				t.Errorf("want %q, in%s", c.want, p)
			}
		})
	}
}

func TestWhatAdmissionReadsComesFirst(t *testing.T) {
	scene{wanted: list(
		deployment("web", ""), object("PersistentVolumeClaim", "data", ""), object("ConfigMap", "params", ""), job("setup", "helm.sh/hook: pre-install"),
		object("LimitRange", "limits", ""), object("ResourceQuota", "quota", ""), object("PriorityClass", "usual", "globalDefault: true"),
		object("MutatingAdmissionPolicy", "p", "spec: {paramKind: {apiVersion: v1, kind: ConfigMap}}"),
		object("MutatingAdmissionPolicyBinding", "p", "spec: {policyName: p, paramRef: {name: params}}"),
	)}.plan(t).expect(
		wait{"apply Deployment/web", "apply LimitRange/limits", "its namespace's LimitRange"},
		wait{"apply PersistentVolumeClaim/data", "apply LimitRange/limits", "its namespace's LimitRange"},
		wait{"apply ConfigMap/params", "apply ResourceQuota/quota", "its namespace's ResourceQuota"},
		wait{"apply Deployment/web", "apply PriorityClass/usual", "the cluster's defaults"},
		wait{"apply Deployment/web", "apply MutatingAdmissionPolicyBinding/p", "MutatingAdmissionPolicyBinding p is in force"},
		wait{"apply MutatingAdmissionPolicyBinding/p", "apply ConfigMap/params", "its parameters"},
		wait{"apply LimitRange/limits", "pre-install Job/setup", "the pre-install hooks"},
	)
}

func TestAHolderGivesUpAUniqueValueFirst(t *testing.T) {
	route := func(name, host string) string {
		return strings.Replace(object("Route", name, "spec: {host: "+host+", to: {name: operator}}"), "example.com", "route.openshift.io", 1)
	}
	routes := list(strings.ReplaceAll(crd("Route", ""), "example.com", "route.openshift.io"))
	agent := func(name, nodes string) string {
		return object("DaemonSet", name, "spec: {template: {spec: {nodeSelector: {os: "+nodes+"}, hostNetwork: true, containers: [{ports: [{containerPort: 91}]}]}}}")
	}
	usual := func(name string) string { return object("PriorityClass", name, "globalDefault: true") }
	for name, c := range map[string]struct {
		scene
		waits []wait
	}{
		"a Route's host, once the backend is ready": {
			scene{others: routes, installed: list(route("old", "shop.test")), wanted: append(widgetOperator(), route("new", "shop.test"))},
			[]wait{
				{"apply Route/new", "remove Route/old", "Route shop/old has given up the host shop.test"},
				{"remove Route/old", "ready Deployment/operator", "Deployment shop/operator is ready"},
			},
		},
		"a holder that stays": {
			scene{others: routes, installed: list(route("b", "shop.test")), wanted: list(route("a", "shop.test"), route("b", "other.test"))},
			[]wait{{"apply Route/a", "apply Route/b", "Route shop/b has given up the host shop.test"}},
		},
		"not a host that the bundle shares": {
			scene{others: routes, installed: list(route("old", "shop.test")), wanted: list(route("a", "shop.test"), route("b", "shop.test"))},
			[]wait{{"apply Route/a", "remove Route/old", ""}},
		},
		"a DaemonSet's host port, on the same nodes": {
			scene{installed: list(agent("old", "linux"), agent("other", "windows")), wanted: list(agent("new", "linux"))},
			[]wait{
				{"apply DaemonSet/new", "remove DaemonSet/old", "DaemonSet shop/old has given up the host port 91/TCP"},
				{"apply DaemonSet/new", "remove DaemonSet/other", ""},
			},
		},
		"the default priority": {
			scene{installed: list(usual("old")), wanted: list(usual("new"))},
			[]wait{{"apply PriorityClass/new", "remove PriorityClass/old", "PriorityClass old has given up the role of the default PriorityClass"}},
		},
	} {
		t.Run(name, func(t *testing.T) { c.plan(t).expect(c.waits...) })
	}
}
