package records_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestARunThatHasLostItsLockWritesNeitherObjectsNorItsRecord(t *testing.T) {
	s := e2e.NewScene(t)
	a := dial(s, "a", "1")
	s.Apply(a)

	// The write hangs on its way while the lock is lost.
	s.OnRequest(func(r *http.Request) error {
		if e2e.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/a") {
			err := s.Kube.Core.CoordinationV1().Leases(s.Namespace).Delete(s.Context(), "dunnage.lock.app", metav1.DeleteOptions{})
			<-r.Context().Done()
			s.Drain()
			return err
		}
		return nil
	})
	lost := s.Try(dial(s, "a", "2")).Is(plan.Stopped)
	s.OnRequest(nil)
	if !errors.Is(lost.Err, lock.ErrLost) || slices.ContainsFunc(lost.Writes, func(w string) bool { return strings.Contains(w, "/secrets") }) {
		t.Errorf("got %s", lost)
	}
	s.Has(a, "{.data.value}", "1")
	s.WantStates(plan.Succeeded, plan.Pending)

	s.Apply(dial(s, "a", "3"))
	s.WantStates(plan.Succeeded, plan.Interrupted, plan.Succeeded)
}
