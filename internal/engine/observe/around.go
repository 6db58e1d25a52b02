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

	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
	"dunnage.dev/dunnage/plan"
)

// outOfSight reports whether a read failed for a reason that a user with
// rights in one namespace meets every day.
func outOfSight(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// Surroundings returns a function that reads what the run's writes will meet,
// once those are decided: their namespaces, and the cluster's webhooks. Where
// writes are likely the requests start now, beside those for the items.
func Surroundings(ctx context.Context, c *kube.Cluster, s *work.State, likely bool) func() error {
	webhooks := kube.Ahead(likely, func() ([]*unstructured.Unstructured, error) {
		return callers(ctx, c, s.Catalog, schema.GroupKind{Group: meta.Admission, Kind: "MutatingWebhookConfiguration"},
			schema.GroupKind{Group: meta.Admission, Kind: "ValidatingWebhookConfiguration"})
	})
	ahead := map[string]func() (sighting, error){}
	for _, item := range s.Items {
		name := item.Ref.Namespace
		if _, read := s.Namespaces[name]; !read && name != "" && ahead[name] == nil && s.ByRef[meta.NamespaceRef(name)] == nil {
			ahead[name] = kube.Ahead(likely && len(ahead) < few, func() (sighting, error) { return namespace(ctx, c, name) })
		}
	}
	return func() error {
		var group errgroup.Group
		group.Go(func() (err error) { s.Callers, err = webhooks(); return err })
		group.Go(func() error {
			return noteNamespaces(ctx, &s.Snapshot, unreadNamespaces(s), func(name string) (sighting, error) {
				if read := ahead[name]; read != nil {
					return read()
				}
				return namespace(ctx, c, name)
			})
		})
		return group.Wait()
	}
}

// unreadNamespaces returns those of the writes' namespaces that take a request, and notes those that were read as items.
func unreadNamespaces(s *work.State) []string {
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
	return slices.Collect(maps.Keys(names))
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

// Namespaces reads namespaces into the snapshot.
func Namespaces(ctx context.Context, c *kube.Cluster, s *work.Snapshot, names ...string) error {
	return noteNamespaces(ctx, s, names, func(name string) (sighting, error) { return namespace(ctx, c, name) })
}

func noteNamespaces(ctx context.Context, s *work.Snapshot, names []string, read func(string) (sighting, error)) error {
	answers, err := kube.Map(ctx, names, read)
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

func sandbox(ctx context.Context, c *kube.Cluster, s *work.State) error {
	object, err := c.Get(ctx, meta.Core("configmaps"), sandboxinfo.Namespace, sandboxinfo.Name)
	if object != nil {
		data, _, _ := unstructured.NestedStringMap(object.Object, "data")
		s.Sandbox = new(sandboxinfo.Parse(data))
	}
	if outOfSight(err) {
		return nil
	}
	return err
}

// others reads the records of the releases that label or claim an item that has to be decided on.
func others(ctx context.Context, c *kube.Cluster, s *work.State) error {
	named, owners := map[plan.Release]bool{}, map[plan.Release]bool{s.Release: true}
	for _, item := range s.Items {
		if item.Meta == nil || item.Live == nil && !item.IsHook() && !s.Unrecorded {
			continue
		}
		if owner, ok := meta.Owner(item.Meta); ok {
			named[owner], owners[owner] = true, true
		}
		for _, claimant := range meta.Claims(item.Meta) {
			named[claimant] = true
		}
	}
	maps.DeleteFunc(named, func(release plan.Release, _ bool) bool { return s.Is(release) })
	type answer struct {
		rec    *record.Record
		damage []string
		err    error
	}
	releases := slices.Collect(maps.Keys(named))
	answers, err := kube.Map(ctx, releases, func(release plan.Release) (a answer, _ error) {
		stored := store.New(c, release)
		// A damaged record must not stand in the way of removing the release's objects by their source.
		// One whose release only claims a CRD of that source still protects the CRD.
		if s.Unrecorded && s.Operation == plan.OpDelete && owners[release] {
			a.rec, a.err = stored.Examine(ctx)
			a.damage = stored.Damage()
		} else {
			a.rec, a.err = stored.Load(ctx)
		}
		return a, nil
	})
	s.Others = map[plan.Release]*record.Record{}
	for i, a := range answers {
		switch release := releases[i]; {
		case a.err != nil:
		case len(a.damage) > 0:
			s.Others[release] = nil
			s.Report(plan.Finding{
				Severity: plan.Warning, Code: code.DamagedRecord, Details: tally.First(a.damage),
				Summary: fmt.Sprintf("the objects belong to the release %s, whose record is damaged and is passed over", release),
				Hint:    fmt.Sprintf("Drop that record afterwards: dunnage forget %s -n %s", release.Name, release.Namespace),
			})
		default:
			s.Others[release] = a.rec
		}
	}
	return err
}
