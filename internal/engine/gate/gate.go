// Package gate stands between the walk and everything that it destroys. The walk asks for a Clearance, and
// gets one only for a target of the approved plan. Before it gives one, the gate
//
//   - searches again for what goes with the target, and refuses a loss that the plan did not show,
//   - keeps what must stay from the garbage collector,
//   - backs up whatever has changed since its last backup.
//
// A Clearance carries the resourceVersion of the copy, so that the server refuses to destroy anything newer.
package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// Options connect a gate to its run.
type Options struct {
	// Save stores a backup. The gate gives the request its Kinds and OnSaved.
	Save func(context.Context, backup.Request) (backup.Info, error)
	// Note receives the findings that do not stop the run.
	Note func(plan.Finding)
	// OnWrite is called before the gate changes an object itself.
	OnWrite func()
	// RollingBack is set in an automatic rollback, which does not stop for what it can leave behind instead.
	RollingBack bool
}

// Refusal is the error for a loss that nobody has approved. Nothing has been destroyed for it.
type Refusal plan.Findings

func (r Refusal) Error() string { return r[0].Summary }

// ErrInUse means that a new PersistentVolumeClaim has been bound since the plan was made, and stays.
var ErrInUse = errors.New("a volume has been bound to it")

// Gate serves one walk. It is safe for concurrent use.
type Gate struct {
	c       *kube.Cluster
	opts    Options
	copies  *copies
	witness *witness

	// mu is held for the whole of a search or a backup, so that the steps which run side by side share one.
	mu      sync.Mutex
	request impact.Request
	planned impact.Assessment
	targets map[types.UID]*target
	// shown has the dependents that the user has been told of.
	shown            sets.Set[types.UID]
	atRisk           map[types.UID]impact.Dependent
	kept             map[types.UID]*keptObject
	near, everywhere search
	backups          []string
	// watching has the goroutines that watch over kept objects, and stopWatching ends them.
	watching     sync.WaitGroup
	stopWatching []context.CancelFunc
}

// target is an impact.Target during the walk. Its Object is as the gate last saw it.
type target struct {
	impact.Target
	// known is when the gate learnt of it. Only a search that began later can have found its dependents.
	known time.Time
	// tries counts its clearances, and lastContent is its digest at the last one.
	tries       int
	lastContent impact.Content
	// inUse is set for a claim that may no longer go, and leavesDependents if they cannot be kept in any other way.
	inUse, leavesDependents bool
	// outdated is set when the server has refused a clearance, and destroyed when it may have taken one.
	outdated, destroyed atomic.Bool
}

// New returns the gate for an approved plan, and makes no request. Close it when the walk is over.
func New(c *kube.Cluster, request impact.Request, planned impact.Assessment, opts Options) *Gate {
	g := &Gate{
		c: c, opts: opts, copies: newCopies(), request: request, planned: planned, targets: map[types.UID]*target{},
		shown: sets.New[types.UID](), atRisk: map[types.UID]impact.Dependent{}, kept: map[types.UID]*keptObject{},
	}
	g.witness = newWitness(c, g.copies)
	g.request.Approved = sets.New[types.UID]()
	for _, d := range planned.Dependents {
		g.shown.Insert(d.UID)
		if d.Accepted {
			g.request.Approved.Insert(d.UID)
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
	admitted := &target{Target: t, known: time.Now()}
	if earlier := g.targets[t.UID]; earlier != nil {
		admitted.tries, admitted.lastContent = earlier.tries, earlier.lastContent
	}
	g.targets[t.UID] = admitted
}

// Knows reports whether an object is a target.
func (g *Gate) Knows(uid types.UID) bool {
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
	return g.save(ctx, slices.DeleteFunc(slices.Clone(objects), g.copies.hasVersion))
}

// Close ends the gate's work: it saves what was written to an object in its last moments, looks whether
// the custom resources that were at risk are still there, and leaves each kept object with no owner.
func (g *Gate) Close(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := errors.Join(g.witness.close(ctx, g.isDestroyed), g.saveLate(ctx))
	if err != nil {
		err = fmt.Errorf("save what was written to objects while they were being deleted: %w", err)
	}
	g.checkAtRisk(ctx)
	return errors.Join(err, g.letGo(ctx))
}

func (g *Gate) isDestroyed(uid types.UID) bool { return g.targets[uid].destroyed.Load() }
