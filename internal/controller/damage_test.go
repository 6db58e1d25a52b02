package controller_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "dunnage.dev/dunnage/api/v1"
)

func TestTheControllerRepairsADamagedRecord(t *testing.T) {
	s := newScene(t)
	settings := s.settings("settings", "1")
	r := s.install("app", "interval: 1s", settings)
	head := s.one(`{apiVersion: v1, kind: Secret, metadata: {name: dunnage.record.app, namespace: $NS}}`)

	s.patch(head, `{stringData: {record: "?"}}`)
	s.await(r, v1.ReasonSucceeded, "revision 2")

	// The stored bundle is gone, so it takes the source.
	chunks := metav1.ListOptions{LabelSelector: "dunnage.dev/store-part=chunk"}
	s.check(s.kube.Core.CoreV1().Secrets(s.Namespace).DeleteCollection(s.Context(), metav1.DeleteOptions{}, chunks))
	s.eventually(func() bool {
		status, err := s.library.Status(s.Context(), s.named("app"))
		return err == nil && status.Revision.Number > 2 && len(status.Damage) == 0
	}, "the record is not repaired")
	s.await(r, v1.ReasonSucceeded)

	s.patch(head, `{stringData: {record: "?"}}`)
	s.remove(r)
	s.eventually(func() bool { return !s.exists(r) }, "the Release is still there")
	if s.exists(settings) || s.exists(head) {
		t.Error("the release was left installed")
	}
}
