package controller_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/controller"
	"dunnage.dev/dunnage/internal/test/fixture"
)

func (s *scene) kstatusIs(r object, want kstatus.Status) {
	s.Helper()
	live, err := s.kube.Get(r)
	s.check(err)
	result, err := kstatus.Compute(live)
	if s.check(err); result.Status != want {
		s.Errorf("kstatus says %s (%s), want %s", result.Status, result.Message, want)
	}
}

func (s *scene) awaitEvent(kind, reason string) {
	s.Helper()
	s.eventually(func() bool {
		events, err := s.kube.Core.CoreV1().Events(s.Namespace).List(s.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=Release,type=" + kind + ",reason=" + reason})
		return err == nil && len(events.Items) > 0
	}, "there is no event %s", reason)
}

func TestAReleaseIsInstalledAndThenCausesNoWriteEvenAfterARestart(t *testing.T) {
	t.Parallel()
	s := idleScene(t)
	widget := s.Widget("own", fixture.V1alpha1, 1)
	r := s.create("app", "interval: 1s", append(s.Operator(fixture.Options{Gadgets: true}), widget, s.Gadget("own"))...)
	s.kstatusIs(r, kstatus.InProgressStatus)
	stop := s.start(controller.Options{})
	status := s.await(r, v1.ReasonSucceeded).Status
	s.kstatusIs(r, kstatus.CurrentStatus)
	if status.Revision != 1 || len(status.Sources) != 1 || status.Sources[0].Resolved == "" || len(status.Findings) == 0 {
		t.Errorf("status: %+v", status)
	}
	if got := fmt.Sprint(status.APIs); !strings.Contains(got, "Gadget installed controller") || !strings.Contains(got, "Widget installed bundle [v1alpha1] v1alpha1") {
		t.Errorf("apis: %s", got)
	}
	if live, _ := s.kube.Get(s.Operator(fixture.Options{})[0]); len(live.GetOwnerReferences()) > 0 {
		t.Error("the CRD has an owner")
	}
	s.awaitEvent("Normal", v1.ReasonSucceeded)
	s.staysQuiet("app")

	stop()
	s.start(controller.Options{})
	s.awaitPasses("app", 3)
	s.wroteNothing()
	s.hasHistory("app", "install:succeeded")
}

func TestARemoteSourceIsFollowedAndDriftIsRepairedWhileItIsDown(t *testing.T) {
	s := newScene(t)
	var served atomic.Value
	served.Store("1")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "right" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if served.Load() == "" {
			w.WriteHeader(http.StatusNotFound)
		} else {
			_, _ = w.Write(fixture.YAML(s.settings("settings", served.Load().(string))))
		}
	}))
	t.Cleanup(server.Close)
	r := s.release("app", fmt.Sprintf("interval: 1s, sources: [{location: %q, secretRef: {name: login}}]", server.URL+"/all.yaml"))
	s.kube.Apply(r)
	s.await(r, v1.ReasonSourceUnavailable, "login", "not found")
	s.kube.Apply(s.one(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: $NS}, stringData: {username: user, password: right}}`))
	first := s.await(r, v1.ReasonSucceeded).Status.Sources

	served.Store("2")
	if second := s.await(r, v1.ReasonSucceeded, "revision 2").Status.Sources; slices.Equal(first, second) {
		t.Errorf("the source is still %v", first)
	}
	served.Store("")
	s.await(r, v1.ReasonSourceUnavailable, "404")
	s.remove(s.settings("settings", ""))
	s.kube.Await(s.settings("settings", ""), value, "2")
}

func TestTheSpecIsValidated(t *testing.T) {
	t.Parallel()
	s := idleScene(t)
	for fields, want := range map[string]string{
		`serviceAccountName: ""`:               "serviceAccountName",
		`serviceAccountName: "kube-system:a"`:  "serviceAccountName",
		`sources: []`:                          "at least 1",
		`sources: [{}]`:                        "either location or configMap",
		`sources: [{configMap: {name: a/b}}]`:  "configMap.name",
		`interval: soon`:                       "interval",
		`interval: 0s`:                         "from 1s",
		`interval: 2562047h`:                   "to 8760h",
		`timeout: 1d`:                          "timeout",
		`retryInterval: -1m`:                   "retryInterval",
		`dependsOn: [{name: app}]`:             "depend on itself",
		`allow: [{code: field-in-use}]`:        "object",
		`allow: [{code: not-ours, object: a}]`: "field-in-use",
		`dependsOn: [{name: a/b}]`:             "dependsOn[0].name",
		`deletion: {policy: Keep, crds: true}`: "need the policy Delete",

		`sources: [{location: a, configMap: {name: a}}]`:                         "either location or configMap",
		`sources: [{configMap: {name: a}, secretRef: {name: a}}]`:                "needs a location",
		`sources: [{location: "https://user:password@example.com/all.yaml"}]`:    "a password belongs",
		`sources: [{location: a, chart: {repo: "https://u:p@example.com"}}]`:     "a password belongs",
		`sources: [{location: "git::https://user:password@example.com/a/b"}]`:    "a password belongs",
		`sources: [{location: a, chart: {releaseName: A}}]`:                      "releaseName",
		`sources: [{location: a, watchNamespaces: ["a,b"]}]`:                     "watchNamespaces",
		`sources: [{location: a, chart: {values: [1]}}]`:                         "values",
		`sources: [{location: a, secretRef: {name: a, namespace: kube-system}}]`: "namespace",
	} {
		if err := s.kube.TryApply(s.release("app", fields)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
	if err := s.kube.TryApply(s.release(strings.Repeat("a", 54), "")); err == nil {
		t.Error("a name that no record can have is accepted")
	}
	s.check(s.kube.TryApply(s.release("app", `sources: [{location: "ssh://git@example.com:22/a/b"}], dependsOn: [{name: app, namespace: other}]`)))
}

func TestTheStatusIsBounded(t *testing.T) {
	s := newScene(t)
	var objects []object
	for i := range 30 {
		name := fmt.Sprint("twice-", i)
		objects = append(objects, s.settings(name, "1"), s.settings(name, strings.Repeat("2", 2000)))
	}
	status := s.await(s.create("app", "", objects...), v1.ReasonRefused, "duplicate-conflict", "and 29 more").Status
	if len(status.Findings) != 20 || status.OmittedFindings < 10 || !strings.Contains(status.Findings[0].Origin, "all.yaml:") {
		t.Errorf("%d findings and %d omitted; the first: %+v", len(status.Findings), status.OmittedFindings, status.Findings[0])
	}
}

func TestDependencies(t *testing.T) {
	s := newScene(t)
	top := s.create("top", "dependsOn: [{name: base}]", s.settings("top", "1"))
	s.await(top, v1.ReasonDependencyNotReady, "base does not exist")
	base := s.create("base", "dependsOn: [{name: top}]", s.settings("base", "1"))
	s.await(top, v1.ReasonDependencyCycle, "/top -> ", "/base -> ")
	s.await(base, v1.ReasonDependencyCycle)
	s.kstatusIs(top, kstatus.FailedStatus)
	if s.exists(s.settings("top", "")) {
		t.Fatal("it did not wait")
	}
	s.kube.Apply(s.release("base", ""))
	s.await(top, v1.ReasonSucceeded)

	s.remove(base)
	s.await(base, v1.ReasonDeletionBlocked, "must be deleted first: top")
	if !s.exists(s.settings("base", "")) {
		t.Fatal("it was removed from under its dependent")
	}
	s.kube.Delete(top)
	s.kube.AwaitGone(base)
	if s.exists(s.settings("base", "")) || s.exists(s.settings("top", "")) {
		t.Error("an object is left")
	}
}

func TestTheReleasesOfACycleCanBeDeleted(t *testing.T) {
	s := newScene(t)
	a := s.install("a", "", s.settings("a", "1"))
	b := s.install("b", "dependsOn: [{name: a}]", s.settings("b", "1"))
	s.patch(a, "spec: {dependsOn: [{name: b}]}")
	s.await(a, v1.ReasonDependencyCycle)
	s.remove(a)
	s.kube.Delete(b)
	s.kube.AwaitGone(a)
}
