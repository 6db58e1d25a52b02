package removal_test

import (
	"strings"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// preDeleteHook returns a hook with this command, and a role that gives it one verb on the scene's Things.
func preDeleteHook(s *e2e.Scene, verb, command string) e2e.Objects {
	containers := []map[string]any{{"name": "main", "image": e2e.AnyImage, "args": strings.Fields(command)}}
	return append(s.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: hook, namespace: $NS},
  rules: [{apiGroups: ["*"], resources: [things], verbs: [`+verb+`]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: hook, namespace: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hook}, subjects: [{kind: ServiceAccount, name: default, namespace: $NS}]}`),
		e2e.Hook(e2e.With(s.Job("last", ""), "spec/template/spec/containers", containers), "pre-delete", "0", ""))
}

func TestAnUninstallerDoesNotDeleteWhatIsToStay(t *testing.T) {
	for _, command := range []string{"manager uninstall", "kubectl delete things --all"} {
		t.Run(command, func(t *testing.T) {
			s := e2e.NewScene(t)
			theirs := s.Thing("theirs", "size: 2")
			s.Apply(s.Things(e2e.Sized), preDeleteHook(s, "delete", command))
			s.Kube.Apply(theirs)
			s.Delete(false).Is(plan.Refused).Finds(plan.Error, code.ForeignInstances, "/theirs", "--no-hooks", "--instances delete")
			s.Options.Instances = dunnage.OrphanInstances
			s.Delete(false).Is(plan.Refused).Finds(plan.Error, code.ForeignInstances, "--no-hooks")
			s.Options.Instances = dunnage.KeepInstances
			s.Delete(false).Is(plan.Refused).Finds(plan.Error, code.ForeignInstances, "--no-hooks")
			s.Options.NoHooks = true
			s.Delete(false).Is(plan.Done)
			s.Exists(theirs)
		})
	}
}

func TestAnUninstallerHasTheFirstTurnAtWhatIsDeleted(t *testing.T) {
	s := e2e.NewScene(t)
	first, missed := s.Thing("first", "size: 4711"), s.Thing("missed", "size: 2")
	s.Apply(s.Things(e2e.Sized), preDeleteHook(s, "delete", "manager uninstall"))
	s.Kube.Apply(first, missed)
	s.During(plan.RunHook, func() { s.Kube.Delete(first) })
	s.Options.Instances = dunnage.DeleteInstances
	s.Delete(false).Is(plan.Done).Saves("4711").InOrder("PATCH /jobs/last", "DELETE /things/missed")
	s.Gone(first, missed)
}

func TestWhatAHookIsOnlyAllowedToDeleteIsBackedUp(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized), preDeleteHook(s, "delete", "kubectl delete thing default; kubectl get things --all"))
	s.Kube.Apply(s.Thing("theirs", "size: 4711"))
	s.Delete(false).Is(plan.Done).Finds(plan.Warning, code.AtRisk, "/theirs").Saves("4711")
}

func TestAHookThatCannotDeleteIsNoRisk(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized), preDeleteHook(s, "list", "check uninstall"))
	s.Kube.Apply(s.Thing("theirs", "size: 2"))
	if findings := s.Delete(false).Is(plan.Done).AllFindings(); len(findings) > 0 {
		t.Errorf("findings: %v", findings)
	}
}
