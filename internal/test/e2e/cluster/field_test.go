package cluster_test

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
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

// refusing answers an object's first writes as a server does whose webhook refuses the connection.
type refusing struct {
	next  http.RoundTripper
	path  string
	times *int
}

func (t refusing) RoundTrip(r *http.Request) (*http.Response, error) {
	if !e2e.IsWrite(r) || !strings.HasSuffix(r.URL.Path, t.path) || *t.times == 0 {
		return t.next.RoundTrip(r)
	}
	*t.times--
	const status = `{"apiVersion":"v1","kind":"Status","status":"Failure","code":500,"reason":"InternalError",
		"message":"Internal error occurred: failed calling webhook \"w\": connect: connection refused"}`
	return &http.Response{StatusCode: http.StatusInternalServerError, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(status))}, nil
}

func TestAFailedWebhookCallIsRetriedAndADenialIsFinal(t *testing.T) {
	s := e2e.NewScene(t)
	times, config := 3, rest.CopyConfig(s.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return refusing{next, "/widgets/a", &times} })
	s.Connect(config)
	operator := s.Operator(fixture.Options{Webhooks: true})
	if s.Apply(operator, s.Widget("a", fixture.V1alpha1, 1)); times != 0 {
		t.Fatalf("%d refusals are left", times)
	}
	s.Try(operator, s.Widget("a", fixture.V1alpha1, -1)).Is(plan.Refused).Finds(plan.Error, code.Denied, "denied the request")

	// With the webhook's backend changing, only the write can tell.
	e := s.Try(s.Operator(fixture.Options{Version: 2, Webhooks: true}), s.Widget("a", fixture.V1alpha1, 1), s.Widget("b", fixture.V1alpha1, -1)).
		Is(plan.WentBack).Finds(plan.Error, code.StepFailed, "denied the request")
	if n := len(slices.DeleteFunc(e.Writes, func(w string) bool { return !strings.HasSuffix(w, "/widgets/b") })); n == 0 {
		t.Fatal("the denied object was never sent")
	}
}

func TestAnInstanceMakesAControllerRegisterAKind(t *testing.T) {
	s := e2e.NewScene(t)
	operator := s.Operator(fixture.Options{Gizmos: true})
	s.Options.Timeout = 8 * time.Second
	s.Options.NoRollback = true
	s.Try(operator, s.Gizmo("b")).Is(plan.Stopped).Finds(plan.Error, code.UnknownKind, "Gizmo")
	s.Options.Timeout = time.Minute
	e := s.Apply(operator, s.Gizmo("b"), s.Widget("a", fixture.V1alpha1, 1)).InOrder("PATCH /widgets/a", "PATCH /gizmos/b")
	if slices.ContainsFunc(e.Writes, func(w string) bool { return strings.Contains(w, "/gizmos.") }) {
		t.Fatal("it wrote the controller's CRD")
	}
	s.Has(s.Gizmo("b"), "{.status.conditions[0].status}", "True")
}

func TestAKindThatOnlyAWorkloadWithNoReplicasCouldRegisterIsRefused(t *testing.T) {
	s := e2e.NewScene(t)
	s.Try(s.Operator(fixture.Options{Gadgets: true, ScaledToZero: true}), s.Gadget("a")).Is(plan.Refused).Finds(plan.Error, code.UnknownKind, "no replicas", "capture")
	s.Try(s.Things(e2e.Sized), e2e.With(s.Thing("a", ""), "kind", "Thng")).Is(plan.Refused).Finds(plan.Error, code.UnknownKind, "nearest known kind is Thing")
	// Nor is a condition awaited that no controller will set.
	s.Apply(s.Operator(fixture.Options{ScaledToZero: true}), s.Widget("a", fixture.V1alpha1, 1))
}

func TestAnInstanceYieldsTheSecretThatAWorkloadMounts(t *testing.T) {
	s := e2e.NewScene(t)
	operator := s.Operator(fixture.Options{Webhooks: true})
	// A second operator's Pod is a real program, and so waits for its Secret, as on a node.
	var needer e2e.Object
	for _, o := range s.Operator(fixture.Options{}) {
		if o.GetKind() == "Deployment" {
			needer = e2e.With(e2e.With(e2e.With(o, "metadata/name", "needer"), "spec/selector/matchLabels", map[string]string{"app": "needer"}), "spec/template/metadata/labels", map[string]string{"app": "needer"})
		}
	}
	containers := needer.Object["spec"].(map[string]any)["template"].(map[string]any)["spec"].(map[string]any)["containers"].([]any)
	containers[0].(map[string]any)["envFrom"] = []any{map[string]any{"secretRef": map[string]any{"name": "cert"}}}
	s.Options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventFinished && e.Action == plan.Create && e.Ref.Kind == "Widget" {
			s.Kube.Apply(s.One(`{apiVersion: v1, kind: Secret, metadata: {name: cert, namespace: $NS}, stringData: {KEY: value}}`))
		}
	}
	s.Apply(operator, needer, s.Widget("cert", fixture.V1alpha1, 1))
	s.Has(needer, "{.status.readyReplicas}", "1")
}

