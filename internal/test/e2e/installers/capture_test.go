package installers_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"dunnage.dev/dunnage/internal/command/capture"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/internal/test/fixture/operator"
	"dunnage.dev/dunnage/plan"
)

// captured returns the CRDs that a version of the operator registers.
func captured(s *e2e.Scene, version int, with e2e.Objects, flags ...string) (crds e2e.Objects) {
	s.Helper()
	self, err := os.Executable()
	s.Check(err)
	options := capture.Options{Command: slices.Concat(operator.Command(self, version), []string{"--group=" + s.Group}, flags)}
	if with != nil {
		// The last kind follows the instance by as long as the operator takes to see that.
		options.With, options.Settle = s.Load(with).Objects, 8*time.Second
	}
	found, err := capture.Run(s.Context(), options)
	s.Check(err)
	for _, crd := range found {
		crds = append(crds, crd.Unstructured)
	}
	return crds
}

func namesOf(all e2e.Objects) string {
	var names []string
	for _, o := range all {
		plural, _, _ := strings.Cut(o.GetName(), ".")
		names = append(names, plural)
	}
	return strings.Join(names, " ")
}

func TestACapturedControllerIsInstalledAndUpgradedAtZero(t *testing.T) {
	s := e2e.NewScene(t)
	atZero := func(version int) e2e.Objects {
		// Widget's CRD differs by version too, and is not what this is about.
		return s.Operator(fixture.Options{Version: version, OnlyV1: true, Gadgets: true, Evolves: true, ScaledToZero: true})[1:]
	}
	gadget, crd := s.Gadget("first"), s.GadgetCRD()
	s.Try(atZero(1), gadget).Is(plan.Refused).Finds(plan.Error, code.UnknownKind, "no replicas", "dunnage capture")

	first := captured(s, 1, nil, "--gadgets", "--evolves")
	s.Apply(first, atZero(1), gadget)
	s.Exists(gadget)

	second := captured(s, 2, nil, "--gadgets", "--evolves")
	if got := namesOf(first) + ", " + namesOf(second); got != "gadgets, gadgets sprockets" {
		t.Fatalf("captured %s", got)
	}
	gadget = e2e.With(gadget, "spec/colour", "red")
	s.Apply(second, atZero(2), gadget)
	s.Has(gadget, "{.spec.colour} {.status}", "red ")
	s.Has(s.Controller(), "{.spec.replicas}", "0")
	s.Has(crd, "{.metadata.generation}", "2")

	s.Scale(fixture.Name, 1)
	s.Kube.Await(gadget, "{.status.conditions[0].status}", "True")
	s.Has(crd, `{.metadata.managedFields[?(@.manager=="fixture-operator")].operation} {.metadata.generation}`, "Apply 2")
	version := s.Live(crd).GetResourceVersion()
	s.Steady(second, atZero(2), gadget)
	// A run that has something to write leaves both alone too.
	s.Apply(second, atZero(2), gadget, s.Settings("extra", "1"))
	s.Has(s.Controller(), "{.spec.replicas}", "1")
	s.Has(crd, "{.metadata.resourceVersion}", version)

	// A seed that is behind its controller does not take the field away.
	s.Apply(first, second[1], atZero(2), gadget)
	s.Has(crd, "{.metadata.generation}", "2")
}

func TestCaptureOfKindsThatFollowAnInstance(t *testing.T) {
	s := e2e.NewScene(t)
	// The Gadget's kind is there only once the operator has started.
	crds := captured(s, 1, e2e.Objects{s.Gadget("early"), s.Widget("any", fixture.V1alpha1, 1), s.WidgetCRD()}, "--gadgets", "--gizmos")
	if got := namesOf(crds); got != "gadgets gizmos" {
		t.Fatalf("captured %s", got)
	}
	want := e2e.Annotated(s.GizmoCRD(), "dunnage.dev/policy", "seed")
	want = e2e.With(e2e.With(want, "spec/names/listKind", "GizmoList"), "spec/names/singular", "gizmo")
	if got, want := string(fixture.YAML(crds[1])), string(fixture.YAML(want)); got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}

func TestCaptureFromAClusterLeavesOutWhatIsOneInstallations(t *testing.T) {
	s := e2e.NewScene(t)
	crd := s.Operator(fixture.Options{Version: 2})[0]
	s.Apply(e2e.Annotated(crd, "example.com/docs", "kept", "meta.helm.sh/release-name", "shop"), s.Operator(fixture.Options{Version: 2, Image: e2e.AnyImage})[1:])
	c, err := kube.New(s.Config)
	s.Check(err)
	crds, err := capture.FromCluster(s.Context(), c, []string{s.Group, s.Group})
	if s.Check(err); len(crds) != 1 {
		t.Fatalf("got %d CRDs", len(crds))
	}
	want := e2e.With(e2e.Annotated(crd, "example.com/docs", "kept", "dunnage.dev/policy", "seed"), "spec/conversion/webhook/clientConfig/caBundle", nil)
	for _, section := range []string{"metadata", "status"} {
		if got, want := fixture.YAML(e2e.With(s.NamespaceNamed("x"), "is", crds[0].Object[section])), fixture.YAML(e2e.With(s.NamespaceNamed("x"), "is", want.Object[section])); string(got) != string(want) {
			t.Errorf("%s is\n%s\nwant\n%s", section, got, want)
		}
	}
	if text := string(fixture.YAML(crds[0].Unstructured)); strings.Contains(text, "caBundle") || !strings.Contains(text, "strategy: Webhook") {
		t.Errorf("want the webhook without its CA:\n%s", text)
	}
}
