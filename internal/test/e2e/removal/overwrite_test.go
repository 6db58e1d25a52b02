package removal_test

import (
	"encoding/base64"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/command/restore"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestAValueThatIsInNoRevisionIsBackedUpBeforeItIsOverwritten(t *testing.T) {
	s := e2e.NewScene(t)
	all := func(value string) e2e.Objects {
		return e2e.Objects{s.Things(e2e.Coloured), s.Thing("db", "colour: "+value), s.Settings("a", value), s.SecretWith("key", value)}
	}
	s.Apply(all("first"))
	s.Apply(all("second"))
	s.Kube.Apply(s.SecretWith("key", "rotated"), s.Settings("a", "tuned"), s.Thing("db", "colour: painted"))
	s.Rollback(0).Is(plan.Done).Saves("rotated", "tuned", "painted")
	s.Has(s.Settings("a", ""), "{.data.key}", "first")
}

func TestAValueWrittenAfterThePlanIsBackedUpBeforeItIsOverwritten(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.SecretWith("key", "first"))
	beforeRequest(s, http.MethodPatch, "/secrets/key", func() { s.Kube.Apply(s.SecretWith("key", "rotated")) })
	s.Apply(s.SecretWith("key", "second")).Saves("rotated")
	s.Steady(s.SecretWith("key", "second"))
}

func TestADeletedSecretCanBeHadBack(t *testing.T) {
	s := e2e.NewScene(t)
	key := s.SecretWith("key", "generated")
	s.Apply(key)
	s.Restore(s.Delete(false).Is(plan.Done), restore.Options{})
	s.Has(key, "{.data.key}", base64.StdEncoding.EncodeToString([]byte("generated")))
}

func TestEachValueThatASecretLosesIsBackedUp(t *testing.T) {
	s := e2e.NewScene(t)
	login := func(value string) e2e.Object {
		return e2e.Hook(s.SecretWith("login", value), "pre-install,pre-upgrade", "0", "before-hook-creation")
	}
	s.Apply(s.SecretWith("key", "only-copy"), login("first-login"))
	s.Apply(s.SecretWith("key", "placeholder"), login("second-login")).Saves("only-copy", "first-login")

	grown := e2e.With(s.SecretWith("key", "placeholder"), "stringData/extra", "short-lived")
	if e := s.Apply(grown, login("second-login")); len(e.Backups) > 0 {
		t.Errorf("a new key and an unchanged hook need no backup: %s", e)
	}
	s.Apply(s.SecretWith("key", "placeholder"), login("second-login")).Saves("short-lived")
}

func TestAPrunedObjectWhoseManagedFieldsWereClearedIsBackedUp(t *testing.T) {
	s := e2e.NewScene(t)
	rest := e2e.Objects{s.Settings("a", "1"), s.Settings("b", "1")}
	s.Apply(rest, s.Settings("filled", "1"))
	s.Edit("filled", `{"metadata":{"managedFields":[{}]},"data":{"added":"precious"}}`)
	s.Apply(rest).Saves("precious")
}

func TestAnOverwrittenValueWhoseManagedFieldsWereClearedIsBackedUp(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Settings("a", "1"))
	s.Edit("a", `{"metadata":{"managedFields":[{}]},"data":{"key":"precious"}}`)
	s.Apply(s.Settings("a", "2")).Saves("precious")
}

func TestSettingsThatOthersAddedAreBackedUpBeforeADelete(t *testing.T) {
	s := e2e.NewScene(t)
	rest := e2e.Objects{s.Settings("a", "1"), s.Settings("b", "1"), s.Settings("c", "1")}
	tune := func(name, manager, patch string) {
		options := metav1.PatchOptions{FieldManager: manager}
		_, err := s.Kube.Core.AppsV1().Deployments(s.Namespace).Patch(s.Context(), name, types.MergePatchType, []byte(patch), options)
		s.Check(err)
	}
	untouched, early, late := s.Deployment("untouched", "app:1"), s.Deployment("early", "app:1"), s.Deployment("late", "app:1")
	s.Apply(rest, untouched, early, late)

	tune("untouched", "kubectl-rollout", `{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"now"}}}}}`)
	tune("untouched", "mesh-controller", `{"metadata":{"annotations":{"example.com/seen":"yes"}}}`)
	s.Scale("untouched", 2)
	if e := s.Apply(rest, early, late); len(e.Backups) > 0 {
		t.Errorf("a restart, a scale and a controller's annotation need no backup: %s", e)
	}

	tune("early", "portal", `{"spec":{"template":{"spec":{"nodeSelector":{"pool":"before-the-plan"}}}}}`)
	s.Apply(rest, late).Saves("before-the-plan")

	beforeRequest(s, http.MethodDelete, "/deployments/late", func() {
		tune("late", "kubectl-annotate", `{"metadata":{"annotations":{"runbook":"after-the-plan"}}}`)
	})
	s.Apply(rest).Saves("after-the-plan")
}
