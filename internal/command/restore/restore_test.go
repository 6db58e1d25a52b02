package restore

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

// withoutIdentity leaves out what a new cluster has to choose anew.
func withoutIdentity(object *unstructured.Unstructured) map[string]any {
	for _, field := range []string{"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	owners := object.GetOwnerReferences()
	for i := range owners {
		owners[i].UID = ""
	}
	object.SetOwnerReferences(owners)
	return object.Object
}

func TestRestoreIntoAnEmptyCluster(t *testing.T) {
	s := newScene(t, "z-parent", "other-parent")
	s.patch("z-parent", `{"metadata":{"labels":{"tier":"front"},"annotations":{"note":"<é>\n"},"finalizers":["example.com/keep"]},"spec":{"size":9007199254740993}}`)
	s.patch("z-parent", `{"status":{"phase":"Running"}}`, "status")
	s.own(s.Thing("v1", "a-child", "size: 2"), s.thing("z-parent"), s.thing("other-parent"))
	secret := sandboxtest.Ref("v1", "Secret", s.Namespace, "key")
	secret.Object["stringData"] = map[string]any{"key": "value"}
	s.own(secret, s.thing("a-child"))
	crd := s.get(sandboxtest.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", s.CRDName))
	_, err := s.Cluster.PatchMetadata(t.Context(), meta.CRDs(), crd, kube.MetadataPatch{Annotations: map[string]*string{
		"docs": new("here"), meta.LockKey: new("a/b/c"), meta.ClaimKey(plan.Release{Namespace: "a", Name: "b"}): new("a/b"),
	}}, kube.Write{Manager: "test"})
	s.Check(err)

	info, err := backup.Create(t.Context(), s.Cluster, backup.Target{Dir: t.TempDir()}, backup.Request{Kinds: []backup.Kind{
		{Resource: meta.Core("secrets"), Objects: []bundle.Ref{{Namespace: s.Namespace, Name: "key"}}}, s.things()[0],
	}})
	s.Check(err)
	b, err := backup.OpenFile(t.Context(), info.Location())
	s.Check(err)

	empty := scene{s.In(sandboxtest.Fresh(t)), t}
	if _, err := Run(t.Context(), empty.check(b, Options{}, "error restore-no-kind"), RunOptions{}); !errors.Is(err, ErrRefused) {
		t.Fatalf("got %v", err)
	}
	empty.wantFindings(empty.restore(empty.check(b, Options{WithCRDs: true}), plan.RestoreCounts{Created: 4}).Findings)

	for _, object := range []*unstructured.Unstructured{s.thing("z-parent"), s.thing("other-parent"), s.thing("a-child"), secret} {
		s.want(object, withoutIdentity(empty.get(object)), withoutIdentity(s.get(object)))
	}
	empty.wantOwners(s.thing("a-child"), s.thing("z-parent"), s.thing("other-parent"))
	empty.wantOwners(secret, s.thing("a-child"))
	s.want(crd, empty.CRD(s.CRDName).Spec, s.CRD(s.CRDName).Spec)
	s.want(crd, empty.CRD(s.CRDName).Annotations, map[string]string{"docs": "here"})

	// The fields have their managers again: an apply removes its own, and only those.
	empty.Apply(s.thing("z-parent"))
	s.want(s.thing("z-parent"), empty.get(s.thing("z-parent")).Object["spec"], map[string]any{"size": int64(9007199254740993)})
	if p := empty.check(b, Options{WithCRDs: true}); p.HasChanges() {
		t.Errorf("a second restore would do %+v", p.Kinds)
	}
}

func TestRestoreRefusesWhatTodaysCRDWouldPruneOrRefuseAndOffersTheOldOne(t *testing.T) {
	const extra = "extra: {type: string}"
	for name, c := range map[string]struct {
		today   []version
		finding string
		detail  string
	}{
		"dropped field":              {[]version{{Name: "v1", Spec: size + ", " + extra}}, "error restore-prunes", "a: spec.colour"},
		"field that storage drops":   {[]version{{Name: "v1", Spec: sizeColour}, {Name: "v2", Spec: size + ", " + extra, Storage: true}}, "error restore-prunes", "a: spec.colour"},
		"tighter bound":              {[]version{{Name: "v1", Spec: "size: {type: integer, minimum: 5}, colour: {type: string}, " + extra}}, "error restore-invalid", "greater than or equal to 5"},
		"version that is not served": {[]version{{Name: "v1", Spec: sizeColour, Unserved: true}, {Name: "v2", Spec: size + ", " + extra, Storage: true}}, "error restore-no-kind", "/v1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "a")
			b := s.backUp()
			s.Delete(s.thing("a"))
			s.Define(c.today...)
			newcomer := s.Thing(c.today[len(c.today)-1].Name, "newcomer", "extra: kept")
			s.Apply(newcomer)

			f := s.check(b, Options{}, c.finding).Findings[0]
			if s.wantDetail(f, c.detail); !strings.Contains(f.Hint, "--with-crds") {
				t.Errorf("the hint is %q", f.Hint)
			}
			s.restore(s.check(b, Options{WithCRDs: true}), plan.RestoreCounts{Created: 1})
			s.Await(s.thing("a"), "{.spec}", `{"colour":"blue","size":1}`)
			s.Await(newcomer, "{.spec}", `{"extra":"kept"}`)
		})
	}
}

func TestAStatusThatTodaysCRDRefusesIsFoundBeforeAnyWrite(t *testing.T) {
	for name, widens := range map[string]bool{"the CRD is widened": true, "it is accepted": false} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "parent")
			s.own(s.Thing("v1", "a", "size: 1"), s.thing("parent"))
			s.patch("a", `{"status":{"phase":"Running"}}`, "status")
			b := s.backUp()
			s.Delete(s.thing("a"))
			narrow := `[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/phase/enum","value":["Ready"]}]`
			crd, err := s.Cluster.CRDs.Patch(t.Context(), s.CRDName, types.JSONPatchType, []byte(narrow), metav1.PatchOptions{})
			s.Check(err)
			s.Check(s.Cluster.AwaitCRD(t.Context(), crd))

			s.wantDetail(s.check(b, Options{}, "error restore-invalid").Findings[0], `"Ready"`)
			if widens {
				s.wantFindings(s.restore(s.check(b, Options{WithCRDs: true}), plan.RestoreCounts{Created: 1, Skipped: 1}).Findings)
				s.Await(s.thing("a"), "{.status.phase}", "Running")
			} else {
				p := s.check(b, Options{Allow: []plan.Permit{{Code: code.RestoreInvalid, Object: s.CRDName}}}, "accepted restore-invalid")
				s.wantFindings(s.restore(p, plan.RestoreCounts{Created: 1, Skipped: 1}).Findings, "warning restore-prunes")
			}
			s.wantOwners(s.thing("a"), s.thing("parent"))
		})
	}
}

