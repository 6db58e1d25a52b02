package dunnage_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func hook(o object, phases, weight, policy string) object {
	return annotated(o, "helm.sh/hook", phases, "helm.sh/hook-weight", weight, "helm.sh/hook-delete-policy", policy)
}

// ran returns the names of the hooks that a run finishes, in order, with "app" where the Deployment turned ready.
func (s *scene) ran(run func() ending) string {
	var names []string
	s.options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventFinished && (e.Action == plan.RunHook || e.Action == plan.Wait && e.Ref.Kind == "Deployment") {
			names = append(names, e.Ref.Name)
		}
	}
	run().is(plan.Done)
	return strings.Join(names, " ")
}

func TestHooksRunInHelmsOrder(t *testing.T) {
	s := newScene(t)
	all := func(image string) objects {
		return objects{
			s.deployment("app", image),
			hook(s.job("b", anyImage), "pre-install,pre-upgrade", "0", ""),
			hook(s.job("a", anyImage), "pre-install", "0", "hook-succeeded"),
			hook(s.job("z", anyImage), "pre-install", "-5", "before-hook-creation"),
			hook(s.job("after", anyImage), "post-install,post-upgrade,post-rollback", "0", ""),
			hook(s.settings("last", "1"), "post-install", "10", ""),
			hook(s.job("bye", anyImage), "pre-delete", "0", ""),
			hook(s.job("swept", anyImage), "post-delete", "0", "hook-succeeded"),
		}
	}
	want := func(got, want string) {
		t.Helper()
		if got != want {
			t.Fatalf("ran %q, want %q", got, want)
		}
	}
	want(s.ran(func() ending { return s.try(all(anyImage)) }), "z a b app after last")
	s.gone(s.job("a", ""), s.job("bye", ""))
	first := s.uid(s.job("b", ""))
	s.steady(all(anyImage))

	want(s.ran(func() ending { return s.try(all("example.com/app:2")) }), "b app after")
	if s.uid(s.job("b", "")) == first {
		t.Fatal("a hook was not created anew")
	}
	want(s.ran(func() ending { return s.rollback(0) }), "app after")
	s.options.NoHooks = true
	want(s.ran(func() ending { return s.try(all("example.com/app:3")) }), "app")
	s.options.NoHooks = false
	want(s.ran(func() ending { return s.delete(false) }), "bye swept")
	s.gone(all("")...)
}

func TestAFailedHookGoesBack(t *testing.T) {
	s := newScene(t)
	settings := s.settings("a", "1")
	s.try(settings, hook(s.job("check", crashes), "pre-install", "0", "")).is(plan.WentBack).finds(plan.Error, code.NotReady, "/check", "crashes on purpose")
	s.gone(settings, s.job("check", ""))

	s.apply(settings)
	s.try(s.settings("a", "2"), hook(s.job("check", crashes), "post-upgrade", "0", "hook-failed")).is(plan.WentBack)
	s.has(settings, "{.data.key}", "1")

	s.options.NoRollback = true
	s.try(s.settings("a", "2"), hook(s.job("check", crashes), "pre-upgrade", "0", "hook-failed")).is(plan.Stopped)
	s.has(settings, "{.data.key}", "1")
	s.kube.AwaitGone(s.job("check", ""))
}

