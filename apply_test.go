package dunnage_test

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
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestEditsAreTakenBackAndShown(t *testing.T) {
	s := newScene(t)
	secret := s.one(`{apiVersion: v1, kind: Secret, metadata: {name: secret, namespace: $NS}, stringData: {key: value}}`)
	all := objects{s.things(sized), s.thing("a", "size: 1"), s.settings("a", "1"), s.settings("b", "1"), secret}
	s.apply(all)
	s.kube.Apply(s.things(coloured), s.thing("a", "size: 2"), s.settings("a", "changed"), with(with(secret, "stringData", nil), "data/key", "ZWRpdGVk"))
	s.kube.Delete(s.settings("b", ""))

	status, err := s.client.Status(t.Context(), s.release)
	s.check(err)
	if edited := slices.DeleteFunc(status.Objects, func(o plan.ObjectStatus) bool { return !o.Edited }); status.Health != plan.Missing || len(edited) != 4 {
		t.Errorf("health %s, edited %v", status.Health, edited)
	}
	if changes := s.apply(all).step(plan.Update, "ConfigMap").Changes; !slices.Equal(changes, []plan.Change{{Field: "data.key", Before: "changed", After: "1"}}) {
		t.Errorf("changes: %v", changes)
	}
	s.has(secret, "{.data.key}", "dmFsdWU=")
	s.has(s.thing("a", ""), "{.spec.size}", "1")
	s.has(s.things(""), specProperties, `{"size":{"type":"integer"}}`)
	s.steady(all)
}

