package planner_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
)

func forbidden() error {
	return apierrors.NewForbidden(schema.GroupResource{Resource: "things"}, "a", errors.New("no permission"))
}

func TestDecidingAnObject(t *testing.T) {
	settings := object("ConfigMap", "a", "data: {a: b}")
	wanted, applied := list(settings), list(appliedBy(meta.Manager, settings))
	widget := object("Widget", "a", "")
	adopt, timeout := model.Policy{Adopt: true}, errors.New("timeout")
	drifted := func(r *model.Request) { r.Record.Inventory[0].FieldsHash = "another hash" }
	deleted := func(o *model.Observed) { clear(o.Objects) }
	fromFlux := with("labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux}", settings)
	expectDecisions(t, "a", []decision{
		{"absent", scene{wanted: wanted}, "create"},
		{"deleted since the last run", scene{wanted: wanted, installed: applied, unchanged: true, observed: deleted}, "create"},
		{"up to date", scene{wanted: wanted, installed: applied, unchanged: true}, "none"},
		{"drifted", scene{wanted: wanted, installed: applied, unchanged: true, request: drifted}, "update"},
		{"changed in the bundle", scene{wanted: replaced(wanted, "a: b", "a: c"), installed: applied}, "update"},
		{"terminating, and the release's", scene{wanted: wanted, installed: list(terminating(settings))}, "create"},
		{"terminating, and unmanaged", scene{wanted: wanted, others: list(terminating(settings))}, "none error[terminating]"},
		{"forbidden to read", scene{wanted: wanted, installed: wanted, observed: readsFail(forbidden())}, "none error[forbidden]"},
		{"unreadable", scene{wanted: wanted, installed: wanted, observed: readsFail(timeout)}, "none error[unreadable]"},
		{"an unreadable custom resource of the release",
			scene{wanted: list(widget), installed: list(widget), others: list(crd("Widget", "")), observed: readsFail(timeout)},
			"update unchecked[unreadable]"},
		{"an unreadable custom resource that is new",
			scene{wanted: list(widget), others: list(widget, crd("Widget", "")), observed: readsFail(timeout)}, "create unchecked[unreadable]"},
		{"unmanaged", scene{wanted: wanted, others: wanted}, "none error[not-ours]"},
		{"unmanaged, with --adopt", scene{wanted: wanted, others: wanted, Policy: adopt}, "adopt"},
		{"applied by Flux, with --adopt", scene{wanted: wanted, others: list(fromFlux), Policy: adopt}, "adopt error[reconciled]"},
		{"another release's, with --adopt",
			scene{wanted: wanted, others: list(labelledFor("other", settings)), Policy: adopt}, "none error[not-ours]"},
		{"left by a release that is gone, with --adopt",
			scene{wanted: wanted, others: list(labelledFor("other", settings)), Policy: adopt, observed: otherReleaseIsGone}, "adopt"},
		{"applied by the release, with no record", scene{wanted: wanted, others: list(labelledFor("app", applied[0]))}, "update"},
		{"given the release's labels by a controller", scene{wanted: wanted, others: list(labelledFor("app", settings))}, "none error[not-ours]"},
	})
}

func TestDecidingANamespace(t *testing.T) {
	namespace := object("Namespace", "a", "")
	wanted := list(namespace)
	expectDecisions(t, "a", []decision{
		{"absent", scene{wanted: wanted}, "create"},
		{"unmanaged", scene{wanted: wanted, others: wanted}, "none used-as-is"},
		{"unmanaged, and without a label of the bundle",
			scene{wanted: list(with("labels: {team: a}", namespace)), others: wanted}, "none used-as-is warning[used-as-is]"},
		{"unmanaged, with --adopt", scene{wanted: wanted, others: wanted, Policy: model.Policy{Adopt: true}}, "adopt"},
		{"another release's, with --adopt",
			scene{wanted: wanted, others: list(labelledFor("other", namespace)), Policy: model.Policy{Adopt: true}}, "none used-as-is"},
		{"forbidden to read", scene{wanted: wanted, others: wanted, observed: readsFail(forbidden())}, "none used-as-is"},
		{"terminating", scene{wanted: wanted, installed: list(terminating(namespace))}, "none error[terminating]"},
	})
}

