package observe

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// outOfSight reports whether a read failed for a reason that a user with
// rights in one namespace meets every day.
func outOfSight(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// Surroundings returns a function that reads what the run's writes will meet, once those are decided: their
// namespaces, and the cluster's webhooks. Where writes are likely the requests start now, beside those for the items.
func Surroundings(ctx context.Context, c *kube.Cluster, desired *model.Desired) func(*model.Decisions) (model.Surroundings, error) {
	likely := desired.Revises()
	webhooks := kube.Ahead(likely, func() ([]*unstructured.Unstructured, error) {
		return callers(ctx, c, desired.Catalog, schema.GroupKind{Group: meta.Admission, Kind: "MutatingWebhookConfiguration"},
			schema.GroupKind{Group: meta.Admission, Kind: "ValidatingWebhookConfiguration"})
	})
	reads := map[string]func() (sighting, error){}
	if desired.NamespaceRead {
		reads[desired.Release.Namespace] = func() (sighting, error) { return sighting{desired.Namespace, true}, nil }
	}
	started := 0
	for _, item := range desired.Items {
		name := item.Ref.Namespace
		if name != "" && reads[name] == nil && desired.ByRef[meta.NamespaceRef(name)] == nil {
			reads[name] = kube.Ahead(likely && started < few, func() (sighting, error) { return namespace(ctx, c, name) })
			started++
		}
	}
	return func(decisions *model.Decisions) (found model.Surroundings, _ error) {
		var group errgroup.Group
		group.Go(func() (err error) {
			found.ServiceCallers, err = webhooks()
			return err
		})
		group.Go(func() (err error) {
			found.Namespaces, err = namespacesOfWrites(ctx, decisions, func(name string) (sighting, error) {
				if read := reads[name]; read != nil {
					return read()
				}
				if own := decisions.ByRef[meta.NamespaceRef(name)]; own != nil && own.ReadErr == nil {
					return sighting{own.Meta, true}, nil
				}
				return namespace(ctx, c, name)
			})
			return err
		})
		err := group.Wait()
		return found, err
	}
}

// namespacesOfWrites returns the namespaces that the run writes to, as Surroundings.Namespaces has them.
func namespacesOfWrites(ctx context.Context, decisions *model.Decisions, read func(string) (sighting, error)) (map[string]metav1.Object, error) {
	wanted := sets.New[string]()
	if decisions.NamespaceRead {
		wanted.Insert(decisions.Release.Namespace)
	}
	for _, item := range decisions.Items {
		if item.Ref.Namespace != "" && item.Action.Writes() {
			wanted.Insert(item.Ref.Namespace)
		}
	}
	names := sets.List(wanted)
	answers, err := kube.Map(ctx, names, read)
	if err != nil {
		return nil, fmt.Errorf("read namespaces: %w", err)
	}
	namespaces := map[string]metav1.Object{}
	for i, answer := range answers {
		if answer.read {
			namespaces[names[i]] = answer.object
		}
	}
	return namespaces, nil
}

// sighting is a namespace, nil if there is none, unless it may not be read.
type sighting struct {
	object metav1.Object
	read   bool
}

func namespace(ctx context.Context, c *kube.Cluster, name string) (sighting, error) {
	object, err := c.Get(ctx, meta.Core("namespaces"), "", name)
	switch {
	case apierrors.IsForbidden(err):
		return sighting{}, nil
	case object == nil:
		return sighting{read: true}, err
	}
	return sighting{object, true}, nil
}

// Namespace returns a namespace, or nil if there is none. It reports whether the user may read it.
func Namespace(ctx context.Context, c *kube.Cluster, name string) (_ metav1.Object, read bool, _ error) {
	found, err := namespace(ctx, c, name)
	if err != nil {
		return nil, false, fmt.Errorf("read the namespace %s: %w", name, err)
	}
	return found.object, found.read, nil
}

func callers(ctx context.Context, c *kube.Cluster, served *catalog.Catalog, kinds ...schema.GroupKind) ([]*unstructured.Unstructured, error) {
	lists, err := kube.Map(ctx, kinds, func(kind schema.GroupKind) (objects []*unstructured.Unstructured, err error) {
		err = c.Each(ctx, served.Kinds[kind].Resource(), "", func(object *unstructured.Unstructured) error {
			objects = append(objects, object)
			return nil
		})
		if outOfSight(err) {
			return nil, nil
		}
		return objects, err
	})
	if err != nil {
		return nil, fmt.Errorf("read the cluster's webhooks: %w", err)
	}
	return slices.Concat(lists...), nil
}
