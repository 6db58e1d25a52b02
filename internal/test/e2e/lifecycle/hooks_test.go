package lifecycle_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestHooksRunInHelmsOrder(t *testing.T) {
	s := e2e.NewScene(t)
	all := func(image string) e2e.Objects {
		return e2e.Objects{
			s.Deployment("app", image),
			e2e.Hook(s.Job("b", e2e.AnyImage), "pre-install,pre-upgrade", "0", ""),
			e2e.Hook(s.Job("a", e2e.AnyImage), "pre-install", "0", "hook-succeeded"),
			e2e.Hook(s.Job("z", e2e.AnyImage), "pre-install", "-5", "before-hook-creation"),
			e2e.Hook(s.Job("after", e2e.AnyImage), "post-install,post-upgrade,post-rollback", "0", ""),
			e2e.Hook(s.Settings("last", "1"), "post-install", "10", ""),
			e2e.Hook(s.Job("bye", e2e.AnyImage), "pre-delete", "0", ""),
			e2e.Hook(s.Job("swept", e2e.AnyImage), "post-delete", "0", "hook-succeeded"),
		}
	}
	want := func(got, want string) {
		t.Helper()
		if got != want {
			t.Fatalf("ran %q, want %q", got, want)
		}
	}
	want(s.Ran(func() e2e.Ending { return s.Try(all(e2e.AnyImage)) }), "z a b app after last")
	s.Gone(s.Job("a", ""), s.Job("bye", ""))
	first := s.UID(s.Job("b", ""))
	s.Steady(all(e2e.AnyImage))

	want(s.Ran(func() e2e.Ending { return s.Try(all("example.com/app:2")) }), "b app after")
	if s.UID(s.Job("b", "")) == first {
		t.Fatal("a hook was not created anew")
	}
	want(s.Ran(func() e2e.Ending { return s.Rollback(0) }), "app after")
	s.Options.NoHooks = true
	want(s.Ran(func() e2e.Ending { return s.Try(all("example.com/app:3")) }), "app")
	s.Options.NoHooks = false
	want(s.Ran(func() e2e.Ending { return s.Delete(false) }), "bye swept")
	s.Gone(all("")...)
}

func TestAFailedHookGoesBack(t *testing.T) {
	s := e2e.NewScene(t)
	settings := s.Settings("a", "1")
	s.Try(settings, e2e.Hook(s.Job("check", e2e.Crashes), "pre-install", "0", "")).Is(plan.WentBack).Finds(plan.Error, code.NotReady, "/check", "crashes on purpose")
	s.Gone(settings, s.Job("check", ""))

	s.Apply(settings)
	s.Try(s.Settings("a", "2"), e2e.Hook(s.Job("check", e2e.Crashes), "post-upgrade", "0", "hook-failed")).Is(plan.WentBack)
	s.Has(settings, "{.data.key}", "1")

	s.Options.NoRollback = true
	s.Try(s.Settings("a", "2"), e2e.Hook(s.Job("check", e2e.Crashes), "pre-upgrade", "0", "hook-failed")).Is(plan.Stopped)
	s.Has(settings, "{.data.key}", "1")
	s.Kube.AwaitGone(s.Job("check", ""))
}

