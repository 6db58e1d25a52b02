package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/catalog"
	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/meta"
)

// rereads bounds the attempts to read a busy object alike through all its versions.
const rereads = 5

// fold gives each kind one entry, and each of its objects one place in it.
func fold(kinds []Kind) []Kind {
	var folded []Kind
	for _, k := range kinds {
		i := slices.IndexFunc(folded, func(other Kind) bool { return other.name() == k.name() })
		if i < 0 {
			i, folded = len(folded), append(folded, Kind{})
		}
		folded[i].CRD, folded[i].Resource = cmp.Or(folded[i].CRD, k.CRD), cmp.Or(folded[i].Resource, k.Resource)
		folded[i].All = folded[i].All || k.All
		folded[i].Objects = append(folded[i].Objects, k.Objects...)
		folded[i].Copies = append(folded[i].Copies, k.Copies...)
	}
	for i := range folded {
		slices.SortFunc(folded[i].Objects, bundle.Ref.Compare)
		folded[i].Objects = slices.Compact(folded[i].Objects)
	}
	return folded
}

func capture(ctx context.Context, c *cluster.Cluster, request Request, e encoder) error {
	if err := e.begin(); err != nil {
		return err
	}
	save := func(all views) error {
		if request.OnSaved != nil {
			request.OnSaved(all[0])
		}
		return e.object(all)
	}
	for _, k := range request.Kinds {
		if err := captureKind(ctx, c, k, e, save); err != nil {
			return fmt.Errorf("%s: %w", k.name(), err)
		}
	}
	return e.end()
}

func captureKind(ctx context.Context, c *cluster.Cluster, k Kind, e encoder, save func(views) error) error {
	r := reader{cluster: c, through: []schema.GroupVersionResource{k.Resource}}
	s := &section{Name: k.name()}
	crd, err := crdOf(ctx, c, k)
	if err != nil || crd == nil && k.Resource.Empty() {
		return err
	}
	if crd != nil {
		crd.APIVersion, crd.Kind = meta.CRDs().GroupVersion().String(), meta.CRDRef("").Kind
		if r, err = readerOf(ctx, c, crd, k); err != nil {
			return err
		}
		s.CRD = crd
		s.Unread = slices.DeleteFunc(slices.Clone(crd.Status.StoredVersions), func(version string) bool {
			return slices.Contains(r.through, cluster.Resource(crd, version))
		})
	}
	if err := e.section(s); err != nil {
		return err
	}
	for _, object := range k.Copies {
		if err := save(views{object}); err != nil {
			return err
		}
	}
	if k.All {
		return r.all(ctx, save)
	}
	return r.some(ctx, k.Objects, save)
}

// crdOf returns nil for a kind that has no CRD, or that can be read without the right to see it.
func crdOf(ctx context.Context, c *cluster.Cluster, k Kind) (*meta.CRD, error) {
	if k.CRD == "" && meta.BuiltIn(k.Resource.Group) {
		return nil, nil
	}
	crd, err := c.CRD(ctx, k.name())
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && !k.Resource.Empty() {
		return nil, nil
	}
	return crd, err
}

// reader reads objects through every version that they may be stored in. The
// server does not say which that is, and only that one shows all of an object.
type reader struct {
	cluster *cluster.Cluster
	through []schema.GroupVersionResource
	// converts is set if a webhook gives the versions different shapes.
	converts bool
}

