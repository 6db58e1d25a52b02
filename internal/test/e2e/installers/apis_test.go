package installers_test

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
	"dunnage.dev/dunnage/internal/test/e2e"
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
func awaitAPIs(s *e2e.Scene, want string) {
	s.Helper()
	s.Drain()
	sandboxtest.Eventually(s.T, func() error {
		all, err := s.Client.APIs(s.Context(), s.Release)
		if got := describeAPIs(all); err == nil && got != want {
			err = fmt.Errorf("got  %s\nwant %s", got, want)
		}
		return err
	})
	if writes := s.Writes(); len(writes) > 0 {
		s.Fatalf("it wrote: %v", writes)
	}
}

// declaring applies objects with run-time kinds of the scene's group. A "?" ends the name of an optional one.
func declaring(s *e2e.Scene, kinds string, parts ...any) e2e.Ending {
	s.Helper()
	b := s.Load(parts...)
	for name := range strings.FieldsSeq(kinds) {
		name, optional := strings.CutSuffix(name, "?")
		kind := schema.GroupKind{Group: s.Group, Kind: name}
		if b.RuntimeKinds = append(b.RuntimeKinds, kind); !optional {
			b.RequiredKinds = append(b.RequiredKinds, kind)
		}
	}
	return s.Do(func(ctx context.Context) (*plan.Result, error) { return s.Client.Apply(ctx, s.Release, b, s.Options) })
}

func TestAnOperatorThatInstallsItsOwnCRDsIsFollowed(t *testing.T) {
	s := e2e.NewScene(t)
	operator := func(version int, gizmos bool) e2e.Objects {
		return s.Operator(fixture.Options{Version: version, Gadgets: true, Evolves: true, Gizmos: gizmos})
	}
	leavesThem := func(e e2e.Ending) {
		t.Helper()
		for _, line := range e.Is(plan.Done).Writes {
			if strings.Contains(line, "/customresourcedefinitions") && !strings.Contains(line, s.WidgetCRDName()) {
				t.Fatalf("it wrote a CRD of the operator's: %s", line)
			}
		}
	}
	// Sprocket is never declared, and the bundle never has an instance of it.
	const kinds = "Gadget Gizmo?"
	leavesThem(declaring(s, kinds, operator(1, false)))
	s.Exists(s.GadgetCRD())
	theirs := s.Gadget("theirs")
	s.Kube.Apply(theirs, s.Gadget("another"))
	awaitAPIs(s, "Gadget controller app v1=2, Gizmo controller app not-installed optional, Widget bundle app v1alpha1=0")

	leavesThem(declaring(s, kinds, operator(2, true), s.Widget("front", fixture.V1, 1), s.Gizmo("own")))
	awaitAPIs(s, "Gadget controller app v1=2, Gizmo controller app v1=1 optional, Sprocket controller app v1=0, Widget bundle app v1+v1alpha1=1")
	s.Has(s.GadgetCRD(), e2e.SpecProperties, `{"colour":{"type":"string"},"size":{"type":"integer"}}`)

	leavesThem(declaring(s, kinds, operator(1, false), s.Widget("front", fixture.V1alpha1, 1)))
	awaitAPIs(s, "Gadget controller app v1=2, Gizmo controller app v1=0 optional, Widget bundle app v1alpha1=1")
	s.Has(s.GadgetCRD(), e2e.SpecProperties, `{"size":{"type":"integer"}}`)
	s.WantCleanedUp("own", true)

	s.Kube.Await(theirs, "{.metadata.finalizers[0]}", s.Finalizer())
	s.Delete(true).Is(plan.Refused).Finds(plan.Error, code.ForeignInstances, "theirs")
	s.Options.Instances = dunnage.DeleteInstances
	leavesThem(s.Delete(true))
	s.WantCleanedUp("theirs", true)
	s.Gone(s.Controller(), s.WidgetCRD())
	for _, crd := range (e2e.Objects{s.GadgetCRD(), s.GizmoCRD()}) {
		s.Has(crd, "{.metadata.labels}{.metadata.annotations}{.metadata.deletionTimestamp}", "")
	}
	if _, err := s.Client.APIs(s.Context(), s.Release); !errors.Is(err, dunnage.ErrNotFound) {
		t.Fatalf("got %v for a release that is gone", err)
	}
}

