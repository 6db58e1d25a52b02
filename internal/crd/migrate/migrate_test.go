package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

const (
	size       = "size: {type: integer}"
	sizeColour = size + ", colour: {type: string}"
)

type scene struct {
	*kindtest.Scene
	t *testing.T
}

// outdated returns a scene whose Things are stored in v1, while v2 is the storage version.
func outdated(t *testing.T, count int, v2 string) scene {
	s := scene{kindtest.New(t), t}
	s.Define(kindtest.Version{Name: "v1", Spec: sizeColour})
	s.Populate("v1", count, "size: 1, colour: blue")
	s.Define(kindtest.Version{Name: "v1", Spec: sizeColour}, kindtest.Version{Name: "v2", Spec: v2, Storage: true})
	return s
}

func (s scene) wantStored(crd string, want ...string) {
	s.t.Helper()
	if got := s.CRD(crd).Status.StoredVersions; !slices.Equal(got, want) {
		s.t.Fatalf("storedVersions is %v, want %v", got, want)
	}
}

// dropV1 removes v1 and counts the Things. One that is still stored in v1 makes the list fail.
func (s scene) dropV1() (count int, err error) {
	s.Define(kindtest.Version{Name: "v2", Spec: sizeColour})
	err = s.Cluster.Each(s.t.Context(), s.Things("v2"), "", func(*unstructured.Unstructured) error { count++; return nil })
	return count, err
}

func (s scene) wantMigrated(want int) {
	s.t.Helper()
	s.wantStored(s.CRDName, "v2")
	if got, err := s.dropV1(); got != want || err != nil {
		s.t.Fatalf("%d of %d objects can be read without v1: %v", got, want, err)
	}
}

func (s scene) wantFailure(err error, want plan.Code, refused bool) plan.Finding {
	s.t.Helper()
	var failure *migrate.Error
	if !errors.As(err, &failure) || failure.Findings[0].Code != want || failure.Refused != refused {
		s.t.Fatalf("got %#v (%[1]v), want %s, refused: %t", err, want, refused)
	}
	return failure.Findings[0]
}

// readOnly returns clients that fail the test on a write.
func (s scene) readOnly() *kube.Cluster {
	return s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if kindtest.Writes(r, "") {
			s.t.Errorf("wrote %s", r.URL.Path)
		}
		return next.RoundTrip(r)
	})
}

// atFirstWrite returns clients that call do just before they first write a Thing.
func (s scene) atFirstWrite(do func()) *kube.Cluster {
	once := sync.OnceFunc(do)
	return s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if kindtest.Writes(r, "/things/") {
			once()
		}
		return next.RoundTrip(r)
	})
}

func TestObjectsAreRewrittenAndStillTakeAnApply(t *testing.T) {
	s := outdated(t, 20, sizeColour)
	var backups, done int
	result, err := migrate.Run(t.Context(), s.Cluster, s.CRDName, migrate.Options{
		BeforeRewrite: func(context.Context) error { backups++; return nil },
		OnProgress:    func(d, _ int) { done = d },
		OnFinding:     func(f plan.Finding) { t.Errorf("found %v", f) },
	})
	if s.Check(err); result.Objects != 20 || done != 20 || backups != 1 || result.Storage != "v2" || !slices.Equal(result.Dropped, []string{"v1"}) {
		t.Errorf("got %+v, %d done, %d backups", result, done, backups)
	}
	_, err = migrate.Run(t.Context(), s.readOnly(), s.CRDName, migrate.Options{})
	s.Check(err)
	s.wantMigrated(20)

	// The colour goes only if the manager still owns it.
	thing := s.Thing("v2", "t0007", "size: 2")
	s.Check(s.TryApply(thing))
	s.Await(thing, "{.spec} {.metadata.managedFields[*].manager}", `{"size":2} test`)
}

// This is what the other tests' proof of a rewrite rests on.
func TestAnObjectThatWasNotRewrittenIsUnreadableWithoutItsVersion(t *testing.T) {
	s := outdated(t, 1, sizeColour)
	_, err := s.Cluster.CRDs.Patch(t.Context(), s.CRDName, types.MergePatchType, []byte(`{"status":{"storedVersions":["v2"]}}`), metav1.PatchOptions{}, "status")
	s.Check(err)
	if _, err := s.dropV1(); err == nil {
		t.Error("it was read")
	}
	s.Define(kindtest.Version{Name: "v1", Spec: sizeColour}, kindtest.Version{Name: "v2", Spec: sizeColour, Storage: true})
}

func TestAFailedBackupStopsBeforeAnyWrite(t *testing.T) {
	s := outdated(t, 1, sizeColour)
	full := errors.New("disk full")
	if _, err := migrate.Run(t.Context(), s.readOnly(), s.CRDName, migrate.Options{BeforeRewrite: func(context.Context) error { return full }}); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
}

