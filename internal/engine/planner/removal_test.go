package planner_test

import (
	"slices"
	"strings"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/plan"
)

const backup = "what this run deletes or replaces"

func installed() []string {
	return append(widgetOperator(), object("Namespace", "shop", ""), crd("Widget", ""), webhook("widgets", ""), finalized(object("Widget", "a", "")))
}

func TestPhasesOfRemoval(t *testing.T) {
	theirs := []string{finalized(object("Widget", "theirs", ""))}
	certificate := []string{crd("Certificate", ""), object("Certificate", "tls", "spec: {secretName: tls}")}
	mounts := operator("operator", "example.com", "widgets", mounting("tls"))
	for name, c := range map[string]struct {
		scene
		waits []wait
	}{
		"custom resources, CRDs, webhooks, workloads, permissions, namespaces": {
			scene{deletes: true, Policy: model.Policy{RemoveCRDs: true},
				installed: append(installed(), object("APIService", "v1.metrics.example.com", ""), object("Namespace", "other", ""))},
			[]wait{
				{"remove Widget/a", backup, "the backup"},
				{"remove " + widgets, "remove Widget/a", "the custom resources"},
				{"remove " + check, "remove " + widgets, "the CRDs"},
				{"remove APIService/v1.metrics.example.com", "remove " + widgets, "the CRDs"},
				{"remove Deployment/operator", "remove " + check, "the webhooks and APIServices"},
				{"remove Deployment/operator", "remove APIService/v1.metrics.example.com", "the webhooks and APIServices"},
				{"remove Service/operator", "remove Deployment/operator", "the workloads"},
				{"remove ClusterRoleBinding/operator", "remove Deployment/operator", "the other objects"},
				{"remove ServiceAccount/operator", "remove Deployment/operator", "the other objects"},
				{"remove Namespace/other", "remove ClusterRole/operator", "the permissions"},
				{"the record of the release", "remove Namespace/other", "the namespaces"},
				{"remove Namespace/shop", "the record of the release", "the record"},
			},
		},
		"an aggregated role goes before its members": {
			scene{deletes: true, installed: []string{object("ClusterRole", "all", "aggregationRule: {}"), object("ClusterRole", "member", "")}},
			[]wait{{"remove ClusterRole/member", "remove ClusterRole/all", "the aggregated ClusterRoles"}},
		},
		"unmanaged custom resources go while the controller runs": {
			scene{deletes: true, Policy: model.Policy{Instances: model.DeleteInstances}, installed: installed(), others: theirs},
			[]wait{{"1 Widget that this release did not create", backup, "the backup"}, {"remove " + check, "1 Widget that this release did not create", "the custom resources"}},
		},
		"dependents go after their owners, and before the controller": {
			scene{deletes: true, installed: installed(), others: []string{with("ownerReferences: [{uid: Widget shop/a}]", theirs[0])}},
			[]wait{{"1 Widget whose owners are deleted", "remove Widget/a", "the custom resources"}, {"remove " + check, "1 Widget whose owners are deleted", "the custom resources' dependents"}},
		},
		"a built-in object with a finalizer goes while the controller runs": {
			scene{deletes: true, installed: append(installed(), finalized(object("ConfigMap", "held", "")), object("ConfigMap", "plain", ""))},
			[]wait{{"remove " + check, "remove ConfigMap/held", "the objects with finalizers"}, {"remove ConfigMap/plain", "remove Deployment/operator", "the workloads"}},
		},
		"orphans go once the controller has stopped, and their CRD after them": {
			scene{deletes: true, Policy: model.Policy{RemoveCRDs: true, Instances: model.OrphanInstances}, installed: installed(), others: theirs},
			[]wait{{"custom resources, with no clean-up", "remove Deployment/operator", "the workloads"}, {"remove " + widgets, "custom resources, with no clean-up", "the orphaned custom resources"}},
		},
		"a CRD that stays is detached while its conversion webhook answers": {
			scene{deletes: true, Policy: model.Policy{Instances: model.KeepInstances}, installed: append(widgetOperator(), crd("Widget", converted, "v1", "v2")), others: theirs},
			[]wait{{"remove Deployment/operator", "detach " + widgets, "the migrations"}},
		},
		"a controller's certificate goes after it": {
			scene{deletes: true, installed: append(mounts, certificate[1]), others: certificate[:1]},
			[]wait{{"remove Certificate/tls", "remove Deployment/operator", "the workloads"}},
		},
		"and before the release's own issuer": {
			scene{deletes: true, installed: slices.Concat(mounts, certificate, operator("issuer", "example.com", "certificates", ""))},
			[]wait{{"remove Certificate/tls", "remove Deployment/operator", "the workloads that need a custom resource"},
				{"remove Deployment/issuer", "remove Certificate/tls", "the custom resources that workloads need"}},
		},
		"a webhook that the controller registered goes before it": {
			scene{deletes: true, installed: widgetOperator(), others: []string{webhook("widgets", "")}},
			[]wait{{"remove Deployment/operator", "unhook " + check, "the webhooks and APIServices"}, {"unhook-again " + check, "remove Deployment/operator", "the workloads"}},
		},
		"delete hooks run before the custom resources, and after the permissions": {
			scene{deletes: true, installed: append(installed(), job("pre", "helm.sh/hook: pre-delete"), job("post", "helm.sh/hook: post-delete"))},
			[]wait{{"remove Widget/a", "pre-delete Job/pre", "the pre-delete hooks"}, {"remove " + check, "remove Widget/a", "the custom resources"},
				{"post-delete Job/post", "remove ClusterRole/operator", "the permissions"}, {"remove Job/post", "post-delete Job/post", "the post-delete hooks"}},
		},
		"an upgrade prunes once all that stays is ready": {
			scene{installed: []string{object("ConfigMap", "old", "")}, wanted: []string{deployment("web", "")}},
			[]wait{{"remove ConfigMap/old", "ready Deployment/web", "all that stays is ready"}},
		},
		"an upgrade that drops a kind lets the old controller clean up": {
			scene{installed: append(widgetOperator(), crd("Widget", ""), finalized(object("Widget", "a", ""))), wanted: replaced(widgetOperator(), "image: operator", "image: new")},
			[]wait{{"apply Deployment/operator", "remove Widget/a", "what needs the old controller"}},
		},
	} {
		t.Run(name, func(t *testing.T) { c.plan(t).expect(c.waits...) })
	}
}

