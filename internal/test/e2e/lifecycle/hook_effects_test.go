package lifecycle_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestWhatAPreHookDeletesOrChangesComesBack(t *testing.T) {
	s := e2e.NewScene(t)
	rules, edited, crd, thing := s.Settings("rules", "1"), s.Settings("edited", "1"), s.Things(e2e.Sized), s.Thing("own", "size: 1")
	app := func(name string) e2e.Object { return s.Deployment(name, e2e.AnyImage) }
	all := func(image string) e2e.Objects {
		return e2e.Objects{
			rules, edited, crd, thing, app("stopped"), app("paused"), app("autoscaled"), app("busy"), s.Deployment("upgraded", image),
			e2e.Hook(s.Job("migrate", e2e.AnyImage), "pre-upgrade", "0", ""),
		}
	}
	s.Apply(all(e2e.AnyImage))
	for name, replicas := range map[string]int32{"paused": 0, "autoscaled": 2, "busy": 2, "upgraded": 2} {
		s.Scale(name, replicas)
	}
	s.During(plan.RunHook, func() {
		s.Kube.Delete(rules)
		s.Kube.Delete(crd)
		s.Edit("edited", `{"data": {"key": "by the hook"}}`)
		for name, replicas := range map[string]int32{"stopped": 0, "autoscaled": 0, "busy": 3, "upgraded": 0} {
			s.Scale(name, replicas)
		}
		s.Kube.AwaitGone(crd)
	})
	s.Apply(all("example.com/app:2")).Finds(plan.Warning, code.HookChanged, "/rules").Saves("by the hook")
	s.Exists(rules, crd, thing)
	s.Has(edited, "{.data.key}", "1")
	s.Has(app("stopped"), "{.status.readyReplicas}", "1")
	for name, replicas := range map[string]string{"paused": "0", "autoscaled": "1", "busy": "3", "upgraded": "1"} {
		s.Has(app(name), "{.spec.replicas}", replicas)
	}
	s.Steady(all("example.com/app:2"))
	s.Delete(true).Is(plan.Done) // The record knows the objects that were created again.
	s.Gone(rules, crd)
}

func TestAHookMayDeleteWhatCannotBeChangedInPlace(t *testing.T) {
	s := e2e.NewScene(t)
	old := s.Deployment("app", e2e.AnyImage)
	labels := map[string]string{"name": "app"}
	relabelled := e2e.With(e2e.With(old, "spec/selector/matchLabels", labels), "spec/template/metadata/labels", labels)
	hook := func(verb string) e2e.Objects {
		return append(s.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: hook, namespace: $NS},
  rules: [{apiGroups: [apps], resources: [deployments], verbs: [`+verb+`]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: hook, namespace: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hook}, subjects: [{kind: ServiceAccount, name: default, namespace: $NS}]}`),
			e2e.Hook(e2e.With(s.Job("clear", ""), "spec/template/spec/containers",
				[]map[string]any{{"name": "main", "image": e2e.AnyImage, "args": []string{"delete", "deployment", "app"}}}), "pre-upgrade", "0", ""))
	}
	s.Apply(old)
	s.Try(relabelled, hook("get")).Is(plan.Refused).Finds(plan.Error, code.ImmutableField)
	s.Try(relabelled, hook("delete")).Is(plan.WentBack) // This time the hook does not delete it.
	s.During(plan.RunHook, func() { s.Kube.Delete(old) })
	s.Apply(relabelled, hook("delete")).Finds(plan.Unchecked, code.ImmutableField)
	s.Has(old, "{.spec.selector.matchLabels.name}", "app")
}

func TestAHookReplacesWhatHelmLeftOfIt(t *testing.T) {
	s := e2e.NewScene(t)
	s.Kube.Manager = "helm"
	account := func(instance string) e2e.Object {
		return s.One(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner, namespace: $NS, labels: {release: %s}}}`, instance)
	}
	hook := e2e.Hook(account("app"), "pre-install,pre-delete", "0", "")
	secret := e2e.Hook(s.SecretWith("token", "from Helm"), "pre-install,pre-delete", "0", "")
	for _, theirs := range []e2e.Object{account("app"), e2e.Hook(account("other"), "pre-install", "0", "")} {
		s.Kube.Apply(theirs)
		s.Try(hook).Is(plan.Refused).Finds(plan.Error, code.NotOurs)
	}
	s.Kube.Apply(hook, secret)
	s.Try(secret).Is(plan.Refused).Finds(plan.Error, code.NotOurs)

	s.HelmInstall(s.Settings("a", "1"))
	s.Apply(s.Settings("a", "1"), hook, secret)
	s.Options.Adopt = false
	s.Delete(false).Is(plan.Done).Saves("from Helm")
	s.Gone(s.Settings("a", ""), hook, secret)
}
