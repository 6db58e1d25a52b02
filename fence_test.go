package dunnage_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/crd/fence"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

// fenceRefuses checks that the server refuses a write, and says who is behind that and what to do.
func (s *scene) fenceRefuses(o object, setBy string) {
	s.Helper()
	err := s.kube.TryApply(o)
	if err == nil || !strings.Contains(err.Error(), "write fence, set by "+setBy) || !strings.Contains(err.Error(), "to lift the fence") {
		s.Fatalf("the write of %v gave %v", o.Object, err)
	}
}

func (s *scene) isFenced() bool { return fence.SignOf(s.live(s.things(""))) != "" }

func (s *scene) wantNoFence() {
	s.Helper()
	if text, _ := json.Marshal(s.live(s.things("")).Object["spec"]); strings.Contains(string(text), "fence") {
		s.Fatalf("the CRD has a fence: %s", text)
	}
}

func (s *scene) writesThingsCRD(r *http.Request) bool {
	return isWrite(r) && strings.HasSuffix(r.URL.Path, "customresourcedefinitions/things."+s.Group)
}

func TestBetweenThePhasesOnlyWritesOfWhatGoesAreRefused(t *testing.T) {
	const (
		text = "{type: string}"
		open = "x-kubernetes-preserve-unknown-fields: true"
	)
	record := func(properties string) string { return "{type: object, properties: {" + properties + "}}" }
	list := func(items string) string { return "{type: array, items: " + items + "}" }
	dictionary := func(values string) string { return "{type: object, additionalProperties: " + values + "}" }
	var many []string
	for _, name := range "abcdefghijkl" {
		many = append(many, string(name)+": "+text)
	}
	for name, test := range map[string]struct{ from, to, passes, refused string }{
		"a field":   {"tier: " + text, "", "", "tier: gold"},
		"odd names": {`"1st tier": ` + text + ", in: " + text, "in: " + text, "in: x", `"1st tier": gold`},
		"no type":   {"raw: {" + open + "}", "", "", "raw: [1]"},
		"a default": {"tier: {type: string, default: tin}", "", "tier: tin", "tier: gold"},
		"in a default": {"o: " + record("p: {type: object, default: {}, properties: {q: {type: integer, default: 1}}}"),
			"o: {type: object}", "o: {}", "o: {p: {q: 2}}"},
		"lists and maps": {"l: " + list(dictionary(list(record("a: "+text+", b: "+text)))), "l: " + list(dictionary(list(record("a: "+text)))),
			"l: [{k: [{a: x}]}]", "l: [{k: [{a: x}, {b: x}]}]"},
		"unknown fields": {"o: {type: object, " + open + "}", "o: " + record("a: "+text+", p: "+list(record("b: "+text))),
			"o: {a: x, p: [{b: x}]}", "o: {a: x, c: x}"},
		"unknown fields deep down": {"o: {" + open + "}", "o: " + record("p: "+list(record("b: "+text))), "o: {p: [{b: x}]}", "o: {p: [{c: x}]}"},
		"unknown among many":       {"o: {type: object, " + open + "}", "o: " + record(strings.Join(many, ", ")), "o: {a: x, l: x}", "o: {a: x, z: x}"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			crd := func(properties string) object { return s.things(sized+", "+properties, "v1beta1", "v1") }
			s.kube.Apply(crd(test.from), s.thing("first", "size: 1"))
			s.applyCRDs(dunnage.Widen, crd(test.to)).is(plan.Done)
			s.applyCRDs(dunnage.Widen, crd(test.to)).is(plan.Unchanged)
			for _, version := range []string{"v1beta1", "v1"} {
				s.check(s.kube.TryApply(s.thingAt(version, "new-"+version, "size: 2, "+test.passes)))
				s.fenceRefuses(s.thingAt(version, "first", "size: 1, "+test.refused), "dunnage crds apply")
				s.fenceRefuses(s.thingAt(version, "other", test.refused), "dunnage crds apply")
			}
			s.unmarked(s.things(""))
			s.kube.Apply(crd(test.to))
			s.wantNoFence()
			s.applyCRDs(dunnage.Narrow, crd(test.to)).is(plan.Unchanged)
		})
	}
}