func TestAnIgnoredFieldStaysAnothers(t *testing.T) {
	s := newScene(t)
	app := annotated(s.deployment("app", anyImage), "dunnage.dev/ignore-fields", "spec.template.spec.containers[main].image")
	s.apply(app)
	s.kube.Apply(s.one(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app, namespace: $NS}, spec: {template: {spec: {containers: [{name: main, image: "example.com/app:9"}]}}}}`))
	s.steady(app)
	s.apply(with(app, "spec/replicas", 2))
	s.has(app, image, "example.com/app:9")
}

func TestTheNumberOfRequestsDoesNotGrowWithUnchangedObjects(t *testing.T) {
	s := newScene(t)
	all := func(n int, value string) objects {
		list := objects{s.things(sized), s.settings("changing", value)}
		for i := range n {
			list = append(list, s.settings(fmt.Sprint("c", i), "1"), s.thing(fmt.Sprint("t", i), "size: 1"))
		}
		return list
	}
	requests := func(n int, value string) int {
		b := s.load(all(n, value))
		s.drain()
		_, err := s.client.Apply(t.Context(), s.release, b, s.options)
		s.check(err)
		return len(slices.DeleteFunc(s.drain(), func(line string) bool { return strings.Contains(line, "/leases") }))
	}
	requests(5, "1")
	noOp, change := requests(5, "1"), requests(5, "2")
	requests(60, "1")
	if a, b := requests(60, "1"), requests(60, "2"); a != noOp || b != change {
		t.Fatalf("a no-op and a change took %d and %d requests with 5 objects of each kind, and %d and %d with 60", noOp, change, a, b)
	}
}

func TestAnEmptyBundleNeverPrunes(t *testing.T) {
	s := newScene(t)
	s.apply(s.settings("a", "1"))
	for _, b := range []*bundle.Bundle{nil, {}} {
		s.run(func(ctx context.Context) (*plan.Result, error) { return s.client.Apply(ctx, s.release, b, s.options) }).is(plan.Refused).finds(plan.Error, code.EmptySource)
	}
}

func TestAdoptedObjectsReturnToWhatTheyWere(t *testing.T) {
	s := newScene(t)
	theirs := objects{s.things(sized), with(s.settings("a", "theirs"), "data/other", "x"), s.thing("a", "size: 1")}
	s.kube.Apply(theirs...)
	s.kube.Await(theirs[0], "{.status.acceptedNames.kind}", "Thing")
	snapshot := func() (all []any) {
		for _, o := range theirs {
			live := s.live(o)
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
	ours := objects{s.things(coloured), s.settings("a", "ours"), s.thing("a", "size: 2, colour: red")}
	s.options.Adopt = true
	s.try(ours, s.deployment("app", crashes)).is(plan.WentBack)
	unchanged()

	s.apply(s.settings("first", "1"))
	s.apply(s.settings("first", "1"), ours).step(plan.Adopt, "ConfigMap")
	s.has(ours[1], "{.data.key}", "ours")
	s.rollback(0).is(plan.Done)
	unchanged()
	s.steady(s.settings("first", "1"))
}

func TestAnAdoptedObjectThatWasRecreatedReturnsToo(t *testing.T) {
	s := newScene(t)
	frozen := with(s.settings("a", "theirs"), "immutable", true)
	s.kube.Apply(frozen)
	s.options.Adopt = true
	s.allow(code.ImmutableField, "a")
	s.try(with(frozen, "data/key", "ours"), s.deployment("app", crashes)).is(plan.WentBack)
	s.has(frozen, "{.data.key}{.metadata.labels}", "theirs")
}

func TestEveryCharacterIsStoredAsItIs(t *testing.T) {
	s := newScene(t)
	const text = "a\u0085b\u007f\u009b\ufeff\uffff\u2028 \U0001f600\t<&>"
	b := &bundle.Bundle{Objects: []bundle.Object{{Unstructured: with(s.settings("a", ""), "data/key", text)}}}
	_, err := s.client.Apply(t.Context(), s.release, b, s.options)
	s.check(err)
	s.has(s.settings("a", ""), "{.data.key}", text)
}

func TestAnObjectThatAppearsAfterThePlanIsNotOverwritten(t *testing.T) {
	s := newScene(t)
	s.during(plan.Create, func() { s.kube.Apply(s.settings("a", "theirs")) })
	s.try(s.settings("a", "ours")).is(plan.Refused).finds(plan.Error, code.NotOurs, "while this run")
	s.has(s.settings("a", ""), "{.data.key}", "theirs")
	if _, err := s.client.History(t.Context(), s.release); !errors.Is(err, dunnage.ErrNotFound) {
		t.Fatalf("a run that changed nothing left a record: %v", err)
	}
}

func TestAPlanThatGoesStaleAtThePromptIsShownAgain(t *testing.T) {
	s := newScene(t)
	s.apply(s.settings("a", "1"))
	var asked []int
	declined := errors.New("declined")
	s.options.Confirm = func(_ context.Context, p *plan.Plan) error {
		if asked = append(asked, p.From); len(asked) > 1 {
			return declined
		}
		other := s.sibling("app")
		other.apply(s.settings("a", "1"), s.settings("b", "1"))
		return nil
	}
	if e := s.try(s.settings("a", "2")).is(plan.Refused); !errors.Is(e.err, declined) || !slices.Equal(asked, []int{1, 2}) {
		t.Fatalf("asked about revisions %v; %s", asked, e)
	}
	s.exists(s.settings("b", ""))
}

func TestTwoRunsOnOneReleaseNeverInterleave(t *testing.T) {
	s := newScene(t)
	var mu sync.Mutex
	var order []int
	var group sync.WaitGroup
	for i := range 3 {
		other := s.sibling("app")
		other.options.OnEvent = func(e plan.Event) {
			if mu.Lock(); e.Step != "" {
				order = append(order, i)
			}
			mu.Unlock()
		}
		b := s.load(s.settings(fmt.Sprint("only-", i), "1"), s.deployment("app", fmt.Sprint("example.com/app:", i)))
		group.Go(func() {
			if _, err := other.client.Apply(t.Context(), s.release, b, other.options); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if order = slices.Compact(order); len(order) != 3 {
		t.Fatalf("the runs took turns: %v", order)
	}
	s.wantStates(plan.Succeeded, plan.Succeeded, plan.Succeeded)
	s.gone(s.settings(fmt.Sprint("only-", order[0]), ""), s.settings(fmt.Sprint("only-", order[1]), ""))
}

func TestTwoReleasesNeverChangeOneCRDAtOnce(t *testing.T) {
	a := newScene(t)
	a.apply(a.things(coloured))
	b := a.sibling("b")
	waits, done := make(chan struct{}), make(chan ending)
	b.options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventWaiting && e.Step == "" {
			close(waits)
		}
	}
	a.during(plan.Narrow, func() {
		go func() { done <- b.try(a.things(coloured), a.thing("b", "colour: red")) }()
		<-waits
	})
	a.apply(a.things(sized))
	(<-done).is(plan.Done).step(plan.Update, crdKind)
	a.has(a.thing("b", ""), "{.spec.colour}", "red")
}

func TestAKilledRunsLockIsTakenOverAndItsObjectsArePruned(t *testing.T) {
	s := newScene(t)
	s.apply(s.settings("a", "1"))
	if !s.kill(4, func() ending { return s.try(s.settings("a", "1"), s.settings("half", "1")) }) {
		t.Fatal("the run was not killed")
	}
	s.exists(s.settings("half", ""))
	s.wantStates(plan.Succeeded, plan.Pending)
	s.rollback(0).is(plan.Done)
	s.gone(s.settings("half", ""))
	s.wantStates(plan.Succeeded, plan.Interrupted, plan.Succeeded)
}

func TestAnInterruptStopsCleanly(t *testing.T) {
	s := newScene(t)
	s.during(plan.Wait, func() { s.interrupt() })
	s.try(s.deployment("app", neverStart)).is(plan.Stopped)
	s.exists(s.deployment("app", ""))
	s.wantStates(plan.Interrupted)
	leases, err := s.kube.Core.CoordinationV1().Leases(s.Namespace).List(t.Context(), metav1.ListOptions{})
	if s.check(err); len(leases.Items) > 0 {
		t.Fatal("it left its lock")
	}
	s.apply(s.deployment("app", anyImage))
}

func TestWaitingAndNotWaiting(t *testing.T) {
	s := newScene(t)
	stuck := s.deployment("app", neverStart)
	s.options.NoWait = true
	s.apply(stuck, s.things(sized), s.thing("a", "size: 1"))

	s.options.NoWait, s.options.Timeout = false, 4*time.Second
	if e := s.try(stuck, s.things(sized), s.thing("a", "size: 1")).is(plan.Refused).finds(plan.Error, code.NotReady, "ContainerCreating", "never starts"); len(e.writes) > 0 {
		t.Fatalf("a wait wrote %v", e.writes)
	}
	s.options.Timeout, s.options.NoRollback = time.Minute, true
	s.allow(code.SuspiciousPrune, s.release.Name)
	s.try(s.job("job", crashes)).is(plan.Stopped).finds(plan.Error, code.NotReady, "it has failed")
	s.exists(s.job("job", ""), stuck)
}

func TestHintsOrderTheWalk(t *testing.T) {
	s := newScene(t)
	wave := func(o object, n string) object { return annotated(o, "argocd.argoproj.io/sync-wave", n) }
	after := func(o object, name string) object {
		return annotated(o, "config.kubernetes.io/depends-on", "/namespaces/"+s.Namespace+"/ConfigMap/"+name)
	}
	s.apply(wave(s.settings("a", "1"), "5"), wave(s.settings("b", "1"), "-1"), after(s.settings("c", "1"), "d"), s.settings("d", "1")).
		inOrder("PATCH /configmaps/b", "PATCH /configmaps/d", "PATCH /configmaps/c", "PATCH /configmaps/a")
	s.try(after(s.settings("c", "2"), "d"), after(s.settings("d", "2"), "c")).is(plan.Refused).finds(plan.Error, code.Cycle, "/c", "/d", "stdin:")
}

func TestALenientWebhookIsNotSkipped(t *testing.T) {
	s := newScene(t)
	operator := s.Operator(fixture.Options{Webhooks: true})
	for _, o := range operator {
		if webhooks, ok := o.Object["webhooks"].([]any); ok {
			webhooks[0].(map[string]any)["failurePolicy"] = "Ignore"
		}
	}
	widget := s.Widget("a", fixture.V1alpha1, 1)
	if s.apply(operator, widget); s.live(widget).GetAnnotations()[s.Mark()] != "true" {
		t.Fatal("the instance slipped past its webhook")
	}

	// The webhook is another release's now, and it is down.
	s.scale(fixture.Name, 0)
	s.kube.Await(s.controller(), "{.status.replicas}", "")
	other := s.sibling("other")
	other.options.Timeout, other.options.NoWait = 8*time.Second, true
	other.apply(s.Widget("b", fixture.V1alpha1, 1)).finds(plan.Warning, code.WebhookSkipped)
}

func TestASecretsValuesAppearNowhere(t *testing.T) {
	s := newScene(t)
	secret := func(value string) object {
		return s.one(`{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, stringData: {key: %s}}`, value)
	}
	var shown []any
	s.options.OnEvent = func(e plan.Event) { shown = append(shown, e) }
	shown = append(shown, s.apply(secret("hunter-one")).Result, s.apply(secret("hunter-two")).Result,
		s.try(secret("hunter-two"), secret("hunter-three")).is(plan.Refused).Result,
		s.try(with(secret("x"), "stringData/key", []string{"hunter-four"})).is(plan.Refused).Result,
		s.try(with(secret("hunter-five"), "type", "kubernetes.io/dockerconfigjson")).is(plan.Refused).Result,
		s.try(with(secret("hunter-six"), "immutable", "hunter-six")).is(plan.Refused).Result)
	text, err := json.Marshal(shown)
	if s.check(err); strings.Contains(string(text), "hunter") || strings.Contains(string(text), "aHVudGVy") || !strings.Contains(string(text), "data.key") {
		t.Fatal(string(text))
	}
}

func TestRightsInOneNamespaceAreEnoughAndMissingOnesAreFoundFirst(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.things(sized))
	grant := func(rules string) {
		s.kube.Apply(s.yaml(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: user, namespace: $NS}, rules: [` + rules + `]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: user, namespace: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: user}, subjects: [{kind: User, name: user-$NS}]}`)...)
	}
	config := rest.CopyConfig(s.config)
	config.Impersonate.UserName = "user-" + s.Namespace
	s.connect(config)
	all := objects{s.settings("a", "1"), s.deployment("app", anyImage), s.thing("a", "size: 1")}
	await := func(lacking bool) {
		sandboxtest.Eventually(t, func() error {
			p, err := s.client.Plan(t.Context(), s.release, s.load(all), s.options)
			if err == nil && slices.ContainsFunc(p.Findings, func(f plan.Finding) bool { return f.Code == code.Forbidden }) != lacking {
				err = fmt.Errorf("findings: %+v", p.Findings)
			}
			return err
		})
	}
	grant(`{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}, {apiGroups: [""], resources: ["*"], verbs: ["*"]}`)
	await(true)
	s.try(all).is(plan.Refused).finds(plan.Error, code.Forbidden, "create, patch deployments.apps").finds(plan.Error, code.Forbidden, "leases").
		finds(plan.Warning, code.Forbidden, "could not go back")

	// Without the right to watch, it polls.
	grant(`{apiGroups: ["*"], resources: ["*"], verbs: [get, list, create, update, patch, delete]}`)
	await(false)
	s.apply(all)
	s.steady(all)
	s.delete(false).is(plan.Done)
	s.gone(all...)
}