func readerOf(ctx context.Context, c *cluster.Cluster, crd *meta.CRD, k Kind) (reader, error) {
	r := reader{cluster: c, converts: meta.Converter(crd) != nil}
	kind, stored := catalog.OfCRD(crd), crd.Status.StoredVersions
	hidden := slices.ContainsFunc(stored, func(version string) bool { return !kind.Serves(version) })
	for _, version := range kind.Versions {
		if hidden || slices.Contains(stored, version) {
			r.through = append(r.through, kind.At(version))
		}
	}
	if len(r.through) == 0 {
		return r, errors.New("it serves none of its versions, so its objects cannot be read")
	}
	if !r.converts || len(r.through) == 1 {
		return r, nil
	}
	// With the webhook down, a version answers only if it is the one that the objects are stored in.
	var answering []schema.GroupVersionResource
	var err error
	for _, resource := range r.through {
		if k.All {
			err = c.ListMetadata(ctx, cluster.Selection{Resource: resource}, func(*metav1.PartialObjectMetadata) error { return nil })
		} else {
			err = reader{cluster: c, through: []schema.GroupVersionResource{resource}}.some(ctx, k.Objects, func(views) error { return nil })
		}
		if err == nil {
			answering = append(answering, resource)
		} else if !cluster.WebhookDown(err) {
			return r, err
		}
	}
	if r.through = answering; len(answering) == 0 {
		return r, err
	}
	return r, nil
}

// all lists every version in step, since each comes in the order of the same keys.
func (r reader) all(ctx context.Context, emit func(views) error) error {
	var others []*cursor
	for _, resource := range r.through[1:] {
		next, stop := iter.Pull2(r.list(ctx, resource))
		defer stop()
		others = append(others, &cursor{next: next})
	}
	return r.cluster.Each(ctx, r.through[0], "", func(object *unstructured.Unstructured) error {
		all := views{object}
		for _, other := range others {
			view, err := other.seek(keyOf(object))
			if err != nil {
				return err
			}
			all = append(all, view)
		}
		if !all.agree() {
			var err error
			if all, err = r.get(ctx, object.GetNamespace(), object.GetName()); all == nil {
				return err
			}
		}
		return emit(r.condense(all))
	})
}

func (r reader) list(ctx context.Context, resource schema.GroupVersionResource) iter.Seq2[*unstructured.Unstructured, error] {
	return func(yield func(*unstructured.Unstructured, error) bool) {
		stopped := errors.New("stopped")
		err := r.cluster.Each(ctx, resource, "", func(object *unstructured.Unstructured) error {
			if !yield(object, nil) {
				return stopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(nil, err)
		}
	}
}

// cursor is a place in a list.
type cursor struct {
	next func() (*unstructured.Unstructured, error, bool)
	at   *unstructured.Unstructured
}

// seek moves to a key, and returns what is there or next, or nil after the end.
func (c *cursor) seek(key string) (*unstructured.Unstructured, error) {
	for c.at == nil || keyOf(c.at) < key {
		var err error
		if c.at, err, _ = c.next(); c.at == nil {
			return nil, err
		}
	}
	return c.at, nil
}

func keyOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

func (r reader) some(ctx context.Context, refs []bundle.Ref, emit func(views) error) error {
	for batch := range slices.Chunk(refs, cluster.Width) {
		found := make([]views, len(batch))
		group, ctx := errgroup.WithContext(ctx)
		for i, ref := range batch {
			group.Go(func() (err error) {
				found[i], err = r.get(ctx, ref.Namespace, ref.Name)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for _, all := range found {
			if all == nil {
				continue
			}
			if err := emit(r.condense(all)); err != nil {
				return err
			}
		}
	}
	return nil
}

// get returns nil for an object that does not exist. One that is written all
// the time is taken as the last reads gave it.
func (r reader) get(ctx context.Context, namespace, name string) (views, error) {
	all := make(views, len(r.through))
	for range rereads {
		for i, resource := range r.through {
			view, err := cluster.Fetch(ctx, func() (*unstructured.Unstructured, error) {
				return r.cluster.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
			})
			if cluster.Deleted(err, resource) {
				return nil, nil
			}
			if err != nil {
				return nil, fmt.Errorf("read %s through %s: %w", name, resource.Version, err)
			}
			all[i] = view
		}
		if all.agree() {
			break
		}
	}
	return all, nil
}
