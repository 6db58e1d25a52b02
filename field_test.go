package dunnage_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

// These are failures that users of other installers report. TestNamespaces has two more.

// refusing answers an object's first writes as a server does whose webhook refuses the connection.
type refusing struct {
	next  http.RoundTripper
	path  string
	times *int
}

func (t refusing) RoundTrip(r *http.Request) (*http.Response, error) {
	if !isWrite(r) || !strings.HasSuffix(r.URL.Path, t.path) || *t.times == 0 {
		return t.next.RoundTrip(r)
	}
	*t.times--
	const status = `{"apiVersion":"v1","kind":"Status","status":"Failure","code":500,"reason":"InternalError",
		"message":"Internal error occurred: failed calling webhook \"w\": connect: connection refused"}`
	return &http.Response{StatusCode: http.StatusInternalServerError, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(status))}, nil
}

func TestAFailedWebhookCallIsRetriedAndADenialIsFinal(t *testing.T) {
	s := newScene(t)
	times, config := 3, rest.CopyConfig(s.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return refusing{next, "/widgets/a", &times} })
	s.connect(config)
	operator := s.Operator(fixture.Options{Webhooks: true})
	if s.apply(operator, s.Widget("a", fixture.V1alpha1, 1)); times != 0 {
		t.Fatalf("%d refusals are left", times)
	}
	s.try(operator, s.Widget("a", fixture.V1alpha1, -1)).is(plan.Refused).finds(plan.Error, code.Denied, "denied the request")

	// With the webhook's backend changing, only the write can tell.
	e := s.try(s.Operator(fixture.Options{Version: 2, Webhooks: true}), s.Widget("a", fixture.V1alpha1, 1), s.Widget("b", fixture.V1alpha1, -1)).
		is(plan.WentBack).finds(plan.Error, code.StepFailed, "denied the request")
	if n := len(slices.DeleteFunc(e.writes, func(w string) bool { return !strings.HasSuffix(w, "/widgets/b") })); n == 0 {
		t.Fatal("the denied object was never sent")
	}
}

func TestAnInstanceMakesAControllerRegisterAKind(t *testing.T) {
	s := newScene(t)
	operator := s.Operator(fixture.Options{Gizmos: true})
	s.options.Timeout = 8 * time.Second
	s.options.NoRollback = true
	s.try(operator, s.Gizmo("b")).is(plan.Stopped).finds(plan.Error, code.UnknownKind, "Gizmo")
	s.options.Timeout = time.Minute
	e := s.apply(operator, s.Gizmo("b"), s.Widget("a", fixture.V1alpha1, 1)).inOrder("PATCH /widgets/a", "PATCH /gizmos/b")
	if slices.ContainsFunc(e.writes, func(w string) bool { return strings.Contains(w, "/gizmos.") }) {
		t.Fatal("it wrote the controller's CRD")
	}
	s.has(s.Gizmo("b"), "{.status.conditions[0].status}", "True")
}

func TestAKindThatOnlyAWorkloadWithNoReplicasCouldRegisterIsRefused(t *testing.T) {
	s := newScene(t)
	s.try(s.Operator(fixture.Options{Gadgets: true, ScaledToZero: true}), s.Gadget("a")).is(plan.Refused).finds(plan.Error, code.UnknownKind, "no replicas", "capture")
	s.try(s.things(sized), with(s.thing("a", ""), "kind", "Thng")).is(plan.Refused).finds(plan.Error, code.UnknownKind, "nearest known kind is Thing")
	// Nor is a condition awaited that no controller will set.
	s.apply(s.Operator(fixture.Options{ScaledToZero: true}), s.Widget("a", fixture.V1alpha1, 1))
}

