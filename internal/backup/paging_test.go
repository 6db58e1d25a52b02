package backup

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/crd/scan"
	"dunnage.dev/dunnage/internal/kube"
)

func TestAScanABackupAndAMigrationOutlastExpiredTokensAndWriters(t *testing.T) {
	const count, spec = kube.PageSize + 20, "size: {type: integer}, colour: {type: string}"
	s := kindtest.New(t)
	v1, v2 := kindtest.Version{Name: "v1", Spec: spec}, kindtest.Version{Name: "v2", Spec: spec, Storage: true}
	s.Define(v1)
	s.Populate("v1", count, "size: 0, colour: blue")
	s.Define(v1, v2)
	// At each expiry, someone writes an object that the list has passed and one that it has yet to reach.
	expired, busy := 0, []string{"t0000", fmt.Sprintf("t%04d", count-1)}
	c := s.Expiring(func() {
		expired++
		for _, name := range busy {
			if err := s.TryApply(s.Thing("v2", name, fmt.Sprintf("size: %d, colour: blue", expired))); err != nil {
				t.Error(err)
			}
		}
	})
	meetsOne := func(work string, do func()) {
		before := expired
		if do(); expired == before {
			t.Errorf("the %s met no expired token", work)
		}
	}

	meetsOne("scan", func() {
		live := s.CRD(s.CRDName)
		target := live.DeepCopy()
		target.Spec.Versions = target.Spec.Versions[1:]
		delete(target.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties, "colour")
		report, err := scan.Run(t.Context(), c, live, target, scan.Options{})
		want := fmt.Sprintf("the new schema drops spec.colour, which %d of %[1]d objects set", count)
		if s.Check(err); len(report.Findings) != 1 || report.Findings[0].Summary != want {
			t.Errorf("got %+v, want %q", report, want)
		}
	})
	meetsOne("migration", func() {
		_, err := migrate.Run(t.Context(), c, s.CRDName, migrate.Options{BeforeRewrite: func(ctx context.Context) error {
			meetsOne("backup", func() {
				info, err := Create(ctx, c, Target{Namespace: s.Namespace}, Request{Kinds: []Kind{{CRD: s.CRDName, All: true}}})
				if err != nil || info.Objects != count {
					t.Errorf("the backup has %d of %d objects: %v", info.Objects, count, err)
				}
			})
			return nil
		}})
		s.Check(err)
	})

	s.Define(v2) // An object that is still stored in v1 would now fail the list.
	whole := 0
	s.Check(s.Cluster.Each(t.Context(), s.Things("v2"), "", func(thing *unstructured.Unstructured) error {
		want := 0
		if slices.Contains(busy, thing.GetName()) {
			want = expired
		}
		if fmt.Sprint(thing.Object["spec"]) == fmt.Sprintf("map[colour:blue size:%d]", want) {
			whole++
		}
		return nil
	}))
	if whole != count {
		t.Errorf("%d of %d objects are whole", whole, count)
	}
}