func TestAFieldThatOnlyTheOldVersionHasIsNotLostInSilence(t *testing.T) {
	s := outdated(t, 2, size)
	s.Apply(s.Thing("v2", "new", "size: 1"))
	_, err := migrate.Run(t.Context(), s.readOnly(), s.CRDName, migrate.Options{})
	if f := s.wantFailure(err, code.RewriteLoses, true); len(f.Affected) != 2 || !strings.HasSuffix(f.Details[0], "t0000: spec.colour") {
		t.Errorf("found %+v", f)
	}
	var accepted plan.Findings
	_, err = migrate.Run(t.Context(), s.Cluster, s.CRDName, migrate.Options{AcceptLoss: true, OnFinding: func(f plan.Finding) { accepted = append(accepted, f) }})
	if s.Check(err); len(accepted) != 1 || accepted[0].Severity != plan.Accepted {
		t.Errorf("found %+v", accepted)
	}
	s.wantMigrated(3)
}

func TestWhateverTheStorageVersionPrunesIsNotLostInSilence(t *testing.T) {
	const (
		open   = "type: object, x-kubernetes-preserve-unknown-fields: true"
		onlyA  = "{type: object, properties: {a: {type: string}}}"
		nested = "x: {k: {a: a, b: b}}"
	)
	for name, c := range map[string]struct{ v1, v2, spec, lost string }{
		"an unknown field gets a schema": {"x: {" + open + "}", "x: {" + open + ", properties: {k: " + onlyA + "}}", nested, "spec.x.k.b"},
		"in a list":                      {"x: {type: array, items: {" + open + "}}", "x: {type: array, items: {" + open + ", properties: {k: " + onlyA + "}}}", "x: [{k: {b: b}}]", "spec.x[*].k.b"},
		"a map's values get one":         {"x: {" + open + "}", "x: {" + open + ", additionalProperties: " + onlyA + "}", nested, "spec.x.*.b"},
		"a resource is embedded no more": {
			"x: {type: object, x-kubernetes-embedded-resource: true, properties: {a: {type: string}}}", "x: " + onlyA,
			"x: {apiVersion: v1, kind: Pod, a: a}", "spec.x.apiVersion, spec.x.kind",
		},
		"a map turns into unknown fields": {"x: {type: object, additionalProperties: {type: string}}", "x: {" + open + "}", "x: {a: a}", ""},
		"a default alone goes":            {"x: {type: string, default: a}", size, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := scene{kindtest.New(t), t}
			s.Define(kindtest.Version{Name: "v1", Spec: c.v1})
			s.Apply(s.Thing("v1", "a", c.spec))
			s.Define(kindtest.Version{Name: "v1", Spec: c.v1}, kindtest.Version{Name: "v2", Spec: c.v2, Storage: true})
			before, err := s.Get(s.Thing("v1", "a", ""))
			s.Check(err)
			var lost string
			_, err = migrate.Run(t.Context(), s.Cluster, s.CRDName, migrate.Options{AcceptLoss: true, OnFinding: func(f plan.Finding) {
				if f.Code == code.RewriteLoses {
					_, lost, _ = strings.Cut(f.Details[0], ": ")
				}
			}})
			s.Check(err)
			after, err := s.Get(before)
			if s.Check(err); lost != c.lost || c.spec != "" && reflect.DeepEqual(before.Object["spec"], after.Object["spec"]) != (lost == "") {
				t.Errorf("told of %q, want %q; %v became %v", lost, c.lost, before.Object["spec"], after.Object["spec"])
			}
		})
	}
}

func TestAFieldThatTheVersionOfTheRewriteLacksIsNotLostInSilence(t *testing.T) {
	s := outdated(t, 1, sizeColour)
	s.Define(kindtest.Version{Name: "v1", Spec: sizeColour}, kindtest.Version{Name: "v2", Spec: sizeColour, Storage: true, Unserved: true}, kindtest.Version{Name: "v3", Spec: size})
	_, err := migrate.Run(t.Context(), s.readOnly(), s.CRDName, migrate.Options{})
	s.WantError(err, "version v3 lacks", "spec.colour")
}

func TestAFieldOfAnUnservedVersionIsNotLostInSilence(t *testing.T) {
	s := outdated(t, 1, size)
	s.Define(kindtest.Version{Name: "v1", Spec: sizeColour, Unserved: true}, kindtest.Version{Name: "v2", Spec: size, Storage: true})
	_, err := migrate.Run(t.Context(), s.readOnly(), s.CRDName, migrate.Options{})
	s.wantFailure(err, code.RewriteLoses, true)
	s.WantError(err, "not served")
}

