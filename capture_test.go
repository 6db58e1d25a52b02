package dunnage_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"dunnage.dev/dunnage/internal/command/capture"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/internal/test/fixture/operator"
	"dunnage.dev/dunnage/plan"
)

// captured returns the CRDs that a version of the operator registers.
func (s *scene) captured(version int, with objects, flags ...string) (crds objects) {
	s.Helper()
	self, err := os.Executable()
	s.check(err)
	options := capture.Options{Command: slices.Concat(operator.Command(self, version), []string{"--group=" + s.Group}, flags)}
	if with != nil {
		// The last kind follows the instance by as long as the operator takes to see that.
		options.With, options.Settle = s.load(with).Objects, 8*time.Second
	}
	found, err := capture.Run(s.Context(), options)
	s.check(err)
	for _, crd := range found {
		crds = append(crds, crd.Unstructured)
	}
	return crds
}

func namesOf(all objects) string {
	var names []string
	for _, o := range all {
		plural, _, _ := strings.Cut(o.GetName(), ".")
		names = append(names, plural)
	}
	return strings.Join(names, " ")
}

func TestACapturedControllerIsInstalledAndUpgradedAtZero(t *testing.T) {
	s := newScene(t)
	atZero := func(version int) objects {
		// Widget's CRD differs by version too, and is not what this is about.
		return s.Operator(fixture.Options{Version: version, OnlyV1: true, Gadgets: true, Evolves: true, ScaledToZero: true})[1:]
	}
	gadget, crd := s.Gadget("first"), s.GadgetCRD()
	s.try(atZero(1), gadget).is(plan.Refused).finds(plan.Error, code.UnknownKind, "no replicas", "dunnage capture")

	first := s.captured(1, nil, "--gadgets", "--evolves")
	s.apply(first, atZero(1), gadget)
	s.exists(gadget)

	second := s.captured(2, nil, "--gadgets", "--evolves")
	if got := namesOf(first) + ", " + namesOf(second); got != "gadgets, gadgets sprockets" {
		t.Fatalf("captured %s", got)
	}
	gadget = with(gadget, "spec/colour", "red")
	s.apply(second, atZero(2), gadget)
	s.has(gadget, "{.spec.colour} {.status}", "red ")
	s.has(s.controller(), "{.spec.replicas}", "0")
	s.has(crd, "{.metadata.generation}", "2")

	s.scale(fixture.Name, 1)
	s.kube.Await(gadget, "{.status.conditions[0].status}", "True")
	s.has(crd, `{.metadata.managedFields[?(@.manager=="fixture-operator")].operation} {.metadata.generation}`, "Apply 2")
	version := s.live(crd).GetResourceVersion()
	s.steady(second, atZero(2), gadget)
	// A run that has something to write leaves both alone too.
	s.apply(second, atZero(2), gadget, s.settings("extra", "1"))
	s.has(s.controller(), "{.spec.replicas}", "1")
	s.has(crd, "{.metadata.resourceVersion}", version)

	// A seed that is behind its controller does not take the field away.
	s.apply(first, second[1], atZero(2), gadget)
	s.has(crd, "{.metadata.generation}", "2")
}

func TestCaptureOfKindsThatFollowAnInstance(t *testing.T) {
	s := newScene(t)
	// The Gadget's kind is there only once the operator has started.
	crds := s.captured(1, objects{s.Gadget("early"), s.Widget("any", fixture.V1alpha1, 1), s.widgetCRD()}, "--gadgets", "--gizmos")
	if got := namesOf(crds); got != "gadgets gizmos" {
		t.Fatalf("captured %s", got)
	}
	want := annotated(s.GizmoCRD(), "dunnage.dev/policy", "seed")
	want = with(with(want, "spec/names/listKind", "GizmoList"), "spec/names/singular", "gizmo")
	if got, want := string(fixture.YAML(crds[1])), string(fixture.YAML(want)); got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}

func TestCaptureFromAClusterLeavesOutWhatIsOneInstallations(t *testing.T) {
	s := newScene(t)
	crd := s.Operator(fixture.Options{Version: 2})[0]
	s.apply(annotated(crd, "example.com/docs", "kept", "meta.helm.sh/release-name", "shop"), s.Operator(fixture.Options{Version: 2, Image: anyImage})[1:])
	c, err := kube.New(s.config)
	s.check(err)
	crds, err := capture.FromCluster(s.Context(), c, []string{s.Group, s.Group})
	if s.check(err); len(crds) != 1 {
		t.Fatalf("got %d CRDs", len(crds))
	}
	want := with(annotated(crd, "example.com/docs", "kept", "dunnage.dev/policy", "seed"), "spec/conversion/webhook/clientConfig/caBundle", nil)
	for _, section := range []string{"metadata", "status"} {
		if got, want := fixture.YAML(with(s.namespace("x"), "is", crds[0].Object[section])), fixture.YAML(with(s.namespace("x"), "is", want.Object[section])); string(got) != string(want) {
			t.Errorf("%s is\n%s\nwant\n%s", section, got, want)
		}
	}
	if text := string(fixture.YAML(crds[0].Unstructured)); strings.Contains(text, "caBundle") || !strings.Contains(text, "strategy: Webhook") {
		t.Errorf("want the webhook without its CA:\n%s", text)
	}
}
