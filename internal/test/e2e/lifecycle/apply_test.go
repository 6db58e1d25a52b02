package lifecycle_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestEditsAreTakenBackAndShown(t *testing.T) {
	s := e2e.NewScene(t)
	secret := s.One(`{apiVersion: v1, kind: Secret, metadata: {name: secret, namespace: $NS}, stringData: {key: value}}`)
	all := e2e.Objects{s.Things(e2e.Sized), s.Thing("a", "size: 1"), s.Settings("a", "1"), s.Settings("b", "1"), secret}
	s.Apply(all)
	s.Kube.Apply(s.Things(e2e.Coloured), s.Thing("a", "size: 2"), s.Settings("a", "changed"), e2e.With(e2e.With(secret, "stringData", nil), "data/key", "ZWRpdGVk"))
	s.Kube.Delete(s.Settings("b", ""))

	status, err := s.Client.Status(t.Context(), s.Release)
	s.Check(err)
	if edited := slices.DeleteFunc(status.Objects, func(o plan.ObjectStatus) bool { return !o.Edited }); status.Health != plan.Missing || len(edited) != 4 {
		t.Errorf("health %s, edited %v", status.Health, edited)
	}
	if changes := s.Apply(all).Step(plan.Update, "ConfigMap").Changes; !slices.Equal(changes, []plan.Change{{Field: "data.key", Before: "changed", After: "1"}}) {
		t.Errorf("changes: %v", changes)
	}
	s.Has(secret, "{.data.key}", "dmFsdWU=")
	s.Has(s.Thing("a", ""), "{.spec.size}", "1")
	s.Has(s.Things(""), e2e.SpecProperties, `{"size":{"type":"integer"}}`)
	s.Steady(all)
}