func TestAnInstanceYieldsTheSecretThatAWorkloadMounts(t *testing.T) {
	s := newScene(t)
	operator := s.Operator(fixture.Options{Webhooks: true})
	// A second operator's Pod is a real program, and so waits for its Secret, as on a node.
	var needer object
	for _, o := range s.Operator(fixture.Options{}) {
		if o.GetKind() == "Deployment" {
			needer = with(with(with(o, "metadata/name", "needer"), "spec/selector/matchLabels", map[string]string{"app": "needer"}), "spec/template/metadata/labels", map[string]string{"app": "needer"})
		}
	}
	containers := needer.Object["spec"].(map[string]any)["template"].(map[string]any)["spec"].(map[string]any)["containers"].([]any)
	containers[0].(map[string]any)["envFrom"] = []any{map[string]any{"secretRef": map[string]any{"name": "cert"}}}
	s.options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventFinished && e.Action == plan.Create && e.Ref.Kind == "Widget" {
			s.kube.Apply(s.one(`{apiVersion: v1, kind: Secret, metadata: {name: cert, namespace: $NS}, stringData: {KEY: value}}`))
		}
	}
	s.apply(operator, needer, s.Widget("cert", fixture.V1alpha1, 1))
	s.has(needer, "{.status.readyReplicas}", "1")
}

func TestAWebhookThatAControllerRegisteredDoesNotOutliveIt(t *testing.T) {
	s := newScene(t)
	s.apply(s.Operator(fixture.Options{OwnWebhook: true}))
	webhook := sandboxtest.Ref("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", s.OwnWebhookName())
	s.kube.Await(webhook, "{.webhooks[0].failurePolicy}", "Fail")
	s.delete(true).is(plan.Done).finds(plan.Warning, code.StrayWebhook, s.OwnWebhookName())
	s.gone(webhook)
	s.kube.Apply(s.settings("after", "1"))
}

func TestAKeptCRDStaysReadableWithItsConverterGone(t *testing.T) {
	s := newScene(t)
	s.apply(s.Operator(fixture.Options{}))
	s.theirs("old", fixture.V1alpha1, 3)
	s.apply(s.Operator(fixture.Options{Version: 2, InjectCA: true}))
	s.theirs("new", fixture.V1alpha1, 4)
	s.delete(false).is(plan.Refused).finds(plan.Error, code.ForeignInstances, "unreadable", "--instances keep")

	s.options.Instances = dunnage.KeepInstances
	s.delete(true).is(plan.Done).finds(plan.Warning, code.CRDKept)
	s.gone(s.controller())
	s.has(s.widgetCRD(), storedVersions+"{.spec.conversion}{.spec.versions[*].served}", `["v1"]{"strategy":"None"}false true`)
	s.has(s.Widget("old", fixture.V1, 0), "{.spec}", `{"color":"blue","dimensions":{"size":3}}`)
	s.kube.Apply(s.Widget("new", fixture.V1, 5))

	s.apply(s.Operator(fixture.Options{Version: 2}))
	s.kube.Await(s.Widget("new", fixture.V1alpha1, 0), "{.spec.size}", "5")
}

func TestAnInjectedCAStays(t *testing.T) {
	s := newScene(t)
	operator := s.Operator(fixture.Options{Version: 2, Webhooks: true, InjectCA: true})
	s.apply(operator, s.Widget("a", fixture.V1alpha1, 1))
	s.steady(operator, s.Widget("a", fixture.V1alpha1, 1))
	for i, o := range operator {
		operator[i] = annotated(o, "example.com/changed", "yes")
	}
	s.apply(operator, s.Widget("a", fixture.V1alpha1, 2))
	s.has(s.Widget("a", fixture.V1, 0), "{.spec.dimensions.size}", "2")
	s.steady(operator, s.Widget("a", fixture.V1alpha1, 2))
}

// The server names a writer after its program, and no apply can take what was written through a subresource.
func TestWritesToASubresourceUnderDunnagesNameAreNoChange(t *testing.T) {
	writeStatus := func(s *scene, crd object) {
		s.check(s.kube.Core.Discovery().RESTClient().Patch(types.JSONPatchType).Param("fieldManager", "dunnage").
			AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd.GetName(), "status").
			Body([]byte(`[{"op": "add", "path": "/status/conditions/-", "value": {"type": "Seen", "status": "True"}}]`)).Do(s.Context()).Error())
		s.has(crd, `{.metadata.managedFields[?(@.manager=="dunnage")].subresource}`, "status")
	}
	t.Run("a release's", func(t *testing.T) {
		s := newScene(t)
		// An injected CA makes each plan compare the CRD itself, not only its record.
		operator := s.Operator(fixture.Options{Version: 2, Webhooks: true, InjectCA: true})
		s.apply(operator, s.Widget("a", fixture.V1alpha1, 1))
		writeStatus(s, s.widgetCRD())
		s.steady(operator, s.Widget("a", fixture.V1alpha1, 1))
	})
	t.Run("another installer's", func(t *testing.T) {
		s := newScene(t)
		s.kube.Apply(s.things(sized), s.thing("theirs", "size: 1"))
		writeStatus(s, s.things(sized))
		s.applyCRDs(dunnage.Widen, s.things(sized)).is(plan.Unchanged)
		s.applyCRDs(dunnage.Narrow, s.things(sized)).is(plan.Unchanged)
	})
}

