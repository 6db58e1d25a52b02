package impact_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

const (
	claim = "PersistentVolumeClaim/"
	crd   = "CustomResourceDefinition.apiextensions.k8s.io/"
	db    = "Database.example.com/db"
)

// object reads "Kind.group/name", and the same for each owner. The first owner is the controller.
func object(name string, owners ...string) impact.Object {
	kind, short, _ := strings.Cut(name, "/")
	o := impact.Object{Kind: catalog.Kind{GroupKind: schema.ParseGroupKind(kind)}, Namespace: "shop", Name: short, UID: types.UID(name)}
	if meta.ClusterScoped(o.Ref()) {
		o.Namespace = ""
	}
	for i, name := range owners {
		owner := object(name)
		o.Owners = append(o.Owners, metav1.OwnerReference{
			APIVersion: owner.Kind.WithVersion("v1").GroupVersion().String(), Kind: owner.Kind.Kind, Name: owner.Name, UID: owner.UID, Controller: new(i == 0)})
	}
	return o
}

func deleting(names ...string) (targets []impact.Target) {
	for _, name := range names {
		targets = append(targets, impact.Target{Object: object(name)})
	}
	return targets
}

// fates words an assessment, with a line for each object.
func fates(a impact.Assessment) (lines []string) {
	for _, d := range a.Dependents {
		fate := []string{"remade", "data", "volume"}[d.Class()]
		if d.Accepted {
			fate += ", accepted"
		}
		if d.AtRisk {
			fate += ", at risk"
		}
		lines = append(lines, d.Name+": "+fate)
	}
	for _, k := range a.Kept {
		lines = append(lines, k.Name+": kept")
	}
	for _, r := range a.Retained {
		lines = append(lines, r.Name+": retained")
	}
	slices.Sort(lines)
	return lines
}

