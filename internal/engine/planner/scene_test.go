package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// scene is a run, and the cluster that it meets. Each string is one object in YAML.
type scene struct {
	model.Policy
	model.Mode
	deletes bool
	// check, if set, is given each stage's input, and the function that runs the stage.
	check func(input any, stage func())
	// verdicts are what the dry runs have said.
	verdicts model.Verdicts
	// expected is what earlier plans will have changed.
	expected model.Expected
	wanted   []string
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

func (c scene) planFor(t testing.TB, wanted []bundle.Object) steps {
	t.Helper()
	return index(t, planner.Order(c.decide(t, wanted)).Shown())
}

// decide takes the planner through its stages, and supplies what the engine would read between them.
func (c scene) decide(t testing.TB, wanted []bundle.Object) *model.Decisions {
	t.Helper()
	request := model.Request{Policy: c.Policy, Release: plan.Release{Namespace: "shop", Name: "app"}, Operation: plan.OpInstall,
		Bundle: &bundle.Bundle{Objects: wanted, RuntimeKinds: c.runtimeKinds}}
	installed := parse(t, c.installed)
	live := slices.Concat(parse(t, c.installed), parse(t, c.others))
	served, observed, surroundings := clusterOf(t, live)
	if len(installed) > 0 {
		request.Operation, request.Record = plan.OpUpgrade, recordOf(request.Release, live[:len(installed)])
	}
	if c.deletes {
		request.Operation, request.Previous = plan.OpDelete, &bundle.Bundle{Objects: installed}
	}
	request.Capabilities = model.CapabilitiesOf(request, c.Mode)
	// Slips have tests of their own, and many scenes prune all that they have installed.
	request.Allow = append(slices.Clone(request.Allow), plan.Permit{Code: code.SuspiciousPrune, Object: "app"})
	desired := planner.Resolve(request, model.Cluster{Catalog: served, Expected: c.expected})
	check := c.check
	if check == nil {
		check = func(_ any, stage func()) { stage() }
	}
	var s *model.Decisions
	check([]any{desired.Items, live}, func() { s = planner.Decide(desired, observed) })
	next := func(stage func() *model.Decisions) {
		check([]any{desired.Items, s.Items, s.Findings, s.Removal.Deleted}, func() { s = stage() })
	}
	next(func() *model.Decisions { return planner.Surround(s, surroundings) })
	if planner.TakesAway(s) {
		next(func() *model.Decisions { return planner.BeginRemoval(s) })
		next(func() *model.Decisions { return planner.DecideRemoval(s, atStake(s, live)) })
	}
	next(func() *model.Decisions { return planner.AcceptVerdicts(s, c.verdicts) })
	next(func() *model.Decisions { return planner.DecideImpact(s, impact.Survey{}) })
	next(func() *model.Decisions { planner.Order(s); return s })
	return s
}

func clusterOf(t testing.TB, live []bundle.Object) (*catalog.Catalog, *model.Observed, model.Surroundings) {
	served := &catalog.Catalog{Kinds: map[schema.GroupKind]catalog.Kind{}}
	observed := &model.Observed{Objects: map[bundle.Ref]model.Observation{}, CRDs: map[string]*meta.CRD{}}
	var surroundings model.Surroundings
	for kind, group := range groups() {
		if gk := (schema.GroupKind{Group: group, Kind: kind}); meta.BuiltIn(group) {
			served.Kinds[gk] = catalog.Kind{GroupKind: gk, Plural: strings.ToLower(kind) + "s", Versions: []string{"v1"}, Stored: true,
				Namespaced: !meta.ClusterScoped(bundle.Ref{Group: group, Kind: kind})}
		}
	}
	for _, object := range live {
		object.SetUID(types.UID(object.Ref().String()))
		observed.Objects[object.Ref()] = model.Observation{Meta: object.Unstructured, Live: object.Unstructured}
		if meta.IsWebhookConfiguration(object.Ref()) {
			surroundings.ServiceCallers = append(surroundings.ServiceCallers, object.Unstructured)
		}
		if meta.IsCRD(object.Ref()) {
			crd, err := crdschema.Parse(object.Unstructured)
			if err != nil {
				t.Fatal(err)
			}
			crd.Status.StoredVersions = []string{meta.StorageVersion(crd)}
			observed.CRDs[crd.Name], served.Kinds[catalog.OfCRD(crd).GroupKind] = crd, catalog.OfCRD(crd)
		}
	}
	return served, observed, surroundings
}

func recordOf(release plan.Release, live []bundle.Object) *record.Record {
	rec := &record.Record{Release: release, Revisions: []record.Revision{{Revision: plan.Revision{Number: 1, State: plan.Succeeded}}}}
	for _, object := range live {
		rec.Inventory = append(rec.Inventory, record.Entry{Ref: object.Ref(), Version: object.GroupVersionKind().Version, UID: object.GetUID(), Since: 1,
			Hook: object.GetAnnotations()["helm.sh/hook"] != ""})
	}
	return rec
}

func atStake(s *model.Decisions, live []bundle.Object) (found model.AtStake) {
	concerned := planner.CRDsAtStake(s, nil)
	for _, item := range s.Items {
		if crd := s.CRDs[item.Ref.Name]; concerned[item.Ref.Name] && crd != nil {
			p := model.StoredKind{Kind: catalog.OfCRD(crd), CRD: crd, Provided: true}
			for _, object := range live {
				if object.GetKind() == p.Kind.Kind {
					p.Objects = append(p.Objects, catalog.Object{Object: object.Unstructured, Kind: p.Kind})
				}
			}
			found.Kinds = append(found.Kinds, p)
		}
	}
	return found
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
		if f.Code != code.SuspiciousPrune {
			all = append(all, fmt.Sprintf("%s[%s]", f.Severity, f.Code))
		}
	}
	return all
}