func TestAHookWaitsForItsCRDAndItsAccount(t *testing.T) {
	s := newScene(t)
	account := s.one(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner, namespace: $NS}}`)
	job := with(s.job("a", anyImage), "spec/template/spec/serviceAccountName", "runner")
	s.apply(hook(s.thing("early", "size: 1"), "pre-install", "0", ""), hook(s.things(sized), "pre-install", "5", "hook-succeeded"),
		hook(job, "pre-install", "0", ""), account, s.settings("late", "1")).
		inOrder("PATCH /serviceaccounts/runner", "PATCH /jobs/a", "PATCH /things/early", "PATCH /configmaps/late")
	s.exists(s.things(""), s.thing("early", ""))
}

func TestAPreDeleteHookOutsideAnyChartRunsBeforeAllDeletions(t *testing.T) {
	s := newScene(t)
	s.apply(s.Operator(fixture.Options{}), s.Widget("own", fixture.V1alpha1, 1), hook(s.job("bye", anyImage), "pre-delete", "0", ""))
	s.during(plan.RunHook, func() {
		s.exists(s.Widget("own", fixture.V1alpha1, 0), s.controller())
	})
	if e := s.delete(true).is(plan.Done); !slices.ContainsFunc(e.writes, func(w string) bool { return strings.HasSuffix(w, "/jobs/bye") }) {
		t.Fatal("the hook did not run")
	}
}

func TestTheRestAfterTheCRDsIsStillAnInstall(t *testing.T) {
	s := newScene(t)
	all := objects{s.things(sized), s.settings("a", "1"), hook(s.job("init", anyImage), "pre-install", "0", "")}
	s.options.Scope = dunnage.OnlyCRDs
	s.apply(all)
	s.options.Scope = dunnage.SkipCRDs
	s.apply(all)
	s.exists(all...)
}

func TestARepairThatWasCutOffIsFinishedWithNoHooks(t *testing.T) {
	s := newScene(t)
	all := objects{s.settings("a", "1"), hook(s.job("migrate", anyImage), "pre-upgrade,pre-rollback", "0", "")}
	s.apply(all)
	for _, finish := range []func() ending{func() ending { return s.try(all) }, func() ending { return s.rollback(1) }} {
		s.edit("a", `{"data":{"key":"2"}}`)
		s.killAt("/configmaps/", all)
		if hooks := s.ran(finish); hooks != "" {
			t.Errorf("ran %q", hooks)
		}
		s.has(all[0], "{.data.key}", "1")
	}
}

func TestAReturnFromAFailedUpgradeRunsItsHooksHoweverOftenTheyFail(t *testing.T) {
	s := newScene(t)
	all := objects{s.settings("a", "1"), hook(s.job("undo", crashes), "pre-rollback", "0", "")}
	s.apply(all)
	s.options.NoRollback = true
	s.try(s.settings("a", "2"), s.job("migrate", crashes)).is(plan.Stopped)
	for range record.MaxRevisions + 2 {
		s.rollback(1).is(plan.Stopped)
	}
	s.has(all[0], "{.data.key}", "2")
}

func TestAChartsPreDeleteHookGuardsItsObjects(t *testing.T) {
	s := newScene(t)
	own, ofSubchart, ofSibling := s.thing("own", "size: 1"), s.thing("sub", "size: 1"), s.thing("sibling", "size: 1")
	install := func(image string) {
		b := &bundle.Bundle{}
		for file, o := range map[string]object{
			"top/crds/things.yaml":                           s.things(sized),
			"top/charts/app/templates/guard.yaml":            hook(s.job("guard", image), "pre-delete", "0", ""),
			"top/charts/app/templates/own.yaml":              own,
			"top/charts/app/charts/store/templates/sub.yaml": ofSubchart,
			"top/charts/other/templates/sibling.yaml":        ofSibling,
			"top/charts/operator/templates/none-left.yaml":   hook(s.job("none-left", anyImage), "pre-delete", "-1", ""),
		} {
			b.Objects = append(b.Objects, bundle.Object{Unstructured: o, Origin: bundle.Origin{File: file}})
		}
		s.run(func(ctx context.Context) (*plan.Result, error) { return s.client.Apply(ctx, s.release, b, s.options) }).is(plan.Done)
	}
	install(crashes)
	s.delete(false).is(plan.Stopped)
	s.exists(own, ofSubchart)

	install(anyImage)
	s.delete(false).is(plan.Done).inOrder("DELETE /things/sibling", "PATCH /jobs/guard", "DELETE /things/own", "PATCH /jobs/none-left")
}
