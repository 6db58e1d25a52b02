package dunnage_test

import (
	"encoding/base64"
	"net/http"
	"testing"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/plan"
)

func TestAValueThatIsInNoRevisionIsBackedUpBeforeItIsOverwritten(t *testing.T) {
	s := newScene(t)
	all := func(value string) objects {
		return objects{s.things(coloured), s.thing("db", "colour: "+value), s.settings("a", value), s.secretWith("key", value)}
	}
	s.apply(all("first"))
	s.apply(all("second"))
	s.kube.Apply(s.secretWith("key", "rotated"), s.settings("a", "tuned"), s.thing("db", "colour: painted"))
	s.rollback(0).is(plan.Done).saves("rotated", "tuned", "painted")
	s.has(s.settings("a", ""), "{.data.key}", "first")
}

func TestAValueWrittenAfterThePlanIsBackedUpBeforeItIsOverwritten(t *testing.T) {
	s := newScene(t)
	s.apply(s.secretWith("key", "first"))
	s.beforeRequest(http.MethodPatch, "/secrets/key", func() { s.kube.Apply(s.secretWith("key", "rotated")) })
	s.apply(s.secretWith("key", "second")).saves("rotated")
	s.steady(s.secretWith("key", "second"))
}

func TestADeletedSecretCanBeHadBack(t *testing.T) {
	s := newScene(t)
	key := s.secretWith("key", "generated")
	s.apply(key)
	s.restore(s.delete(false).is(plan.Done), backup.Options{})
	s.has(key, "{.data.key}", base64.StdEncoding.EncodeToString([]byte("generated")))
}

func TestEachValueThatASecretLosesIsBackedUp(t *testing.T) {
	s := newScene(t)
	login := func(value string) object {
		return hook(s.secretWith("login", value), "pre-install,pre-upgrade", "0", "before-hook-creation")
	}
	s.apply(s.secretWith("key", "only-copy"), login("first-login"))
	s.apply(s.secretWith("key", "placeholder"), login("second-login")).saves("only-copy", "first-login")

	grown := with(s.secretWith("key", "placeholder"), "stringData/extra", "short-lived")
	if e := s.apply(grown, login("second-login")); len(e.Backups) > 0 {
		t.Errorf("a new key and an unchanged hook need no backup: %s", e)
	}
	s.apply(s.secretWith("key", "placeholder"), login("second-login")).saves("short-lived")
}

func TestAPrunedObjectWhoseManagedFieldsWereClearedIsBackedUp(t *testing.T) {
	s := newScene(t)
	rest := objects{s.settings("a", "1"), s.settings("b", "1")}
	s.apply(rest, s.settings("filled", "1"))
	s.edit("filled", `{"metadata":{"managedFields":[{}]},"data":{"added":"precious"}}`)
	s.apply(rest).saves("precious")
}

func TestAnOverwrittenValueWhoseManagedFieldsWereClearedIsBackedUp(t *testing.T) {
	s := newScene(t)
	s.apply(s.settings("a", "1"))
	s.edit("a", `{"metadata":{"managedFields":[{}]},"data":{"key":"precious"}}`)
	s.apply(s.settings("a", "2")).saves("precious")
}
