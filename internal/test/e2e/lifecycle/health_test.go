package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// reporting is a scene whose kind Thing has a status and a Ready column. The test plays the controller.
type reporting struct {
	*e2e.Scene
	answers sync.WaitGroup
}

func newReporting(t *testing.T) *reporting {
	s := &reporting{Scene: e2e.NewScene(t)}
	s.Kube.Apply(s.One(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$GROUP},
  spec: {group: $GROUP, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [{name: v1, served: true, storage: true,
    subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}},
    additionalPrinterColumns: [{name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}]}]}}`))
	s.AwaitKind("Thing")
	t.Cleanup(s.answers.Wait)
	return s
}

// report sets the conditions of the Thing a, each given as TYPE=STATUS. They name no generation.
func (s *reporting) report(reason string, conditions ...string) {
	for i, condition := range conditions {
		kind, status, _ := strings.Cut(condition, "=")
		conditions[i] = fmt.Sprintf(`{"type": %q, "status": %q, "reason": %q}`, kind, status, reason)
	}
	patch := `{"status": {"conditions": [` + strings.Join(conditions, ", ") + `]}}`
	things := dynamic.NewForConfigOrDie(s.Config).Resource(schema.GroupVersionResource{Group: s.Group, Version: "v1", Resource: "things"})
	if _, err := things.Namespace(s.Namespace).Patch(s.Context(), "a", types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status"); err != nil {
		s.Error(err)
	}
}

// whenWaiting has the controller answer once to each wait whose message contains a key.
func (s *reporting) whenWaiting(answers map[string]func()) {
	for text, answer := range answers {
		answers[text] = sync.OnceFunc(answer)
	}
	s.Options.OnEvent = func(e plan.Event) {
		for text, answer := range answers {
			if e.Type == plan.EventWaiting && strings.Contains(e.Message, text) {
				s.answers.Go(answer)
			}
		}
	}
}

func (s *reporting) shows(want plan.Health, message string) {
	s.Helper()
	status, err := s.Client.Status(s.Context(), s.Release)
	s.Check(err)
	got := status.Objects[slices.IndexFunc(status.Objects, func(o plan.ObjectStatus) bool { return o.Ref.Kind == "Thing" })]
	if status.Health != want || got.Health != want || !strings.Contains(got.Message, message) {
		s.Fatalf("the release is %s, and the object %+v; want %s with %q", status.Health, got, want, message)
	}
}

const (
	firstWait = "no controller has reported"
	oldReport = "has not reported since the change"
)

func TestAPassingFailureDoesNotEndARun(t *testing.T) {
	s := newReporting(t)
	s.whenWaiting(map[string]func(){
		firstWait:   func() { s.report("DialError", "Ready=False") },
		"DialError": func() { s.report("Done", "Ready=True") },
	})
	s.Apply(s.Thing("a", "size: 1"))
	s.shows(plan.Ready, "")
	s.report("DialError", "Ready=False")
	s.shows(plan.Failing, "Ready is False: DialError")
}

func TestAnOldFailureDoesNotFailItsCure(t *testing.T) {
	s := newReporting(t)
	s.whenWaiting(map[string]func(){firstWait: func() { s.report("Done", "Ready=True") }})
	s.Apply(s.Thing("a", "size: 1"))

	// The cure is in the object's spec, and then in another object.
	for _, setting := range []string{"1", "2"} {
		s.report("TooSmall", "Stalled=True", "Ready=False")
		s.whenWaiting(map[string]func(){oldReport: func() { s.report("Done", "Ready=True") }})
		s.Apply(s.Thing("a", "size: 2"), s.Settings("limits", setting))
		s.shows(plan.Ready, "")
	}

	// A new failure fails the run, and does not fail its rollback.
	s.report("TooSmall", "Stalled=True", "Ready=False")
	s.whenWaiting(map[string]func(){
		"before that, Stalled is True: TooSmall": func() { s.report("TooLarge", "Stalled=True", "Ready=False") },
		"before that, Stalled is True: TooLarge": func() { s.report("Done", "Ready=True") },
	})
	s.Try(s.Thing("a", "size: 9"), s.Settings("limits", "2")).Is(plan.WentBack).Finds(plan.Error, code.NotReady, "TooLarge")
	s.Has(s.Thing("a", ""), "{.spec.size}", "2")
	s.shows(plan.Ready, "")
}

func TestAnObjectThatNeverGetsAStatusInstalls(t *testing.T) {
	s := newReporting(t)
	s.Options.Timeout = 10 * time.Second
	s.Apply(s.Thing("a", "size: 1")).Finds(plan.Warning, code.NotReady, firstWait)
	s.shows(plan.Unknown, firstWait)
}

func TestASuspendedHookIsAwaited(t *testing.T) {
	s := &reporting{Scene: e2e.NewScene(t)}
	defer s.answers.Wait()
	job, settings := e2e.With(s.Job("prepare", "example.com/prepare:1"), "spec/suspend", true), s.Settings("after", "1")
	s.whenWaiting(map[string]func(){"suspended": func() {
		jobs := dynamic.NewForConfigOrDie(s.Config).Resource(schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"})
		resume := []byte(`{"spec": {"suspend": false}}`)
		if _, err := jobs.Namespace(s.Namespace).Patch(s.Context(), "prepare", types.MergePatchType, resume, metav1.PatchOptions{}); err != nil {
			s.Error(err)
		}
	}})
	s.Apply(e2e.Hook(job, "pre-install", "0", ""), settings)
	s.Has(job, "{.status.succeeded}", "1")
}
