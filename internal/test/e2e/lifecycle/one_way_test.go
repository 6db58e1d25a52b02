package lifecycle_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

const requestedSize = "{.spec.resources.requests.storage}"

// expandablePVC returns a PVC that may grow, once bindPVC has been called for it.
func expandablePVC(s *e2e.Scene, size, version string) e2e.Object {
	s.Kube.Apply(s.One(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS},
  provisioner: example.com/disks, allowVolumeExpansion: true}`))
	return s.One(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk, namespace: $NS, labels: {version: %q}},
  spec: {accessModes: [ReadWriteOnce], storageClassName: $NS, resources: {requests: {storage: %s}}}}`, version, size)
}

// bindPVC waits until a PVC is bound, and gives it the capacity of 5Gi.
func bindPVC(s *e2e.Scene, pvc e2e.Object) {
	s.Kube.Await(pvc, "{.status.phase}", "Bound")
	_, err := s.Kube.Core.CoreV1().PersistentVolumeClaims(s.Namespace).Patch(s.Context(), pvc.GetName(), types.MergePatchType,
		[]byte(`{"status":{"capacity":{"storage":"5Gi"}}}`), metav1.PatchOptions{}, "status")
	s.Check(err)
}

func TestARollbackLeavesAPVCItsSize(t *testing.T) {
	s := e2e.NewScene(t)
	small, large := expandablePVC(s, "5Gi", "1"), expandablePVC(s, "8Gi", "2")
	s.Apply(small)
	bindPVC(s, small)
	want := "8Gi 1 " + string(s.UID(small))
	const state = requestedSize + " {.metadata.labels.version} {.metadata.uid}"

	s.Try(large, s.Job("bad", e2e.Crashes)).Is(plan.WentBack).Finds(plan.Warning, code.ImmutableField, "spec.resources.requests.storage")
	s.Has(small, state, want)
	s.Steady(small)

	s.Apply(large)
	s.Rollback(0).Is(plan.Done).Finds(plan.Warning, code.ImmutableField, "spec.resources.requests.storage")
	s.Has(small, state, want)

	// The old bundle can still be changed in other ways. A change that is immutable in both directions is still refused.
	s.Apply(expandablePVC(s, "5Gi", "3"))
	s.Has(small, requestedSize, "8Gi")
	s.Try(e2e.With(small, "spec/accessModes", []any{"ReadWriteMany"})).Is(plan.Refused).Finds(plan.Error, code.ImmutableField)
}

func TestRollingBackAnAdoptionLeavesAPVCItsSize(t *testing.T) {
	s := e2e.NewScene(t)
	small := expandablePVC(s, "5Gi", "1")
	s.Kube.Apply(small)
	bindPVC(s, small)
	s.Options.Adopt = true
	s.Try(expandablePVC(s, "8Gi", "2"), s.Job("bad", e2e.Crashes)).Is(plan.WentBack)
	s.Has(small, requestedSize+" {.metadata.labels.version}", "8Gi 1")
}

func TestARollbackKeepsTheFieldsThatCannotGoBack(t *testing.T) {
	const growing = `size: {type: integer, x-kubernetes-validations: [{rule: "self >= oldSelf"}]}, colour: {type: string}`
	for name, added := range map[string]string{"the CRD stays": "", "the CRD changes too": ", note: {type: string}"} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			thing, settings := s.Thing("a", "size: 1, colour: red"), s.Settings("sealed", "1")
			s.Apply(s.Things(growing), thing, settings)
			s.Apply(s.Things(growing+added), s.Thing("a", "size: 2, colour: blue"), e2e.With(settings, "immutable", true))

			// Outside a rollback, the user has asked for the very value.
			s.Try(s.Things(growing), thing, settings).Is(plan.Refused).Finds(plan.Error, code.ImmutableField, "Thing")
			s.Rollback(0).Is(plan.Done).Finds(plan.Warning, code.ImmutableField, "spec.size")
			s.Has(thing, "{.spec.size} {.spec.colour}", "2 red")
			s.Has(settings, "{.immutable}", "true")
			s.Steady(s.Things(growing), thing, settings)
		})
	}
}

func TestARollbackKeepsAFieldThatAWebhookWillNotShrink(t *testing.T) {
	const denied = `admission webhook "size.example.com" denied the request: `
	cause := metav1.StatusCause{Field: "spec.size", Message: "cannot shrink"}
	for name, denial := range map[string]metav1.Status{
		"it gives a cause":        {Message: denied + "invalid", Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{cause}}},
		"it gives only a message": {Message: denied + "spec.size: Invalid value: cannot shrink"},
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			crd, thing := s.Things(e2e.Coloured), s.Thing("a", "size: 14, colour: red")
			s.Apply(crd, s.Thing("a", "size: 13"))
			s.Apply(crd, thing)
			s.Apply(crd, s.Thing("a", "size: 15, colour: blue"))

			// The simulated webhook denies an update to the size 14, and any write of the size 13.
			denial.Status, denial.Code = metav1.StatusFailure, http.StatusForbidden
			s.FailWith(&apierrors.StatusError{ErrStatus: denial}, func(r *http.Request) bool {
				if r.GetBody == nil || !strings.Contains(r.URL.Path, s.Namespace+"/things") {
					return false
				}
				reader, _ := r.GetBody()
				body, _ := io.ReadAll(reader)
				shrinks := r.Method != http.MethodPost && strings.Contains(string(body), `"size":14`)
				return shrinks || strings.Contains(string(body), `"size":13`)
			})
			s.Rollback(2).Is(plan.Done).Finds(plan.Warning, code.ImmutableField, "spec.size")
			s.Has(thing, "{.spec.size} {.spec.colour}", "15 red")

			// A value that is forbidden outright is not passed over.
			s.Rollback(1).Is(plan.Refused).Finds(plan.Error, code.Denied)
		})
	}
}