func TestOneCRDOfManyThatCannotChangeStopsThemAll(t *testing.T) {
	s := newScene(t)
	crds := func(properties string, versions ...string) (all objects) {
		for _, name := range []string{"a", "b", "c", "d", "thing"} {
			all = append(all, with(with(s.things(properties, versions...), "metadata/name", name+"s."+s.Group),
				"spec/names", map[string]string{"kind": strings.ToUpper(name[:1]) + name[1:], "plural": name + "s"}))
		}
		return all
	}
	s.apply(crds(coloured, "v1alpha1"))
	s.kube.Apply(s.thingAt("v1alpha1", "theirs", "colour: red"))
	s.try(crds(sized, "v1")).is(plan.Refused).finds(plan.Error, code.FieldInUse, "things.")
	s.apply(crds(coloured, "v1")).step(plan.Migrate, crdKind)
	s.has(s.thing("theirs", ""), "{.spec.colour}", "red")
}

func TestALargeCRDInALargeBundle(t *testing.T) {
	s := newScene(t)
	noise := func(n int) string {
		var text strings.Builder
		for text.Len() < n {
			text.WriteString(rand.Text())
		}
		return text.String()
	}
	version := func() objects {
		return objects{s.things(fmt.Sprintf(`size: {type: integer, description: %q}`, noise(300<<10))),
			s.settings("a", noise(700<<10)), s.settings("b", noise(700<<10)), s.settings("c", noise(700<<10))}
	}
	first := version()
	s.apply(first)
	s.apply(version())
	s.rollback(0).is(plan.Done)
	s.has(first[2], "{.data.key}", first[2].Object["data"].(map[string]any)["key"].(string))
	s.steady(first)
}

func TestListsAreFlattenedAndABareEqualsSignIsText(t *testing.T) {
	s := newScene(t)
	text := strings.NewReplacer("$GROUP", s.Group).Replace(`apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: ConfigMapList
  items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: nested}}
- apiVersion: $GROUP/v1
  kind: Thing
  metadata: {name: a}
  spec:
    match: =
---
`) + strings.Replace(string(fixture.YAML(s.things(`match: {type: string, enum: [EQUALS, "!="]}`))), "EQUALS", "=", 1)
	b, _, err := source.Load(t.Context(), []string{"-"}, source.Options{Stdin: strings.NewReader(text)})
	s.check(err)
	_, err = s.client.Apply(t.Context(), s.release, b, s.options)
	s.check(err)
	s.exists(s.settings("nested", ""))
	s.has(s.thing("a", ""), "{.spec.match}", "=")
}

func TestJobsWithGeneratedNamesAreCreatedOnce(t *testing.T) {
	s := newScene(t)
	job := with(with(s.job("x", anyImage), "metadata/name", nil), "metadata/generateName", "migrate-")
	jobs := func(want int) {
		t.Helper()
		list, err := s.kube.Core.BatchV1().Jobs(s.Namespace).List(t.Context(), metav1.ListOptions{})
		if s.check(err); len(list.Items) != want {
			t.Fatalf("%d Jobs, want %d", len(list.Items), want)
		}
	}
	s.apply(job, job)
	jobs(2)
	s.steady(job, job)
	s.apply(job, job, s.settings("a", "1"))
	jobs(2)
	s.delete(false).is(plan.Done)
	jobs(0)
}