func TestAnIgnoredFieldStaysAnothers(t *testing.T) {
	s := e2e.NewScene(t)
	app := e2e.Annotated(s.Deployment("app", e2e.AnyImage), "dunnage.dev/ignore-fields", "spec.template.spec.containers[main].image")
	s.Apply(app)
	s.Kube.Apply(s.One(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app, namespace: $NS}, spec: {template: {spec: {containers: [{name: main, image: "example.com/app:9"}]}}}}`))
	s.Steady(app)
	s.Apply(e2e.With(app, "spec/replicas", 2))
	s.Has(app, e2e.Image, "example.com/app:9")
}

func TestTheNumberOfRequestsDoesNotGrowWithUnchangedObjects(t *testing.T) {
	s := e2e.NewScene(t)
	all := func(n int, value string) e2e.Objects {
		list := e2e.Objects{s.Things(e2e.Sized), s.Settings("changing", value)}
		for i := range n {
			list = append(list, s.Settings(fmt.Sprint("c", i), "1"), s.Thing(fmt.Sprint("t", i), "size: 1"))
		}
		return list
	}
	requests := func(n int, value string) int {
		b := s.Load(all(n, value))
		s.Drain()
		_, err := s.Client.Apply(t.Context(), s.Release, b, s.Options)
		s.Check(err)
		return len(slices.DeleteFunc(s.Drain(), func(line string) bool { return strings.Contains(line, "/leases") }))
	}
	requests(5, "1")
	noOp, change := requests(5, "1"), requests(5, "2")
	requests(60, "1")
	if a, b := requests(60, "1"), requests(60, "2"); a != noOp || b != change {
		t.Fatalf("a no-op and a change took %d and %d requests with 5 objects of each kind, and %d and %d with 60", noOp, change, a, b)
	}
}

func TestAnEmptyBundleNeverPrunes(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Settings("a", "1"))
	for _, b := range []*bundle.Bundle{nil, {}} {
		s.Do(func(ctx context.Context) (*plan.Result, error) { return s.Client.Apply(ctx, s.Release, b, s.Options) }).Is(plan.Refused).Finds(plan.Error, code.EmptySource)
	}
}

func TestAdoptedObjectsReturnToWhatTheyWere(t *testing.T) {
	s := e2e.NewScene(t)
	theirs := e2e.Objects{s.Things(e2e.Sized), e2e.With(s.Settings("a", "theirs"), "data/other", "x"), s.Thing("a", "size: 1")}
	s.Kube.Apply(theirs...)
	s.Kube.Await(theirs[0], "{.status.acceptedNames.kind}", "Thing")
	snapshot := func() (all []any) {
		for _, o := range theirs {
			live := s.Live(o)
			var owners []string
			for _, e := range live.GetManagedFields() {
				if e.Subresource == "" {
					owners = append(owners, e.Manager+string(e.FieldsV1.GetRawBytes()))
				}
			}
			all = append(all, live.GetUID(), live.GetLabels(), live.GetAnnotations(), live.Object["spec"], live.Object["data"], owners)
		}
		return all
	}
	before := snapshot()
	unchanged := func() {
		t.Helper()
		if after := snapshot(); !reflect.DeepEqual(after, before) {
			t.Fatalf("got  %v\nwant %v", after, before)
		}
	}
	ours := e2e.Objects{s.Things(e2e.Coloured), s.Settings("a", "ours"), s.Thing("a", "size: 2, colour: red")}
	s.Options.Adopt = true
	s.Try(ours, s.Deployment("app", e2e.Crashes)).Is(plan.WentBack)
	unchanged()

	s.Apply(s.Settings("first", "1"))
	s.Apply(s.Settings("first", "1"), ours).Step(plan.Adopt, "ConfigMap")
	s.Has(ours[1], "{.data.key}", "ours")
	s.Rollback(0).Is(plan.Done)
	unchanged()
	s.Steady(s.Settings("first", "1"))
}

func TestAnAdoptedObjectThatWasRecreatedReturnsToo(t *testing.T) {
	s := e2e.NewScene(t)
	frozen := e2e.With(s.Settings("a", "theirs"), "immutable", true)
	s.Kube.Apply(frozen)
	s.Options.Adopt = true
	s.Allow(code.ImmutableField, "a")
	s.Try(e2e.With(frozen, "data/key", "ours"), s.Deployment("app", e2e.Crashes)).Is(plan.WentBack)
	s.Has(frozen, "{.data.key}{.metadata.labels}", "theirs")
}

func TestEveryCharacterIsStoredAsItIs(t *testing.T) {
	s := e2e.NewScene(t)
	const text = "a\u0085b\u007f\u009b\ufeff\uffff\u2028 \U0001f600\t<&>"
	b := &bundle.Bundle{Objects: []bundle.Object{{Unstructured: e2e.With(s.Settings("a", ""), "data/key", text)}}}
	_, err := s.Client.Apply(t.Context(), s.Release, b, s.Options)
	s.Check(err)
	s.Has(s.Settings("a", ""), "{.data.key}", text)
}

func TestAnObjectThatAppearsAfterThePlanIsNotOverwritten(t *testing.T) {
	s := e2e.NewScene(t)
	s.During(plan.Create, func() { s.Kube.Apply(s.Settings("a", "theirs")) })
	s.Try(s.Settings("a", "ours")).Is(plan.Refused).Finds(plan.Error, code.NotOurs, "while this run")
	s.Has(s.Settings("a", ""), "{.data.key}", "theirs")
	if _, err := s.Client.History(t.Context(), s.Release); !errors.Is(err, dunnage.ErrNotFound) {
		t.Fatalf("a run that changed nothing left a record: %v", err)
	}
}

func TestAPlanThatGoesStaleAtThePromptIsShownAgain(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Settings("a", "1"))
	var asked []int
	declined := errors.New("declined")
	s.Options.Confirm = func(_ context.Context, p *plan.Plan) error {
		if asked = append(asked, p.From); len(asked) > 1 {
			return declined
		}
		other := s.Sibling("app")
		other.Apply(s.Settings("a", "1"), s.Settings("b", "1"))
		return nil
	}
	if e := s.Try(s.Settings("a", "2")).Is(plan.Refused); !errors.Is(e.Err, declined) || !slices.Equal(asked, []int{1, 2}) {
		t.Fatalf("asked about revisions %v; %s", asked, e)
	}
	s.Exists(s.Settings("b", ""))
}

func TestTwoRunsOnOneReleaseNeverInterleave(t *testing.T) {
	s := e2e.NewScene(t)
	var mu sync.Mutex
	var order []int
	var group sync.WaitGroup
	for i := range 3 {
		other := s.Sibling("app")
		other.Options.OnEvent = func(e plan.Event) {
			if mu.Lock(); e.Step != "" {
				order = append(order, i)
			}
			mu.Unlock()
		}
		b := s.Load(s.Settings(fmt.Sprint("only-", i), "1"), s.Deployment("app", fmt.Sprint("example.com/app:", i)))
		group.Go(func() {
			if _, err := other.Client.Apply(t.Context(), s.Release, b, other.Options); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if order = slices.Compact(order); len(order) != 3 {
		t.Fatalf("the runs took turns: %v", order)
	}
	s.WantStates(plan.Succeeded, plan.Succeeded, plan.Succeeded)
	s.Gone(s.Settings(fmt.Sprint("only-", order[0]), ""), s.Settings(fmt.Sprint("only-", order[1]), ""))
}

func TestTwoReleasesNeverChangeOneCRDAtOnce(t *testing.T) {
	a := e2e.NewScene(t)
	a.Apply(a.Things(e2e.Coloured))
	b := a.Sibling("b")
	waits, done := make(chan struct{}), make(chan e2e.Ending)
	b.Options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventWaiting && e.Step == "" {
			close(waits)
		}
	}
	a.During(plan.Narrow, func() {
		go func() { done <- b.Try(a.Things(e2e.Coloured), a.Thing("b", "colour: red")) }()
		<-waits
	})
	a.Apply(a.Things(e2e.Sized))
	(<-done).Is(plan.Done).Step(plan.Update, e2e.CRDKind)
	a.Has(a.Thing("b", ""), "{.spec.colour}", "red")
}

func TestAKilledRunsLockIsTakenOverAndItsObjectsArePruned(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Settings("a", "1"))
	if !kill(s, 4, func() e2e.Ending { return s.Try(s.Settings("a", "1"), s.Settings("half", "1")) }) {
		t.Fatal("the run was not killed")
	}
	s.Exists(s.Settings("half", ""))
	s.WantStates(plan.Succeeded, plan.Pending)
	s.Rollback(0).Is(plan.Done)
	s.Gone(s.Settings("half", ""))
	s.WantStates(plan.Succeeded, plan.Interrupted, plan.Succeeded)
}

func TestAnInterruptStopsCleanly(t *testing.T) {
	s := e2e.NewScene(t)
	s.During(plan.Wait, func() { s.Interrupt() })
	s.Try(s.Deployment("app", e2e.NeverStart)).Is(plan.Stopped)
	s.Exists(s.Deployment("app", ""))
	s.WantStates(plan.Interrupted)
	leases, err := s.Kube.Core.CoordinationV1().Leases(s.Namespace).List(t.Context(), metav1.ListOptions{})
	if s.Check(err); len(leases.Items) > 0 {
		t.Fatal("it left its lock")
	}
	s.Apply(s.Deployment("app", e2e.AnyImage))
}

func TestWaitingAndNotWaiting(t *testing.T) {
	s := e2e.NewScene(t)
	stuck := s.Deployment("app", e2e.NeverStart)
	s.Options.NoWait = true
	s.Apply(stuck, s.Things(e2e.Sized), s.Thing("a", "size: 1"))

	s.Options.NoWait, s.Options.Timeout = false, 4*time.Second
	if e := s.Try(stuck, s.Things(e2e.Sized), s.Thing("a", "size: 1")).Is(plan.Refused).Finds(plan.Error, code.NotReady, "ContainerCreating", "never starts"); len(e.Writes) > 0 {
		t.Fatalf("a wait wrote %v", e.Writes)
	}
	s.Options.Timeout, s.Options.NoRollback = time.Minute, true
	s.Allow(code.SuspiciousPrune, s.Release.Name)
	s.Try(s.Job("job", e2e.Crashes)).Is(plan.Stopped).Finds(plan.Error, code.NotReady, "it has failed")
	s.Exists(s.Job("job", ""), stuck)
}

func TestHintsOrderTheWalk(t *testing.T) {
	s := e2e.NewScene(t)
	wave := func(o e2e.Object, n string) e2e.Object { return e2e.Annotated(o, "argocd.argoproj.io/sync-wave", n) }
	after := func(o e2e.Object, name string) e2e.Object {
		return e2e.Annotated(o, "config.kubernetes.io/depends-on", "/namespaces/"+s.Namespace+"/ConfigMap/"+name)
	}
	s.Apply(wave(s.Settings("a", "1"), "5"), wave(s.Settings("b", "1"), "-1"), after(s.Settings("c", "1"), "d"), s.Settings("d", "1")).
		InOrder("PATCH /configmaps/b", "PATCH /configmaps/d", "PATCH /configmaps/c", "PATCH /configmaps/a")
	s.Try(after(s.Settings("c", "2"), "d"), after(s.Settings("d", "2"), "c")).Is(plan.Refused).Finds(plan.Error, code.Cycle, "/c", "/d", "stdin:")
}

func TestALenientWebhookIsNotSkipped(t *testing.T) {
	s := e2e.NewScene(t)
	operator := s.Operator(fixture.Options{Webhooks: true})
	for _, o := range operator {
		if webhooks, ok := o.Object["webhooks"].([]any); ok {
			webhooks[0].(map[string]any)["failurePolicy"] = "Ignore"
		}
	}
	widget := s.Widget("a", fixture.V1alpha1, 1)
	if s.Apply(operator, widget); s.Live(widget).GetAnnotations()[s.Mark()] != "true" {
		t.Fatal("the instance slipped past its webhook")
	}

	// The webhook is another release's now, and it is down.
	s.Scale(fixture.Name, 0)
	s.Kube.Await(s.Controller(), "{.status.replicas}", "")
	other := s.Sibling("other")
	other.Options.Timeout, other.Options.NoWait = 8*time.Second, true
	other.Apply(s.Widget("b", fixture.V1alpha1, 1)).Finds(plan.Warning, code.WebhookSkipped)
}

func TestASecretsValuesAppearNowhere(t *testing.T) {
	s := e2e.NewScene(t)
	secret := func(value string) e2e.Object {
		return s.One(`{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, stringData: {key: %s}}`, value)
	}
	var shown []any
	s.Options.OnEvent = func(e plan.Event) { shown = append(shown, e) }
	shown = append(shown, s.Apply(secret("hunter-one")).Result, s.Apply(secret("hunter-two")).Result,
		s.Try(secret("hunter-two"), secret("hunter-three")).Is(plan.Refused).Result,
		s.Try(e2e.With(secret("x"), "stringData/key", []string{"hunter-four"})).Is(plan.Refused).Result,
		s.Try(e2e.With(secret("hunter-five"), "type", "kubernetes.io/dockerconfigjson")).Is(plan.Refused).Result,
		s.Try(e2e.With(secret("hunter-six"), "immutable", "hunter-six")).Is(plan.Refused).Result)
	text, err := json.Marshal(shown)
	if s.Check(err); strings.Contains(string(text), "hunter") || strings.Contains(string(text), "aHVudGVy") || !strings.Contains(string(text), "data.key") {
		t.Fatal(string(text))
	}
}

func TestRightsInOneNamespaceAreEnoughAndMissingOnesAreFoundFirst(t *testing.T) {
	s := e2e.NewScene(t)
	s.Kube.Apply(s.Things(e2e.Sized))
	grant := func(rules string) {
		s.Kube.Apply(s.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: user, namespace: $NS}, rules: [` + rules + `]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: user, namespace: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: user}, subjects: [{kind: User, name: user-$NS}]}`)...)
	}
	config := rest.CopyConfig(s.Config)
	config.Impersonate.UserName = "user-" + s.Namespace
	s.Connect(config)
	all := e2e.Objects{s.Settings("a", "1"), s.Deployment("app", e2e.AnyImage), s.Thing("a", "size: 1")}
	await := func(lacking bool) {
		sandboxtest.Eventually(t, func() error {
			p, err := s.Client.Plan(t.Context(), s.Release, s.Load(all), s.Options)
			if err == nil && slices.ContainsFunc(p.Findings, func(f plan.Finding) bool { return f.Code == code.Forbidden }) != lacking {
				err = fmt.Errorf("findings: %+v", p.Findings)
			}
			return err
		})
	}
	grant(`{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}, {apiGroups: [""], resources: ["*"], verbs: ["*"]}`)
	await(true)
	s.Try(all).Is(plan.Refused).Finds(plan.Error, code.Forbidden, "create, patch deployments.apps").Finds(plan.Error, code.Forbidden, "leases").
		Finds(plan.Warning, code.Forbidden, "could not roll back")

	// Without the right to watch, it polls.
	grant(`{apiGroups: ["*"], resources: ["*"], verbs: [get, list, create, update, patch, delete]}`)
	await(false)
	s.Apply(all)
	s.Steady(all)
	s.Delete(false).Is(plan.Done)
	s.Gone(all...)
}

