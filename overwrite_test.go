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