// The cases are the table in docs/guides/remove.md.
func TestWhatEachChoiceRemoves(t *testing.T) {
	plain, skip := model.Policy{}, model.Policy{SkipCRDs: true}
	crds, only := model.Policy{RemoveCRDs: true}, model.Policy{RemoveCRDs: true, OnlyCRDs: true}
	for _, c := range []struct {
		policy    model.Policy
		instances model.Instances
		theirs    func(string) string
		want      string
	}{
		{plain, "", strings.Clone, "own rest"},
		{plain, "", finalized, "refused"},
		{plain, "delete", strings.Clone, "own theirs rest"},
		{plain, "keep", finalized, "own rest"},
		{plain, "orphan", finalized, "orphans rest"},
		{skip, "", strings.Clone, "own rest"},
		{skip, "", finalized, "refused"},
		{skip, "delete", strings.Clone, "own theirs rest"},
		{skip, "keep", finalized, "own rest"},
		{skip, "orphan", finalized, "orphans rest"},
		{crds, "", strings.Clone, "refused"},
		{crds, "delete", finalized, "own theirs crd rest"},
		{crds, "keep", finalized, "own rest"},
		{crds, "orphan", finalized, "orphans crd rest"},
		{only, "", strings.Clone, "refused"},
		{only, "delete", finalized, "own theirs crd"},
		{only, "keep", finalized, "own"},
		{only, "orphan", finalized, "orphans crd"},
	} {
		c.policy.Instances = c.instances
		p := scene{deletes: true, Policy: c.policy, installed: installed(), others: []string{c.theirs(object("Widget", "theirs", ""))}}.plan(t)
		var got []string
		for _, part := range [][2]string{{"own", "remove Widget/a"}, {"theirs", "1 Widget that this release did not create"},
			{"orphans", "custom resources, with no clean-up"}, {"crd", "remove " + widgets}, {"rest", "remove Deployment/operator"}} {
			if action := p.byName[part[1]].Action; action == plan.Delete || action == plan.Orphan {
				got = append(got, part[0])
			}
		}
		if slices.Contains(p.verdicts(), "error[foreign-instances]") {
			got = []string{"refused"}
		} else {
			p.expect()
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v removes %q, want %q, in%s", c.policy, got, c.want, p)
		}
	}
}

