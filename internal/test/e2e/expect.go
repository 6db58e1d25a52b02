package e2e

import (
	"encoding/json"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/jsonpath"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

// Unmarked checks that no label, annotation or field manager of the objects is Dunnage's.
func (s *Scene) Unmarked(all ...Object) {
	s.Helper()
	for _, o := range all {
		live := s.Live(o)
		marks := []any{live.GetLabels(), live.GetAnnotations()}
		for _, owner := range live.GetManagedFields() {
			if owner.Subresource == "" {
				marks = append(marks, owner)
			}
		}
		if text, _ := json.Marshal(marks); strings.Contains(string(text), "dunnage") {
			s.Fatalf("%s %s has a mark of Dunnage's: %s", o.GetKind(), o.GetName(), text)
		}
	}
}

// WantCleanedUp checks whether the operator has run the clean-up of a custom resource.
func (s *Scene) WantCleanedUp(name string, want bool) {
	s.Helper()
	if got := s.CleanedUp(s.Context(), s.Config, name); got != want {
		s.Fatalf("the clean-up of %s has run: %t, want %t", name, got, want)
	}
}

// JSONPath templates for Has.
const (
	Image          = "{.spec.template.spec.containers[0].image}"
	StoredVersions = "{.status.storedVersions}"
	SpecProperties = "{.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties}"
)

// Live reads an object, and fails the test if it does not exist.
func (s *Scene) Live(o Object) Object {
	s.Helper()
	var live Object
	sandboxtest.Eventually(s.T, func() (err error) {
		if live, err = s.Kube.Get(o); apierrors.IsNotFound(err) {
			live, err = nil, nil
		}
		return err
	})
	if live == nil {
		s.Fatalf("%s %s does not exist", o.GetKind(), o.GetName())
	}
	return live
}

// UID returns the UID of the live object.
func (s *Scene) UID(o Object) types.UID {
	s.Helper()
	return s.Live(o).GetUID()
}

// Has checks what a JSONPath template gives for an object now, without waiting.
func (s *Scene) Has(o Object, template, want string) {
	s.Helper()
	path := jsonpath.New("").AllowMissingKeys(true)
	s.Check(path.Parse(template))
	var got strings.Builder
	s.Check(path.Execute(&got, s.Live(o).Object))
	if got.String() != want {
		s.Fatalf("%s %s: %s is %q, want %q", o.GetKind(), o.GetName(), template, &got, want)
	}
}

// Exists checks that the objects exist and are not being deleted.
func (s *Scene) Exists(all ...Object) {
	s.Helper()
	for _, o := range all {
		s.Has(o, "{.metadata.deletionTimestamp}", "")
	}
}

// Gone checks that the objects do not exist.
func (s *Scene) Gone(all ...Object) {
	s.Helper()
	for _, o := range all {
		if _, err := s.Kube.Get(o); !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
			s.Fatalf("%s %s has not gone: %v", o.GetKind(), o.GetName(), err)
		}
	}
}

// States returns the state of each revision of the release.
func (s *Scene) States() (states []plan.RevisionState) {
	s.Helper()
	history, err := s.Client.History(s.Context(), s.Release)
	s.Check(err)
	for _, revision := range history {
		states = append(states, revision.State)
	}
	return states
}

// WantStates checks the state of each revision of the release.
func (s *Scene) WantStates(want ...plan.RevisionState) {
	s.Helper()
	if got := s.States(); !slices.Equal(got, want) {
		s.Fatalf("the history is %v, want %v", got, want)
	}
}
