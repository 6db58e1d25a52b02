package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/record"
	"dunnage.dev/dunnage/internal/standin"
	"dunnage.dev/dunnage/internal/store"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// outOfSight reports whether a read failed for a reason that a user with
// rights in one namespace meets every day.
func outOfSight(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// Surroundings reads what the run's writes will meet: their namespaces, and the cluster's webhooks.
func Surroundings(ctx context.Context, c *cluster.Cluster, s *work.State) error {
	names := map[string]bool{}
	for _, item := range s.Items {
		name := item.Ref.Namespace
		if _, read := s.Namespaces[name]; read || name == "" || !item.Action.Writes() {
			continue
		}
		if own := s.ByRef[meta.NamespaceRef(name)]; own != nil && own.ReadErr == nil {
			s.Namespaces[name] = own.Meta
		} else {
			names[name] = true
		}
	}
	var group errgroup.Group
	group.Go(func() error { return Namespaces(ctx, c, &s.Snapshot, slices.Collect(maps.Keys(names))...) })
	group.Go(func() error {
		return callers(ctx, c, s, schema.GroupKind{Group: meta.Admission, Kind: "MutatingWebhookConfiguration"},
			schema.GroupKind{Group: meta.Admission, Kind: "ValidatingWebhookConfiguration"})
	})
	return group.Wait()
}

// Namespaces reads namespaces into the snapshot.
func Namespaces(ctx context.Context, c *cluster.Cluster, s *work.Snapshot, names ...string) error {
	type answer struct {
		object metav1.Object
		read   bool
	}
	answers, err := cluster.Map(ctx, names, func(name string) (answer, error) {
		object, err := c.Get(ctx, meta.Core("namespaces"), "", name)
		switch {
		case apierrors.IsForbidden(err):
			return answer{}, nil
		case object == nil:
			return answer{read: true}, err
		}
		return answer{object, true}, nil
	})
	if err != nil {
		return fmt.Errorf("read namespaces: %w", err)
	}
	for i, a := range answers {
		if a.read {
			s.Namespaces[names[i]] = a.object
		}
	}
	return nil
}

func callers(ctx context.Context, c *cluster.Cluster, s *work.State, kinds ...schema.GroupKind) error {
	lists, err := cluster.Map(ctx, kinds, func(kind schema.GroupKind) (objects []*unstructured.Unstructured, err error) {
		err = c.Each(ctx, s.Catalog.Kinds[kind].Resource(), "", func(object *unstructured.Unstructured) error {
			objects = append(objects, object)
			return nil
		})
		if outOfSight(err) {
			return nil, nil
		}
		return objects, err
	})
	if err != nil {
		return fmt.Errorf("read the cluster's webhooks: %w", err)
	}
	s.Callers = append(s.Callers, slices.Concat(lists...)...)
	return nil
}

func sandbox(ctx context.Context, c *cluster.Cluster, s *work.State) error {
	object, err := c.Get(ctx, meta.Core("configmaps"), standin.Namespace, standin.Name)
	if object != nil {
		data, _, _ := unstructured.NestedStringMap(object.Object, "data")
		s.Sandbox = new(standin.Parse(data))
	}
	if outOfSight(err) {
		return nil
	}
	return err
}

// others reads the records of the releases that label or claim an item that has to be decided on.
func others(ctx context.Context, c *cluster.Cluster, s *work.State) error {
	named := map[plan.Release]bool{}
	for _, item := range s.Items {
		if item.Meta == nil || item.Live == nil && !item.IsHook() && !s.Unrecorded {
			continue
		}
		if owner, ok := meta.Owner(item.Meta); ok {
			named[owner] = true
		}
		for _, claimant := range meta.Claims(item.Meta) {
			named[claimant] = true
		}
	}
	maps.DeleteFunc(named, func(release plan.Release, _ bool) bool { return s.Is(release) })
	type answer struct {
		rec *record.Record
		err error
	}
	releases := slices.Collect(maps.Keys(named))
	answers, err := cluster.Map(ctx, releases, func(release plan.Release) (a answer, _ error) {
		a.rec, a.err = store.New(c, release).Load(ctx)
		return a, nil
	})
	s.Others = map[plan.Release]*record.Record{}
	for i, a := range answers {
		if err == nil && a.err == nil {
			s.Others[releases[i]] = a.rec
		}
	}
	return err
}