func TestWhatADeleteLeaves(t *testing.T) {
	claim := object("PersistentVolumeClaim", "data", "")
	for want, c := range map[string]struct {
		scene
		removes int
	}{
		"warning[volume-data]":    {scene{installed: []string{claim}}, 0},
		"accepted[volume-data]":   {scene{installed: []string{claim}, Policy: model.Policy{Allow: []plan.Permit{{Code: "volume-data", Object: "shop/data"}}}}, 1},
		"warning[object-kept]":    {scene{installed: []string{annotated("helm.sh/resource-policy: keep", object("ConfigMap", "a", ""))}}, 0},
		"warning[namespace-kept]": {scene{installed: []string{object("Namespace", "kube-system", "")}}, 0},
	} {
		c.deletes = true
		p := c.plan(t)
		deletes := slices.DeleteFunc(slices.Clone(p.Steps), func(s plan.Step) bool { return s.Action != plan.Delete })
		if !slices.Equal(p.verdicts(), []string{want}) || len(deletes) != c.removes {
			t.Errorf("want %s and %d deletes in%s", want, c.removes, p)
		}
	}
}

func TestAFinalizerNeedsAControllerThatRuns(t *testing.T) {
	p := scene{deletes: true, installed: replaced(installed(), "replicas: 1", "replicas: 0")}.plan(t)
	if !slices.Equal(p.verdicts(), []string{"error[controller-down]"}) {
		t.Errorf("got%s", p)
	}
}

func TestAPreDeleteHookGuardsItsOwnChart(t *testing.T) {
	for name, c := range map[string]struct {
		source, hook, widget string
		guarded              bool
	}{
		"one chart":                     {"app", "app/templates/job.yaml", "app/templates/a.yaml", true},
		"the hook is the parent's":      {"app", "app/templates/job.yaml", "app/charts/db/templates/a.yaml", true},
		"the hook is a subchart's":      {"app", "app/charts/db/templates/job.yaml", "app/templates/a.yaml", false},
		"templates among the templates": {"app", "app/templates/job.yaml", "app/templates/db/templates/a.yaml", true},
		"the same for the hook":         {"app", "app/templates/db/templates/job.yaml", "app/templates/a.yaml", true},
		"a subchart's, below templates": {"templates/app", "templates/app/charts/db/templates/job.yaml", "templates/app/templates/a.yaml", false},
		"no template, below templates":  {"templates/app", "templates/app/templates/job.yaml", "templates/app/crds/a.yaml", true},
	} {
		t.Run(name, func(t *testing.T) {
			release := uninstall(job("pre", "helm.sh/hook: pre-delete"), object("Widget", "a", ""), crd("Widget", ""))
			p := release.withRequest(func(r *model.Request) {
				r.Previous.Sources = []bundle.Source{{Location: c.source}}
				r.Previous.Objects[0].Origin.File, r.Previous.Objects[1].Origin.File = c.hook, c.widget
			}).plan(t)
			if guarded := len(p.reasons("remove Widget/a", "pre-delete Job/pre")) > 0; guarded != c.guarded {
				t.Errorf("guarded is %t, want %t, in%s", guarded, c.guarded, p)
			}
		})
	}
}
