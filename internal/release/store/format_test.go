package store_test

import (
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

// format1 is what testdata/format1.yaml holds, with every field of that format set.
// The names of blobs depend on the compressor; those of objects must not change.
func format1(name string, pack, manifest record.Blob) (*record.Record, store.Manifest, []*unstructured.Unstructured) {
	objects := []*unstructured.Unstructured{configMap("a", "1"), configMap("b", "<é>\n")}
	a, b := record.Content{Digest: record.Digest(objects[0]), Pack: pack}, record.Content{Digest: record.Digest(objects[1]), Pack: pack}
	kinds := record.Kinds{{Group: "example.com", Kind: "Gadget"}, {Group: "example.com", Kind: "Gizmo"}}
	rec := &record.Record{
		Release: plan.Release{Namespace: "shop", Name: name}, Kinds: kinds,
		Controller: &corev1.ObjectReference{APIVersion: "dunnage.dev/v1", Kind: "Release", Namespace: "shop", Name: name, UID: "controller-uid"},
		Revisions: []record.Revision{{Digest: "digest", Manifest: manifest, Partial: true, BackTo: 1, Packs: []record.Blob{pack}, Revision: plan.Revision{
			Number: 3, Operation: plan.OpRollback, State: plan.Succeeded, Time: time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC),
			Sources: []bundle.Source{{Location: "oci://registry.example.com/shop:1", Resolved: "sha256:0123"}}, Objects: 2, Message: "back to revision 1",
		}}},
		Inventory: []record.Entry{{
			Ref: bundle.Ref{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "a"}, Version: "v1", Resource: "deployments", UID: "uid",
			Content: a, FieldsHash: "hash", Replicas: new(int64(2)), Since: 1, Original: b, BeforeFailedRun: a, Hook: true,
		}},
	}
	return rec, store.Manifest{
		Objects:      []store.Item{{Content: a, Origin: bundle.Origin{File: "all.yaml", Line: 1}}, {Content: b, Origin: bundle.Origin{File: "all.yaml", Line: 7}}},
		RuntimeKinds: kinds, RequiredKinds: kinds[:1], Notes: "Enjoy.", Memo: []byte("memo"),
	}, objects
}

// Every later version has to read testdata/format1.yaml as it is. The record of
// shop is in its head, and that of large in a blob.
func TestFormat1IsRead(t *testing.T) {
	s := newScene(t)
	s.Load("testdata/format1.yaml")
	var listed []plan.Summary
	for _, s.release.Name = range []string{"large", "shop"} {
		st, got := s.open()
		want, wantManifest, objects := format1(s.release.Name, got.Latest().Packs[0], got.Latest().Manifest)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v\nwant %+v", got, want)
		}
		manifest, err := st.Manifest(t.Context(), got.Latest().Manifest)
		if s.Check(err); !reflect.DeepEqual(manifest, wantManifest) {
			t.Errorf("got %+v\nwant %+v", manifest, wantManifest)
		}
		s.wantObjects(objects...)
		listed = append(listed, plan.Summary{Release: s.release, Revision: want.Revisions[0].Revision})
	}
	summaries, err := store.List(t.Context(), s.Cluster, s.Namespace)
	if s.Check(err); !reflect.DeepEqual(summaries, listed) {
		t.Errorf("listed %+v", summaries)
	}
}