func TestAFenceGuardsTheUnknownFieldsAtTheTop(t *testing.T) {
	s := newScene(t)
	closed := s.things(sized)
	version := closed.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)
	version["subresources"] = map[string]any{"status": map[string]any{}}
	root := version["schema"].(map[string]any)["openAPIV3Schema"].(map[string]any)
	root["x-kubernetes-preserve-unknown-fields"] = true
	open := closed.DeepCopy()
	delete(root, "x-kubernetes-preserve-unknown-fields")
	noted := with(s.thing("noted", "size: 1"), "note", "old")
	s.kube.Apply(open, noted)
	s.allow(code.FieldInUse, "things."+s.Group)
	s.applyCRDs(dunnage.Widen, closed).is(plan.Done)
	s.check(s.kube.TryApply(s.thing("plain", "size: 1")))
	s.check(s.kube.TryApply(annotated(noted, "seen", "yes")))
	s.fenceRefuses(with(s.thing("plain", "size: 1"), "note", "new"), "dunnage crds apply")
}

func TestAFenceLetsAnAcceptedOldValueStay(t *testing.T) {
	s := newScene(t)
	crd := func(more string) object {
		return s.things(sized + more + ", ports: {type: array, items: {type: object, properties: {" + sized + more + "}}}")
	}
	old := func(size int, colour string) object {
		return s.thing("old", fmt.Sprintf("size: %d, colour: %s, ports: [{colour: red}]", size, colour))
	}
	s.kube.Apply(crd(", colour: {type: string}"), old(1, "red"))
	s.allow(code.FieldInUse, "things."+s.Group)
	s.applyCRDs(dunnage.Widen, crd("")).is(plan.Done)
	s.check(s.kube.TryApply(with(old(2, "red"), "metadata/finalizers", []string{"example.com/hold"})))
	s.check(s.kube.TryApply(old(3, "red")))
	s.fenceRefuses(old(3, "green"), "dunnage crds apply")
	s.fenceRefuses(s.thing("new", "colour: red"), "dunnage crds apply")
	s.fenceRefuses(s.thing("new", "ports: [{colour: red}]"), "dunnage crds apply")

	// Going back to the old source lifts it.
	s.applyCRDs(dunnage.Widen, crd(", colour: {type: string}")).is(plan.Done)
	s.wantNoFence()
}

func TestAWriteJustBeforeAnyWriteToTheCRDIsRefusedOrKept(t *testing.T) {
	for turn := range int32(6) {
		t.Run(fmt.Sprint(turn), func(t *testing.T) {
			s := newScene(t)
			s.apply(s.things(coloured))
			s.kube.Apply(s.thing("theirs", "size: 1"))
			var writes atomic.Int32
			var stored atomic.Bool
			s.onRequest(func(r *http.Request) error {
				if s.writesThingsCRD(r) && writes.Add(1) == turn+1 {
					stored.Store(s.kube.TryApply(s.thing("theirs", "size: 1, colour: teal")) == nil)
				}
				return nil
			})
			e := s.try(s.things(sized))
			s.wantNoFence()
			// Once the CRD has narrowed, the server refuses the unknown field by itself.
			if stored.Load() {
				e.finds(plan.Error, code.FieldInUse, "spec.colour")
				s.has(s.thing("theirs", ""), "{.spec.colour}", "teal")
			} else {
				e.is(plan.Done)
			}
		})
	}
}

