package dunnage_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

const ownerVersions = "{.metadata.ownerReferences[*].apiVersion}"

// createSettings creates a ConfigMap as a controller does, without server-side apply.
func (s *scene) createSettings(o object, manager string) {
	s.check(s.kube.Core.CoreV1().RESTClient().Post().Namespace(s.Namespace).Resource("configmaps").Param("fieldManager", manager).
		SetHeader("Content-Type", "application/yaml").Body(fixture.YAML(o)).Do(s.T.Context()).Error())
}

// ownedBy returns an object with references to the owners, in the versions that they are given in.
func (s *scene) ownedBy(o object, owners ...object) object {
	var refs []metav1.OwnerReference
	for _, owner := range owners {
		refs = append(refs, metav1.OwnerReference{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: s.uid(owner), BlockOwnerDeletion: new(true)})
	}
	return with(o, "metadata/ownerReferences", refs)
}

// neverStale fails the test if a CRD is written without a version that one of the dependants names at that moment.
func (s *scene) neverStale(dependants ...object) {
	s.onRequest(func(r *http.Request) error {
		if !isWrite(r) || !writesCRD(r.URL.Path) {
			return nil
		}
		body, _ := r.GetBody()
		var crd meta.CRD
		if err := json.NewDecoder(body).Decode(&crd); err != nil || len(crd.Spec.Versions) == 0 {
			return err
		}
		for _, dependant := range dependants {
			live, err := s.kube.Get(dependant)
			if err != nil {
				s.Errorf("%s: %v", dependant.GetName(), err)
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

func (s *scene) fieldOwners(o object) (all []string) {
	for _, e := range s.live(o).GetManagedFields() {
		all = append(all, fields.Owner(e)+string(e.Operation)+string(e.FieldsV1.GetRawBytes()))
	}
	slices.Sort(all)
	return all
}

// unserved returns a CRD that keeps its first version, and does not serve it.
func unserved(crd object) object {
	crd = crd.DeepCopy()
	crd.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)["served"] = false
	return crd
}

func TestOwnerReferencesLeaveAVersionBeforeItGoes(t *testing.T) {
	both := func(s *scene) object { return s.things(sized, "v1alpha1", "v1") }
	byHelm := func(s *scene, crd object) {
		s.kube.Apply(annotated(with(crd, "metadata/labels", map[string]string{"app.kubernetes.io/managed-by": "Helm"}),
			"meta.helm.sh/release-name", "app", "meta.helm.sh/release-namespace", s.Namespace))
	}
	narrowedByHelm := func(s *scene) {
		s.applyCRDs(dunnage.Widen, unserved(both(s))).is(plan.Done)
		s.applyCRDs(dunnage.Widen, unserved(both(s))).is(plan.Unchanged)
		byHelm(s, unserved(both(s)))
	}
	for name, c := range map[string]struct{ before, change func(*scene) }{
		"a stored version is replaced": {
			func(s *scene) { s.apply(s.things(sized, "v1alpha1")) },
			func(s *scene) { s.apply(s.things(sized)) }},
		"a served version is dropped": {
			func(s *scene) { s.apply(both(s)) },
			func(s *scene) { s.apply(s.things(sized)) }},
		"a version stays and is not served": {
			func(s *scene) { s.apply(both(s)) },
			func(s *scene) { s.apply(unserved(both(s))) }},
		"a rollback": {
			func(s *scene) { s.apply(s.things(sized)); s.apply(both(s)) },
			func(s *scene) { s.rollback(1).is(plan.Done) }},
		"another installer's CRD": {
			func(s *scene) { s.kube.Apply(s.things(sized, "v1alpha1")) },
			func(s *scene) { s.applyCRDs(dunnage.BothPhases, s.things(sized)).is(plan.Done) }},
		"another installer narrows it":           {func(s *scene) { byHelm(s, both(s)) }, narrowedByHelm},
		"another installer replaces the version": {func(s *scene) { byHelm(s, s.things(sized, "v1alpha1")) }, narrowedByHelm},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			c.before(s)
			owner, second := s.thingAt("v1alpha1", "owner", "size: 1"), s.settings("second", "1")
			s.kube.Apply(owner, second)
			applied, created := s.ownedBy(s.settings("applied", "1"), owner, second), s.settings("created", "1")
			s.kube.Apply(applied)
			s.createSettings(s.ownedBy(created, owner), "creator")
			managers := slices.Concat(s.fieldOwners(applied), s.fieldOwners(created))

			s.neverStale(applied, created)
			c.change(s)
			s.has(created, ownerVersions+" {.metadata.ownerReferences[0].blockOwnerDeletion}", s.Group+"/v1 true")
			if now := slices.Concat(s.fieldOwners(applied), s.fieldOwners(created)); !slices.Equal(now, managers) {
				t.Errorf("the field managers were\n%q\nand are\n%q", managers, now)
			}
			// This has the garbage collector look up the owner that is left.
			s.kube.Delete(second)
			s.kube.Await(applied, ownerVersions, s.Group+"/v1")
		})
	}
}

func TestDependantsAreFoundWhereverTheyCanBe(t *testing.T) {
	s := newScene(t)
	crd := func(versions ...string) object { return with(s.things(sized, versions...), "spec/scope", "Cluster") }
	s.apply(crd("v1alpha1"))
	owner := with(s.thingAt("v1alpha1", "owner", "size: 1"), "metadata/namespace", nil)
	s.kube.Apply(owner, s.GizmoCRD())
	dependants := objects{
		s.ownedBy(with(s.settings("far", "1"), "metadata/namespace", sandboxtest.Namespace(t)), owner),
		s.ownedBy(s.one(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}`), owner),
		s.ownedBy(s.Gizmo("custom"), owner),
	}
	s.kube.Apply(append(dependants, s.ownedBy(with(owner, "metadata/name", "sibling"), owner))...)
	s.awaitKind("Gizmo")
	if step := s.apply(crd("v1")).step(plan.Repoint, ""); step.Count != 4 {
		t.Errorf("the plan counts %d objects, want 4", step.Count)
	}
	for _, dependant := range append(dependants, sandboxtest.Ref(s.Group+"/v1", "Thing", "", "sibling")) {
		s.has(dependant, ownerVersions, s.Group+"/v1")
	}
}

func TestAReferenceToAnOwnerThatIsLongGoneStays(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(sized, "v1alpha1"), s.thingAt("v1alpha1", "owner", "size: 1"))
	left := with(s.settings("left", "1"), "metadata/ownerReferences", []metav1.OwnerReference{{APIVersion: s.Group + "/v0", Kind: "Thing", Name: "owner", UID: "earlier"}})
	s.kube.Apply(left)
	s.apply(s.things(sized), s.thing("owner", "size: 1"))
	s.has(left, ownerVersions, s.Group+"/v0")
}

// after calls do once, when the run has finished a step with this action.
func (s *scene) after(action plan.Action, do func()) {
	var done atomic.Bool
	s.options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventFinished && e.Action == action && !done.Swap(true) {
			do()
		}
	}
}

func TestReferencesMoveAgainOnceTheControllerThatWritesThemHasGone(t *testing.T) {
	older := func(s *scene) ending { return s.try(s.Operator(fixture.Options{})) }
	keep := func(s *scene) ending { s.options.Instances = dunnage.KeepInstances; return s.delete(false) }
	for name, c := range map[string]struct {
		goes, stays, again string
		takenBy            plan.Action
		run                func(*scene) ending
	}{
		"a downgrade": {fixture.V1, fixture.V1alpha1, "repoint:late", plan.Migrate, older},
		"a detach":    {fixture.V1alpha1, fixture.V1, "repoint:last", plan.Detach, keep},
	} {
		for _, killed := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/killed=%t", name, killed), func(t *testing.T) {
				s := newScene(t)
				s.apply(s.Operator(fixture.Options{Version: 2}))
				owner := s.theirs("theirs", c.goes, 1)
				// With a second owner, a collector that meets the reference meanwhile only takes it off.
				child := s.ownedBy(s.settings("child", "1"), s.namespace(s.Namespace), owner)
				s.kube.Apply(child)
				s.neverStale(child, s.workloadOf("theirs"))
				s.after(c.takenBy, func() {
					s.onRequest(nil)
					if s.kube.Apply(child); killed {
						s.interrupt()
					}
				})
				if killed {
					c.run(s).is(plan.Stopped)
				}
				if e := c.run(s).is(plan.Done); !slices.ContainsFunc(e.Plan.Steps, func(step plan.Step) bool { return step.ID == c.again }) {
					t.Errorf("it does not look again: %s", e)
				}
				s.has(child, fmt.Sprintf(`{.metadata.ownerReferences[?(@.apiVersion=="%s/%s")].name}`, s.Group, c.goes), "")
				s.has(s.workloadOf("theirs"), ownerVersions, s.Group+"/"+c.stays)
			})
		}
	}
}

func TestReferencesMoveOnlyToAVersionThatIsServed(t *testing.T) {
	s := newScene(t)
	bundle := s.Operator(fixture.Options{Version: 2})
	i := slices.IndexFunc(bundle, func(o object) bool { return o.GetKind() == "CustomResourceDefinition" })
	for _, v := range bundle[i].Object["spec"].(map[string]any)["versions"].([]any) {
		v := v.(map[string]any)
		v["served"], v["storage"] = v["name"] == fixture.V1, v["name"] != fixture.V1
	}
	s.apply(bundle)
	child := s.ownedBy(s.settings("child", "1"), s.theirs("theirs", fixture.V1, 1))
	s.kube.Apply(child)

	var writes atomic.Int32
	s.onRequest(func(r *http.Request) error {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/child") {
			writes.Add(1)
			if _, err := s.kube.Get(s.Widget("theirs", fixture.V1alpha1, 1)); err != nil {
				s.Errorf("the owner is not found in the version that the reference moves to: %v", err)
			}
		}
		return nil
	})
	s.options.Instances = dunnage.KeepInstances
	s.delete(false).is(plan.Done)
	if s.has(child, ownerVersions, s.Group+"/"+fixture.V1alpha1); writes.Load() == 0 {
		t.Error("no write was seen")
	}
}

func TestAMoveThatIsCutOffBetweenItsWritesLeavesNoFieldManager(t *testing.T) {
	s := newScene(t)
	owner := s.thingAt("v1alpha1", "owner", "size: 1")
	s.apply(s.things(sized, "v1alpha1", "v1"))
	s.kube.Apply(owner)
	child := s.ownedBy(s.settings("child", "1"), owner)
	s.kube.Apply(child)
	var writes atomic.Int32
	s.onRequest(func(r *http.Request) error {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/child") && writes.Add(1) == 2 {
			s.interrupt()
			return errors.New("cut off")
		}
		return nil
	})
	s.try(s.things(sized)).is(plan.Stopped)
	s.has(child, "{.metadata.managedFields[*].manager}", s.kube.Manager+" dunnage-repoint")
	s.apply(s.things(sized))
	s.has(child, "{.metadata.managedFields[*].manager} "+ownerVersions, s.kube.Manager+" "+s.Group+"/v1")
}

func TestAMoveOfAnotherRunIsLeftToIt(t *testing.T) {
	s, _ := withDependant(t)
	other := s.ownedBy(s.settings("other", "1"), s.namespace(s.Namespace))
	s.createSettings(other, "dunnage-repoint")
	if step := s.dropAlpha().is(plan.Done).step(plan.Repoint, ""); step.Count != 1 {
		t.Errorf("the plan counts %d objects, want 1", step.Count)
	}
	s.has(other, "{.metadata.managedFields[*].manager}", "dunnage-repoint")
}

func TestNothingElseIsListedUnlessAVersionGoesFromUnderAnInstance(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(coloured, "v1alpha1"))
	s.onRequest(func(r *http.Request) error {
		if strings.HasSuffix(r.URL.Path, "/podtemplates") {
			t.Errorf("it listed %s", r.URL)
		}
		return nil
	})
	s.apply(s.things(coloured))
	s.kube.Apply(s.thing("owner", "size: 1"))
	s.options.NoRollback = true
	s.try(s.things(sized), s.deployment("app", crashes)).is(plan.Stopped)
	s.apply(s.things(sized), s.deployment("app", anyImage))
}
