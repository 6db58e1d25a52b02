// Package gate stands between a run and everything that it deletes or overwrites. The run asks for a Clearance,
// and gets one only for a target: an object that the approved plan destroys. Before it gives one, the gate
//
//   - searches again for the target's dependents, and refuses a loss that the plan did not show,
//   - keeps the dependents that must stay from the garbage collector,
//   - backs up whatever has changed since its last backup.
//
// A Clearance carries the resourceVersion of the backed-up copy, so that the server refuses to destroy anything newer.
package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/plan"
)

// Options connect a gate to its run.
type Options struct {
	// Save stores a backup. The gate gives the request its Kinds, Leaving and OnSaved.
	Save func(context.Context, backup.Request) (plan.BackupInfo, error)
	// Note receives the findings that do not stop the run.
	Note func(plan.Finding)
	// OnWrite is called before the gate changes an object itself.
	OnWrite func()
	// RollingBack is set in an automatic rollback, which leaves dependents behind rather than stop.
	RollingBack bool
}

// Refusal is the error for a loss that nobody has approved. Nothing has been destroyed for it.
type Refusal plan.Findings

func (r Refusal) Error() string { return r[0].Summary }

// ErrInUse means that a new PersistentVolumeClaim has been bound since the plan was made, and stays.
var ErrInUse = errors.New("a volume has been bound to it")

// Gate serves one run. It is safe for concurrent use.
type Gate struct {
	cluster   *kube.Cluster
	opts      Options
	copies    *copies
	deletions *deletionWatcher

	// mu guards the fields below. It stays locked for the whole of a search or a backup, so that concurrent steps share one.
	mu      sync.Mutex
	request impact.Request
	planned impact.Assessment
	targets map[types.UID]*target
	// shown has the dependents that the user has been told of.
	shown sets.Set[types.UID]
	// atRisk has the custom resources that an operator may delete while it cleans up after a target.
	atRisk map[types.UID]impact.Dependent
	kept   map[types.UID]*keptObject
	// namespaceSearch is the last search for the targets whose dependents are in their own namespace, and clusterSearch that for all.
	namespaceSearch, clusterSearch searchPeriod
	orphanWatch                    sync.Once
	// leaving names the Namespaces that the plan or a later search has found among the dependents.
	leaving sets.Set[string]
	// backups has the location of each backup that the gate has made.
	backups []string
	// anchorGuards are the goroutines of guardAnchors, and stopAnchorGuards ends them.
	anchorGuards     sync.WaitGroup
	stopAnchorGuards []context.CancelFunc
}

// target is an impact.Target during the run. Its Object is as the gate last saw it.
type target struct {
	impact.Target
	// admitted is when the gate learnt of the target. Only a search that began later can have found its dependents.
	admitted time.Time
	// tries counts the clearances for which the object was read, and lastContent is its digest at the last one.
	tries       int
	lastContent impact.Content
	// inUse is set for a PVC that has been bound meanwhile, and may no longer be deleted.
	inUse bool
	// orphansDependents is set if a dependent cannot be kept in any other way than by deleting the target alone.
	orphansDependents bool
	// outdated is set when the server has refused a clearance, so that the next one needs a fresh read.
	outdated atomic.Bool
	// destroyed is set once a request with a clearance may have taken effect.
	destroyed atomic.Bool
}

// New returns the gate for an approved plan, and makes no request. Close it when the run's steps are over.
func New(c *kube.Cluster, request impact.Request, planned impact.Assessment, opts Options) *Gate {
	g := &Gate{
		cluster: c,
		opts:    opts,
		copies:  newCopies(),
		request: request,
		planned: planned,
		targets: map[types.UID]*target{},
		shown:   sets.New[types.UID](),
		atRisk:  map[types.UID]impact.Dependent{},
		kept:    map[types.UID]*keptObject{},
		leaving: sets.New(planned.DeletedNamespaces()...),
	}
	g.deletions = newDeletionWatcher(c, g.copies)
	g.request.Approved = sets.New[types.UID]()
	for _, dependent := range planned.Dependents {
		g.shown.Insert(dependent.UID)
		if dependent.Accepted {
			g.request.Approved.Insert(dependent.UID)
		}
	}
	for _, kept := range planned.Kept {
		g.shown.Insert(kept.UID)
	}
	for _, t := range request.Targets {
		g.Admit(t)
	}
	return g
}

// Admit adds a target that no plan could name, or replaces one: a hook that the run has created, or an object that
// someone has written to since the plan. It approves no loss of a volume.
func (g *Gate) Admit(t impact.Target) {
	g.mu.Lock()
	defer g.mu.Unlock()
	added := &target{Target: t, admitted: time.Now()}
	if earlier := g.targets[t.UID]; earlier != nil {
		added.tries, added.lastContent = earlier.tries, earlier.lastContent
	}
	g.targets[t.UID] = added
}

// IsTarget reports whether an object is a target.
func (g *Gate) IsTarget(uid types.UID) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.targets[uid] != nil
}

// Kept returns the objects that were going to be deleted, by the run or the garbage collector, and that stay.
func (g *Gate) Kept() sets.Set[types.UID] {
	g.mu.Lock()
	defer g.mu.Unlock()
	kept := sets.KeySet(g.kept)
	for uid, t := range g.targets {
		if t.inUse {
			kept.Insert(uid)
		}
	}
	return kept
}

// BackUpPlanned saves all that the plan is sure to destroy.
func (g *Gate) BackUpPlanned(ctx context.Context) error {
	return g.BackUp(ctx, impact.ToBackUp(g.request, g.planned))
}

// BackUp saves those of the objects of which the gate has no current copy.
func (g *Gate) BackUp(ctx context.Context, objects []impact.Object) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.save(ctx, slices.DeleteFunc(slices.Clone(objects), g.copies.hasResourceVersion))
}

// Close ends the gate's work. It saves what was written to objects just before they were deleted, reports which of the
// custom resources at risk have been deleted, and gives each kept object its final owner references.
func (g *Gate) Close(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := errors.Join(g.deletions.close(ctx, g.isDestroyed), g.saveDeferred(ctx))
	if err != nil {
		err = fmt.Errorf("save what was written to objects while they were being deleted: %w", err)
	}
	g.reportAtRisk(ctx)
	return errors.Join(err, g.finishKeeping(ctx))
}

func (g *Gate) isDestroyed(uid types.UID) bool { return g.targets[uid].destroyed.Load() }

// get reads an object through any version that is served. It returns nil if the object or its kind has gone.
func (g *Gate) get(ctx context.Context, object impact.Object) (*unstructured.Unstructured, error) {
	return served.Get(ctx, g.cluster, object.Kind.Resource(), object.Namespace, object.Name)
}