func TestAnAcceptedLossRestoresTheRest(t *testing.T) {
	s := newScene(t, "a")
	b := s.backUp()
	s.Delete(s.thing("a"))
	s.Define(version{Name: "v1", Spec: size})
	s.check(b, Options{Allow: []plan.Permit{{Code: code.RestorePrunes, Object: "others.example.com"}}}, "error restore-prunes")
	s.restore(s.check(b, Options{Allow: []plan.Permit{{Code: code.RestorePrunes, Object: s.CRDName}}}, "accepted restore-prunes"), plan.RestoreCounts{Created: 1})
	s.Await(s.thing("a"), "{.spec}", `{"size":1}`)
}

func TestFieldsThatOnlyOneStoredVersionShowsComeBack(t *testing.T) {
	s := newScene(t, "old")
	s.Define(version{Name: "v1", Spec: sizeColour}, version{Name: "v2", Spec: size + ", shape: {type: string, default: round}", Storage: true})
	s.Apply(s.Thing("v2", "new", "size: 2, shape: flat"))
	all, named := s.backUp(), s.backUp(backup.Kind{CRD: s.CRDName, Objects: []bundle.Ref{{Namespace: s.Namespace, Name: "old"}, {Namespace: s.Namespace, Name: "new"}}})
	for _, b := range []*backup.Backup{all, named} {
		objects := s.content(b)
		s.want(objects[0], objects[0].Object["spec"], map[string]any{"size": int64(2), "shape": "flat"})
		s.want(objects[1], objects[1].Object["spec"], map[string]any{"size": int64(1), "colour": "blue"})
	}

	_, err := migrate.Run(t.Context(), s.Cluster, s.CRDName, migrate.Options{AcceptLoss: true})
	s.Check(err)
	s.Await(s.thing("old"), "{.spec}", `{"size":1}`)
	s.check(all, Options{Overwrite: true}, "error restore-prunes")
	s.restore(s.check(all, Options{Overwrite: true, WithCRDs: true}), plan.RestoreCounts{Overwritten: 2})
	s.Await(s.thing("old"), "{.spec.colour}", "blue")
	s.Await(s.Thing("v2", "new", ""), "{.spec.shape}", "flat")
}

