package dunnage_test

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

// cleansUp plays an operator with a finalizer on a custom resource. It calls do once that is being deleted, and then lets it go.
func (s *scene) cleansUp(resource object, do func()) {
	s.kube.Apply(with(resource.DeepCopy(), "metadata/finalizers", []string{"example.com/clean-up"}))
	var operator sync.WaitGroup
	s.Cleanup(operator.Wait)
	s.beforeRequest(http.MethodDelete, "/things/"+resource.GetName(), func() {
		operator.Go(func() {
			sandboxtest.Eventually(s.T, func() error {
				if s.live(resource).GetDeletionTimestamp() == nil {
					return errors.New("it is not being deleted yet")
				}
				return nil
			})
			do()
			s.kube.Apply(resource)
		})
	})
}

func TestAKeptVolumeOutlivesAnOperatorThatRewritesItsOwners(t *testing.T) {
	s := newScene(t)
	database, rest := withDatabase(s)
	claim := s.made(s.claim("data"), database)
	collected := s.collected(database)
	s.cleansUp(database, func() {
		claims := s.kube.Core.CoreV1().PersistentVolumeClaims(s.Namespace)
		patch := `{"metadata":{"ownerReferences":[{"apiVersion":"` + database.GetAPIVersion() + `","kind":"Thing","name":"db","uid":"` +
			string(claim.GetOwnerReferences()[0].UID) + `"}]}}`
		_, err := claims.Patch(s.Context(), "data", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		s.check(err)
		sandboxtest.Eventually(t, func() error {
			if len(s.live(claim).GetOwnerReferences()) < 2 {
				return errors.New("the claim has only its former owner")
			}
			return nil
		})
	})
	s.options.KeepVolumes = true
	s.apply(rest)
	collected()
	s.has(claim, "{.metadata.deletionTimestamp}{.metadata.ownerReferences[*].kind}", "")
}

func TestARunSaysThatAnOperatorHasDeletedWhatItKept(t *testing.T) {
	s := newScene(t)
	database, _ := withDatabase(s)
	s.made(s.claim("data"), database)
	password := s.made(s.secretWith("password", "only-copy"), database)
	s.cleansUp(database, func() { s.kube.Delete(password) })
	s.options.KeepVolumes = true
	s.delete(false).is(plan.Stopped).finds(plan.Error, code.DependentsKept, "/password").saves("only-copy")
}

func TestAVolumeThatWasOnlyAtRiskGetsItsOwnerBack(t *testing.T) {
	s := newScene(t)
	database, rest := withDatabase(s)
	registered := with(with(s.things(coloured), "metadata/name", "parts."+s.Group), "spec/names", map[string]any{"kind": "Part", "plural": "parts"})
	theirs := with(s.thing("theirs", "size: 1"), "kind", "Part")
	s.kube.Apply(registered, theirs)
	s.awaitKind("Part")
	claim := s.made(s.claim("data"), theirs)
	s.cleansUp(database, func() {})
	s.try(rest).is(plan.Refused).finds(plan.Error, code.VolumeData, "/data")
	s.options.KeepVolumes = true
	s.apply(rest)
	s.has(claim, "{.metadata.ownerReferences[*].kind}", "Part")
}

func TestANamespaceStaysThatGainsAVolumeDuringTheLastSearch(t *testing.T) {
	s := newScene(t)
	name := s.Namespace + "-extra"
	namespace := s.one(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, name)
	claim, rest := with(s.claim("data"), "metadata/namespace", name), objects{s.settings("a", "1"), s.settings("b", "1")}
	s.apply(rest, namespace)
	var walking atomic.Bool
	var once sync.Once
	s.options.OnEvent = func(e plan.Event) { walking.Store(walking.Load() || e.Type == plan.EventWalking) }
	s.onRequest(func(r *http.Request) error {
		if walking.Load() && strings.HasSuffix(r.URL.Path, "/v1/persistentvolumes") {
			once.Do(func() { s.kube.Apply(claim) })
		}
		return nil
	})
	s.apply(rest).finds(plan.Warning, code.NamespaceKept, "/data")
	s.has(namespace, "{.metadata.deletionTimestamp}", "")
}
