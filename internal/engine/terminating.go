package engine

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// TerminatingNamespace describes a release whose namespace is being deleted. Kubernetes is then deleting its record and
// its workloads in no order, and refuses a new Lease or Secret there. The objects outside the namespace would be left behind.
type TerminatingNamespace struct {
	// Known are objects outside the namespace that the release was last known to have.
	Known []bundle.Ref
	// Services are the release's in the namespace. A controller of the release may have registered webhooks that call them.
	Services []bundle.Ref
	// OnlyDeadWebhooks limits a run to the webhook configurations and APIServices that call a Service in the namespace.
	OnlyDeadWebhooks bool
	// KeepSecrets leaves the Secrets out of a run, for an account that may not back them up.
	KeepSecrets bool
}

// recordFromLabels returns a record that lists the live objects with the release's labels. It takes the place of the stored record.
func (r *Release) recordFromLabels(
	ctx context.Context, served func() (*catalog.Catalog, error), terminating TerminatingNamespace,
) (*record.Record, error) {
	kinds, err := served()
	if err != nil {
		return nil, err
	}
	labelled, err := r.findLabelled(ctx, kinds, terminating.Known)
	if err != nil {
		return nil, err
	}
	rec := &record.Record{Release: r.name, Revisions: []record.Revision{{Revision: plan.Revision{Number: 1, State: plan.Succeeded}}}}
	for _, entry := range labelled {
		// A custom resource in the namespace stays in the plan, since it must be
		// deleted before its CRD, and before a controller that runs in another namespace.
		wanted := meta.IsOutside(entry.Ref, r.name.Namespace) || meta.IsCustomResource(entry.Ref)
		if terminating.OnlyDeadWebhooks {
			wanted, err = r.callsOwnNamespace(ctx, kinds, entry.Ref)
			if err != nil {
				return nil, err
			}
		}
		kept := terminating.KeepSecrets && meta.IsSecret(entry.Ref)
		if wanted && !kept {
			rec.Inventory = append(rec.Inventory, entry)
		}
	}
	if len(rec.Inventory) == 0 {
		return nil, ErrNotFound
	}
	return rec, nil
}

func (r *Release) findLabelled(ctx context.Context, kinds *catalog.Catalog, known []bundle.Ref) ([]record.Entry, error) {
	namespaces := []string{r.name.Namespace}
	for _, ref := range known {
		if ref.Namespace != "" && !slices.Contains(namespaces, ref.Namespace) {
			namespaces = append(namespaces, ref.Namespace)
		}
	}
	// A kind that cannot be listed is passed over here. Remaining reports its known objects.
	labelled, _, err := observe.Labelled(ctx, r.cluster, kinds, r.name, namespaces)
	return planner.RecoverInventory(r.name, labelled), err
}

func (r *Release) callsOwnNamespace(ctx context.Context, kinds *catalog.Catalog, ref bundle.Ref) (bool, error) {
	if !callsServices(ref) {
		return false, nil
	}
	live, err := observe.Object(ctx, r.cluster, kinds, ref)
	if live == nil {
		return false, err
	}
	isInNamespace := func(service bundle.Ref) bool { return service.Namespace == r.name.Namespace }
	return slices.ContainsFunc(topology.ServicesCalledBy(live), isInNamespace), nil
}

// findCallers returns the webhook configurations and APIServices that call one of the Services, as far as they can be listed.
func (r *Release) findCallers(ctx context.Context, kinds *catalog.Catalog, services []bundle.Ref) (callers []bundle.Ref) {
	for _, kind := range kinds.Kinds {
		ref := bundle.Ref{Group: kind.Group, Kind: kind.Kind}
		if !callsServices(ref) {
			continue
		}
		_ = r.cluster.Each(ctx, kind.Resource(), "", func(live *unstructured.Unstructured) error {
			if slices.ContainsFunc(topology.ServicesCalledBy(live), func(service bundle.Ref) bool { return slices.Contains(services, service) }) {
				callers = append(callers, bundle.Object{Unstructured: live}.Ref())
			}
			return nil
		})
	}
	return callers
}

func callsServices(ref bundle.Ref) bool {
	return meta.IsWebhookConfiguration(ref) || meta.IsAPIService(ref)
}

// RemoveKeys deletes, as far as the user may, the encryption keys of the record and the backups that have gone with the namespace.
func (r *Release) RemoveKeys(ctx context.Context, terminating TerminatingNamespace) error {
	likely := sets.New(record.AdminKey)
	for _, ref := range terminating.Known {
		likely.Insert(record.KeyFor(r.name.Namespace, ref))
	}
	return r.store.RemoveOrphanedKeys(ctx, sets.List(likely.Delete("")))
}

// Remaining returns the release's objects outside its namespace that still exist, and whatever still calls its Services.
// A known object that cannot be read counts as existing.
func (r *Release) Remaining(ctx context.Context, terminating TerminatingNamespace) ([]bundle.Ref, error) {
	known := terminating.Known
	kinds, err := r.cluster.Catalog(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's kinds: %w", err)
	}
	labelled, err := r.findLabelled(ctx, kinds, known)
	if err != nil {
		return nil, err
	}
	remaining := r.findCallers(ctx, kinds, terminating.Services)
	for _, entry := range labelled {
		if meta.IsOutside(entry.Ref, r.name.Namespace) {
			remaining = append(remaining, entry.Ref)
		}
	}
	exists, err := kube.Map(ctx, known, func(ref bundle.Ref) (bool, error) {
		live, err := observe.Object(ctx, r.cluster, kinds, ref)
		if live == nil {
			return err != nil, nil
		}
		return model.MarkedBy(r.name, ref, live), nil
	})
	if err != nil {
		return nil, err
	}
	for i, ref := range known {
		if exists[i] {
			remaining = append(remaining, ref)
		}
	}
	slices.SortFunc(remaining, bundle.Ref.Compare)
	return slices.Compact(remaining), nil
}