func TestTheHistoryIsBoundedAndSoIsTheStore(t *testing.T) {
	s := e2e.NewScene(t)
	secrets := func() int {
		list, err := s.Kube.Core.CoreV1().Secrets(s.Namespace).List(t.Context(), metav1.ListOptions{})
		s.Check(err)
		return len(list.Items)
	}
	for i := range record.MaxRevisions {
		s.Apply(s.Settings("a", fmt.Sprint(i)))
	}
	full := secrets()
	for i := range 3 {
		s.Apply(s.Settings("a", fmt.Sprint("later ", i)))
	}
	if n := len(s.States()); n != record.MaxRevisions || secrets() != full {
		t.Fatalf("%d revisions in %d Secrets, want %d in %d", n, secrets(), record.MaxRevisions, full)
	}
	if e := s.Rollback(1).Is(plan.Refused); !strings.Contains(e.Err.Error(), "no revision 1") {
		t.Fatal(e)
	}
	s.Rollback(4).Is(plan.Done)
	s.Has(s.Settings("a", ""), "{.data.key}", "3")
}

func TestObjectsAsChartsWriteThemConverge(t *testing.T) {
	s := e2e.NewScene(t)
	daemons := func(image string) e2e.Object {
		return e2e.With(e2e.With(e2e.With(s.Deployment("daemons", image), "kind", "DaemonSet"), "spec/replicas", nil), "spec/updateStrategy/type", "OnDelete")
	}
	bare := s.Deployment("bare", e2e.AnyImage)
	bare.Object["metadata"].(map[string]any)["annotations"] = nil
	empty := e2e.With(s.Deployment("empty", e2e.AnyImage), "metadata/annotations", map[string]any{})
	s.Apply(bare, empty, daemons(e2e.AnyImage))
	s.Steady(bare, empty, daemons(e2e.AnyImage))
	s.Apply(bare, empty, daemons("example.com/app:2"))
}

func TestAStatusWithNoSubresourceIsAFieldLikeAnyOther(t *testing.T) {
	s := e2e.NewScene(t)
	crd := s.One(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$GROUP}, spec: {group: $GROUP, scope: Namespaced,
  names: {kind: Thing, plural: things}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {status: {type: string}}}}}]}}`)
	for _, status := range []string{"enabled", "disabled"} {
		thing := e2e.With(e2e.With(s.Thing("a", ""), "spec", nil), "status", status)
		s.Apply(crd, thing)
		s.Has(thing, "{.status}", status)
	}
}
