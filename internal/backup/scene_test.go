package backup

import (
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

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

func (s scene) things() []Kind { return []Kind{{CRD: s.CRDName, All: true}} }

func (s scene) create(request Request) plan.BackupInfo {
	s.t.Helper()
	info, err := Create(s.t.Context(), s.Cluster, Target{Namespace: s.Namespace}, request)
	s.Check(err)
	return info
}

// backUp saves these kinds, or else the Things, to the cluster.
func (s scene) backUp(kinds ...Kind) *Backup {
	s.t.Helper()
	if kinds == nil {
		kinds = s.things()
	}
	b, err := Open(s.t.Context(), s.Cluster, s.Namespace, s.create(Request{Kinds: kinds}).Name)
	s.Check(err)
	return b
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

// content returns the objects of a backup, without its CRDs.
func (s scene) content(b *Backup) (objects []*unstructured.Unstructured) {
	s.t.Helper()
	s.Check(b.Each(s.t.Context(), func(object *unstructured.Unstructured) error {
		if object.GetKind() != "CustomResourceDefinition" {
			objects = append(objects, object)
		}
		return nil
	}))
	return objects
}