func TestObjectsThatExistAreOverwrittenOnlyOnRequestAndAfterABackup(t *testing.T) {
	s := newScene(t, "a", "b")
	s.patch("a", `{"status":{"phase":"Old"}}`, "status")
	b := s.backUp()
	s.Delete(s.thing("b"))
	s.patch("a", `{"metadata":{"labels":{"new":"yes"},"finalizers":["example.com/new"]},"spec":{"size":7}}`)
	s.patch("a", `{"status":{"phase":"New"}}`, "status")
	before := s.get(s.thing("a"))

	s.restore(s.check(b, Options{}), plan.RestoreCounts{Created: 1, Skipped: 1})
	s.want(before, s.get(before), before)

	result := s.restore(s.check(b, Options{Overwrite: true}), plan.RestoreCounts{Overwritten: 2})
	s.Await(before, "{.metadata.uid} {.spec.size} {.status.phase} {.metadata.finalizers[*]}{.metadata.labels}{.metadata.annotations}", fmt.Sprint(before.GetUID(), " 1 Old example.com/new"))
	undo, err := backup.Open(t.Context(), s.Cluster, s.Namespace, result.Backup.Name)
	s.Check(err)
	s.want(before, s.content(undo)[0], before)
}

func TestOwnersOutsideTheBackup(t *testing.T) {
	s := newScene(t)
	stays, goes := sandboxtest.Ref("v1", "ConfigMap", s.Namespace, "stays"), sandboxtest.Ref("v1", "ConfigMap", s.Namespace, "goes")
	namespace := sandboxtest.Ref("v1", "Namespace", "", s.Namespace)
	s.Apply(stays, goes)
	s.own(s.thing("a"), stays, goes, namespace)
	b := s.backUp()
	s.Delete(s.thing("a"))
	s.Delete(goes)

	result := s.restore(s.check(b, Options{}), plan.RestoreCounts{Created: 1})
	s.wantFindings(result.Findings, "warning owner-gone")
	s.wantDetail(result.Findings[0], "a: ConfigMap goes")
	s.wantOwners(s.thing("a"), stays, namespace)
}

func TestARestoreThatIsKilledAtAnyWriteIsFinishedByTheNext(t *testing.T) {
	// Each of the two objects takes three writes.
	for last := range int64(6) {
		t.Run(fmt.Sprint(last), func(t *testing.T) {
			s := newScene(t, "parent")
			s.own(s.thing("child"), s.thing("parent"))
			for _, name := range []string{"parent", "child"} {
				s.patch(name, `{"status":{"phase":"Running"}}`, "status")
			}
			b := s.backUp()
			s.Delete(s.thing("child"))
			s.Delete(s.thing("parent"))

			var writes atomic.Int64
			p, err := Check(t.Context(), s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if kindtest.Writes(r, "") && writes.Add(1) > last {
					return nil, errors.New("killed")
				}
				return next.RoundTrip(r.WithContext(t.Context()))
			}), b, Options{})
			s.Check(err)
			_, err = Run(t.Context(), p, RunOptions{})
			s.WantError(err, "killed")

			_, err = Run(t.Context(), s.check(b, Options{}), RunOptions{})
			s.Check(err)
			s.wantOwners(s.thing("child"), s.thing("parent"))
			for _, name := range []string{"parent", "child"} {
				s.Await(s.thing(name), "{.status.phase}{.metadata.annotations}", "Running")
			}
		})
	}
}

