package controller_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

func (s *scene) recorded(name string) bool {
	s.Helper()
	_, err := s.library.History(s.Context(), s.named(name))
	if !errors.Is(err, dunnage.ErrNotFound) {
		s.check(err)
	}
	return err == nil
}

func TestADeletionGoesInOrderAndSaysWhatBlocksIt(t *testing.T) {
	s := newScene(t)
	operator, theirs := s.Operator(fixture.Options{}), s.Widget("theirs", fixture.V1alpha1, 1)
	r := s.install("app", "deletion: {crds: true}", append(operator, s.Widget("own", fixture.V1alpha1, 1))...)
	s.kube.Apply(theirs)
	s.kube.Await(theirs, "{.metadata.finalizers[0]}", s.Finalizer())
	s.remove(r, client.PropagationPolicy(metav1.DeletePropagationForeground))
	if hint := s.await(r, v1.ReasonDeletionBlocked, "foreign-instances").Status.Findings[0].Hint; !strings.Contains(hint, "spec.deletion.instances: Delete") {
		t.Errorf("hint: %s", hint)
	}
	if !s.exists(theirs) {
		t.Fatal("an instance was lost")
	}
	s.patch(r, "spec: {deletion: {instances: Delete}}")
	s.kube.AwaitGone(r)
	for _, name := range []string{"own", "theirs"} {
		if !s.CleanedUp(t.Context(), sandboxtest.Config(t), name) {
			t.Errorf("%s had no clean-up", name)
		}
	}
	if s.exists(operator[0]) || s.recorded("app") {
		t.Error("the CRD or the record is left")
	}
}

func TestADeletionThatTimedOutGoesOnWhenTheFinalizerGoes(t *testing.T) {
	s := newScene(t)
	crd, settings := s.things("v1", sized), s.settings("settings", "1")
	r := s.install("app", "", crd, settings)
	s.patch(r, "spec: {timeout: 5s}")
	s.patch(settings, "metadata: {finalizers: [example.com/hold]}")
	s.remove(r)
	s.await(r, v1.ReasonDeletionBlocked, "example.com/hold")
	s.patch(settings, "metadata: {finalizers: null}")
	if s.kube.AwaitGone(r); !s.exists(crd) {
		t.Error("the CRD went unasked")
	}
}

func TestThePoliciesThatLeaveTheObjects(t *testing.T) {
	s := newScene(t)
	for policy, recorded := range map[string]bool{"Keep": true, "Forget": false} {
		name := strings.ToLower(policy)
		s.kube.Delete(s.install(name, "deletion: {policy: "+policy+"}", s.settings(name, "1")))
		live, err := s.kube.Get(s.settings(name, ""))
		if s.check(err); s.recorded(name) != recorded || (len(live.GetLabels()) > 0) != recorded {
			t.Errorf("%s: record %t, labels %v", policy, s.recorded(name), live.GetLabels())
		}
	}
}

func TestADeletionWaitsForTheAccountsRights(t *testing.T) {
	s := newScene(t)
	binding := s.binding("RoleBinding", "tenant", "ClusterRole", "cluster-admin")
	removed, kept := s.install("removed", asTenant+"interval: 1s", s.settings("removed", "1")), s.install("kept", asTenant, s.settings("kept", "1"))
	s.kube.Delete(binding)
	s.await(removed, v1.ReasonError, "forbidden")
	for _, r := range []object{removed, kept} {
		s.remove(r)
		s.await(r, v1.ReasonDeletionBlocked, "forbidden", "policy: Keep")
	}
	s.patch(kept, "spec: {deletion: {policy: Keep}}")
	s.kube.AwaitGone(kept)
	s.kube.Apply(binding)
	if s.kube.AwaitGone(removed); s.exists(s.settings("removed", "")) || !s.exists(s.settings("kept", "")) {
		t.Error("the wrong objects are left")
	}
	// The record still names the Release, which has gone.
	_, err := s.library.Delete(t.Context(), s.named("kept"), dunnage.DeleteOptions{})
	s.check(err)
}

func TestAReleaseWhoseAccountNeverHadARightCanBeDeleted(t *testing.T) {
	s := newScene(t)
	r := s.create("app", "serviceAccountName: mistyped", s.settings("settings", "1"))
	s.await(r, v1.ReasonError, "forbidden")
	s.kube.Delete(r)
}

func TestAnOrphaningDeletionIsRefusedUnlessThePolicyKeepsTheObjects(t *testing.T) {
	s := newScene(t)
	settings, orphan := s.settings("settings", "1"), client.PropagationPolicy(metav1.DeletePropagationOrphan)
	r := s.install("app", "", settings)
	s.eventually(func() bool {
		return strings.Contains(fmt.Sprint(s.objects.Delete(t.Context(), r.DeepCopy(), orphan, client.DryRunAll)), "set spec.deletion.policy to Keep")
	}, "it is not refused")
	if err := s.objects.DeleteAllOf(t.Context(), r.DeepCopy(), client.InNamespace(s.Namespace), orphan); err == nil {
		t.Fatal("it is not refused for a collection")
	}
	s.patch(r, "spec: {deletion: {policy: Keep}}")
	s.remove(r, orphan)
	if s.kube.AwaitGone(r); !s.exists(settings) {
		t.Error("the object has gone")
	}
}