func TestAFenceThatSomeoneLiftsIsRaisedAgain(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.things(coloured), s.thing("theirs", "size: 1"))
	var lifted atomic.Bool
	s.onRequest(func(r *http.Request) error {
		if r.Method == http.MethodPut && s.writesThingsCRD(r) && s.isFenced() && !lifted.Swap(true) {
			s.kube.Apply(s.things(coloured))
			sandboxtest.Eventually(t, func() error { return s.kube.TryApply(s.thing("theirs", "colour: teal")) })
		}
		return nil
	})
	s.applyCRDs(dunnage.BothPhases, s.things(sized)).is(plan.Stopped).finds(plan.Error, code.FieldInUse)
	s.wantNoFence()
	s.unmarked(s.things(""))
}

func TestNoCustomResourceIsCreatedWhileItsCRDIsDeleted(t *testing.T) {
	t.Run("just before the delete", func(t *testing.T) {
		s := newScene(t)
		s.apply(s.things(sized), s.settings("settings", "1"))
		late := errors.New("the CRD was never deleted")
		s.onRequest(func(r *http.Request) error {
			if r.Method == http.MethodDelete && s.writesThingsCRD(r) {
				late = s.kube.TryApply(s.thing("late", "size: 1"))
			}
			return nil
		})
		s.apply(s.settings("settings", "1"))
		s.gone(s.things(""))
		if late == nil || !strings.Contains(late.Error(), "set by the release "+s.release.String()) {
			t.Fatalf("the late create gave %v", late)
		}
	})
	t.Run("just before the fence", func(t *testing.T) {
		s := newScene(t)
		s.apply(s.things(sized), s.settings("settings", "1"))
		var created atomic.Bool
		s.onRequest(func(r *http.Request) error {
			if s.writesThingsCRD(r) && !created.Swap(true) {
				s.kube.Apply(s.thing("late", "size: 1"))
			}
			return nil
		})
		s.apply(s.settings("settings", "1")).finds(plan.Warning, code.CRDKept, "/late")
		s.exists(s.thing("late", ""))
		s.wantNoFence()
	})
	t.Run("a finalizer clears", func(t *testing.T) {
		s := newScene(t)
		s.apply(s.things(sized), s.settings("settings", "1"))
		going := with(s.thing("going", "size: 1"), "metadata/finalizers", []string{"example.com/hold"})
		var created atomic.Bool
		cleared := errors.New("the CRD was never deleted")
		s.options.OnEvent = func(e plan.Event) {
			if e.Type == plan.EventWalking && !created.Swap(true) {
				s.kube.Apply(going)
				things := schema.GroupVersionResource{Group: s.Group, Version: "v1", Resource: "things"}
				s.check(dynamic.NewForConfigOrDie(s.config).Resource(things).Namespace(s.Namespace).Delete(t.Context(), "going", metav1.DeleteOptions{}))
			}
		}
		s.onRequest(func(r *http.Request) error {
			if r.Method == http.MethodDelete && s.writesThingsCRD(r) {
				cleared = s.kube.TryApply(s.thing("going", "size: 1"))
				if s.kube.TryApply(s.thing("late", "size: 1")) == nil {
					t.Error("a create passed the fence")
				}
			}
			return nil
		})
		s.apply(s.settings("settings", "1"))
		s.check(cleared)
	})
}

