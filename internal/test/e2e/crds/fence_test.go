package crds_test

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
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// fenceRefuses checks that the server refuses a write, and says who is behind that and what to do.
func fenceRefuses(s *e2e.Scene, o e2e.Object, setBy string) {
	s.Helper()
	err := s.Kube.TryApply(o)
	if err == nil || !strings.Contains(err.Error(), "write fence, set by "+setBy) || !strings.Contains(err.Error(), "to lift the fence") {
		s.Fatalf("the write of %v gave %v", o.Object, err)
	}
}

func isFenced(s *e2e.Scene) bool { return fence.SignOf(s.Live(s.Things(""))) != "" }

func wantNoFence(s *e2e.Scene) {
	s.Helper()
	if text, _ := json.Marshal(s.Live(s.Things("")).Object["spec"]); strings.Contains(string(text), "fence") {
		s.Fatalf("the CRD has a fence: %s", text)
	}
}

func writesThingsCRD(s *e2e.Scene, r *http.Request) bool {
	return e2e.IsWrite(r) && strings.HasSuffix(r.URL.Path, "customresourcedefinitions/things."+s.Group)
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
			s := e2e.NewScene(t)
			crd := func(properties string) e2e.Object { return s.Things(e2e.Sized+", "+properties, "v1beta1", "v1") }
			s.Kube.Apply(crd(test.from), s.Thing("first", "size: 1"))
			s.ApplyCRDs(dunnage.Widen, crd(test.to)).Is(plan.Done)
			s.ApplyCRDs(dunnage.Widen, crd(test.to)).Is(plan.Unchanged)
			for _, version := range []string{"v1beta1", "v1"} {
				s.Check(s.Kube.TryApply(s.ThingAt(version, "new-"+version, "size: 2, "+test.passes)))
				fenceRefuses(s, s.ThingAt(version, "first", "size: 1, "+test.refused), "dunnage crds apply")
				fenceRefuses(s, s.ThingAt(version, "other", test.refused), "dunnage crds apply")
			}
			s.Unmarked(s.Things(""))
			s.Kube.Apply(crd(test.to))
			wantNoFence(s)
			s.ApplyCRDs(dunnage.Narrow, crd(test.to)).Is(plan.Unchanged)
		})
	}
}

func TestAFenceGuardsTheUnknownFieldsAtTheTop(t *testing.T) {
	s := e2e.NewScene(t)
	closed := s.Things(e2e.Sized)
	version := closed.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)
	version["subresources"] = map[string]any{"status": map[string]any{}}
	root := version["schema"].(map[string]any)["openAPIV3Schema"].(map[string]any)
	root["x-kubernetes-preserve-unknown-fields"] = true
	open := closed.DeepCopy()
	delete(root, "x-kubernetes-preserve-unknown-fields")
	noted := e2e.With(s.Thing("noted", "size: 1"), "note", "old")
	s.Kube.Apply(open, noted)
	s.Allow(code.FieldInUse, "things."+s.Group)
	s.ApplyCRDs(dunnage.Widen, closed).Is(plan.Done)
	s.Check(s.Kube.TryApply(s.Thing("plain", "size: 1")))
	s.Check(s.Kube.TryApply(e2e.Annotated(noted, "seen", "yes")))
	fenceRefuses(s, e2e.With(s.Thing("plain", "size: 1"), "note", "new"), "dunnage crds apply")
}

func TestAFenceLetsAnAcceptedOldValueStay(t *testing.T) {
	s := e2e.NewScene(t)
	crd := func(more string) e2e.Object {
		return s.Things(e2e.Sized + more + ", ports: {type: array, items: {type: object, properties: {" + e2e.Sized + more + "}}}")
	}
	old := func(size int, colour string) e2e.Object {
		return s.Thing("old", fmt.Sprintf("size: %d, colour: %s, ports: [{colour: red}]", size, colour))
	}
	s.Kube.Apply(crd(", colour: {type: string}"), old(1, "red"))
	s.Allow(code.FieldInUse, "things."+s.Group)
	s.ApplyCRDs(dunnage.Widen, crd("")).Is(plan.Done)
	s.Check(s.Kube.TryApply(e2e.With(old(2, "red"), "metadata/finalizers", []string{"example.com/hold"})))
	s.Check(s.Kube.TryApply(old(3, "red")))
	fenceRefuses(s, old(3, "green"), "dunnage crds apply")
	fenceRefuses(s, s.Thing("new", "colour: red"), "dunnage crds apply")
	fenceRefuses(s, s.Thing("new", "ports: [{colour: red}]"), "dunnage crds apply")

	// Going back to the old source lifts it.
	s.ApplyCRDs(dunnage.Widen, crd(", colour: {type: string}")).Is(plan.Done)
	wantNoFence(s)
}

