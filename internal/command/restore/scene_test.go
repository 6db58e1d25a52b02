package restore

import (
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

const (
	size       = "size: {type: integer}"
	sizeColour = size + ", colour: {type: string}"
)

type version = kindtest.Version

type scene struct {
	*kindtest.Scene
	t *testing.T
}

// newScene returns a scene with blue Things of size 1, in v1.
func newScene(t *testing.T, names ...string) scene {
	s := scene{kindtest.New(t), t}
	s.Define(version{Name: "v1", Spec: sizeColour})
	for _, name := range names {
		s.Apply(s.Thing("v1", name, "size: 1, colour: blue"))
	}
	return s
}

func (s scene) thing(name string) *unstructured.Unstructured { return s.Thing("v1", name, "") }

func (s scene) things() []backup.Kind { return []backup.Kind{{CRD: s.CRDName, All: true}} }

func (s scene) create(request backup.Request) plan.BackupInfo {
	s.t.Helper()
	info, err := backup.Create(s.t.Context(), s.Cluster, backup.Target{Namespace: s.Namespace}, request)
	s.Check(err)
	return info
}

// backUp saves these kinds, or else the Things, to the cluster.
func (s scene) backUp(kinds ...backup.Kind) *backup.Backup {
	s.t.Helper()
	if kinds == nil {
		kinds = s.things()
	}
	b, err := backup.Open(s.t.Context(), s.Cluster, s.Namespace, s.create(backup.Request{Kinds: kinds}).Name)
	s.Check(err)
	return b
}

// check fails the test if Check writes, or finds other than these, each as "severity code".
func (s scene) check(b *backup.Backup, options Options, want ...string) *Plan {
	s.t.Helper()
	checking := true
	p, err := Check(s.t.Context(), s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if checking && kindtest.Writes(r, "") {
			s.t.Errorf("the check wrote %s", r.URL.Path)
		}
		return next.RoundTrip(r)
	}), b, options)
	checking = false
	s.Check(err)
	s.wantFindings(p.Findings, want...)
	return p
}

func (s scene) wantFindings(findings plan.Findings, want ...string) {
	s.t.Helper()
	var got []string
	for _, f := range findings {
		got = append(got, string(f.Severity)+" "+string(f.Code))
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("found %+v, want %v", findings, want)
	}
}

func (s scene) restore(p *Plan, want plan.RestoreCounts) plan.Restored {
	s.t.Helper()
	result, err := Run(s.t.Context(), p, RunOptions{Target: backup.Target{Namespace: s.Namespace}})
	if err != nil || result.RestoreCounts != want {
		s.t.Fatalf("got %+v, %v; want %+v", result, err, want)
	}
	return result
}

func (s scene) get(object *unstructured.Unstructured) *unstructured.Unstructured {
	s.t.Helper()
	live, err := s.Get(object)
	s.Check(err)
	return live
}

func (s scene) want(object *unstructured.Unstructured, got, want any) {
	s.t.Helper()
	if !reflect.DeepEqual(got, want) {
		s.t.Errorf("%s: got %v, want %v", object.GetName(), got, want)
	}
}

func (s scene) patch(name, patch string, subresource ...string) {
	s.t.Helper()
	_, err := s.Cluster.Dynamic.Resource(s.Things("v1")).Namespace(s.Namespace).
		Patch(s.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "controller"}, subresource...)
	s.Check(err)
}

// own applies an object with references to its owners.
func (s scene) own(object *unstructured.Unstructured, owners ...*unstructured.Unstructured) {
	s.t.Helper()
	var refs []metav1.OwnerReference
	for _, owner := range owners {
		refs = append(refs, metav1.OwnerReference{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: s.get(owner).GetUID()})
	}
	refs[0].Controller = new(true)
	object.SetOwnerReferences(refs)
	s.Apply(object)
}

func (s scene) wantOwners(object *unstructured.Unstructured, owners ...*unstructured.Unstructured) {
	s.t.Helper()
	var got, want []types.UID
	for _, ref := range s.get(object).GetOwnerReferences() {
		got = append(got, ref.UID)
	}
	for _, owner := range owners {
		want = append(want, s.get(owner).GetUID())
	}
	s.want(object, got, want)
}

func (s scene) wantDetail(f plan.Finding, suffix string) {
	s.t.Helper()
	if len(f.Details) == 0 || !strings.HasSuffix(f.Details[0], suffix) {
		s.t.Errorf("found %+v, want a detail that ends in %q", f, suffix)
	}
}

// content returns the objects of a backup, without its CRDs.
func (s scene) content(b *backup.Backup) (objects []*unstructured.Unstructured) {
	s.t.Helper()
	s.Check(b.Each(s.t.Context(), func(object *unstructured.Unstructured) error {
		if object.GetKind() != "CustomResourceDefinition" {
			objects = append(objects, object)
		}
		return nil
	}))
	return objects
}