func TestDecidingAHook(t *testing.T) {
	hook := list(job("a", "helm.sh/hook: 'pre-install,pre-upgrade'"))
	namespace := list(annotated("helm.sh/hook: pre-install", object("Namespace", "a", "")))
	expectDecisions(t, "a", []decision{
		{"absent", scene{wanted: hook}, "hook"},
		{"left by the last run", scene{wanted: hook, installed: hook}, "hook"},
		{"for another event", scene{wanted: list(job("a", "helm.sh/hook: pre-rollback"))}, "none"},
		{"with --no-hooks", scene{wanted: hook, Mode: model.Mode{NoHooks: true}}, "none"},
		{"unmanaged", scene{wanted: hook, others: hook}, "none error[not-ours]"},
		{"unmanaged, with --adopt", scene{wanted: hook, others: hook, Policy: model.Policy{Adopt: true}}, "hook"},
		{"an unmanaged namespace", scene{wanted: namespace, others: namespace}, "none used-as-is"},
		{"unreadable", scene{wanted: hook, installed: hook, observed: readsFail(errors.New("timeout"))}, "none error[unreadable]"},
	})
}

func TestDecidingAnObjectWhoseKindIsNotServed(t *testing.T) {
	widget := list(object("Widget", "a", ""))
	withRegistrar := slices.Concat(widget, registrar())
	declared := []schema.GroupKind{{Group: "example.com", Kind: "Widget"}}
	all, none := func(string) bool { return true }, func(string) bool { return false }
	expectDecisions(t, "a", []decision{
		{"nothing could register it", scene{wanted: widget}, "none error[unknown-kind]"},
		{"the bundle has its CRD", scene{wanted: append(list(crd("Widget", "")), widget...)}, "create"},
		{"a workload may register it", scene{wanted: withRegistrar}, "create warning[runtime-kind]"},
		{"that workload has no replicas", scene{wanted: replaced(withRegistrar, "replicas: 1", "replicas: 0")}, "none error[unknown-kind]"},
		{"it really runs",
			scene{wanted: withRegistrar, runtime: model.Runtime{RunsImage: all, Unattended: true}}, "create warning[runtime-kind]"},
		{"it is simulated, and someone may start it by hand",
			scene{wanted: withRegistrar, runtime: model.Runtime{RunsImage: none}}, "create warning[runtime-kind]"},
		{"it is simulated, and nobody will",
			scene{wanted: withRegistrar, runtime: model.Runtime{RunsImage: none, Unattended: true}}, "none error[unknown-kind]"},
		{"the bundle declares it", scene{wanted: append(list(deployment("web", "")), widget...), runtimeKinds: declared}, "create"},
		{"the bundle declares it, and has no workload", scene{wanted: widget, runtimeKinds: declared}, "create"},
		{"a built-in kind in a removed version",
			scene{wanted: replaced(list(deployment("a", "")), "apps/v1", "apps/v1beta1")}, "none error[removed-api]"},
	})
}

func TestWhetherACustomResourceIsAwaited(t *testing.T) {
	definition := strings.Replace(crd("Widget", ""), "served: true", "served: true, subresources: {status: {}}", 1)
	alone := list(definition, object("Widget", "a", ""))
	simulated := model.Runtime{RunsImage: func(string) bool { return false }}
	controlled := slices.Concat(alone, widgetOperator())
	for name, c := range map[string]struct {
		scene
		want bool
	}{
		"its controller runs":               {scene{wanted: controlled, runtime: model.Runtime{NoOtherControllers: true}}, true},
		"its controller is simulated":       {scene{wanted: controlled, runtime: simulated}, false},
		"the cluster may have one":          {scene{wanted: alone}, true},
		"the cluster is known to have none": {scene{wanted: alone, runtime: model.Runtime{NoOtherControllers: true}}, false},
	} {
		if _, got := c.plan(t).byName["ready Widget/a"]; got != c.want {
			t.Errorf("%s: awaited is %t, want %t", name, got, c.want)
		}
	}
}
