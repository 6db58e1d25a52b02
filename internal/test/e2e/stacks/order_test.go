package stacks_test

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// operator returns a Deployment whose role lets it reconcile Things.
func (s *scene) operator() e2e.Objects {
	deployment := e2e.With(s.Deployment("operator", e2e.AnyImage), "spec/template/spec/serviceAccountName", "operator")
	return append(s.YAML(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: operator}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: operator},
  rules: [{apiGroups: [$GROUP], resources: [things], verbs: [get, list, watch, update]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: operator},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}, subjects: [{kind: ServiceAccount, name: operator}]}`), deployment)
}

// gadgets returns a second CRD, and a custom resource of it.
func (s *scene) gadgets() (crd, gadget e2e.Object) {
	crd = e2e.With(s.Things(e2e.Sized), "metadata/name", "gadgets."+s.Group)
	return e2e.With(crd, "spec/names", map[string]string{"kind": "Gadget", "plural": "gadgets"}), e2e.With(s.Thing("g", "size: 1"), "kind", "Gadget")
}

func TestAStackIsOrderedByItsObjectsAndCheckedWhole(t *testing.T) {
	s := newScene(t)
	stackWith := func(spec string) []*stack.Release {
		return []*stack.Release{
			s.release("app", s.Thing("a", spec)), s.release("operator", s.operator()), s.release("crds", s.Things(e2e.Sized)),
			s.release("other", s.Settings("other", "1")),
		}
	}
	s.refuses(code.InvalidObject, stackWith("size: large")...)

	releases := stackWith("size: 1")
	s.hasOrder(s.apply(releases...), "crds, operator<crds, app<crds<operator, other")
	s.Has(s.Thing("a", ""), "{.spec.size}", "1")
	s.steady(releases...)

	s.options.RemoveCRDs = true
	s.hasOrder(s.delete(releases...), "app, operator<app, crds<app<operator, other")
	s.Gone(s.Things(e2e.Sized), s.Deployment("operator", ""), s.Settings("other", ""))
}

func TestReleasesInOneNewNamespaceAgreeOnWhoCreatesIt(t *testing.T) {
	s := newScene(t)
	var releases []*stack.Release
	for _, name := range []string{"a", "b", "c"} {
		release := s.release(name, e2e.With(s.Settings(name, "1"), "metadata/namespace", nil))
		release.Namespace += "-new"
		releases = append(releases, release)
	}
	s.hasOrder(s.apply(releases...), "a, b<a, c<a")
	s.steady(releases...)
	s.hasOrder(s.delete(releases...), "b, c, a<b<c")
	s.Gone(s.NamespaceNamed(s.Namespace + "-new"))
}

func TestReleasesThatDefineEachOthersKindsAreInterleaved(t *testing.T) {
	s := newScene(t)
	gadgets, gadget := s.gadgets()
	releases := []*stack.Release{s.release("a", s.Things(e2e.Sized), gadget), s.release("b", gadgets, s.Thing("t", "size: 2"))}
	s.hasOrder(s.apply(releases...), "a+b, b+a")
	s.Exists(gadget, s.Thing("t", ""))
	s.steady(releases...)
	s.delete(releases...)
	s.Gone(gadget, s.Thing("t", ""))
}

func TestAWebhookMayBeServedByAnotherRelease(t *testing.T) {
	s := newScene(t)
	guard := s.Guard(e2e.AnyImage, s.Group, "things")
	releases := []*stack.Release{
		s.needing(s.release("server", guard[:2]), "base"),
		s.release("base", s.Things(e2e.Sized), guard[2], s.Thing("default", "size: 1")),
		s.release("app", s.Thing("a", "size: 1")),
	}
	s.hasOrder(s.apply(releases...), "server+base, base+server, app<base<server")
	s.steady(releases...)
	s.hasOrder(s.delete(releases...), "app, base<app, server<base<app")
	s.Gone(guard...)
}

func TestACRDNarrowsOnceAnotherReleaseHasRewrittenItsCustomResources(t *testing.T) {
	s := newScene(t)
	coloured := e2e.Objects{s.Thing("kept", "size: 1, colour: red"), s.Thing("pruned", "colour: blue"), s.Settings("a", "1")}
	s.apply(s.release("crds", s.Things(e2e.Coloured)), s.release("app", coloured))

	shaded := s.Things(e2e.Sized + ", shade: {type: string}")
	p := s.plan(s.release("crds", shaded), s.release("app", coloured))
	if !p.Refused() {
		t.Error("a field that another release still sets was not missed")
	}
	releases := []*stack.Release{s.release("crds", shaded), s.release("app", s.Thing("kept", "size: 1, shade: red"), s.Settings("a", "1"))}
	s.hasOrder(s.apply(releases...), "crds+app, app+crds")
	s.Has(s.Thing("kept", ""), "{.spec}", `{"shade":"red","size":1}`)
	s.Has(shaded, "{.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.colour}", "")
	s.steady(releases...)
}

func TestAChartSeesWhatTheOtherReleasesWillInstall(t *testing.T) {
	s := newScene(t)
	releases := []*stack.Release{
		s.chart("app", `{{- if not (.Capabilities.APIVersions.Has "$GROUP/v1/Thing") }}{{ fail "there are no Things" }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: copy}
data: {key: {{ (lookup "v1" "Secret" "$NS" "login").data.key | quote }}}`),
		s.chart("db", `apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {key: {{ randAlphaNum 20 | quote }}}
{{- if .Capabilities.APIVersions.Has "$GROUP/v1" }}
---
{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: optional}}
{{- end }}`),
		s.release("crds", s.Things(e2e.Sized)),
	}
	s.apply(releases...)
	s.Exists(s.Thing("optional", ""))
	password, _, _ := unstructured.NestedString(s.Live(s.SecretWith("login", "")).Object, "data", "key")
	s.Has(s.SecretWith("copy", ""), "{.data.key}", password)
	s.steady(releases...)
}

func TestAStackThatCannotBeOrderedIsRefused(t *testing.T) {
	s := newScene(t)
	one := func(name string) *stack.Release { return s.release(name, s.Settings(name, "1")) }
	s.refuses(code.Cycle, s.needing(one("a"), "b"), s.needing(one("b"), "c"), s.needing(one("c"), "a"))
	s.refuses(code.DuplicateConflict, one("a"), s.release("b", e2e.With(s.Settings("a", "2"), "metadata/namespace", nil)))

	// The two need each other, so the one that narrows their CRD would keep it locked while it waits for the other.
	gadgets, gadget := s.gadgets()
	s.apply(s.release("left", s.Things(e2e.Coloured)))
	left, right := s.release("left", s.Things(e2e.Sized), gadget), s.needing(s.release("right", s.Things(e2e.Sized), gadgets), "left")
	if found := errorsOf(s.plan(left, right)); !slices.ContainsFunc(found, func(f plan.Finding) bool { return f.Code == code.Cycle }) {
		t.Errorf("got %v", found)
	}
}