func TestANewDefaultLeavesNoManagerBehind(t *testing.T) {
	s := outdated(t, 1, sizeColour+", mode: {type: string, default: fast}")
	_, err := migrate.Run(t.Context(), s.Cluster, s.CRDName, migrate.Options{})
	s.Check(err)
	s.Await(s.Thing("v2", "t0000", ""), "{.spec.mode} {.metadata.managedFields[*].manager}", "fast test")
}

func TestOneFailedRewriteLeavesStoredVersions(t *testing.T) {
	s := outdated(t, 10, sizeColour)
	broken := s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if kindtest.Writes(r, "/things/t0009") {
			return nil, errors.New("cable cut")
		}
		return next.RoundTrip(r)
	})
	_, err := migrate.Run(t.Context(), broken, s.CRDName, migrate.Options{})
	s.wantFailure(err, code.RewriteFailed, false)
	s.WantError(err, "t0009", "cable cut")
	s.wantStored(s.CRDName, "v1", "v2")
}

func TestAStoppedRunGoesOnWhereItWas(t *testing.T) {
	const count = kube.PageSize + 40
	s := outdated(t, count, sizeColour)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	_, err := migrate.Run(ctx, s.Cluster, s.CRDName, migrate.Options{OnProgress: func(done, _ int) {
		if done > kube.PageSize {
			stop()
		}
	}})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	s.wantStored(s.CRDName, "v1", "v2")

	result, err := migrate.Run(t.Context(), s.Cluster, s.CRDName, migrate.Options{})
	if s.Check(err); result.Objects != 40 {
		t.Errorf("the second run wrote %d objects, want the 40 after the first page", result.Objects)
	}
	if mark, ok := s.CRD(s.CRDName).Annotations[migrate.Annotation]; ok {
		t.Errorf("the checkpoint %s is left", mark)
	}
	s.wantMigrated(count)
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	s := outdated(t, 30, sizeColour)
	things := s.Cluster.Dynamic.Resource(s.Things("v2")).Namespace(s.Namespace)
	var writers errgroup.Group
	var finished atomic.Bool
	var last [3]int64
	c := s.atFirstWrite(func() {
		for i := range last {
			writers.Go(func() error {
				for !finished.Load() {
					last[i]++
					patch := fmt.Appendf(nil, `{"spec":{"size":%d}}`, last[i])
					if _, err := things.Patch(t.Context(), fmt.Sprintf("t%04d", i), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "busy"}); err != nil {
						return err
					}
				}
				return nil
			})
		}
		writers.Go(func() error { return s.TryApply(s.Thing("v2", "a-newcomer", "size: 1")) })
		if err := things.Delete(t.Context(), "t0029", metav1.DeleteOptions{}); err != nil {
			t.Error(err)
		}
	})
	_, err := migrate.Run(t.Context(), c, s.CRDName, migrate.Options{})
	finished.Store(true)
	s.Check(errors.Join(err, writers.Wait()))
	s.wantMigrated(30)
	for i, want := range last {
		s.Await(s.Thing("v2", fmt.Sprintf("t%04d", i), ""), "{.spec.size} {.spec.colour}", fmt.Sprint(max(want, 1), " blue"))
	}
}

func TestStorageThatMovesMeanwhileIsNotTrimmed(t *testing.T) {
	s := outdated(t, 3, sizeColour)
	c := s.atFirstWrite(func() {
		patch := `[{"op":"replace","path":"/spec/versions/0/storage","value":true},{"op":"replace","path":"/spec/versions/1/storage","value":false}]`
		if _, err := s.Cluster.CRDs.Patch(t.Context(), s.CRDName, types.JSONPatchType, []byte(patch), metav1.PatchOptions{}); err != nil {
			t.Error(err)
		}
	})
	_, err := migrate.Run(t.Context(), c, s.CRDName, migrate.Options{})
	s.WantError(err, "the storage version changed from v2 to v1")
	s.wantStored(s.CRDName, "v1", "v2")
}

func TestRetireRepairsObjectsWrittenThroughAVersionThatIsGone(t *testing.T) {
	s := scene{kindtest.New(t), t}
	s.Define(kindtest.Version{Name: "v1", Spec: sizeColour}, kindtest.Version{Name: "v2", Spec: sizeColour, Storage: true})
	s.Populate("v1", 1, "size: 1, colour: blue")
	s.Define(kindtest.Version{Name: "v2", Spec: sizeColour})
	thing := s.Thing("v2", "t0000", "size: 2")
	_, err := s.Cluster.Apply(t.Context(), s.Things("v2"), thing, kube.Write{Manager: "test"})
	s.WantError(err, "invalid group/version")

	s.Check(migrate.Retire(t.Context(), s.Cluster, s.CRDName, []string{"v1"}, migrate.Options{}))
	s.Check(s.TryApply(thing))
	s.Await(thing, "{.spec}", `{"size":2}`)
	s.Check(migrate.Retire(t.Context(), s.readOnly(), s.CRDName, []string{"v1"}, migrate.Options{}))
}
