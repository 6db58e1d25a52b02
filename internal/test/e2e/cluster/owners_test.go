package cluster_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	crdscheme "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/scheme"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// createSettings creates a ConfigMap as a controller does, without server-side apply.
func createSettings(s *e2e.Scene, o e2e.Object, manager string) {
	s.Check(s.Kube.Core.CoreV1().RESTClient().Post().Namespace(s.Namespace).Resource("configmaps").Param("fieldManager", manager).
		SetHeader("Content-Type", "application/yaml").Body(fixture.YAML(o)).Do(s.T.Context()).Error())
}

// neverStale fails the test if a CRD is written without a version that one of the dependents names at that moment.
func neverStale(s *e2e.Scene, dependents ...e2e.Object) {
	s.OnRequest(func(r *http.Request) error {
		if !e2e.IsWrite(r) || !e2e.WritesCRD(r.URL.Path) {
			return nil
		}
		body, _ := r.GetBody()
		var crd meta.CRD
		data, err := io.ReadAll(body)
		if r.Header.Get("Content-Type") == runtime.ContentTypeProtobuf {
			err = errors.Join(err, runtime.DecodeInto(crdscheme.Codecs.UniversalDeserializer(), data, &crd))
		} else {
			err = errors.Join(err, json.Unmarshal(data, &crd))
		}
		if err != nil || len(crd.Spec.Versions) == 0 {
			return err
		}
		for _, dependent := range dependents {
			live, err := s.Kube.Get(dependent)
			if err != nil {
				s.Errorf("%s: %v", dependent.GetName(), err)
			}
			for _, ref := range live.GetOwnerReferences() {
				if ref.Kind == crd.Spec.Names.Kind && !catalog.OfCRD(&crd).Serves(strings.TrimPrefix(ref.APIVersion, s.Group+"/")) {
					s.Errorf("%s goes while %s names it", ref.APIVersion, live.GetName())
				}
			}
		}
		return nil
	})
}

func fieldOwners(s *e2e.Scene, o e2e.Object) (all []string) {
	for _, e := range s.Live(o).GetManagedFields() {
		all = append(all, fields.ManagerID(e)+string(e.Operation)+string(e.FieldsV1.GetRawBytes()))
	}
	slices.Sort(all)
	return all
}

// unserved returns a CRD that keeps its first version, and does not serve it.
func unserved(crd e2e.Object) e2e.Object {
	crd = crd.DeepCopy()
	crd.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)["served"] = false
	return crd
}

func TestOwnerReferencesLeaveAVersionBeforeItGoes(t *testing.T) {
	both := func(s *e2e.Scene) e2e.Object { return s.Things(e2e.Sized, "v1alpha1", "v1") }
	byHelm := func(s *e2e.Scene, crd e2e.Object) {
		s.Kube.Apply(e2e.Annotated(e2e.With(crd, "metadata/labels", map[string]string{"app.kubernetes.io/managed-by": "Helm"}),
			"meta.helm.sh/release-name", "app", "meta.helm.sh/release-namespace", s.Namespace))
	}
	narrowedByHelm := func(s *e2e.Scene) {
		s.ApplyCRDs(dunnage.Widen, unserved(both(s))).Is(plan.Done)
		s.ApplyCRDs(dunnage.Widen, unserved(both(s))).Is(plan.Unchanged)
		byHelm(s, unserved(both(s)))
	}
	for name, c := range map[string]struct{ before, change func(*e2e.Scene) }{
		"a stored version is replaced": {
			func(s *e2e.Scene) { s.Apply(s.Things(e2e.Sized, "v1alpha1")) },
			func(s *e2e.Scene) { s.Apply(s.Things(e2e.Sized)) }},
		"a served version is dropped": {
			func(s *e2e.Scene) { s.Apply(both(s)) },
			func(s *e2e.Scene) { s.Apply(s.Things(e2e.Sized)) }},
		"a version stays and is not served": {
			func(s *e2e.Scene) { s.Apply(both(s)) },
			func(s *e2e.Scene) { s.Apply(unserved(both(s))) }},
		"a rollback": {
			func(s *e2e.Scene) { s.Apply(s.Things(e2e.Sized)); s.Apply(both(s)) },
			func(s *e2e.Scene) { s.Rollback(1).Is(plan.Done) }},
		"another installer's CRD": {
			func(s *e2e.Scene) { s.Kube.Apply(s.Things(e2e.Sized, "v1alpha1")) },
			func(s *e2e.Scene) { s.ApplyCRDs(dunnage.BothPhases, s.Things(e2e.Sized)).Is(plan.Done) }},
		"another installer narrows it":           {func(s *e2e.Scene) { byHelm(s, both(s)) }, narrowedByHelm},
		"another installer replaces the version": {func(s *e2e.Scene) { byHelm(s, s.Things(e2e.Sized, "v1alpha1")) }, narrowedByHelm},
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			c.before(s)
			owner, second := s.ThingAt("v1alpha1", "owner", "size: 1"), s.Settings("second", "1")
			s.Kube.Apply(owner, second)
			applied, created := s.OwnedBy(s.Settings("applied", "1"), owner, second), s.Settings("created", "1")
			s.Kube.Apply(applied)
			createSettings(s, s.OwnedBy(created, owner), "creator")
			managers := slices.Concat(fieldOwners(s, applied), fieldOwners(s, created))

			neverStale(s, applied, created)
			c.change(s)
			s.Has(created, e2e.OwnerVersions+" {.metadata.ownerReferences[0].blockOwnerDeletion}", s.Group+"/v1 true")
			if now := slices.Concat(fieldOwners(s, applied), fieldOwners(s, created)); !slices.Equal(now, managers) {
				t.Errorf("the field managers were\n%q\nand are\n%q", managers, now)
			}
			// This has the garbage collector look up the owner that is left.
			s.Kube.Delete(second)
			s.Kube.Await(applied, e2e.OwnerVersions, s.Group+"/v1")
		})
	}
}

