package restore

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// linker gives restored objects their owner references. It finds each owner by its kind
// and name, so it needs no memory of what was restored, or by which run.
type linker struct {
	*restoration
	served *catalog.Catalog
	// complete is set if every object was written, so that a missing owner is not going to come.
	complete bool
}

func (l linker) link(ctx context.Context, d *destination, all backup.Views) error {
	// An object whose write failed stays unfinished, for the next run.
	if _, refused := l.refused.Load(all.Ref()); refused || len(all[0].GetOwnerReferences()) == 0 {
		return nil
	}
	f, err := d.choose(ctx, all)
	if f.object == nil || err != nil {
		return err
	}
	live, err := l.cluster.Get(ctx, d.resourceOf(f.object), f.object.GetNamespace(), f.object.GetName())
	if live == nil || !l.unfinished(live) {
		return err
	}
	var owners []metav1.OwnerReference
	var gone []string
	for _, owner := range f.object.GetOwnerReferences() {
		found, err := l.find(ctx, &owner, live.GetNamespace())
		if err != nil {
			return fmt.Errorf("find its owner %s %s: %w", owner.Kind, owner.Name, err)
		}
		if found {
			owners = append(owners, owner)
		} else {
			gone = append(gone, owner.Kind+" "+owner.Name)
		}
	}
	if len(gone) > 0 && !l.complete {
		return nil
	}
	if len(gone) > 0 {
		l.ownerless.Add(all.Ref(), strings.Join(gone, ", "))
	}
	return l.finish(ctx, d, live, f.object, owners)
}

// find points an owner reference at the live object of that kind and name, and reports whether there is one.
func (l linker) find(ctx context.Context, owner *metav1.OwnerReference, namespace string) (bool, error) {
	gvk := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	kind, ok := l.served.Kinds[gvk.GroupKind()]
	if !ok {
		return false, l.served.Down[gvk.Group]
	}
	if !kind.Serves(gvk.Version) {
		gvk.Version = kind.Resource().Version
	}
	if !kind.Namespaced {
		namespace = ""
	}
	live, err := l.cluster.Get(ctx, kind.At(gvk.Version), namespace, owner.Name)
	if live == nil || live.GetDeletionTimestamp() != nil {
		// Discovery has just listed this version. If it is not served after all, the owner may still exist.
		return false, err
	}
	owner.APIVersion, owner.UID = live.GetAPIVersion(), live.GetUID()
	return true, nil
}