func TestTheHistoryIsBoundedAndSoIsTheStore(t *testing.T) {
	s := newScene(t)
	secrets := func() int {
		list, err := s.kube.Core.CoreV1().Secrets(s.Namespace).List(t.Context(), metav1.ListOptions{})
		s.check(err)
		return len(list.Items)
	}
	for i := range record.MaxRevisions {
		s.apply(s.settings("a", fmt.Sprint(i)))
	}
	full := secrets()
	for i := range 3 {
		s.apply(s.settings("a", fmt.Sprint("later ", i)))
	}
	if n := len(s.states()); n != record.MaxRevisions || secrets() != full {
		t.Fatalf("%d revisions in %d Secrets, want %d in %d", n, secrets(), record.MaxRevisions, full)
	}
	if e := s.rollback(1).is(plan.Refused); !strings.Contains(e.err.Error(), "no revision 1") {
		t.Fatal(e)
	}
	s.rollback(4).is(plan.Done)
	s.has(s.settings("a", ""), "{.data.key}", "3")
}

func TestObjectsAsChartsWriteThemConverge(t *testing.T) {
	s := newScene(t)
	daemons := func(image string) object {
		return with(with(with(s.deployment("daemons", image), "kind", "DaemonSet"), "spec/replicas", nil), "spec/updateStrategy/type", "OnDelete")
	}
	bare := s.deployment("bare", anyImage)
	bare.Object["metadata"].(map[string]any)["annotations"] = nil
	empty := with(s.deployment("empty", anyImage), "metadata/annotations", map[string]any{})
	s.apply(bare, empty, daemons(anyImage))
	s.steady(bare, empty, daemons(anyImage))
	s.apply(bare, empty, daemons("example.com/app:2"))
}

func TestAStatusWithNoSubresourceIsAFieldLikeAnyOther(t *testing.T) {
	s := newScene(t)
	crd := s.one(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$GROUP}, spec: {group: $GROUP, scope: Namespaced,
  names: {kind: Thing, plural: things}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {status: {type: string}}}}}]}}`)
	for _, status := range []string{"enabled", "disabled"} {
		thing := with(with(s.thing("a", ""), "spec", nil), "status", status)
		s.apply(crd, thing)
		s.has(thing, "{.status}", status)
	}
}