func TestWhatGoesWithATarget(t *testing.T) {
	type objects = []impact.Object
	endangering := func(likely bool) []impact.Target {
		return []impact.Target{{Object: object(db), Endangers: []impact.Endangered{{CRD: "repos.example.com", Likely: likely}}}}
	}
	repos := map[bundle.Ref]objects{meta.CRDRef("repos.example.com"): {object("Repo.example.com/theirs")}}
	for name, test := range map[string]struct {
		request  impact.Request
		objects  objects
		contents map[bundle.Ref]objects
		want     []string
	}{
		"a chain is followed to its end": {
			request: impact.Request{Targets: deleting(db)},
			objects: objects{object("Deployment.apps/server", db), object("Secret/key", "Deployment.apps/server"), object(claim+"data", "Secret/key")},
			want:    []string{"data: volume", "key: data", "server: remade"},
		},
		"a cycle ends": {
			request: impact.Request{Targets: deleting(db)},
			objects: objects{object(db, "Secret/key"), object("Secret/key", db)},
			want:    []string{"key: data"},
		},
		"an owner that stays holds an object": {
			request: impact.Request{Targets: deleting(db)},
			objects: objects{object("ConfigMap/stays"), object(claim+"held", db, "ConfigMap/stays"), object(claim+"unknown", db, "Unlisted.example.com/x")},
		},
		"an owner that has gone already does not": {
			request: impact.Request{Targets: deleting(db)},
			objects: objects{object("ConfigMap/stays"), object(claim+"data", db, "ConfigMap/gone")},
			want:    []string{"data: volume"},
		},
		"both owners go": {
			request: impact.Request{Targets: deleting(db, "ConfigMap/also")},
			objects: objects{object("ConfigMap/also"), object("VolumeSnapshot.snapshot.storage.k8s.io/nightly", db, "ConfigMap/also")},
			want:    []string{"nightly: volume"},
		},
		"what lasts only as long as a Pod": {
			request: impact.Request{Targets: deleting("Pod/web")},
			objects: objects{object(claim+"web-scratch", "Pod/web"), object(claim+"data-web", "Pod/web"), object("Endpoint.cni.example.com/web", "Pod/web")},
			want:    []string{"data-web: volume", "web-scratch: remade", "web: remade"},
		},
		"an orphaned target takes nothing": {
			request: impact.Request{Targets: []impact.Target{{Object: object(db), Action: impact.DeleteAlone}}},
			objects: objects{object(claim+"data", db)},
		},
		"a permit comes before keeping": {
			request: impact.Request{Targets: deleting(db), KeepVolumes: true, Allow: []plan.Permit{{Code: code.VolumeData, Object: "cache"}}},
			objects: objects{object(claim+"data", db), object(claim+"cache", db), object("ConfigMap/below", claim+"data"), object("Secret/key", db)},
			want:    []string{"cache: volume, accepted", "data: kept", "key: kept"},
		},
		"the walk goes by what was approved, and not by the permit": {
			request: impact.Request{Targets: deleting(db), Allow: []plan.Permit{{Code: code.VolumeData, Object: "db"}}, Approved: sets.New[types.UID](claim + "old")},
			objects: objects{object(claim+"old", db), object(claim+"new", db)},
			want:    []string{"new: volume", "old: volume, accepted"},
		},
		"a retained claim keeps the Secrets of its operator": {
			request: impact.Request{Targets: deleting(db)},
			objects: objects{object("StatefulSet.apps/db-main", db), object(claim + "pg-data-db-main-0"), object(claim + "data-other-0"), object("Secret/key", db)},
			want:    []string{"db-main: remade", "key: kept", "pg-data-db-main-0: retained"},
		},
		"a Namespace takes its contents": {
			request:  impact.Request{Targets: deleting("ClusterRole.rbac.authorization.k8s.io/tenant")},
			objects:  objects{object("Namespace/shop", "ClusterRole.rbac.authorization.k8s.io/tenant")},
			contents: map[bundle.Ref]objects{meta.NamespaceRef("shop"): {object(claim + "data"), object("Service/web")}},
			want:     []string{"data: volume", "shop: data", "web: data"},
		},
		"a Namespace that is a target is not deleted while it anchors an object": {
			request: impact.Request{Targets: deleting("Namespace/shop")},
			objects: objects{object(claim+"data", "Namespace/shop")},
		},
		"a CRD in use is kept on request": {
			request: impact.Request{Targets: deleting("Namespace/operator"), KeepCRDs: true},
			objects: objects{object(crd+"repos.example.com", "Namespace/operator")}, contents: repos,
			want: []string{"repos.example.com: kept"},
		},
		"what an operator's own custom resource endangers": {
			request: impact.Request{Targets: endangering(true)},
			objects: objects{object(claim+"data", "Repo.example.com/theirs")}, contents: repos,
			want: []string{"data: volume, at risk", "theirs: data, at risk"},
		},
		"what a sibling kind endangers": {
			request: impact.Request{Targets: endangering(false)},
			objects: objects{object(claim+"data", "Repo.example.com/theirs")}, contents: repos,
			want: []string{"theirs: data, at risk"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			survey := impact.Survey{Objects: test.objects, Contents: test.contents, Living: sets.New[types.UID](), Listed: sets.New[schema.GroupKind]()}
			for _, o := range test.objects {
				survey.Living.Insert(o.UID)
				survey.Listed.Insert(o.Kind.GroupKind)
			}
			a := impact.Assess(test.request, survey)
			if got := fates(a); !slices.Equal(got, test.want) || len(a.Unread) > 0 {
				t.Errorf("got %q and unread %v, want %q", got, a.Unread, test.want)
			}
		})
	}
}

func TestTheClaimsThatAScaleDownDeletes(t *testing.T) {
	for _, test := range []struct{ before, after, policy, want string }{
		{"replicas: 3", "replicas: 1", "Delete", "data-db-1 data-db-2"},
		{"replicas: 3", "replicas: 1", "Retain", ""},
		{"replicas: 1", "replicas: 3", "Delete", ""},
		{"serviceName: db", "replicas: 0", "Delete", "data-db-0"},
		{"replicas: 2", "replicas: 2, ordinals: {start: 1}", "Delete", "data-db-0"},
	} {
		const set = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db},
  spec: {%s, persistentVolumeClaimRetentionPolicy: {whenScaled: %s}, volumeClaimTemplates: [{metadata: {name: data}}]}}`
		before, after := fixture.Objects(fmt.Sprintf(set, test.before, "Retain"))[0], fixture.Objects(fmt.Sprintf(set, test.after, test.policy))[0]
		target, deletes := impact.ScaledDown(catalog.Kind{}, before, after)
		if got := strings.Join(target.PVCs, " "); got != test.want || deletes != (got != "") {
			t.Errorf("from %s to %s with %s: %q, want %q", test.before, test.after, test.policy, got, test.want)
		}
	}
}