func TestDependantsAreFoundWhereverTheyCanBe(t *testing.T) {
	s := e2e.NewScene(t)
	crd := func(versions ...string) e2e.Object {
		return e2e.With(s.Things(e2e.Sized, versions...), "spec/scope", "Cluster")
	}
	s.Apply(crd("v1alpha1"))
	owner := e2e.With(s.ThingAt("v1alpha1", "owner", "size: 1"), "metadata/namespace", nil)
	s.Kube.Apply(owner, s.GizmoCRD())
	dependents := e2e.Objects{
		s.OwnedBy(e2e.With(s.Settings("far", "1"), "metadata/namespace", sandboxtest.Namespace(t)), owner),
		s.OwnedBy(s.One(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}`), owner),
		s.OwnedBy(s.Gizmo("custom"), owner),
	}
	s.Kube.Apply(append(dependents, s.OwnedBy(e2e.With(owner, "metadata/name", "sibling"), owner))...)
	s.AwaitKind("Gizmo")
	if step := s.Apply(crd("v1")).Step(plan.Repoint, ""); step.Count != 4 {
		t.Errorf("the plan counts %d objects, want 4", step.Count)
	}
	for _, dependent := range append(dependents, sandboxtest.Ref(s.Group+"/v1", "Thing", "", "sibling")) {
		s.Has(dependent, e2e.OwnerVersions, s.Group+"/v1")
	}
}

func TestAReferenceToAnOwnerThatIsLongGoneStays(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized, "v1alpha1"), s.ThingAt("v1alpha1", "owner", "size: 1"))
	left := e2e.With(s.Settings("left", "1"), "metadata/ownerReferences", []metav1.OwnerReference{{APIVersion: s.Group + "/v0", Kind: "Thing", Name: "owner", UID: "earlier"}})
	s.Kube.Apply(left)
	s.Apply(s.Things(e2e.Sized), s.Thing("owner", "size: 1"))
	s.Has(left, e2e.OwnerVersions, s.Group+"/v0")
}

func TestReferencesMoveAgainOnceTheControllerThatWritesThemHasGone(t *testing.T) {
	older := func(s *e2e.Scene) e2e.Ending { return s.Try(s.Operator(fixture.Options{})) }
	keep := func(s *e2e.Scene) e2e.Ending { s.Options.Instances = dunnage.KeepInstances; return s.Delete(false) }
	for name, c := range map[string]struct {
		goes, stays, again string
		takenBy            plan.Action
		run                func(*e2e.Scene) e2e.Ending
	}{
		"a downgrade": {fixture.V1, fixture.V1alpha1, "repoint:late", plan.Migrate, older},
		"a detach":    {fixture.V1alpha1, fixture.V1, "repoint:last", plan.Detach, keep},
	} {
		for _, killed := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/killed=%t", name, killed), func(t *testing.T) {
				s := e2e.NewScene(t)
				s.Apply(s.Operator(fixture.Options{Version: 2}))
				owner := s.Theirs("theirs", c.goes, 1)
				// With a second owner, a collector that meets the reference meanwhile only takes it off.
				child := s.OwnedBy(s.Settings("child", "1"), s.NamespaceNamed(s.Namespace), owner)
				s.Kube.Apply(child)
				neverStale(s, child, s.WorkloadOf("theirs"))
				s.After(c.takenBy, func() {
					s.OnRequest(nil)
					if s.Kube.Apply(child); killed {
						s.Interrupt()
					}
				})
				if killed {
					c.run(s).Is(plan.Stopped)
				}
				if e := c.run(s).Is(plan.Done); !slices.ContainsFunc(e.Plan.Steps, func(step plan.Step) bool { return step.ID == c.again }) {
					t.Errorf("it does not look again: %s", e)
				}
				s.Has(child, fmt.Sprintf(`{.metadata.ownerReferences[?(@.apiVersion=="%s/%s")].name}`, s.Group, c.goes), "")
				s.Has(s.WorkloadOf("theirs"), e2e.OwnerVersions, s.Group+"/"+c.stays)
			})
		}
	}
}

func TestReferencesMoveOnlyToAVersionThatIsServed(t *testing.T) {
	s := e2e.NewScene(t)
	bundle := s.Operator(fixture.Options{Version: 2})
	i := slices.IndexFunc(bundle, func(o e2e.Object) bool { return o.GetKind() == "CustomResourceDefinition" })
	for _, v := range bundle[i].Object["spec"].(map[string]any)["versions"].([]any) {
		v := v.(map[string]any)
		v["served"], v["storage"] = v["name"] == fixture.V1, v["name"] != fixture.V1
	}
	s.Apply(bundle)
	child := s.OwnedBy(s.Settings("child", "1"), s.Theirs("theirs", fixture.V1, 1))
	s.Kube.Apply(child)

	var writes atomic.Int32
	s.OnRequest(func(r *http.Request) error {
		if e2e.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/child") {
			writes.Add(1)
			if _, err := s.Kube.Get(s.Widget("theirs", fixture.V1alpha1, 1)); err != nil {
				s.Errorf("the owner is not found in the version that the reference moves to: %v", err)
			}
		}
		return nil
	})
	s.Options.Instances = dunnage.KeepInstances
	s.Delete(false).Is(plan.Done)
	if s.Has(child, e2e.OwnerVersions, s.Group+"/"+fixture.V1alpha1); writes.Load() == 0 {
		t.Error("no write was seen")
	}
}

func TestAMoveThatIsCutOffBetweenItsWritesLeavesNoFieldManager(t *testing.T) {
	s := e2e.NewScene(t)
	owner := s.ThingAt("v1alpha1", "owner", "size: 1")
	s.Apply(s.Things(e2e.Sized, "v1alpha1", "v1"))
	s.Kube.Apply(owner)
	child := s.OwnedBy(s.Settings("child", "1"), owner)
	s.Kube.Apply(child)
	var writes atomic.Int32
	s.OnRequest(func(r *http.Request) error {
		if e2e.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/child") && writes.Add(1) == 2 {
			s.Interrupt()
			return errors.New("cut off")
		}
		return nil
	})
	s.Try(s.Things(e2e.Sized)).Is(plan.Stopped)
	s.Has(child, "{.metadata.managedFields[*].manager}", s.Kube.Manager+" dunnage-repoint")
	s.Apply(s.Things(e2e.Sized))
	s.Has(child, "{.metadata.managedFields[*].manager} "+e2e.OwnerVersions, s.Kube.Manager+" "+s.Group+"/v1")
}

func TestAMoveOfAnotherRunIsLeftToIt(t *testing.T) {
	s, _ := e2e.WithDependent(t)
	other := s.OwnedBy(s.Settings("other", "1"), s.NamespaceNamed(s.Namespace))
	createSettings(s, other, "dunnage-repoint")
	if step := s.DropAlpha().Is(plan.Done).Step(plan.Repoint, ""); step.Count != 1 {
		t.Errorf("the plan counts %d objects, want 1", step.Count)
	}
	s.Has(other, "{.metadata.managedFields[*].manager}", "dunnage-repoint")
}

func TestNothingElseIsListedUnlessAVersionGoesFromUnderAnInstance(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Coloured, "v1alpha1"))
	s.OnRequest(func(r *http.Request) error {
		if strings.HasSuffix(r.URL.Path, "/podtemplates") {
			t.Errorf("it listed %s", r.URL)
		}
		return nil
	})
	s.Apply(s.Things(e2e.Coloured))
	s.Kube.Apply(s.Thing("owner", "size: 1"))
	s.Options.NoRollback = true
	s.Try(s.Things(e2e.Sized), s.Deployment("app", e2e.Crashes)).Is(plan.Stopped)
	s.Apply(s.Things(e2e.Sized), s.Deployment("app", e2e.AnyImage))
}
