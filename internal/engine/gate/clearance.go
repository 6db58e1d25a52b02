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
)

const (
	// patientTries is how often the gate stores a backup for an object that is written again before it can be destroyed.
	// After that it holds the copy in memory, which is quick enough to win the race, and stores it when the walk ends.
	patientTries = 3
	// guardedTries is how often it insists on a resourceVersion for an object of which only the status keeps changing.
	guardedTries = 8
)

// Clearance lets the walk destroy one object as it was at one moment. After a conflict, ask for another.
type Clearance struct {
	c               *kube.Cluster
	target          *target
	object          impact.Object
	alone, replaced bool
}

// Clear returns the clearance for a target as it is now. The resource is where the walk reaches it.
func (g *Gate) Clear(ctx context.Context, uid types.UID, resource schema.GroupVersionResource) (Clearance, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t, err := g.searchFor(ctx, uid)
	if err != nil {
		return Clearance{}, err
	}
	unsaved := t.Backup == impact.Always && !g.copies.hasAny(uid)
	if !t.outdated.Swap(false) && !unsaved {
		return g.clearance(t)
	}
	live, err := g.read(ctx, t.Object, resource)
	switch {
	case err != nil:
		t.outdated.Store(true)
		return Clearance{}, err
	case live == nil:
		return g.clearance(t) // The server says whether the object has gone, or only its version.
	case live.GetUID() != uid:
		return Clearance{target: t, replaced: true}, nil
	}
	return g.clearAs(ctx, t, live)
}

// ClearAsRead returns the clearance for a target as the walk has read it, for a write that rests on what it read.
func (g *Gate) ClearAsRead(ctx context.Context, live *unstructured.Unstructured) (Clearance, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t, err := g.searchFor(ctx, live.GetUID())
	if err != nil {
		return Clearance{}, err
	}
	return g.clearAs(ctx, t, live)
}

func (g *Gate) clearAs(ctx context.Context, t *target, live *unstructured.Unstructured) (Clearance, error) {
	t.tries++
	switch {
	case !g.copies.lacks(live, t.Backup):
	case t.tries > patientTries:
		g.copies.holdLate(t.Kind, live)
	default:
		if err := g.save(ctx, []impact.Object{t.Object}); err != nil {
			t.outdated.Store(true)
			return Clearance{}, err
		}
	}
	t.saw(live)
	clearance, err := g.clearance(t)
	content := impact.ContentOf(live)
	if t.tries > guardedTries && content == t.lastContent {
		clearance.object.ResourceVersion = ""
	}
	t.lastContent = content
	return clearance, err
}

// saw notes an object's state once the gate has any copy of it that it needs.
func (t *target) saw(live *unstructured.Unstructured) {
	t.Object = impact.ObjectOf(t.Kind, live)
	t.inUse = t.OnlyUnbound && impact.IsBound(live)
}

func (g *Gate) clearance(t *target) (Clearance, error) {
	if t.inUse {
		return Clearance{}, ErrInUse
	}
	return Clearance{c: g.c, target: t, object: t.Object, alone: t.leavesDependents}, nil
}

// read prefers the version of the gate's copy, since only then can the two be compared.
func (g *Gate) read(ctx context.Context, object impact.Object, resource schema.GroupVersionResource) (*unstructured.Unstructured, error) {
	saved := g.copies.resourceOf(object)
	live, err := g.c.Get(ctx, saved, object.Namespace, object.Name)
	if live == nil && saved != resource {
		return g.c.Get(ctx, resource, object.Namespace, object.Name)
	}
	return live, err
}

// After returns the clearance for the object as the walk's own write has left it. That write must have had this
// clearance's resourceVersion as its precondition, so that nobody else's can lie in between.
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
	case c.alone:
		propagation = metav1.DeletePropagationOrphan
	}
	return c.Write(func(uid types.UID, resourceVersion string) error {
		options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid}, PropagationPolicy: &propagation}
		if resourceVersion != "" {
			options.Preconditions.ResourceVersion = &resourceVersion
		}
		return c.c.Dynamic.Resource(resource).Namespace(c.object.Namespace).Delete(ctx, c.object.Name, options)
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
