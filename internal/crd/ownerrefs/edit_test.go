package ownerrefs

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

func TestEditKeepsEveryFieldOrRefuses(t *testing.T) {
	const size, colour = "size: {type: integer}", "colour: {type: string}"
	type version = kindtest.Version
	for name, c := range map[string]struct {
		versions []version
		refused  bool
	}{
		"the first version lacks a field": {[]version{{Name: "v2", Spec: size}, {Name: "v1", Spec: colour, Storage: true}}, false},
		"the storage version is not served": {[]version{{Name: "v2", Spec: size}, {Name: "v1", Spec: colour},
			{Name: "v3", Spec: colour, Storage: true, Unserved: true}}, false},
		"the storage version lacks a field": {[]version{{Name: "v2", Spec: size, Storage: true}, {Name: "v1", Spec: colour}}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := kindtest.New(t)
			s.Define(version{Name: "v1", Spec: colour})
			thing := s.Thing("v1", "a", "colour: green")
			s.Apply(thing)
			s.Define(c.versions...)
			live, err := s.Get(thing)
			s.Check(err)
			owner, err := s.Core.CoreV1().Namespaces().Get(t.Context(), s.Namespace, metav1.GetOptions{})
			s.Check(err)
			adopt := func(refs []metav1.OwnerReference) []metav1.OwnerReference {
				return append(refs, metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: owner.Name, UID: owner.UID})
			}
			kind := catalog.OfCRD(s.CRD(s.CRDName))
			kind.Versions = []string{"v2", "v1"}
			const state = "{.spec.colour} {.metadata.ownerReferences[*].kind} {.metadata.managedFields[*].manager}"

			s.Check(Edit(t.Context(), s.Cluster, kind, s.Namespace, "a", "another-uid", adopt))
			if err := DryRun(t.Context(), s.Cluster, kind, s.Namespace, "a", live.GetUID(), adopt); writer.IsLoss(err) != c.refused {
				t.Fatalf("the dry run gave %v", err)
			}
			s.Await(thing, state, "green  test")
			err = Edit(t.Context(), s.Cluster, kind, s.Namespace, "a", live.GetUID(), adopt)
			if c.refused {
				s.WantError(err, "would drop spec.colour")
				s.Await(thing, state, "green  test")
				return
			}
			s.Check(err)
			s.Await(thing, state, "green Namespace test")
		})
	}
}

func TestWhichKindsMayHideVolumes(t *testing.T) {
	for kind, want := range map[schema.GroupKind][2]bool{ // For a namespaced owner, and for a cluster-scoped one.
		{Kind: "PersistentVolumeClaim"}:                     {true, true},
		{Kind: "PersistentVolume"}:                          {false, true},
		{Group: snapshotGroup, Kind: "VolumeSnapshot"}:      {true, true},
		{Group: snapshotGroup}:                              {true, true},
		{Group: snapshotGroup, Kind: "VolumeSnapshotClass"}: {false, false},
		{Kind: "ConfigMap"}:                                 {false, false},
		{Group: "metrics.k8s.io"}:                           {false, false},
	} {
		if got := [2]bool{mayHideVolumes(kind, true), mayHideVolumes(kind, false)}; got != want {
			t.Errorf("%s: got %v, want %v", kind, got, want)
		}
	}
}