func TestAWebhookThatAControllerRegisteredDoesNotOutliveIt(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Operator(fixture.Options{OwnWebhook: true}))
	webhook := sandboxtest.Ref("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", s.OwnWebhookName())
	s.Kube.Await(webhook, "{.webhooks[0].failurePolicy}", "Fail")
	s.Delete(true).Is(plan.Done).Finds(plan.Warning, code.StrayWebhook, s.OwnWebhookName())
	s.Gone(webhook)
	s.Kube.Apply(s.Settings("after", "1"))
}

func TestAKeptCRDStaysReadableWithItsConverterGone(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Operator(fixture.Options{}))
	s.Theirs("old", fixture.V1alpha1, 3)
	s.Apply(s.Operator(fixture.Options{Version: 2, InjectCA: true}))
	s.Theirs("new", fixture.V1alpha1, 4)
	s.Delete(false).Is(plan.Refused).Finds(plan.Error, code.ForeignInstances, "unreadable", "--instances keep")

	s.Options.Instances = dunnage.KeepInstances
	s.Delete(true).Is(plan.Done).Finds(plan.Warning, code.CRDKept)
	s.Gone(s.Controller())
	s.Has(s.WidgetCRD(), e2e.StoredVersions+"{.spec.conversion}{.spec.versions[*].served}", `["v1"]{"strategy":"None"}false true`)
	s.Has(s.Widget("old", fixture.V1, 0), "{.spec}", `{"color":"blue","dimensions":{"size":3}}`)
	s.Kube.Apply(s.Widget("new", fixture.V1, 5))

	s.Apply(s.Operator(fixture.Options{Version: 2}))
	s.Kube.Await(s.Widget("new", fixture.V1alpha1, 0), "{.spec.size}", "5")
}

func TestAnInjectedCAStays(t *testing.T) {
	s := e2e.NewScene(t)
	operator := s.Operator(fixture.Options{Version: 2, Webhooks: true, InjectCA: true})
	s.Apply(operator, s.Widget("a", fixture.V1alpha1, 1))
	s.Steady(operator, s.Widget("a", fixture.V1alpha1, 1))
	for i, o := range operator {
		operator[i] = e2e.Annotated(o, "example.com/changed", "yes")
	}
	s.Apply(operator, s.Widget("a", fixture.V1alpha1, 2))
	s.Has(s.Widget("a", fixture.V1, 0), "{.spec.dimensions.size}", "2")
	s.Steady(operator, s.Widget("a", fixture.V1alpha1, 2))
}

// The server names a writer after its program, and no apply can take what was written through a subresource.
func TestWritesToASubresourceUnderDunnagesNameAreNoChange(t *testing.T) {
	writeStatus := func(s *e2e.Scene, crd e2e.Object) {
		s.Check(s.Kube.Core.Discovery().RESTClient().Patch(types.JSONPatchType).Param("fieldManager", "dunnage").
			AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd.GetName(), "status").
			Body([]byte(`[{"op": "add", "path": "/status/conditions/-", "value": {"type": "Seen", "status": "True"}}]`)).Do(s.Context()).Error())
		s.Has(crd, `{.metadata.managedFields[?(@.manager=="dunnage")].subresource}`, "status")
	}
	t.Run("a release's", func(t *testing.T) {
		s := e2e.NewScene(t)
		// An injected CA makes each plan compare the CRD itself, not only its record.
		operator := s.Operator(fixture.Options{Version: 2, Webhooks: true, InjectCA: true})
		s.Apply(operator, s.Widget("a", fixture.V1alpha1, 1))
		writeStatus(s, s.WidgetCRD())
		s.Steady(operator, s.Widget("a", fixture.V1alpha1, 1))
	})
	t.Run("another installer's", func(t *testing.T) {
		s := e2e.NewScene(t)
		s.Kube.Apply(s.Things(e2e.Sized), s.Thing("theirs", "size: 1"))
		writeStatus(s, s.Things(e2e.Sized))
		s.ApplyCRDs(dunnage.Widen, s.Things(e2e.Sized)).Is(plan.Unchanged)
		s.ApplyCRDs(dunnage.Narrow, s.Things(e2e.Sized)).Is(plan.Unchanged)
	})
}

