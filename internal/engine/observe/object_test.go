package observe

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

func TestStaleDiscoveryHidesNoObject(t *testing.T) {
	const spec = "size: {type: integer}"
	s := kindtest.New(t)
	ctx := t.Context()
	s.Define(kindtest.Version{Name: "v1", Spec: spec})
	thing := s.Thing("v1", "a", "size: 1")
	s.Apply(thing)
	ref := bundle.Object{Unstructured: thing}.Ref()
	kind := catalog.OfCRD(s.CRD(s.CRDName))
	discovered := func(versions ...string) *catalog.Catalog {
		kind.Versions = versions
		return &catalog.Catalog{Kinds: map[schema.GroupKind]catalog.Kind{kind.GroupKind: kind}}
	}
	read := func(kinds *catalog.Catalog) model.Observation {
		// The item has a provider, so that the reader does not learn the versions from the live CRD.
		item := &model.DesiredItem{Ref: ref, Kind: kinds.Kinds[kind.GroupKind], Version: "v1", Provider: &model.DesiredItem{}}
		observed, err := Read(ctx, s.Cluster, &model.Desired{Cluster: model.Cluster{Catalog: kinds}, Items: []*model.DesiredItem{item}})
		s.Check(err)
		return observed.Objects[ref]
	}
	awaitNotServed := func(version string) {
		s.Check(kube.Backoff{First: 50 * time.Millisecond}.Poll(ctx, func() (bool, error) {
			_, err := s.Cluster.Get(ctx, s.Things(version), ref.Namespace, ref.Name)
			return kube.NotServed(err), nil
		}))
	}
	release := plan.Release{Namespace: s.Namespace, Name: "app"}

	s.Define(kindtest.Version{Name: "v1", Spec: spec, Unserved: true}, kindtest.Version{Name: "v2", Spec: spec, Storage: true})
	awaitNotServed("v1")
	if found := read(discovered("v1", "v2")); found.Live == nil || found.ReadErr != nil || found.ReadVersion != "v2" {
		t.Errorf("with one of two versions no longer served, Read gave %+v", found)
	}
	stale := discovered("v1")
	if found := read(stale); !kube.NotServed(found.ReadErr) {
		t.Errorf("with no discovered version served, Read gave %+v", found)
	}
	if _, err := Object(ctx, s.Cluster, stale, ref); !kube.NotServed(err) {
		t.Errorf("with no discovered version served, Object gave %v", err)
	}
	if found, err := search.Namespace(ctx, s.Cluster, stale, s.Namespace); err != nil || len(found.Objects) != 1 {
		t.Errorf("with no discovered version served, the search gave %+v, %v", found, err)
	}
	if _, unlisted, err := Labelled(ctx, s.Cluster, stale, release, nil); err != nil || len(unlisted) != 1 {
		t.Errorf("with no discovered version served, Labelled could not list %v, %v", unlisted, err)
	}

	// A built-in kind has no CRD, which must not pass for a deleted one.
	retired := schema.GroupVersionResource{Group: "apps", Version: "v1beta1", Resource: "deployments"}
	if _, err := served.Get(ctx, s.Cluster, retired, s.Namespace, "a"); !kube.NotServed(served.IgnoreGone(ctx, s.Cluster, retired, err)) {
		t.Errorf("with a retired version of a built-in kind, Get gave %v", err)
	}

	s.DeleteCRD(s.CRDName)
	awaitNotServed("v2")
	stale = discovered("v2")
	if found := read(stale); found.Meta != nil || found.ReadErr != nil {
		t.Errorf("with the CRD deleted, Read gave %+v", found)
	}
	if live, err := Object(ctx, s.Cluster, stale, ref); live != nil || err != nil {
		t.Errorf("with the CRD deleted, Object gave %v, %v", live, err)
	}
	if found, err := search.Namespace(ctx, s.Cluster, stale, s.Namespace); err != nil || len(found.Objects)+len(found.Unlisted) > 0 {
		t.Errorf("with the CRD deleted, the search gave %+v, %v", found, err)
	}
	if _, unlisted, err := Labelled(ctx, s.Cluster, stale, release, nil); err != nil || len(unlisted) > 0 {
		t.Errorf("with the CRD deleted, Labelled could not list %v, %v", unlisted, err)
	}
}
