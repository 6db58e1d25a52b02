package controller_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/plan"
)

func TestDriftIsRepaired(t *testing.T) {
	s := newScene(t)
	settings, secret, crd, thing := s.settings("settings", "1"), s.secret("secret", "key", "1"), s.things("v1", coloured), s.thing("v1", "own", "size: 1")
	r := s.install("app", "", settings, secret, crd, thing)
	const properties = "{.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.colour.type}"
	for i, c := range []struct {
		object         object
		patch          string
		template, want string
	}{
		{settings, `data: {key: "2"}`, value, "1"},
		{settings, `data: {key: null}`, value, "1"},
		{settings, `metadata: {labels: null}`, `{.metadata.labels.dunnage\.dev/release}`, "app"},
		{settings, "", value, "1"},
		{secret, `data: {key: Mg==}`, value, "MQ=="},
		{thing, `spec: {size: 2}`, "{.spec.size}", "1"},
		{crd, fmt.Sprintf("spec: {versions: %s}", versionsOf(s.things("v1", sized))), properties, "string"},
		{crd, `metadata: {labels: null}`, `{.metadata.labels.dunnage\.dev/managed}`, "true"},
		{crd, "", properties, "string"},
	} {
		t.Logf("case %d: %s %q", i, c.object.GetKind(), c.patch)
		before := s.await(r, v1.ReasonSucceeded).Status.Revision
		if c.patch == "" {
			s.remove(c.object)
		} else {
			s.patch(c.object, c.patch)
		}
		s.eventually(func() bool { return s.await(r, v1.ReasonSucceeded).Status.Revision > before }, "there is no new revision")
		s.kube.Await(c.object, c.template, c.want)
	}
	s.kube.Await(thing, "{.spec.size}", "1")
}

func versionsOf(crd object) []byte {
	data, _ := json.Marshal(crd.Object["spec"].(map[string]any)["versions"])
	return data
}

func TestOthersWritesCauseNoPlan(t *testing.T) {
	s := newScene(t)
	deployment, settings := s.deployment("app", anyImage), s.settings("settings", "1")
	r := s.install("app", "", deployment, settings)
	s.drain()
	for i := range 20 {
		s.check(s.objects.Status().Patch(t.Context(), deployment.DeepCopy(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"collisionCount":%d}}`, i))))
		s.patch(settings, fmt.Sprintf(`{metadata: {annotations: {theirs: "%d"}}, data: {theirs: "%d"}}`, i, i))
		s.patch(r, fmt.Sprintf(`metadata: {labels: {theirs: "%d"}}`, i))
	}
	time.Sleep(time.Second) // A pass that came later would only go unseen.
	if n := s.passes("app"); n > 0 {
		t.Errorf("%d passes", n)
	}

	// A count that is set through /scale takes a field from the release, which one plan finds harmless.
	s.check(s.objects.SubResource("scale").Patch(t.Context(), deployment.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":2}}`)),
		client.WithSubResourceBody(s.one(`{apiVersion: autoscaling/v1, kind: Scale}`))))
	s.awaitPasses("app", 1)
	time.Sleep(2 * time.Second)
	if n := s.passes("app"); n > 2 {
		t.Errorf("%d passes", n)
	}
	s.kube.Await(deployment, "{.spec.replicas}", "2")
	s.hasHistory("app", "install:succeeded")
}

func TestDriftIsRepairedWhileAnotherObjectIsNotReady(t *testing.T) {
	s := newScene(t)
	settings := s.settings("settings", "1")
	r := s.install("app", "noWait: true", s.deployment("app", neverStarts), settings)
	s.patch(r, "spec: {noWait: false}")
	s.await(r, v1.ReasonNotReady, "Deployment")
	for range 2 {
		s.kube.Await(settings, value, "1")
		s.patch(settings, `data: {key: "2"}`)
	}
	s.kube.Await(settings, value, "1")
	s.await(r, v1.ReasonNotReady, "Deployment")
}

func TestAKindThatCannotBeWatchedIsReported(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.binding("RoleBinding", "blind", "Role", "blind"), s.role("blind", `{apiGroups: ["", coordination.k8s.io], resources: [secrets, leases, configmaps], verbs: ["*"]},
  {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, create, patch, delete]}`))
	r := s.create("app", "serviceAccountName: blind, interval: 1s", s.one(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}`))
	s.await(r, v1.ReasonSucceeded, "only at the interval for serviceaccounts")
	s.awaitEvent("Normal", v1.ReasonSucceeded)
	s.staysQuiet("app")
}

func TestAJobThatClearsItselfAwayRunsOnceForEachBundle(t *testing.T) {
	s := newScene(t)
	job := s.one(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, namespace: $NS},
  spec: {ttlSecondsAfterFinished: 1, template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q}]}}}}`, anyImage)
	r := s.install("app", "interval: 1s", job, s.settings("settings", "1"))
	s.kube.AwaitGone(job)
	s.staysQuiet("app")
	s.hasHistory("app", "install:succeeded")
	if status, err := s.library.Status(t.Context(), s.named("app")); err != nil || status.Health != plan.Ready {
		t.Errorf("status: %v, %+v", err, status)
	}
	s.source("app", job, s.settings("settings", "2"))
	s.await(r, v1.ReasonSucceeded, "revision 2")
	if !slices.ContainsFunc(s.drain(), func(r request) bool { return r.method != http.MethodGet && strings.Contains(r.path, "/jobs") }) {
		t.Error("an upgrade did not run it")
	}
}