func TestOneCRDOfManyThatCannotChangeStopsThemAll(t *testing.T) {
	s := e2e.NewScene(t)
	crds := func(properties string, versions ...string) (all e2e.Objects) {
		for _, name := range []string{"a", "b", "c", "d", "thing"} {
			all = append(all, e2e.With(e2e.With(s.Things(properties, versions...), "metadata/name", name+"s."+s.Group),
				"spec/names", map[string]string{"kind": strings.ToUpper(name[:1]) + name[1:], "plural": name + "s"}))
		}
		return all
	}
	s.Apply(crds(e2e.Coloured, "v1alpha1"))
	s.Kube.Apply(s.ThingAt("v1alpha1", "theirs", "colour: red"))
	s.Try(crds(e2e.Sized, "v1")).Is(plan.Refused).Finds(plan.Error, code.FieldInUse, "things.")
	s.Apply(crds(e2e.Coloured, "v1")).Step(plan.Migrate, e2e.CRDKind)
	s.Has(s.Thing("theirs", ""), "{.spec.colour}", "red")
}

func TestALargeCRDInALargeBundle(t *testing.T) {
	s := e2e.NewScene(t)
	noise := func(n int) string {
		var text strings.Builder
		for text.Len() < n {
			text.WriteString(rand.Text())
		}
		return text.String()
	}
	version := func() e2e.Objects {
		return e2e.Objects{s.Things(fmt.Sprintf(`size: {type: integer, description: %q}`, noise(300<<10))),
			s.Settings("a", noise(700<<10)), s.Settings("b", noise(700<<10)), s.Settings("c", noise(700<<10))}
	}
	first := version()
	s.Apply(first)
	s.Apply(version())
	s.Rollback(0).Is(plan.Done)
	s.Has(first[2], "{.data.key}", first[2].Object["data"].(map[string]any)["key"].(string))
	s.Steady(first)
}