func TestAWriteJustBeforeAnyWriteToTheCRDIsRefusedOrKept(t *testing.T) {
	for turn := range int32(6) {
		t.Run(fmt.Sprint(turn), func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(s.Things(e2e.Coloured))
			s.Kube.Apply(s.Thing("theirs", "size: 1"))
			var writes atomic.Int32
			var stored atomic.Bool
			s.OnRequest(func(r *http.Request) error {
				if writesThingsCRD(s, r) && writes.Add(1) == turn+1 {
					stored.Store(s.Kube.TryApply(s.Thing("theirs", "size: 1, colour: teal")) == nil)
				}
				return nil
			})
			e := s.Try(s.Things(e2e.Sized))
			wantNoFence(s)
			// Once the CRD has narrowed, the server refuses the unknown field by itself.
			if stored.Load() {
				e.Finds(plan.Error, code.FieldInUse, "spec.colour")
				s.Has(s.Thing("theirs", ""), "{.spec.colour}", "teal")
			} else {
				e.Is(plan.Done)
			}
		})
	}
}

func TestAFenceThatSomeoneLiftsIsRaisedAgain(t *testing.T) {
	s := e2e.NewScene(t)
	s.Kube.Apply(s.Things(e2e.Coloured), s.Thing("theirs", "size: 1"))
	var lifted atomic.Bool
	s.OnRequest(func(r *http.Request) error {
		if r.Method == http.MethodPut && writesThingsCRD(s, r) && isFenced(s) && !lifted.Swap(true) {
			s.Kube.Apply(s.Things(e2e.Coloured))
			sandboxtest.Eventually(t, func() error { return s.Kube.TryApply(s.Thing("theirs", "colour: teal")) })
		}
		return nil
	})
	s.ApplyCRDs(dunnage.BothPhases, s.Things(e2e.Sized)).Is(plan.Stopped).Finds(plan.Error, code.FieldInUse)
	wantNoFence(s)
	s.Unmarked(s.Things(""))
}

func TestNoCustomResourceIsCreatedWhileItsCRDIsDeleted(t *testing.T) {
	t.Run("just before the delete", func(t *testing.T) {
		s := e2e.NewScene(t)
		s.Apply(s.Things(e2e.Sized), s.Settings("settings", "1"))
		late := errors.New("the CRD was never deleted")
		s.OnRequest(func(r *http.Request) error {
			if r.Method == http.MethodDelete && writesThingsCRD(s, r) {
				late = s.Kube.TryApply(s.Thing("late", "size: 1"))
			}
			return nil
		})
		s.Apply(s.Settings("settings", "1"))
		s.Gone(s.Things(""))
		if late == nil || !strings.Contains(late.Error(), "set by the release "+s.Release.String()) {
			t.Fatalf("the late create gave %v", late)
		}
	})
	t.Run("just before the fence", func(t *testing.T) {
		s := e2e.NewScene(t)
		s.Apply(s.Things(e2e.Sized), s.Settings("settings", "1"))
		var created atomic.Bool
		s.OnRequest(func(r *http.Request) error {
			if writesThingsCRD(s, r) && !created.Swap(true) {
				s.Kube.Apply(s.Thing("late", "size: 1"))
			}
			return nil
		})
		s.Apply(s.Settings("settings", "1")).Finds(plan.Warning, code.CRDKept, "/late")
		s.Exists(s.Thing("late", ""))
		wantNoFence(s)
	})
	t.Run("a finalizer clears", func(t *testing.T) {
		s := e2e.NewScene(t)
		s.Apply(s.Things(e2e.Sized), s.Settings("settings", "1"))
		going := e2e.With(s.Thing("going", "size: 1"), "metadata/finalizers", []string{"example.com/hold"})
		var created atomic.Bool
		cleared := errors.New("the CRD was never deleted")
		s.Options.OnEvent = func(e plan.Event) {
			if e.Type == plan.EventWalking && !created.Swap(true) {
				s.Kube.Apply(going)
				things := schema.GroupVersionResource{Group: s.Group, Version: "v1", Resource: "things"}
				s.Check(dynamic.NewForConfigOrDie(s.Config).Resource(things).Namespace(s.Namespace).Delete(t.Context(), "going", metav1.DeleteOptions{}))
			}
		}
		s.OnRequest(func(r *http.Request) error {
			if r.Method == http.MethodDelete && writesThingsCRD(s, r) {
				cleared = s.Kube.TryApply(s.Thing("going", "size: 1"))
				if s.Kube.TryApply(s.Thing("late", "size: 1")) == nil {
					t.Error("a create passed the fence")
				}
			}
			return nil
		})
		s.Apply(s.Settings("settings", "1"))
		s.Check(cleared)
	})
}

