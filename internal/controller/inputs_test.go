package controller_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/controller"
)

const withValues = "sources: [{configMap: {name: app-source}, chart: {valuesFrom: [{kind: Secret, name: values, key: values.yaml}]}}]"

func TestOnlyTheDataOfAnInputCounts(t *testing.T) {
	s := newScene(t)
	stamp := func(n int) {
		s.drain()
		s.patch(s.settings("app-source", ""), fmt.Sprintf(`metadata: {annotations: {refreshed: "%d"}}`, n))
		s.eventually(func() bool { return s.asked("/configmaps/app-source") > 0 }, "the change was not seen")
	}
	r := s.install("app", "interval: 1s, timeout: 1h", s.deployment("app", anyImage))
	s.source("app", s.deployment("app", neverStarts))
	s.await(r, v1.ReasonProgressing, "Deployment")
	stamp(1)
	stamp(2)
	s.source("app", s.deployment("app", crashes))
	s.await(r, v1.ReasonWentBack)
	stamp(3)
	s.staysQuiet("app")
	s.hasHistory("app", "install:succeeded upgrade:interrupted upgrade:failed rollback:succeeded")
}

func TestAnInputThatReturnsToWhatItWasIsFollowed(t *testing.T) {
	s := newScene(t)
	s.install("app", "", s.settings("settings", "1"))
	for _, want := range []string{"2", "1", "2"} {
		s.source("app", s.settings("settings", want))
		s.kube.Await(s.settings("settings", ""), value, want)
	}
}

func TestValuesFromASecretAreInNoStatusOrEvent(t *testing.T) {
	s := newScene(t)
	r := s.release("app", withValues)
	s.chart("app", "")
	s.kube.Apply(s.secret("values", "values.yaml", `{login: {password: 'hunter2 "pass"'}}`), r)
	for template, want := range map[string][2]string{
		`{{ fail (print "plain " .Values.login.password) }}`:                {v1.ReasonSourceInvalid, "plain (hidden)"},
		`{{ fail (print "quoted " (quote .Values.login.password)) }}`:       {v1.ReasonSourceInvalid, `quoted "(hidden)"`},
		`{{ fail (print "encoded " (b64enc .Values.login.password)) }}`:     {v1.ReasonSourceInvalid, "encoded (hidden)"},
		"'\n  {{ .Values.login.password | squote }}: 'a key that is no key": {v1.ReasonRefused, ""},
	} {
		s.chart("app", template)
		if status := s.await(r, want[0], want[1]).Status; strings.Contains(fmt.Sprint(status), "hunter2") || !strings.Contains(fmt.Sprint(status.Findings), "(hidden)") {
			t.Errorf("status: %+v", status)
		}
	}
	s.awaitEvent("Warning", v1.ReasonRefused)
	s.kube.Apply(s.secret("values", "values.yaml", "login: [hunter2\n  a: hunter2: *hunter2"))
	status := s.await(r, v1.ReasonSourceInvalid, "values.yaml").Status
	events, err := s.kube.Core.CoreV1().Events(s.Namespace).List(t.Context(), metav1.ListOptions{})
	if s.check(err); strings.Contains(fmt.Sprint(events, status), "hunter2") {
		t.Errorf("a value is in: %v %+v", events, status)
	}
}

func TestTheStatusSaysWhichRequestToRunWasAnswered(t *testing.T) {
	s := newScene(t)
	r := s.install("app", "", s.settings("settings", "1"))
	s.patch(r, "metadata: {annotations: {dunnage.dev/reconcile: now}}")
	s.kube.Await(r, "{.status.observedReconcile}", "now")
	s.hasHistory("app", "install:succeeded")
}

func TestValuesFromASecretStayHiddenInARemoval(t *testing.T) {
	for _, event := range []string{"the controller restarts", "the Secret is deleted"} {
		t.Run(event, func(t *testing.T) {
			s := idleScene(t)
			stop := s.start(controller.Options{})
			r, values := s.release("app", withValues), s.secret("values", "values.yaml", "password: hunter2")
			binding := s.one(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS}, spec: {policyName: $NS, validationActions: [Deny]}}`)
			s.chart("app", "{{ .Values.password }}")
			s.kube.Apply(values, r)
			s.await(r, v1.ReasonSucceeded)
			s.kube.Apply(s.one(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], resourceNames: [settings], operations: [DELETE]}]},
  validations: [{expression: "request.namespace != '$NS'", messageExpression: "'it holds ' + oldObject.data.key"}]}}`), binding)
			defer s.remove(binding)
			s.eventually(func() bool {
				return s.objects.Delete(t.Context(), s.settings("settings", ""), client.DryRunAll) != nil
			}, "the policy is not in force")
			if event == "the Secret is deleted" {
				s.remove(values)
				s.await(r, v1.ReasonSourceUnavailable)
				s.remove(r)
			} else {
				stop()
				s.remove(r)
				s.start(controller.Options{})
			}
			if status := fmt.Sprint(s.await(r, v1.ReasonDeletionBlocked).Status); strings.Contains(status, "hunter2") || !strings.Contains(status, "it holds (hidden)") {
				t.Errorf("status: %s", status)
			}
		})
	}
}
