package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// scene is a run, and the cluster that it meets. Each string is one object in YAML.
type scene struct {
	work.Policy
	deletes bool
	wanted  []string
	// installed is the release as it stands, and others is what else the cluster holds.
	installed, others []string
	runtimeKinds      []schema.GroupKind
}

func parse(t testing.TB, texts []string) (objects []bundle.Object) {
	t.Helper()
	for i, text := range texts {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
			t.Fatalf("%v in %s", err, text)
		}
		objects = append(objects, bundle.Object{Unstructured: object, Origin: bundle.Origin{File: "all.yaml", Line: i + 1}})
	}
	return objects
}

func (c scene) plan(t testing.TB) steps {
	t.Helper()
	return c.planFor(t, parse(t, c.wanted))
}

// planFor takes the planner through its stages, and stands in for the reads between them.
func (c scene) planFor(t testing.TB, wanted []bundle.Object) steps {
	t.Helper()
	request := work.Request{Policy: c.Policy, Release: plan.Release{Namespace: "shop", Name: "app"}, Operation: plan.OpInstall,
		Bundle: &bundle.Bundle{Objects: wanted, RuntimeKinds: c.runtimeKinds}}
	installed := parse(t, c.installed)
	live := slices.Concat(parse(t, c.installed), parse(t, c.others))
	snapshot := snapshotOf(t, live)
	if len(installed) > 0 {
		request.Operation, request.Record = plan.OpUpgrade, recordOf(request.Release, live[:len(installed)])
	}
	if c.deletes {
		request.Operation, request.Previous = plan.OpDelete, &bundle.Bundle{Objects: installed}
	}
	s := planner.Resolve(request, snapshot)
	for _, object := range live {
		if item := s.ByRef[object.Ref()]; item != nil {
			item.Meta, item.Live = object.Unstructured, object.Unstructured
		}
	}
	planner.Decide(s)
	if planner.TakesAway(s) {
		planner.Survey(s)
		populate(s, live)
		planner.DecideRemoval(s)
	}
	s.Destruction, s.Impact = planner.DecideImpact(s, planner.Destruction(s), impact.Survey{})
	planner.CheckLeavingNamespaces(s)
	return index(t, planner.Plan(s, planner.Order(s)))
}

func snapshotOf(t testing.TB, live []bundle.Object) work.Snapshot {
	s := work.Snapshot{Catalog: &catalog.Catalog{Kinds: map[schema.GroupKind]catalog.Kind{}}, CRDs: map[string]*meta.CRD{}, Namespaces: map[string]metav1.Object{}}
	for kind, group := range groups() {
		if gk := (schema.GroupKind{Group: group, Kind: kind}); meta.BuiltIn(group) {
			s.Catalog.Kinds[gk] = catalog.Kind{GroupKind: gk, Plural: strings.ToLower(kind) + "s", Versions: []string{"v1"}, Stored: true,
				Namespaced: !meta.ClusterScoped(bundle.Ref{Group: group, Kind: kind})}
		}
	}
	for _, object := range live {
		object.SetUID(types.UID(object.Ref().String()))
		if meta.IsWebhookConfiguration(object.Ref()) {
			s.Callers = append(s.Callers, object.Unstructured)
		}
		if meta.IsCRD(object.Ref()) {
			crd, err := crdschema.Parse(object.Unstructured)
			if err != nil {
				t.Fatal(err)
			}
			crd.Status.StoredVersions = []string{meta.StorageVersion(crd)}
			s.CRDs[crd.Name], s.Catalog.Kinds[catalog.OfCRD(crd).GroupKind] = crd, catalog.OfCRD(crd)
		}
	}
	return s
}

func recordOf(release plan.Release, live []bundle.Object) *record.Record {
	rec := &record.Record{Release: release, Revisions: []record.Revision{{Revision: plan.Revision{Number: 1, State: plan.Succeeded}}}}
	for _, object := range live {
		rec.Inventory = append(rec.Inventory, record.Entry{Ref: object.Ref(), Version: object.GroupVersionKind().Version, UID: object.GetUID(), Since: 1,
			Hook: object.GetAnnotations()["helm.sh/hook"] != ""})
	}
	return rec
}

