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

// absentOrForbidden reports whether a read has failed for a reason that is normal for a user with permissions in only one namespace.
func absentOrForbidden(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
}

// PrefetchSurroundings returns a function that reads what the run's writes will meet, once those are decided: their
// namespaces, and the cluster's webhooks. Where writes are likely the requests start now, beside those for the items.
func PrefetchSurroundings(ctx context.Context, c *kube.Cluster, desired *model.Desired) func(*model.Decisions) (model.Surroundings, error) {
	likely := desired.Revises()
	webhooks := kube.Prefetch(likely, func() ([]*unstructured.Unstructured, error) {
		return listServiceCallers(ctx, c, desired.Catalog,
			schema.GroupKind{Group: meta.Admission, Kind: "MutatingWebhookConfiguration"},
			schema.GroupKind{Group: meta.Admission, Kind: "ValidatingWebhookConfiguration"})
	})
	reads := map[string]func() (namespaceRead, error){}
	if desired.NamespaceRead {
		reads[desired.Release.Namespace] = func() (namespaceRead, error) { return namespaceRead{desired.Namespace, true}, nil }
	}
	started := 0
	for _, item := range desired.Items {
		name := item.Ref.Namespace
		if name != "" && reads[name] == nil && desired.ByRef[meta.NamespaceRef(name)] == nil {
			reads[name] = kube.Prefetch(likely && started < few, func() (namespaceRead, error) { return readNamespace(ctx, c, name) })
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
			found.Namespaces, err = namespacesOfWrites(ctx, decisions, func(name string) (namespaceRead, error) {
				if read := reads[name]; read != nil {
					return read()
				}
				if own := decisions.ByRef[meta.NamespaceRef(name)]; own != nil && own.ReadErr == nil {
					return namespaceRead{own.Meta, true}, nil
				}
				return readNamespace(ctx, c, name)
			})
			return err
		})
		err := group.Wait()
		return found, err
	}
}

// namespacesOfWrites returns the namespaces that the run writes to, as Surroundings.Namespaces has them.
func namespacesOfWrites(
	ctx context.Context, decisions *model.Decisions, read func(string) (namespaceRead, error),
) (map[string]metav1.Object, error) {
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

// namespaceRead is the result of reading a namespace.
type namespaceRead struct {
	// object is nil if the namespace does not exist.
	object metav1.Object
	// read is false if the user may not read it.
	read bool
}

func readNamespace(ctx context.Context, c *kube.Cluster, name string) (namespaceRead, error) {
	object, err := c.Get(ctx, meta.Core("namespaces"), "", name)
	switch {
	case apierrors.IsForbidden(err):
		return namespaceRead{}, nil
	case object == nil:
		return namespaceRead{read: true}, err
	}
	return namespaceRead{object, true}, nil
}

// Namespace returns a namespace, or nil if there is none. It reports whether the user may read it.
func Namespace(ctx context.Context, c *kube.Cluster, name string) (_ metav1.Object, read bool, _ error) {
	found, err := readNamespace(ctx, c, name)
	if err != nil {
		return nil, false, fmt.Errorf("read the namespace %s: %w", name, err)
	}
	return found.object, found.read, nil
}

// listServiceCallers lists the cluster's webhook configurations or APIServices. It returns none of a kind that the user may not list.
func listServiceCallers(
	ctx context.Context, c *kube.Cluster, served *catalog.Catalog, kinds ...schema.GroupKind,
) ([]*unstructured.Unstructured, error) {
	lists, err := kube.Map(ctx, kinds, func(kind schema.GroupKind) (objects []*unstructured.Unstructured, err error) {
		err = c.Each(ctx, served.Kinds[kind].Resource(), "", func(object *unstructured.Unstructured) error {
			objects = append(objects, object)
			return nil
		})
		if absentOrForbidden(err) {
			return nil, nil
		}
		return objects, err
	})
	if err != nil {
		return nil, fmt.Errorf("read the cluster's webhooks: %w", err)
	}
	return slices.Concat(lists...), nil
}