func TestRepeatedOverwritesKeepTheBackupOfWhatTheFirstReplaced(t *testing.T) {
	s := newScene(t, "a")
	b := s.backUp()
	s.patch("a", `{"spec":{"size":7}}`)
	first := s.restore(s.check(b, Options{Overwrite: true}), plan.RestoreCounts{Overwritten: 1}).Backup
	for range backup.DefaultKeep + 1 {
		s.restore(s.check(b, Options{Overwrite: true}), plan.RestoreCounts{Overwritten: 1})
	}
	undo, err := backup.Open(t.Context(), s.Cluster, s.Namespace, first.Name)
	s.Check(err)
	s.want(s.thing("a"), s.content(undo)[0].Object["spec"], map[string]any{"size": int64(7), "colour": "blue"})
}

func TestFormat1IsRestored(t *testing.T) {
	s := scene{kindtest.New(t), t}
	s.Load("../../backup/testdata/format1.yaml")
	infos, err := backup.List(t.Context(), s.Cluster, s.Namespace)
	s.Check(err)
	b, err := backup.Open(t.Context(), s.Cluster, s.Namespace, infos[0].Name)
	s.Check(err)
	parent := sandboxtest.Ref("golden.example.com/v1", "Thing", "golden", "parent")

	s.restore(s.check(b, Options{WithCRDs: true}), plan.RestoreCounts{Created: 2})
	s.Await(parent, "{.spec} {.status.phase}", `{"colour":"blue","size":1} Running`)
	s.wantOwners(sandboxtest.Ref("golden.example.com/v1", "Thing", "golden", "child"), parent)
	s.DeleteCRD("things.golden.example.com")
}

func TestAnObjectThatWasReplacedSinceTheCheckIsBackedUpBeforeItIsOverwritten(t *testing.T) {
	s := newScene(t, "a")
	b := s.backUp()
	replaced := false
	p, err := Check(t.Context(), s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPut && kindtest.Writes(r, "/things/a") && !replaced {
			replaced = true
			s.Delete(s.thing("a"))
			s.Apply(s.Thing("v1", "a", "size: 9"))
		}
		return next.RoundTrip(r)
	}), b, Options{Overwrite: true})
	s.Check(err)

	later := s.restore(p, plan.RestoreCounts{Overwritten: 1}).LaterBackups
	s.want(s.thing("a"), len(later), 1)
	undo, err := backup.Open(t.Context(), s.Cluster, s.Namespace, later[0].Name)
	s.Check(err)
	s.want(s.thing("a"), s.content(undo)[0].Object["spec"], map[string]any{"size": int64(9)})
	s.Await(s.thing("a"), "{.spec.size}", "1")
}

func TestEveryStateThatIsOverwrittenInABusyObjectIsInABackup(t *testing.T) {
	const edits = 6 // More than the gate stores backups for before the write.
	s := newScene(t, "a")
	b := s.backUp()
	size := 1
	p, err := Check(t.Context(), s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPut && kindtest.Writes(r, "/things/a") && size <= edits {
			size++
			s.patch("a", fmt.Sprintf(`{"spec":{"size":%d}}`, size))
		}
		return next.RoundTrip(r)
	}), b, Options{Overwrite: true})
	s.Check(err)

	later := s.restore(p, plan.RestoreCounts{Overwritten: 1}).LaterBackups
	undo, err := backup.Open(t.Context(), s.Cluster, s.Namespace, later[len(later)-1].Name)
	s.Check(err)
	s.want(s.thing("a"), s.content(undo)[0].Object["spec"], map[string]any{"size": int64(edits + 1), "colour": "blue"})
	s.Await(s.thing("a"), "{.spec.size}", "1")
}
