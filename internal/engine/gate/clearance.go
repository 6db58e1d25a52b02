package gate

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
)

// These let a run get past a controller that writes an object many times a second,
// well before the caller's kube.RetryOnConflict has used up its tries.
const (
	// triesWithBackup is how often the gate stores a backup for an object that is written again before it can be destroyed.
	// After that it keeps the copy in memory, which is quick enough to win the race, and stores it when the gate closes.
	triesWithBackup = 3
	// triesWithResourceVersion is how often the gate insists on a resourceVersion for an object of which only the status changes.
	triesWithResourceVersion = 8
)

// Clearance lets a run destroy one object as it was at one moment. After a conflict, ask for another.
type Clearance struct {
	cluster *kube.Cluster
	target  *target
	// object has the preconditions.
	object            impact.Object
	orphansDependents bool
	// replaced is set if the target has gone, and another object has its name.
	replaced bool
}

// Clear returns the clearance for a target as it is now. The resource is the one that the caller will send its request to.
func (g *Gate) Clear(ctx context.Context, uid types.UID, resource schema.GroupVersionResource) (Clearance, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t, err := g.prepareTarget(ctx, uid)
	if err != nil {
		return Clearance{}, err
	}
	outdated := t.outdated.Swap(false)
	lacksBackup := t.Backup == impact.Always && !g.copies.has(uid)
	if !outdated && !lacksBackup {
		return g.clearanceAsLastSeen(t)
	}
	live, err := g.getToCompare(ctx, t.Object, resource)
	switch {
	case err != nil:
		t.outdated.Store(true)
		return Clearance{}, err
	case live == nil:
		return g.clearanceAsLastSeen(t) // The request will get a 404, and so mark the target as destroyed.
	case live.GetUID() != uid:
		return Clearance{target: t, replaced: true}, nil
	}
	return g.clearLive(ctx, t, live)
}

// ClearAsRead returns the clearance for a target as the caller has read it, for a write that depends on what was read.
func (g *Gate) ClearAsRead(ctx context.Context, live *unstructured.Unstructured) (Clearance, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t, err := g.prepareTarget(ctx, live.GetUID())
	if err != nil {
		return Clearance{}, err
	}
	return g.clearLive(ctx, t, live)
}

// clearLive takes any copy that is needed of a target that was just read, and returns the clearance for it in that state.
func (g *Gate) clearLive(ctx context.Context, t *target, live *unstructured.Unstructured) (Clearance, error) {
	t.tries++
	switch {
	case !g.copies.needsCopy(live, t.Backup):
	case t.tries > triesWithBackup:
		g.copies.deferCopy(t.Kind, live)
	default:
		if err := g.save(ctx, []impact.Object{t.Object}); err != nil {
			t.outdated.Store(true)
			return Clearance{}, err
		}
	}
	t.setLastSeen(live)
	clearance, err := g.clearanceAsLastSeen(t)
	content := impact.ContentOf(live)
	if t.tries > triesWithResourceVersion && content == t.lastContent {
		clearance.object.ResourceVersion = ""
	}
	t.lastContent = content
	return clearance, err
}

// setLastSeen notes the state that the next clearance is for. The gate must already have any copy of it that is needed.
func (t *target) setLastSeen(live *unstructured.Unstructured) {
	t.Object = impact.ObjectOf(t.Kind, live)
	t.inUse = t.OnlyUnbound && impact.IsBound(live)
}

func (g *Gate) clearanceAsLastSeen(t *target) (Clearance, error) {
	if t.inUse {
		return Clearance{}, ErrInUse
	}
	return Clearance{cluster: g.cluster, target: t, object: t.Object, orphansDependents: t.orphansDependents}, nil
}

// getToCompare reads an object through the version of the gate's copy, since only then can the two be compared.
// If that fails, as it does once the version is not served, it reads through the fallback.
func (g *Gate) getToCompare(
	ctx context.Context, object impact.Object, fallback schema.GroupVersionResource,
) (*unstructured.Unstructured, error) {
	if preferred := g.copies.resourceOf(object); preferred != fallback {
		if live, _ := g.cluster.Get(ctx, preferred, object.Namespace, object.Name); live != nil {
			return live, nil
		}
	}
	return served.Get(ctx, g.cluster, fallback, object.Namespace, object.Name)
}

// After returns the clearance for the object as the caller's own write has left it. That write must have had this
// clearance's resourceVersion as its precondition, so that no other client's write can lie in between.
func (c Clearance) After(written metav1.Object) Clearance {
	c.object.ResourceVersion = written.GetResourceVersion()
	return c
}

// Delete makes the one request that deletes the object. Another object that has taken its name is left alone.
func (c Clearance) Delete(ctx context.Context, resource schema.GroupVersionResource, propagation metav1.DeletionPropagation) error {
	switch {
	case c.replaced:
		return nil
	case c.target.Action == impact.Overwrite:
		return fmt.Errorf("the plan changes %s, and does not delete it", c.object.Ref())
	case c.orphansDependents:
		propagation = metav1.DeletePropagationOrphan
	}
	return c.Write(func(uid types.UID, resourceVersion string) error {
		options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid}, PropagationPolicy: &propagation}
		if resourceVersion != "" {
			options.Preconditions.ResourceVersion = &resourceVersion
		}
		return c.cluster.Dynamic.Resource(resource).Namespace(c.object.Namespace).Delete(ctx, c.object.Name, options)
	})
}

// Write calls a request that destroys the object or some of its values, with the preconditions that it must send.
func (c Clearance) Write(request func(uid types.UID, resourceVersion string) error) error {
	err := request(c.object.UID, c.object.ResourceVersion)
	if apierrors.IsConflict(err) {
		c.target.outdated.Store(true)
	}
	if !kube.Rejected(err) || apierrors.IsNotFound(err) {
		c.target.destroyed.Store(true)
	}
	return err
}
