package scan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"pgregory.net/rapid"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// scene is one CRD in the sandbox, in an API group of its own.
type scene struct {
	t     rapid.TB
	outer *testing.T
	*kube.Cluster
	group string
	live  *meta.CRD
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newScene(t *testing.T) *scene {
	t.Helper()
	return &scene{t: t, outer: t, Cluster: must(kube.New(sandboxtest.Config(t))), group: "g" + rand.String(8) + ".example.com"}
}

func (s *scene) own(crd *meta.CRD) *meta.CRD {
	crd = crd.DeepCopy()
	crd.Name, crd.Spec.Group = "widgets."+s.group, s.group
	return crd
}

// install creates or updates the CRD, and waits until it is in force.
func (s *scene) install(crd *meta.CRD) {
	s.t.Helper()
	ctx, crd := s.outer.Context(), s.own(crd)
	sandboxtest.Eventually(s.outer, func() (err error) {
		if s.live == nil {
			_, err = s.CRDs.Create(ctx, crd, metav1.CreateOptions{})
			return err
		}
		crd.ResourceVersion = must(s.CRD(ctx, crd.Name)).ResourceVersion
		_, err = s.CRDs.Update(ctx, crd, metav1.UpdateOptions{})
		return err
	})
	if err := s.AwaitCRD(ctx, must(s.CRD(ctx, crd.Name))); err != nil {
		s.t.Fatal(err)
	}
	s.live = must(s.CRD(ctx, crd.Name))
}

func (s *scene) write(name string, obj *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error) {
	resource := kube.Resource(s.live, obj.GroupVersionKind().Version)
	obj = obj.DeepCopy()
	obj.SetAPIVersion(resource.GroupVersion().String())
	obj.SetName(name)
	return kube.Fetch(s.outer.Context(), func() (*unstructured.Unstructured, error) {
		return s.Dynamic.Resource(resource).Namespace(obj.GetNamespace()).Apply(s.outer.Context(), name, obj, metav1.ApplyOptions{FieldManager: "test", DryRun: dryRun})
	})
}

func (s *scene) add(version, name, fields string) {
	must(s.write(name, crdtest.Widget(version, fields)))
}

func (s *scene) scan(target *meta.CRD, opts Options) Report {
	s.t.Helper()
	report, err := Run(s.outer.Context(), s.Cluster, s.live, s.own(target), opts)
	if err != nil {
		s.t.Fatal(err)
	}
	return report
}

// expect compares each finding with a line of the form "severity code: summary [names]".
func expect(t *testing.T, findings plan.Findings, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		var names []string
		for _, ref := range f.Affected[:min(len(f.Affected), 3)] {
			names = append(names, ref.Name)
		}
		got = append(got, fmt.Sprintf("%s %s: %s %v", f.Severity, f.Code, f.Summary, names))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestFindingsNameObjectsAndFieldsAndNoValues(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.install(crdtest.CRD(crdtest.Root("v1", `status: {type: object, properties: {phase: {type: string}}},
		spec: {type: object, properties: {colour: {type: string}, token: {type: string}, unused: {type: string}, mode: {type: string, default: a}}}`)))
	s.add("v1", "blue", "spec: {colour: hush, token: hush}, status: {phase: hush}")
	s.add("v1", "red", "spec: {colour: hush}")
	s.add("v1", "plain", "spec: {}")
	target := crdtest.CRD(crdtest.Root("v1", `status: {type: object, properties: {ready: {type: boolean, default: false}}},
		spec: {type: object, properties: {token: {type: string, pattern: '^[0-9]+$'}, size: {type: integer, default: 1}}}`))

	report := s.scan(target, Options{})
	expect(t, report.Findings,
		"error field-in-use: the new schema drops spec.colour, which 2 of 3 objects set [blue red]",
		"error objects-invalid: the new schema rejects spec.token in 1 of 3 objects [blue]",
		"warning status-field-lost: the new schema drops status.phase, which 1 of 3 objects set [blue]",
		"warning default-changes: the new schema has a default for spec.size, which 3 of 3 objects leave unset [blue plain red]")
	for _, f := range report.Findings {
		offers := strings.HasSuffix(f.Hint, fmt.Sprintf("--allow %s=%s", f.Code, s.live.Name))
		if f.Ref != meta.CRDRef(s.live.Name) || offers != (f.Severity == plan.Error) || strings.Contains(fmt.Sprint(f), "hush") {
			t.Errorf("got %+v", f)
		}
	}

	report = s.scan(target, Options{Project: func(obj *unstructured.Unstructured) *unstructured.Unstructured {
		if obj.GetName() == "blue" {
			return nil
		}
		return crdtest.Widget("v1", "spec: {size: 2}")
	}})
	if expect(t, report.Findings); report.Objects != 3 {
		t.Errorf("counted %d objects", report.Objects)
	}
}

func TestObjectsAreCountedOnceAcrossPagesAndVersions(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	namespaced := func(crd *meta.CRD) *meta.CRD {
		crd.Spec.Scope = "Namespaced"
		return crd
	}
	v1, v2 := crdtest.V("v1", "old: {type: string}"), crdtest.V("v2", "new: {type: string}")
	namespaces := []string{sandboxtest.Namespace(t), sandboxtest.Namespace(t)}
	const each = kube.PageSize/2 + 10
	fill := func(version, field string) {
		var group errgroup.Group
		group.SetLimit(16)
		for i := range each {
			group.Go(func() error {
				_, err := s.write(fmt.Sprintf("%s-%03d", field, i), crdtest.Widget(version, fmt.Sprintf("spec: {%s: a}, metadata: {namespace: %s}", field, namespaces[min(i/200, 1)])))
				return err
			})
		}
		if err := group.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	s.install(namespaced(crdtest.CRD(v1)))
	fill("v1", "old")
	s.install(namespaced(crdtest.CRD(v2, v1)))
	fill("v2", "new")

	var progress []int
	report := s.scan(namespaced(crdtest.CRD(v2)), Options{OnProgress: func(done int) { progress = append(progress, done) }})
	if len(report.Findings) != 1 || !strings.HasSuffix(report.Findings[0].Summary, fmt.Sprintf("spec.old, which %d of %d objects set", each, 2*each)) {
		t.Errorf("got %v", report.Findings)
	}
	if !slices.Equal(progress, []int{kube.PageSize, 2 * each}) {
		t.Errorf("progress: %v", progress)
	}
}

func TestAVersionThatIsNotServedIsUnchecked(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	v1, v2 := crdtest.V("v1", "old: {type: string}"), crdtest.V("v2", "")
	s.install(crdtest.CRD(v1))
	s.install(crdtest.CRD(v2, crdtest.Unserved(v1)))
	expect(t, s.scan(crdtest.CRD(v2), Options{}).Findings)

	s.add("v2", "a", "spec: {}")
	expect(t, s.scan(crdtest.CRD(v2), Options{}).Findings,
		"unchecked not-scanned: version v1 is not served, so what objects contain in it cannot be seen []")
}

func TestNoRightToListIsAnError(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.install(crdtest.CRD(crdtest.V("v1", "a: {type: string}")))
	config := sandboxtest.Config(t)
	config.Impersonate.UserName = "nobody"
	s.Cluster = must(kube.New(config))
	if _, err := Run(t.Context(), s.Cluster, s.live, s.live, Options{}); !apierrors.IsForbidden(err) {
		t.Errorf("got %v", err)
	}
}

func TestAScanThatIsCutShortIsAnError(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.install(crdtest.CRD(crdtest.V("v1", "a: {type: string}")))
	s.add("v1", "a", "spec: {}")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Run(ctx, s.Cluster, s.live, s.live, Options{Project: func(obj *unstructured.Unstructured) *unstructured.Unstructured {
		cancel()
		return obj
	}})
	if err == nil {
		t.Error("no error")
	}
}

func TestManyFieldsMakeFewFindings(t *testing.T) {
	var harms []crdschema.Harm
	for i := range maxTopics + 5 {
		harms = append(harms, crdschema.Harm{Kind: crdschema.Lost, Field: fmt.Sprint("spec.f", i)})
	}
	l := Harms{}
	l.Add(bundle.Ref{Name: "a"}, harms)
	findings := l.Findings("widgets.example.com", 1)
	if len(l) != maxTopics+1 || len(findings) != maxFindings+1 {
		t.Fatalf("%d topics, %d findings", len(l), len(findings))
	}
	if last := findings[maxFindings]; last.Severity != plan.Error || len(last.Details) != maxNamed || !strings.Contains(findings[0].Summary, furtherFields+", which 1 of 1") {
		t.Errorf("got %v", findings)
	}
}

func TestAPreferredVersionThatLacksAFieldIsALoss(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	v1 := crdtest.V("v1", "colour: {type: string}")
	s.install(crdtest.CRD(v1))
	s.add("v1", "blue", "spec: {colour: blue}")
	target := crdtest.CRD(v1, crdtest.V("v2", ""))
	if !crdschema.Compare(s.live, s.own(target)).Narrows() {
		t.Error("it is taken for a widening")
	}
	expect(t, s.scan(target, Options{}).Findings, "error field-in-use: the new schema drops spec.colour, which 1 of 1 objects set [blue]")

	// This is what "kubectl label" then does.
	s.install(target)
	must(kube.Fetch(t.Context(), func() (*unstructured.Unstructured, error) {
		return s.Dynamic.Resource(kube.Resource(s.live, "v2")).Patch(t.Context(), "blue", types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{})
	}))
	stored := must(s.Dynamic.Resource(kube.Resource(s.live, "v1")).Get(t.Context(), "blue", metav1.GetOptions{}))
	if colour, kept, _ := unstructured.NestedString(stored.Object, "spec", "colour"); kept {
		t.Errorf("the server kept the colour %s", colour)
	}
}
