package removal_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestATerminatingObjectDoesNotSeemGoneWhenItsVersionStopsBeingServed(t *testing.T) {
	s := e2e.NewScene(t)
	crd := s.Things(e2e.Sized, "v1alpha1", "v1")
	s.Kube.Apply(crd)
	s.AwaitKind("Thing")
	s.Apply(e2e.With(s.Thing("stuck", "size: 1"), "metadata/finalizers", []any{"example.com/clean-up"}))

	crds := s.AsAdministrator().CRDs
	stopServing := sync.OnceFunc(func() {
		patch := `[{"op": "replace", "path": "/spec/versions/1/served", "value": false}]`
		_, err := crds.Patch(t.Context(), crd.GetName(), types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
		s.Check(err)
	})
	s.Options.Timeout = 6 * time.Second
	s.Options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventWaiting && e.Ref.Name == "stuck" {
			stopServing()
		}
	}
	s.Delete(false).Finds(plan.Error, code.Finalizer, "example.com/clean-up")
}

func TestAnObjectWhoseStatusChangesBeforeEveryDeleteIsDeleted(t *testing.T) {
	s := e2e.NewScene(t)
	budget := s.One(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: busy, namespace: $NS}, spec: {minAvailable: 1}}`)
	s.Apply(budget)

	writes := 0
	s.OnRequest(func(r *http.Request) error {
		if r.Method != http.MethodDelete || !strings.HasSuffix(r.URL.Path, "/busy") {
			return nil
		}
		writes++
		patch := fmt.Appendf(nil, `{"status": {"expectedPods": %d}}`, writes)
		budgets := s.Kube.Core.PolicyV1().PodDisruptionBudgets(s.Namespace)
		_, err := budgets.Patch(t.Context(), "busy", types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
	s.Delete(false).Is(plan.Done)
	s.Gone(budget)
}