func TestTheFenceOfAStoppedRunIsGoneAfterTheNext(t *testing.T) {
	narrow := func(s *scene) ending { return s.try(s.things(sized)) }
	remove := func(s *scene) ending { return s.delete(true) }
	back := func(s *scene) ending { return s.try(s.things(coloured)) }
	for name, runs := range map[string][2]func(*scene) ending{
		"narrow, then again":     {narrow, narrow},
		"narrow, then back":      {narrow, back},
		"narrow, then uninstall": {narrow, func(s *scene) ending { return s.delete(false) }},
		"delete, then forget": {remove, func(s *scene) ending {
			return s.run(func(ctx context.Context) (*plan.Result, error) {
				return s.client.Forget(ctx, s.release, dunnage.ForgetOptions{Options: s.options})
			})
		}},
		"delete, then back":       {remove, back},
		"delete, then share":      {remove, func(s *scene) ending { return back(s.sibling("other")) }},
		"delete, then keep a CRD": {remove, func(s *scene) ending { return s.delete(false) }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(s.things(coloured))
			// The run is cut off from the CRD once the fence stands, and so cannot lift it.
			s.onRequest(func(r *http.Request) error {
				lockOnly := r.URL.Query().Get("fieldManager") == "dunnage-claim"
				if s.writesThingsCRD(r) && !lockOnly && s.isFenced() {
					s.interrupt()
					return errors.New("cut off")
				}
				return nil
			})
			runs[0](s).is(plan.Stopped).finds(plan.Warning, code.FenceStays)
			s.onRequest(nil)
			s.fenceRefuses(s.thing("new", "colour: teal"), "the release "+s.release.String())
			e := runs[1](s).is(plan.Done)
			s.wantNoFence()
			if steps := fmt.Sprintf("%+v", e.Plan.Steps); strings.Contains(steps, "allOf") || strings.Contains(steps, "printer columns") {
				t.Errorf("the plan shows the fence as a change: %s", steps)
			}
		})
	}
}

func TestTheLastScanWaitsForAWriteThatAWebhookMayBeHoldingUp(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.things(coloured), s.one(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: $GROUP}, webhooks: [{name: slow.$GROUP, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore,
    timeoutSeconds: 3, clientConfig: {service: {namespace: $NS, name: absent}},
    rules: [{operations: [UPDATE], apiGroups: [$GROUP], apiVersions: [v1], resources: [things]}]}]}`))
	var confirmed, scanned time.Time
	s.onRequest(func(r *http.Request) error {
		if strings.Contains(r.Header.Get("Accept"), "as=Table") {
			confirmed = time.Now()
		} else if strings.HasSuffix(r.URL.Path, "/v1/things") {
			scanned = time.Now()
		}
		return nil
	})
	s.applyCRDs(dunnage.BothPhases, s.things(sized)).is(plan.Done)
	if confirmed.IsZero() || scanned.Sub(confirmed) < 3*time.Second {
		t.Errorf("the fence was confirmed at %v, and the last scan began at %v", confirmed, scanned)
	}
}

func TestAFieldThatOnlyAnOldDefaultHasSetGoesWithNoFlag(t *testing.T) {
	for _, phase := range []dunnage.Phase{dunnage.Widen, dunnage.BothPhases} {
		t.Run(string(phase), func(t *testing.T) {
			s := newScene(t)
			s.kube.Apply(s.things(sized+", o: {type: object, default: {p: x}, properties: {p: {type: string}}}"), s.thing("a", "size: 1"))
			s.applyCRDs(phase, s.things(sized+", o: {type: object, default: {}}")).is(plan.Done)
		})
	}
}

func TestAFirstPhaseThatFailsLeavesNoFence(t *testing.T) {
	s := newScene(t)
	parts := with(with(s.things(sized), "metadata/name", "parts."+s.Group), "spec/names", map[string]any{"kind": "Part", "plural": "parts"})
	s.kube.Apply(s.things(coloured))
	fenced := make(chan struct{})
	finished := sync.OnceFunc(func() { close(fenced) })
	s.options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventFinished && e.Ref.Name == "things."+s.Group && s.isFenced() {
			finished()
		}
	}
	s.failWith(apierrors.NewBadRequest("not today"), func(r *http.Request) bool {
		if !isWrite(r) || !strings.HasSuffix(r.URL.Path, parts.GetName()) {
			return false
		}
		select {
		case <-fenced:
		case <-time.After(time.Minute):
			t.Error("the other CRD was never fenced")
		}
		return true
	})
	s.applyCRDs(dunnage.Widen, s.things(sized), parts).is(plan.Stopped)
	s.wantNoFence()
}