func TestListsAreFlattenedAndABareEqualsSignIsText(t *testing.T) {
	s := e2e.NewScene(t)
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
`) + strings.Replace(string(fixture.YAML(s.Things(`match: {type: string, enum: [EQUALS, "!="]}`))), "EQUALS", "=", 1)
	b, _, err := source.Load(t.Context(), []string{"-"}, source.Options{Stdin: strings.NewReader(text)})
	s.Check(err)
	_, err = s.Client.Apply(t.Context(), s.Release, b, s.Options)
	s.Check(err)
	s.Exists(s.Settings("nested", ""))
	s.Has(s.Thing("a", ""), "{.spec.match}", "=")
}

func TestJobsWithGeneratedNamesAreCreatedOnce(t *testing.T) {
	s := e2e.NewScene(t)
	job := e2e.With(e2e.With(s.Job("x", e2e.AnyImage), "metadata/name", nil), "metadata/generateName", "migrate-")
	jobs := func(want int) {
		t.Helper()
		list, err := s.Kube.Core.BatchV1().Jobs(s.Namespace).List(t.Context(), metav1.ListOptions{})
		if s.Check(err); len(list.Items) != want {
			t.Fatalf("%d Jobs, want %d", len(list.Items), want)
		}
	}
	s.Apply(job, job)
	jobs(2)
	s.Steady(job, job)
	s.Apply(job, job, s.Settings("a", "1"))
	jobs(2)
	s.Delete(false).Is(plan.Done)
	jobs(0)
}

func TestAnImmutableFieldIsNamedAndRecreatedOnlyOnRequest(t *testing.T) {
	s := e2e.NewScene(t)
	app, frozen := s.Deployment("app", e2e.AnyImage), e2e.With(s.Settings("frozen", "1"), "immutable", true)
	rule := `size: {type: integer, x-kubernetes-validations: [{rule: "self == oldSelf"}]}`
	s.Apply(app, frozen, s.Things(rule), s.Thing("a", "size: 1"))
	uid := s.UID(app)
	next := []any{e2e.With(s.Deployment("other", e2e.AnyImage), "metadata/name", "app"), e2e.With(frozen, "data/key", "2"), s.Things(rule + `, colour: {type: string}`), s.Thing("a", "size: 2")}
	s.Try(next...).Is(plan.Refused).
		Finds(plan.Error, code.ImmutableField, "spec.selector", "--allow immutable-field=Deployment/"+s.Namespace+"/app").
		Finds(plan.Error, code.ImmutableField, "/frozen").
		Finds(plan.Error, code.ImmutableField, "Thing", "spec.size")
	for _, name := range []string{"app", "frozen", "a"} {
		s.Allow(code.ImmutableField, name)
	}
	if e := s.Apply(next...); s.UID(app) == uid || len(e.Backups) != 1 {
		t.Fatalf("it was not recreated after a backup: %v", e.Backups)
	}
	s.Has(s.Thing("a", ""), "{.spec.size}", "2")
	s.Steady(next...)
}

func TestAUnionIsSwitchedInPlace(t *testing.T) {
	s := e2e.NewScene(t)
	set := e2e.With(e2e.With(s.Deployment("set", e2e.AnyImage), "kind", "StatefulSet"), "spec/serviceName", "set")
	service := s.One(`{apiVersion: v1, kind: Service, metadata: {name: app, namespace: $NS}, spec: {type: NodePort, ports: [{port: 80}]}}`)
	app := s.Deployment("app", e2e.AnyImage)
	s.Apply(app, set, service)
	uids := string(s.UID(app) + s.UID(set) + s.UID(service))
	next := e2e.Objects{e2e.With(app, "spec/strategy/type", "Recreate"), e2e.With(set, "spec/updateStrategy/type", "OnDelete"), e2e.With(service, "spec/type", "ClusterIP")}
	s.Apply(next)
	s.Has(app, "{.spec.strategy}", `{"type":"Recreate"}`)
	s.Has(set, "{.spec.updateStrategy}", `{"type":"OnDelete"}`)
	s.Steady(next)
	s.Rollback(0).Is(plan.Done)
	if s.Has(app, "{.spec.strategy.type}", "RollingUpdate"); string(s.UID(app)+s.UID(set)+s.UID(service)) != uids {
		t.Fatal("an object was replaced")
	}
}

func TestAnObjectThatMovesToAnotherVersionOrGroupIsNotPruned(t *testing.T) {
	s := e2e.NewScene(t)
	crd := s.Things(e2e.Sized, "v1alpha1", "v1")
	// The same Event is served by two groups.
	common := `metadata: {name: e, namespace: $NS}, eventTime: "2026-01-01T00:00:00.000000Z", action: a, reason: r, type: Normal, reportingInstance: i`
	core := s.One(`{apiVersion: v1, kind: Event, %s, reportingComponent: example.com/c, involvedObject: {namespace: $NS}}`, common)
	moved := s.One(`{apiVersion: events.k8s.io/v1, kind: Event, %s, reportingController: example.com/c, regarding: {namespace: $NS}}`, common)
	s.Apply(crd, s.ThingAt("v1alpha1", "a", "size: 1"), core)
	thing, event := s.UID(s.Thing("a", "")), s.UID(core)
	s.Apply(crd, s.Thing("a", "size: 1"), moved)
	s.Has(s.Thing("a", ""), "{.metadata.uid}", string(thing))
	s.Has(moved, "{.metadata.uid}", string(event))
	s.Steady(crd, s.Thing("a", "size: 1"), moved)
}

func TestAnAutoscalersCountStaysUntilTheBundleChangesItsOwn(t *testing.T) {
	s := e2e.NewScene(t)
	app := s.Deployment("app", e2e.AnyImage)
	s.Apply(app)
	s.Scale("app", 3)
	s.Steady(app)
	s.Apply(s.Deployment("app", "example.com/app:2"))
	s.Has(app, "{.spec.replicas}", "3")
	s.Apply(e2e.With(app, "spec/replicas", 2))
	s.Has(app, "{.spec.replicas}", "2")
}

func TestARemovedAPIIsRefusedWithItsReplacement(t *testing.T) {
	s := e2e.NewScene(t)
	e := s.Try(e2e.With(s.Things(e2e.Sized), "apiVersion", "apiextensions.k8s.io/v1beta1"), s.Settings("a", "1"), e2e.With(s.Deployment("app", e2e.AnyImage), "apiVersion", "extensions/v1beta1")).
		Is(plan.Refused).Finds(plan.Error, code.RemovedAPI, "Rewrite it for apiextensions.k8s.io/v1").Finds(plan.Error, code.RemovedAPI, "apps/v1")
	if !errors.Is(e.Err, dunnage.ErrRefused) {
		t.Fatal(e.Err)
	}
}