func TestAHookWaitsForItsCRDAndItsAccount(t *testing.T) {
	s := e2e.NewScene(t)
	account := s.One(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner, namespace: $NS}}`)
	job := e2e.With(s.Job("a", e2e.AnyImage), "spec/template/spec/serviceAccountName", "runner")
	s.Apply(e2e.Hook(s.Thing("early", "size: 1"), "pre-install", "0", ""), e2e.Hook(s.Things(e2e.Sized), "pre-install", "5", "hook-succeeded"),
		e2e.Hook(job, "pre-install", "0", ""), account, s.Settings("late", "1")).
		InOrder("PATCH /serviceaccounts/runner", "PATCH /jobs/a", "PATCH /things/early", "PATCH /configmaps/late")
	s.Exists(s.Things(""), s.Thing("early", ""))
}

func TestAPreDeleteHookOutsideAnyChartRunsBeforeAllDeletions(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Operator(fixture.Options{}), s.Widget("own", fixture.V1alpha1, 1), e2e.Hook(s.Job("bye", e2e.AnyImage), "pre-delete", "0", ""))
	s.During(plan.RunHook, func() {
		s.Exists(s.Widget("own", fixture.V1alpha1, 0), s.Controller())
	})
	if e := s.Delete(true).Is(plan.Done); !slices.ContainsFunc(e.Writes, func(w string) bool { return strings.HasSuffix(w, "/jobs/bye") }) {
		t.Fatal("the hook did not run")
	}
}

func TestTheRestAfterTheCRDsIsStillAnInstall(t *testing.T) {
	s := e2e.NewScene(t)
	all := e2e.Objects{s.Things(e2e.Sized), s.Settings("a", "1"), e2e.Hook(s.Job("init", e2e.AnyImage), "pre-install", "0", "")}
	s.Options.Scope = dunnage.OnlyCRDs
	s.Apply(all)
	s.Options.Scope = dunnage.SkipCRDs
	s.Apply(all)
	s.Exists(all...)
}

func TestARepairThatWasCutOffIsFinishedWithNoHooks(t *testing.T) {
	s := e2e.NewScene(t)
	all := e2e.Objects{s.Settings("a", "1"), e2e.Hook(s.Job("migrate", e2e.AnyImage), "pre-upgrade,pre-rollback", "0", "")}
	s.Apply(all)
	for _, finish := range []func() e2e.Ending{func() e2e.Ending { return s.Try(all) }, func() e2e.Ending { return s.Rollback(1) }} {
		s.Edit("a", `{"data":{"key":"2"}}`)
		s.KillAt("/configmaps/", all)
		if hooks := s.Ran(finish); hooks != "" {
			t.Errorf("ran %q", hooks)
		}
		s.Has(all[0], "{.data.key}", "1")
	}
}

func TestAReturnFromAFailedUpgradeRunsItsHooksHoweverOftenTheyFail(t *testing.T) {
	s := e2e.NewScene(t)
	all := e2e.Objects{s.Settings("a", "1"), e2e.Hook(s.Job("undo", e2e.Crashes), "pre-rollback", "0", "")}
	s.Apply(all)
	s.Options.NoRollback = true
	s.Try(s.Settings("a", "2"), s.Job("migrate", e2e.Crashes)).Is(plan.Stopped)
	for range record.MaxRevisions + 2 {
		s.Rollback(1).Is(plan.Stopped)
	}
	s.Has(all[0], "{.data.key}", "2")
}

func TestAChartsPreDeleteHookGuardsItsObjects(t *testing.T) {
	s := e2e.NewScene(t)
	own, ofSubchart, ofSibling := s.Thing("own", "size: 1"), s.Thing("sub", "size: 1"), s.Thing("sibling", "size: 1")
	install := func(image string) {
		b := &bundle.Bundle{}
		for file, o := range map[string]e2e.Object{
			"top/crds/things.yaml":                           s.Things(e2e.Sized),
			"top/charts/app/templates/guard.yaml":            e2e.Hook(s.Job("guard", image), "pre-delete", "0", ""),
			"top/charts/app/templates/own.yaml":              own,
			"top/charts/app/charts/store/templates/sub.yaml": ofSubchart,
			"top/charts/other/templates/sibling.yaml":        ofSibling,
			"top/charts/operator/templates/none-left.yaml":   e2e.Hook(s.Job("none-left", e2e.AnyImage), "pre-delete", "-1", ""),
		} {
			b.Objects = append(b.Objects, bundle.Object{Unstructured: o, Origin: bundle.Origin{File: file}})
		}
		s.Do(func(ctx context.Context) (*plan.Result, error) { return s.Client.Apply(ctx, s.Release, b, s.Options) }).Is(plan.Done)
	}
	install(e2e.Crashes)
	s.Delete(false).Is(plan.Stopped)
	s.Exists(own, ofSubchart)

	install(e2e.AnyImage)
	s.Delete(false).Is(plan.Done).InOrder("DELETE /things/sibling", "PATCH /jobs/guard", "DELETE /things/own", "PATCH /jobs/none-left")
}
