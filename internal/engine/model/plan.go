package model

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// Plan is all that it takes to carry a run out. Shown gives the user the very steps that run.
type Plan struct {
	Policy
	Capabilities
	Release   plan.Release
	Operation plan.Operation
	// From and To are the revisions before and after the run. RollbackTo is the one that a rollback returns to.
	From, To, RollbackTo int
	// Tasks are in an order in which each comes after those that it waits for.
	Tasks []Task
	// Items are the release's objects, to which the jobs refer.
	Items    []*Item
	Findings plan.Findings
	Secrets  *redact.Redactor
	// Summary has its secrets hidden already.
	Summary *plan.Effects

	// Destruction is what the steps destroy, and Impact what goes with that.
	// The gate refuses any other object, unless a step admits one that it has found or made, such as a hook.
	Destruction impact.Request
	Impact      impact.Assessment
	Forecast    Forecast
	Storage     Storage
	// ExemptToRollBack has the webhooks whose denial must not keep a failure of the run from being recorded and rolled back.
	ExemptToRollBack []Admitter
	// FenceSetter names the run in the messages of its write fences. It is the same for the run that finishes a killed one.
	FenceSetter string
	// WebhookConfigurations are the cluster's. They tell how long a write that began before a fence may still take.
	WebhookConfigurations []*unstructured.Unstructured
}

// Storage says where a run keeps its own things: the record, the lock and the backups.
type Storage struct {
	// StoresRecord is false for objects of no release, and for a release that has only its namespace left or is losing it.
	StoresRecord bool
	// NamespaceTerminating is set if the release's namespace is being deleted already, so that it takes no new Lease or Secret.
	NamespaceTerminating bool
	// DeletesNamespace is set if the run itself deletes that namespace, so that a backup there would go with it.
	DeletesNamespace bool
	// DeletedNamespaces names all the namespaces that the run deletes. The last copy of an encryption key must not be stored in one of them.
	DeletedNamespaces []string
}

// LosesNamespace reports whether the release's namespace will be gone after the run.
func (s Storage) LosesNamespace() bool { return s.NamespaceTerminating || s.DeletesNamespace }

// Task is a step of the plan, and the job that carries it out. A step with no work has no job.
type Task struct {
	*plan.Step
	Job Job
}

// Shown returns the plan as the user sees it, with secrets hidden. It adds the given findings, which are about the plan itself.
func (p *Plan) Shown(more ...plan.Finding) *plan.Plan {
	redactor := p.Secrets.Unless(p.ShowSecrets)
	shown := &plan.Plan{
		Release: p.Release, Operation: p.Operation, From: p.From, To: p.To, BackTo: p.RollbackTo, Summary: p.Summary,
		Steps:    make([]plan.Step, len(p.Tasks)),
		Findings: append(plan.Findings{}, redactor.Findings(slices.Concat(p.Findings, more))...),
	}
	for i, task := range p.Tasks {
		shown.Steps[i] = *task.Step
		shown.Steps[i].Notes = redactor.Lines(task.Notes)
	}
	slices.SortStableFunc(shown.Findings, func(a, b plan.Finding) int { return cmp.Or(tally.BySeverity(a, b), a.Ref.Compare(b.Ref)) })
	return shown
}

// HasChanges reports whether the plan writes an object or makes a revision.
func (p *Plan) HasChanges() bool {
	return p.From != p.To || slices.ContainsFunc(p.Tasks, func(t Task) bool { return t.Action.Writes() })
}

// WithPermits returns a copy of the plan that accepts only the given losses.
func (p *Plan) WithPermits(permits []plan.Permit) *Plan {
	narrowed := *p
	narrowed.Allow = permits
	return &narrowed
}

// CRDsToLock returns the CRDs that the plan takes through more than one write, in the order of their names.
func (p *Plan) CRDsToLock() (names []string) {
	for _, task := range p.Tasks {
		switch task.Job.(type) {
		case UpgradeCRD, Detach:
			names = append(names, task.Ref.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Results has what a walk did with each item, by the item's reference in the plan.
type Results map[bundle.Ref]Result

// Result is what a walk did with an item.
type Result struct {
	// Touched is set once a write may have reached the server.
	Touched bool
	// Object is the server's answer to the last write. Done is set if no more writes follow.
	Object *unstructured.Unstructured
	Done   bool
	// SeenReady is set once a wait has found the object ready, which for a Job means that it has succeeded.
	SeenReady bool
	// Existed is set when an object that was to be created turned out to be there, and was taken over.
	Existed bool
	// Gone is set once the object is deleted, or is no longer the release's.
	Gone bool
	// FoundUnmanaged is set when someone else was first to create a namespace or CRD, which the release then only uses.
	FoundUnmanaged bool
	// FoundDifferent is set when a CRD turned out to cover the bundle's copy without being the same.
	FoundDifferent bool
	// Registered is, for a kind that was registered during the walk, how it is served. Until then its scope was a guess.
	Registered *catalog.Kind
}
