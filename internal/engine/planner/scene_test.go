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
	"dunnage.dev/dunnage/internal/object/fields"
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
	// noNamespace is set if the release's namespace does not exist.
	noNamespace bool
	// expected is what earlier plans will have changed.
	expected model.Expected
	wanted   []string
	// installed is the release as it stands, and others are the cluster's other objects.
	installed, others []string
	runtimeKinds      []schema.GroupKind
	// unchanged is set if the last run applied the wanted objects, and nobody has edited them since.
	unchanged bool
	// scans are what the scans of stored objects have found.
	scans   model.Scans
	runtime model.Runtime
	// request and observed, if set, adjust those inputs before the planner gets them.
	request  func(*model.Request)
	observed func(*model.Observed)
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
	if c.unchanged {
		recordAsApplied(request.Record, wanted, live)
	}
	if c.request != nil {
		c.request(&request)
	}
	observed.Runtime = c.runtime
	if c.observed != nil {
		c.observed(observed)
	}
	request.Capabilities = model.CapabilitiesOf(request, c.Mode)
	// Suspicious prunes have tests of their own, and many scenes prune all that they have installed.
	request.Allow = append(slices.Clone(request.Allow), plan.Permit{Code: code.SuspiciousPrune, Object: "app"})
	desired := planner.Resolve(request, model.Cluster{Catalog: served, NamespaceRead: c.noNamespace, Expected: c.expected})
	check := c.check
	if check == nil {
		check = func(_ any, stage func()) { stage() }
	}
	var s *model.Decisions
	check([]any{desired.Items, live}, func() { s = planner.Decide(desired, observed) })
	next := func(stage func() *model.Decisions) {
		check([]any{desired.Items, s.Items, s.Findings, s.Removal.Deleted}, func() { s = stage() })
	}
	next(func() *model.Decisions { return planner.AcceptSurroundings(s, surroundings) })
	if planner.TakesAway(s) && !s.HandsOver {
		next(func() *model.Decisions { return planner.BeginRemoval(s) })
		next(func() *model.Decisions { return planner.DecideRemoval(s, atStake(s, live)) })
	}
	next(func() *model.Decisions { return planner.AcceptVerdicts(s, c.verdicts) })
	next(func() *model.Decisions {
		scanned, err := planner.AcceptScans(s, c.scans)
		if err != nil {
			t.Fatal(err)
		}
		return scanned
	})
	next(func() *model.Decisions { return planner.AcceptUnmanaged(s, model.UnmanagedVerdicts{}) })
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

// recordAsApplied gives each entry the digest of its wanted object, and the hash of its live object's fields.
func recordAsApplied(rec *record.Record, wanted, live []bundle.Object) {
	for i := range rec.Inventory {
		entry := &rec.Inventory[i]
		entry.FieldsHash = fields.Hash(live[i], meta.IsCRD(entry.Ref))
		for _, object := range wanted {
			if object.Ref() == entry.Ref {
				entry.Content.Digest = record.Digest(object.Unstructured)
			}
		}
	}
}

func atStake(s *model.Decisions, live []bundle.Object) (found model.AtStake) {
	found.NamespaceContents = map[string]catalog.Listing{}
	for _, object := range live {
		listing := found.NamespaceContents[object.GetNamespace()]
		listing.Objects = append(listing.Objects, catalog.Object{Object: object.Unstructured, Kind: s.Catalog.Kinds[object.Ref().GroupKind()]})
		found.NamespaceContents[object.GetNamespace()] = listing
	}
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

// decision is a row of a table test: what the planner decides about one object of a scene.
type decision struct {
	name string
	scene
	// want is the object's action, the flags of its decision, a CRD's stages in brackets, and then the run's findings.
	want string
}

// expectDecisions checks each row's decision about the object of a name.
func expectDecisions(t *testing.T, name string, rows []decision) {
	t.Helper()
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			d := row.decide(t, parse(t, row.wanted))
			if got := outcome(d, itemNamed(t, d, name)); got != row.want {
				t.Errorf("got %q, want %q, with the findings %+v", got, row.want, d.Findings)
			}
		})
	}
}

func itemNamed(t testing.TB, d *model.Decisions, name string) *model.Item {
	t.Helper()
	i := slices.IndexFunc(d.Items, func(item *model.Item) bool { return item.Ref.Name == name })
	if i < 0 {
		t.Fatalf("no item is named %s", name)
	}
	return d.Items[i]
}

func outcome(d *model.Decisions, item *model.Item) string {
	words := []string{string(item.Action)}
	flag := func(word string, set bool) {
		if set {
			words = append(words, word)
		}
	}
	flag("used-as-is", item.UsedAsIs)
	flag("differs", item.Differs)
	flag("leaves-record", item.LeavesRecord)
	flag("keeps-dependents", item.KeepsDependents)
	if upgrade := item.Upgrade; upgrade != nil {
		var stages []plan.Action
		for _, stage := range upgrade.Stages {
			stages = append(stages, stage.Action)
		}
		words = append(words, fmt.Sprint(stages))
		flag("early", upgrade.Early)
		flag("fenced", len(upgrade.Fence.Losses) > 0)
		flag("scanned", upgrade.Scanned)
		flag("lossy", upgrade.Lossy)
	}
	return strings.Join(append(words, steps{Plan: &plan.Plan{Findings: d.Findings}}.verdicts()...), " ")
}

// rollsBack makes a run the automatic rollback of revision 2. That revision created the objects of the given names.
func rollsBack(created ...string) func(*model.Request) {
	return func(r *model.Request) {
		r.Operation, r.RollbackTo, r.FailedRevision = plan.OpRollback, 1, 2
		r.Record.Revisions = append(r.Record.Revisions, record.Revision{Revision: plan.Revision{Number: 2, State: plan.Failed}})
		for i, entry := range r.Record.Inventory {
			if slices.Contains(created, entry.Ref.Name) {
				r.Record.Inventory[i].Since = 2
			}
		}
	}
}

// readsFail makes the read of every live object fail.
func readsFail(err error) func(*model.Observed) {
	return func(o *model.Observed) {
		for ref := range o.Objects {
			o.Objects[ref] = model.Observation{ReadErr: err}
		}
	}
}

// otherReleaseIsGone says that the release shop/other has no record. Otherwise its record could not be read, so it counts as existing.
func otherReleaseIsGone(o *model.Observed) {
	o.OtherReleases = map[plan.Release]*record.Record{{Namespace: "shop", Name: "other"}: nil}
}

func allowing(object string, codes ...plan.Code) (policy model.Policy) {
	for _, c := range codes {
		policy.Allow = append(policy.Allow, plan.Permit{Code: c, Object: object})
	}
	return policy
}
