package dunnage_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func describeAPIs(all []plan.API) string {
	var lines []string
	for _, api := range all {
		line := fmt.Sprintf("%s %s", api.Kind, api.Provider)
		for _, release := range api.Releases {
			line += " " + release.Name
		}
		if api.Instances != nil {
			line += fmt.Sprintf(" %s=%d", strings.Join(api.Versions, "+"), *api.Instances)
		} else {
			line += " " + string(api.Presence)
		}
		if api.Optional {
			line += " optional"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, ", ")
}

// awaitAPIs waits because discovery follows a CRD by a moment. It checks that asking writes nothing.
func (s *scene) awaitAPIs(want string) {
	s.Helper()
	s.drain()
	sandboxtest.Eventually(s.T, func() error {
		all, err := s.client.APIs(s.Context(), s.release)
		if got := describeAPIs(all); err == nil && got != want {
			err = fmt.Errorf("got  %s\nwant %s", got, want)
		}
		return err
	})
	if writes := s.writes(); len(writes) > 0 {
		s.Fatalf("it wrote: %v", writes)
	}
}

// declaring applies objects with run-time kinds of the scene's group. A "?" ends the name of an optional one.
func (s *scene) declaring(kinds string, parts ...any) ending {
	s.Helper()
	b := s.load(parts...)
	for name := range strings.FieldsSeq(kinds) {
		name, optional := strings.CutSuffix(name, "?")
		kind := schema.GroupKind{Group: s.Group, Kind: name}
		if b.RuntimeKinds = append(b.RuntimeKinds, kind); !optional {
			b.RequiredKinds = append(b.RequiredKinds, kind)
		}
	}
	return s.run(func(ctx context.Context) (*plan.Result, error) { return s.client.Apply(ctx, s.release, b, s.options) })
}

func TestAnOperatorThatInstallsItsOwnCRDsIsFollowed(t *testing.T) {
	s := newScene(t)
	operator := func(version int, gizmos bool) objects {
		return s.Operator(fixture.Options{Version: version, Gadgets: true, Evolves: true, Gizmos: gizmos})
	}
	leavesThem := func(e ending) {
		t.Helper()
		for _, line := range e.is(plan.Done).writes {
			if strings.Contains(line, "/customresourcedefinitions") && !strings.Contains(line, s.WidgetCRDName()) {
				t.Fatalf("it wrote a CRD of the operator's: %s", line)
			}
		}
	}
	// Sprocket is never declared, and the bundle never has an instance of it.
	const kinds = "Gadget Gizmo?"
	leavesThem(s.declaring(kinds, operator(1, false)))
	s.exists(s.GadgetCRD())
	theirs := s.Gadget("theirs")
	s.kube.Apply(theirs, s.Gadget("another"))
	s.awaitAPIs("Gadget controller app v1=2, Gizmo controller app not-installed optional, Widget bundle app v1alpha1=0")

	leavesThem(s.declaring(kinds, operator(2, true), s.Widget("front", fixture.V1, 1), s.Gizmo("own")))
	s.awaitAPIs("Gadget controller app v1=2, Gizmo controller app v1=1 optional, Sprocket controller app v1=0, Widget bundle app v1+v1alpha1=1")
	s.has(s.GadgetCRD(), specProperties, `{"colour":{"type":"string"},"size":{"type":"integer"}}`)

	leavesThem(s.declaring(kinds, operator(1, false), s.Widget("front", fixture.V1alpha1, 1)))
	s.awaitAPIs("Gadget controller app v1=2, Gizmo controller app v1=0 optional, Widget bundle app v1alpha1=1")
	s.has(s.GadgetCRD(), specProperties, `{"size":{"type":"integer"}}`)
	s.cleanedUp("own", true)

	s.kube.Await(theirs, "{.metadata.finalizers[0]}", s.Finalizer())
	s.delete(true).is(plan.Refused).finds(plan.Error, code.ForeignInstances, "theirs")
	s.options.Instances = dunnage.DeleteInstances
	leavesThem(s.delete(true))
	s.cleanedUp("theirs", true)
	s.gone(s.controller(), s.widgetCRD())
	for _, crd := range (objects{s.GadgetCRD(), s.GizmoCRD()}) {
		s.has(crd, "{.metadata.labels}{.metadata.annotations}{.metadata.deletionTimestamp}", "")
	}
	if _, err := s.client.APIs(s.Context(), s.release); !errors.Is(err, dunnage.ErrNotFound) {
		t.Fatalf("got %v for a release that is gone", err)
	}
}

func TestAPIsNamesEachProvider(t *testing.T) {
	s := ownScene(t) // It reads every release of the cluster.
	s.kube.Apply(s.namespace(s.Namespace))
	s.declaring("Gadget", s.Operator(fixture.Options{Gadgets: true}), s.things(sized)).is(plan.Done)
	s.kube.Apply(s.GizmoCRD(), s.Gizmo("theirs"))
	user := s.sibling("user")
	user.options.NoWait = true // Nothing controls a Gizmo.
	user.apply(s.things(sized), s.Gadget("a"), s.Gizmo("b"), s.Widget("c", fixture.V1alpha1, 1))
	user.awaitAPIs("Gadget release app v1=1, Gizmo other v1=2, Thing bundle app user v1=0, Widget release app v1alpha1=1")

	all, err := s.client.ClusterAPIs(s.Context())
	s.check(err)
	got := describeAPIs(slices.DeleteFunc(all, func(api plan.API) bool { return api.Group != s.Group }))
	if want := "Gadget controller app v1=1, Gizmo other v1=2, Thing bundle app user v1=0, Widget bundle app v1alpha1=1"; got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}

	// With rights in one namespace, a count is missing and not zero.
	s.kube.Apply(s.one(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: local, namespace: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: $NS}]}`))
	local := rest.CopyConfig(s.config)
	local.Impersonate.UserName = s.Namespace
	s.connect(local)
	s.awaitAPIs("Gadget controller app installed, Thing bundle app installed, Widget bundle app installed")
}

func TestAPIsShowsWhatItCannotRead(t *testing.T) {
	s := ownScene(t) // A group that is down holds up every namespace's deletion.
	s.kube.Apply(s.namespace(s.Namespace), s.GizmoCRD(), s.Gizmo("theirs"))
	s.options.NoWait = true
	s.apply(s.Gizmo("own"), s.one(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.aggregated.example.com},
  spec: {group: aggregated.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: $NS, name: absent}}}`))
	s.awaitAPIs(" bundle app unavailable, Gizmo other v1=2")

	// Of one release the bundle is lost, and of another the record is garbled.
	secrets := s.kube.Core.CoreV1().Secrets(s.Namespace)
	for _, name := range []string{"lost", "garbled"} {
		s.sibling(name).apply(s.one("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}", name))
	}
	s.check(secrets.DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "dunnage.dev/store-owner=lost,dunnage.dev/store-part=chunk"}))
	_, err := secrets.Patch(s.Context(), "dunnage.record.garbled", types.MergePatchType, []byte(`{"stringData":{"format":"?"}}`), metav1.PatchOptions{})
	s.check(err)
	ofRelease, err := s.client.APIs(s.Context(), s.release)
	s.check(err)
	ofCluster, err := s.client.ClusterAPIs(s.Context())
	s.check(err)
	for _, all := range [][]plan.API{ofRelease, ofCluster} {
		if got := describeAPIs(all); got != " bundle app unavailable, Gizmo other v1=2" || all[0].Group != "aggregated.example.com" || all[0].Message == "" ||
			!strings.Contains(all[1].Message, "/lost") || !strings.Contains(all[1].Message, "garbled") {
			t.Errorf("got %+v", all)
		}
	}
}

func TestARunWaitsForAKindThatIsNotOptional(t *testing.T) {
	s := newScene(t)
	operator := s.Operator(fixture.Options{Gadgets: true})
	s.declaring("Gadget Gizmo?", operator).is(plan.Done).step(plan.Wait, "")

	// The operator registers no Gizmo.
	s.options.Timeout, s.options.NoRollback = 3*time.Second, true
	s.declaring("Gadget Gizmo", operator).is(plan.Refused).finds(plan.Error, code.UnknownKind, "Gizmo")
	s.options = dunnage.Options{NoWait: true}
	s.declaring("Gadget Gizmo", operator).is(plan.Done)
	s.awaitAPIs("Gadget controller app v1=0, Gizmo controller app not-installed, Widget bundle app v1alpha1=0")
	s.options = dunnage.Options{Timeout: 90 * time.Second}
	s.declaring("Gadget Gizmo", s.Operator(fixture.Options{Gadgets: true, ScaledToZero: true})).is(plan.Done)
}