func populate(s *work.State, live []bundle.Object) {
	concerned := planner.Concerned(s, nil)
	for _, item := range s.Items {
		if crd := s.CRDs[item.Ref.Name]; concerned[item.Ref.Name] && crd != nil {
			p := &work.Population{Kind: catalog.OfCRD(crd), CRD: crd, Item: item, Provided: true}
			for _, object := range live {
				if object.GetKind() == p.Kind.Kind {
					p.Objects = append(p.Objects, work.Resident{Object: object.Unstructured, Kind: p.Kind})
				}
			}
			s.Removal.Populations = append(s.Removal.Populations, p)
		}
	}
}

// steps is a plan whose steps go by short names: "apply Deployment/operator", or the title of one with no object.
type steps struct {
	*plan.Plan
	t            testing.TB
	byID, byName map[string]plan.Step
}

func nameOf(step plan.Step) string {
	if step.Ref == (bundle.Ref{}) {
		return step.Title
	}
	verb, _, _ := strings.Cut(step.ID, ":")
	return verb + " " + step.Ref.Kind + "/" + step.Ref.Name
}

// index also holds every plan to a valid order, with a reason on each edge.
func index(t testing.TB, p *plan.Plan) steps {
	t.Helper()
	s := steps{p, t, map[string]plan.Step{}, map[string]plan.Step{}}
	for _, step := range p.Steps {
		for _, e := range step.After {
			if _, earlier := s.byID[e.Step]; !earlier || e.Reason == "" {
				t.Fatalf("%s has the edge %+v, to no earlier step or with no reason", step.ID, e)
			}
		}
		if _, twice := s.byID[step.ID]; twice {
			t.Fatalf("two steps have the ID %s", step.ID)
		}
		s.byID[step.ID], s.byName[nameOf(step)] = step, step
	}
	return s
}

func (s steps) String() string {
	var text strings.Builder
	for _, step := range s.Steps {
		fmt.Fprintf(&text, "\n%s", nameOf(step))
		for _, e := range step.After {
			fmt.Fprintf(&text, "\n    after %s: %s", nameOf(s.byID[e.Step]), e.Reason)
		}
	}
	return fmt.Sprintf("%s\n%+v", text.String(), s.Findings)
}

func (s steps) find(name string) plan.Step {
	s.t.Helper()
	step, ok := s.byName[name]
	if !ok {
		s.t.Fatalf("no step %q in%s", name, s)
	}
	return step
}

// reasons returns those of a step's edges that lead to another step, at once or through others.
func (s steps) reasons(later, earlier string) (reasons []string) {
	s.t.Helper()
	leads := map[string]bool{s.find(earlier).ID: true}
	for _, step := range s.Steps {
		leads[step.ID] = leads[step.ID] || slices.ContainsFunc(step.After, func(e plan.Edge) bool { return leads[e.Step] })
	}
	for _, e := range s.find(later).After {
		if leads[e.Step] {
			reasons = append(reasons, e.Reason)
		}
	}
	return reasons
}

// wait says that one step waits for another, and why. With no reason, it says that it does not.
type wait struct{ later, earlier, reason string }

func (s steps) expect(waits ...wait) {
	s.t.Helper()
	if s.Findings.Refused() {
		s.t.Fatalf("refused: %+v", s.Findings)
	}
	for _, w := range waits {
		if got := s.reasons(w.later, w.earlier); w.reason == "" && len(got) > 0 || w.reason != "" && !slices.Contains(got, w.reason) {
			s.t.Fatalf("%q waits for %q for the reasons %q, want %q, in%s", w.later, w.earlier, got, w.reason, s)
		}
	}
}

// verdicts returns each finding as "severity[code]".
func (s steps) verdicts() (all []string) {
	for _, f := range s.Findings {
		all = append(all, fmt.Sprintf("%s[%s]", f.Severity, f.Code))
	}
	return all
}
