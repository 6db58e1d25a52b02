package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/record"
)

// load reads the record, or returns nil if the release has none. An inventory that is lost
// is rebuilt from the live objects. Only then does load call served, and search the namespaces of the given bundle, which may be nil.
func (r *Release) load(ctx context.Context, served func() (*catalog.Catalog, error), given *bundle.Bundle) (*record.Record, error) {
	if terminating, ok := terminatingFrom(ctx); ok {
		return r.recordFromLabels(ctx, served, terminating)
	}
	r.unlisted = nil
	rec, err := r.store.Examine(ctx)
	if err != nil {
		return nil, err
	}
	headDeleted := rec == nil && r.headWasDeleted(ctx)
	inventoryLost := rec != nil && rec.InventoryLost
	if !headDeleted && !inventoryLost {
		return rec, nil
	}

	kinds, err := served()
	if err != nil {
		return nil, err
	}
	labelled, unlisted, err := observe.Labelled(ctx, r.cluster, kinds, r.name, r.namespacesOf(given))
	if err != nil {
		return nil, err
	}
	inventory := planner.RecoverInventory(r.name, labelled)
	if headDeleted {
		installed := slices.ContainsFunc(inventory, func(e record.Entry) bool { return e.Ref != meta.NamespaceRef(r.name.Namespace) })
		if !installed {
			return nil, nil
		}
		rec, err = r.store.AssumeHeadDeleted(ctx)
		if err != nil {
			return nil, err
		}
	}
	rec.Inventory, rec.InventoryLost, r.unlisted = inventory, false, unlisted
	return rec, nil
}

// headWasDeleted reports whether someone has deleted the record's head Secret and left its other Secrets. A run that has yet to write
// the head, or has just deleted it, leaves the same picture, but has a Lease. The first answer is kept, as a later Lease may be this run's.
func (r *Release) headWasDeleted(ctx context.Context) bool {
	if !r.store.Headless() {
		return false
	}
	if r.headDeleted == nil {
		// An error counts as no Lease: a user who may not read Leases cannot have left one.
		holder, _ := lock.Holder(ctx, r.cluster, r.name.Namespace, r.name.Name)
		r.headDeleted = new(holder == "")
	}
	return *r.headDeleted
}

// namespacesOf returns the release's namespace, and those that a bundle names.
func (r *Release) namespacesOf(b *bundle.Bundle) []string {
	namespaces := []string{r.name.Namespace}
	if b == nil {
		return namespaces
	}
	for _, object := range b.Objects {
		if object.Unstructured != nil && object.GetNamespace() != "" && !slices.Contains(namespaces, object.GetNamespace()) {
			namespaces = append(namespaces, object.GetNamespace())
		}
	}
	return namespaces
}

// damage returns a line for each fault of the record that has been met since it was last loaded.
func (r *Release) damage() []string {
	causes := r.store.Damage()
	if len(r.unlisted) > 0 {
		causes = append(causes, fmt.Sprintf("the rebuilt inventory lacks any objects of %s that could not be listed, such as %s",
			tally.Of(len(r.unlisted), "kind"), strings.Join(tally.First(r.unlisted), ", ")))
	}
	return causes
}