func TestAPIsNamesEachProvider(t *testing.T) {
	s := e2e.NewIsolatedScene(t) // It reads every release of the cluster.
	s.Kube.Apply(s.NamespaceNamed(s.Namespace))
	declaring(s, "Gadget", s.Operator(fixture.Options{Gadgets: true}), s.Things(e2e.Sized)).Is(plan.Done)
	s.Kube.Apply(s.GizmoCRD(), s.Gizmo("theirs"))
	user := s.Sibling("user")
	user.Options.NoWait = true // Nothing controls a Gizmo.
	user.Apply(s.Things(e2e.Sized), s.Gadget("a"), s.Gizmo("b"), s.Widget("c", fixture.V1alpha1, 1))
	awaitAPIs(user, "Gadget release app v1=1, Gizmo other v1=2, Thing bundle app user v1=0, Widget release app v1alpha1=1")

	all, err := s.Client.ClusterAPIs(s.Context())
	s.Check(err)
	got := describeAPIs(slices.DeleteFunc(all, func(api plan.API) bool { return api.Group != s.Group }))
	if want := "Gadget controller app v1=1, Gizmo other v1=2, Thing bundle app user v1=0, Widget bundle app v1alpha1=1"; got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}

	// With permissions in one namespace, a count is missing and not zero.
	s.Kube.Apply(s.One(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: local, namespace: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: $NS}]}`))
	local := rest.CopyConfig(s.Config)
	local.Impersonate.UserName = s.Namespace
	s.Connect(local)
	awaitAPIs(s, "Gadget controller app installed, Thing bundle app installed, Widget bundle app installed")
}

func TestAPIsShowsWhatItCannotRead(t *testing.T) {
	s := e2e.NewIsolatedScene(t) // A group that is down holds up every namespace's deletion.
	s.Kube.Apply(s.NamespaceNamed(s.Namespace), s.GizmoCRD(), s.Gizmo("theirs"))
	s.Options.NoWait = true
	s.Apply(s.Gizmo("own"), s.One(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.aggregated.example.com},
  spec: {group: aggregated.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: $NS, name: absent}}}`))
	awaitAPIs(s, " bundle app unavailable, Gizmo other v1=2")

	// Of one release the bundle is lost, and of another the record is garbled.
	secrets := s.Kube.Core.CoreV1().Secrets(s.Namespace)
	for _, name := range []string{"lost", "garbled"} {
		s.Sibling(name).Apply(s.One("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}", name))
	}
	s.Check(secrets.DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "dunnage.dev/store-owner=lost,dunnage.dev/store-part=chunk"}))
	_, err := secrets.Patch(s.Context(), "dunnage.record.garbled", types.MergePatchType, []byte(`{"stringData":{"format":"?"}}`), metav1.PatchOptions{})
	s.Check(err)
	ofRelease, err := s.Client.APIs(s.Context(), s.Release)
	s.Check(err)
	ofCluster, err := s.Client.ClusterAPIs(s.Context())
	s.Check(err)
	for _, all := range [][]plan.API{ofRelease, ofCluster} {
		if got := describeAPIs(all); got != " bundle app unavailable, Gizmo other v1=2" || all[0].Group != "aggregated.example.com" || all[0].Message == "" ||
			!strings.Contains(all[1].Message, "/lost") || !strings.Contains(all[1].Message, "garbled") {
			t.Errorf("got %+v", all)
		}
	}
}

func TestARunWaitsForAKindThatIsNotOptional(t *testing.T) {
	s := e2e.NewScene(t)
	operator := s.Operator(fixture.Options{Gadgets: true})
	declaring(s, "Gadget Gizmo?", operator).Is(plan.Done).Step(plan.Wait, "")

	// The operator registers no Gizmo.
	s.Options.Timeout, s.Options.NoRollback = 3*time.Second, true
	declaring(s, "Gadget Gizmo", operator).Is(plan.Refused).Finds(plan.Error, code.UnknownKind, "Gizmo")
	s.Options = dunnage.Options{NoWait: true}
	declaring(s, "Gadget Gizmo", operator).Is(plan.Done)
	awaitAPIs(s, "Gadget controller app v1=0, Gizmo controller app not-installed, Widget bundle app v1alpha1=0")
	s.Options = dunnage.Options{Timeout: 90 * time.Second}
	declaring(s, "Gadget Gizmo", s.Operator(fixture.Options{Gadgets: true, ScaledToZero: true})).Is(plan.Done)
}