func TestAnImmutableFieldIsNamedAndRecreatedOnlyOnRequest(t *testing.T) {
	s := newScene(t)
	app, frozen := s.deployment("app", anyImage), with(s.settings("frozen", "1"), "immutable", true)
	rule := `size: {type: integer, x-kubernetes-validations: [{rule: "self == oldSelf"}]}`
	s.apply(app, frozen, s.things(rule), s.thing("a", "size: 1"))
	uid := s.uid(app)
	next := []any{with(s.deployment("other", anyImage), "metadata/name", "app"), with(frozen, "data/key", "2"), s.things(rule + `, colour: {type: string}`), s.thing("a", "size: 2")}
	s.try(next...).is(plan.Refused).
		finds(plan.Error, code.ImmutableField, "spec.selector", "--allow immutable-field=Deployment/"+s.Namespace+"/app").
		finds(plan.Error, code.ImmutableField, "/frozen").
		finds(plan.Error, code.ImmutableField, "Thing", "spec.size")
	for _, name := range []string{"app", "frozen", "a"} {
		s.allow(code.ImmutableField, name)
	}
	if e := s.apply(next...); s.uid(app) == uid || len(e.Backups) != 1 {
		t.Fatalf("it was not recreated after a backup: %v", e.Backups)
	}
	s.has(s.thing("a", ""), "{.spec.size}", "2")
	s.steady(next...)
}

func TestAUnionIsSwitchedInPlace(t *testing.T) {
	s := newScene(t)
	set := with(with(s.deployment("set", anyImage), "kind", "StatefulSet"), "spec/serviceName", "set")
	service := s.one(`{apiVersion: v1, kind: Service, metadata: {name: app, namespace: $NS}, spec: {type: NodePort, ports: [{port: 80}]}}`)
	app := s.deployment("app", anyImage)
	s.apply(app, set, service)
	uids := string(s.uid(app) + s.uid(set) + s.uid(service))
	next := objects{with(app, "spec/strategy/type", "Recreate"), with(set, "spec/updateStrategy/type", "OnDelete"), with(service, "spec/type", "ClusterIP")}
	s.apply(next)
	s.has(app, "{.spec.strategy}", `{"type":"Recreate"}`)
	s.has(set, "{.spec.updateStrategy}", `{"type":"OnDelete"}`)
	s.steady(next)
	s.rollback(0).is(plan.Done)
	if s.has(app, "{.spec.strategy.type}", "RollingUpdate"); string(s.uid(app)+s.uid(set)+s.uid(service)) != uids {
		t.Fatal("an object was replaced")
	}
}

func TestAnObjectThatMovesToAnotherVersionOrGroupIsNotPruned(t *testing.T) {
	s := newScene(t)
	crd := s.things(sized, "v1alpha1", "v1")
	// The same Event is served by two groups.
	common := `metadata: {name: e, namespace: $NS}, eventTime: "2026-01-01T00:00:00.000000Z", action: a, reason: r, type: Normal, reportingInstance: i`
	core := s.one(`{apiVersion: v1, kind: Event, %s, reportingComponent: example.com/c, involvedObject: {namespace: $NS}}`, common)
	moved := s.one(`{apiVersion: events.k8s.io/v1, kind: Event, %s, reportingController: example.com/c, regarding: {namespace: $NS}}`, common)
	s.apply(crd, s.thingAt("v1alpha1", "a", "size: 1"), core)
	thing, event := s.uid(s.thing("a", "")), s.uid(core)
	s.apply(crd, s.thing("a", "size: 1"), moved)
	s.has(s.thing("a", ""), "{.metadata.uid}", string(thing))
	s.has(moved, "{.metadata.uid}", string(event))
	s.steady(crd, s.thing("a", "size: 1"), moved)
}

func TestAnAutoscalersCountStaysUntilTheBundleChangesItsOwn(t *testing.T) {
	s := newScene(t)
	app := s.deployment("app", anyImage)
	s.apply(app)
	s.scale("app", 3)
	s.steady(app)
	s.apply(s.deployment("app", "example.com/app:2"))
	s.has(app, "{.spec.replicas}", "3")
	s.apply(with(app, "spec/replicas", 2))
	s.has(app, "{.spec.replicas}", "2")
}

func TestARemovedAPIIsRefusedWithItsReplacement(t *testing.T) {
	s := newScene(t)
	e := s.try(with(s.things(sized), "apiVersion", "apiextensions.k8s.io/v1beta1"), s.settings("a", "1"), with(s.deployment("app", anyImage), "apiVersion", "extensions/v1beta1")).
		is(plan.Refused).finds(plan.Error, code.RemovedAPI, "Rewrite it for apiextensions.k8s.io/v1").finds(plan.Error, code.RemovedAPI, "apps/v1")
	if !errors.Is(e.err, dunnage.ErrRefused) {
		t.Fatal(e.err)
	}
}