func TestTheFenceOfAStoppedRunIsGoneAfterTheNext(t *testing.T) {
	narrow := func(s *e2e.Scene) e2e.Ending { return s.Try(s.Things(e2e.Sized)) }
	remove := func(s *e2e.Scene) e2e.Ending { return s.Delete(true) }
	back := func(s *e2e.Scene) e2e.Ending { return s.Try(s.Things(e2e.Coloured)) }
	for name, runs := range map[string][2]func(*e2e.Scene) e2e.Ending{
		"narrow, then again":     {narrow, narrow},
		"narrow, then back":      {narrow, back},
		"narrow, then uninstall": {narrow, func(s *e2e.Scene) e2e.Ending { return s.Delete(false) }},
		"delete, then forget": {remove, func(s *e2e.Scene) e2e.Ending {
			return s.Do(func(ctx context.Context) (*plan.Result, error) {
				return s.Client.Forget(ctx, s.Release, dunnage.ForgetOptions{Options: s.Options})
			})
		}},
		"delete, then back":       {remove, back},
		"delete, then share":      {remove, func(s *e2e.Scene) e2e.Ending { return back(s.Sibling("other")) }},
		"delete, then keep a CRD": {remove, func(s *e2e.Scene) e2e.Ending { return s.Delete(false) }},
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(s.Things(e2e.Coloured))
			// The run is cut off from the CRD once the fence stands, and so cannot lift it.
			s.OnRequest(func(r *http.Request) error {
				lockOnly := r.URL.Query().Get("fieldManager") == "dunnage-claim"
				if writesThingsCRD(s, r) && !lockOnly && isFenced(s) {
					s.Interrupt()
					return errors.New("cut off")
				}
				return nil
			})
			runs[0](s).Is(plan.Stopped).Finds(plan.Warning, code.FenceStays)
			s.OnRequest(nil)
			fenceRefuses(s, s.Thing("new", "colour: teal"), "the release "+s.Release.String())
			e := runs[1](s).Is(plan.Done)
			wantNoFence(s)
			if steps := fmt.Sprintf("%+v", e.Plan.Steps); strings.Contains(steps, "allOf") || strings.Contains(steps, "printer columns") {
				t.Errorf("the plan shows the fence as a change: %s", steps)
			}
		})
	}
}

func TestTheLastScanWaitsForAWriteThatAWebhookMayBeHoldingUp(t *testing.T) {
	s := e2e.NewScene(t)
	s.Kube.Apply(s.Things(e2e.Coloured), s.One(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: $GROUP}, webhooks: [{name: slow.$GROUP, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore,
    timeoutSeconds: 3, clientConfig: {service: {namespace: $NS, name: absent}},
    rules: [{operations: [UPDATE], apiGroups: [$GROUP], apiVersions: [v1], resources: [things]}]}]}`))
	var confirmed, scanned time.Time
	s.OnRequest(func(r *http.Request) error {
		switch {
		case listsRequests(r):
			return errors.New("the server does not tell which writes are under way")
		case strings.Contains(r.Header.Get("Accept"), "as=Table"):
			confirmed = time.Now()
		case strings.HasSuffix(r.URL.Path, "/v1/things"):
			scanned = time.Now()
		}
		return nil
	})
	s.ApplyCRDs(dunnage.BothPhases, s.Things(e2e.Sized)).Is(plan.Done)
	if confirmed.IsZero() || scanned.Sub(confirmed) < 3*time.Second {
		t.Errorf("the fence was confirmed at %v, and the last scan began at %v", confirmed, scanned)
	}
}

func TestAFieldThatOnlyAnOldDefaultHasSetGoesWithNoFlag(t *testing.T) {
	for _, phase := range []dunnage.Phase{dunnage.Widen, dunnage.BothPhases} {
		t.Run(string(phase), func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Kube.Apply(s.Things(e2e.Sized+", o: {type: object, default: {p: x}, properties: {p: {type: string}}}"), s.Thing("a", "size: 1"))
			s.ApplyCRDs(phase, s.Things(e2e.Sized+", o: {type: object, default: {}}")).Is(plan.Done)
		})
	}
}

func TestAFirstPhaseThatFailsLeavesNoFence(t *testing.T) {
	s := e2e.NewScene(t)
	parts := e2e.With(e2e.With(s.Things(e2e.Sized), "metadata/name", "parts."+s.Group), "spec/names", map[string]any{"kind": "Part", "plural": "parts"})
	s.Kube.Apply(s.Things(e2e.Coloured))
	fenced := make(chan struct{})
	finished := sync.OnceFunc(func() { close(fenced) })
	s.Options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventFinished && e.Ref.Name == "things."+s.Group && isFenced(s) {
			finished()
		}
	}
	s.FailWith(apierrors.NewBadRequest("not today"), func(r *http.Request) bool {
		if !e2e.IsWrite(r) || !strings.HasSuffix(r.URL.Path, parts.GetName()) {
			return false
		}
		select {
		case <-fenced:
		case <-time.After(time.Minute):
			t.Error("the other CRD was never fenced")
		}
		return true
	})
	s.ApplyCRDs(dunnage.Widen, s.Things(e2e.Sized), parts).Is(plan.Stopped)
	wantNoFence(s)
}
