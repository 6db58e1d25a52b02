package dunnage_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

func TestARunThatHasLostItsLockWritesNeitherObjectsNorItsRecord(t *testing.T) {
	s := newScene(t)
	a := s.dial("a", "1")
	s.apply(a)

	// The write hangs on its way while the lock is lost.
	s.onRequest(func(r *http.Request) error {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/a") {
			err := s.kube.Core.CoordinationV1().Leases(s.Namespace).Delete(s.Context(), "dunnage.lock.app", metav1.DeleteOptions{})
			<-r.Context().Done()
			s.drain()
			return err
		}
		return nil
	})
	lost := s.try(s.dial("a", "2")).is(plan.Stopped)
	s.onRequest(nil)
	if !errors.Is(lost.err, lock.ErrLost) || slices.ContainsFunc(lost.writes, func(w string) bool { return strings.Contains(w, "/secrets") }) {
		t.Errorf("got %s", lost)
	}
	s.has(a, "{.data.value}", "1")
	s.wantStates(plan.Succeeded, plan.Pending)

	s.apply(s.dial("a", "3"))
	s.wantStates(plan.Succeeded, plan.Interrupted, plan.Succeeded)
}
