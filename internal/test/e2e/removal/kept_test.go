package removal_test

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// cleansUp plays an operator with a finalizer on a custom resource. It calls do once that is being deleted, and then lets it go.
func cleansUp(s *e2e.Scene, resource e2e.Object, do func()) {
	s.Kube.Apply(e2e.With(resource.DeepCopy(), "metadata/finalizers", []string{"example.com/clean-up"}))
	var operator sync.WaitGroup
	s.Cleanup(operator.Wait)
	beforeRequest(s, http.MethodDelete, "/things/"+resource.GetName(), func() {
		operator.Go(func() {
			sandboxtest.Eventually(s.T, func() error {
				if s.Live(resource).GetDeletionTimestamp() == nil {
					return errors.New("it is not being deleted yet")
				}
				return nil
			})
			do()
			s.Kube.Apply(resource)
		})
	})
}

func TestAKeptVolumeOutlivesAnOperatorThatRewritesItsOwners(t *testing.T) {
	s := e2e.NewScene(t)
	database, rest := withDatabase(s)
	claim := made(s, claim(s, "data"), database)
	collected := watchCollection(s, database)
	cleansUp(s, database, func() {
		claims := s.Kube.Core.CoreV1().PersistentVolumeClaims(s.Namespace)
		patch := `{"metadata":{"ownerReferences":[{"apiVersion":"` + database.GetAPIVersion() + `","kind":"Thing","name":"db","uid":"` +
			string(claim.GetOwnerReferences()[0].UID) + `"}]}}`
		_, err := claims.Patch(s.Context(), "data", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		s.Check(err)
		sandboxtest.Eventually(t, func() error {
			if len(s.Live(claim).GetOwnerReferences()) < 2 {
				return errors.New("the claim has only its former owner")
			}
			return nil
		})
	})
	s.Options.KeepVolumes = true
	s.Apply(rest)
	collected()
	s.Has(claim, "{.metadata.deletionTimestamp}{.metadata.ownerReferences[*].kind}", "")
}

func TestARunSaysThatAnOperatorHasDeletedWhatItKept(t *testing.T) {
	s := e2e.NewScene(t)
	database, _ := withDatabase(s)
	made(s, claim(s, "data"), database)
	password := made(s, s.SecretWith("password", "only-copy"), database)
	cleansUp(s, database, func() { s.Kube.Delete(password) })
	s.Options.KeepVolumes = true
	s.Delete(false).Is(plan.Stopped).Finds(plan.Error, code.DependentsKept, "/password").Saves("only-copy")
}

func TestAVolumeThatWasOnlyAtRiskGetsItsOwnerBack(t *testing.T) {
	s := e2e.NewScene(t)
	database, rest := withDatabase(s)
	registered := e2e.With(e2e.With(s.Things(e2e.Coloured), "metadata/name", "parts."+s.Group), "spec/names", map[string]any{"kind": "Part", "plural": "parts"})
	theirs := e2e.With(s.Thing("theirs", "size: 1"), "kind", "Part")
	s.Kube.Apply(registered, theirs)
	s.AwaitKind("Part")
	claim := made(s, claim(s, "data"), theirs)
	cleansUp(s, database, func() {})
	s.Try(rest).Is(plan.Refused).Finds(plan.Error, code.VolumeData, "/data")
	s.Options.KeepVolumes = true
	s.Apply(rest)
	s.Has(claim, "{.metadata.ownerReferences[*].kind}", "Part")
}

func TestANamespaceStaysThatGainsAVolumeDuringTheLastSearch(t *testing.T) {
	s := e2e.NewScene(t)
	name := s.Namespace + "-extra"
	namespace := s.One(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, name)
	claim, rest := e2e.With(claim(s, "data"), "metadata/namespace", name), e2e.Objects{s.Settings("a", "1"), s.Settings("b", "1")}
	s.Apply(rest, namespace)
	var walking atomic.Bool
	var once sync.Once
	s.Options.OnEvent = func(e plan.Event) { walking.Store(walking.Load() || e.Type == plan.EventWalking) }
	s.OnRequest(func(r *http.Request) error {
		if walking.Load() && strings.HasSuffix(r.URL.Path, "/v1/persistentvolumes") {
			once.Do(func() { s.Kube.Apply(claim) })
		}
		return nil
	})
	s.Apply(rest).Finds(plan.Warning, code.NamespaceKept, "/data")
	s.Has(namespace, "{.metadata.deletionTimestamp}", "")
}
