package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/stream"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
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

func capture(ctx context.Context, c *kube.Cluster, request Request, e encoder) error {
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

func captureKind(ctx context.Context, c *kube.Cluster, k Kind, e encoder, save func(views) error) error {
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
			return slices.Contains(r.through, kube.Resource(crd, version))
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
func crdOf(ctx context.Context, c *kube.Cluster, k Kind) (*meta.CRD, error) {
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
	cluster *kube.Cluster
	through []schema.GroupVersionResource
	// converter is set if a webhook gives the versions different shapes.
	converter *converter
	// writer makes the dry runs that show what the webhook loses.
	writer *writer.Writer
}

func readerOf(ctx context.Context, c *kube.Cluster, crd *meta.CRD, k Kind) (reader, error) {
	r := reader{cluster: c, converter: converterOf(crd)}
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
	if r.converter == nil || len(r.through) == 1 {
		return r, nil
	}
	r.writer = writer.ForCRD(c, crd, writer.Options{Manager: manager})
	// With the webhook down, a version answers only if it is the one that the objects are stored in.
	var answering []schema.GroupVersionResource
	var err error
	for _, resource := range r.through {
		if k.All {
			err = c.ListMetadata(ctx, kube.Selection{Resource: resource}, func(*metav1.PartialObjectMetadata) error { return nil })
		} else {
			err = reader{cluster: c, through: []schema.GroupVersionResource{resource}}.some(ctx, k.Objects, func(views) error { return nil })
		}
		if err == nil {
			answering = append(answering, resource)
		} else if !kube.WebhookDown(err) {
			return r, err
		}
	}
	if r.through = answering; len(answering) == 0 {
		return r, err
	}
	return r, nil
}

// all lists every version in step.
func (r reader) all(ctx context.Context, emit func(views) error) error {
	return stream.Versions{Cluster: r.cluster, Resources: r.through}.Each(ctx, func(listed []*unstructured.Unstructured) (err error) {
		all := views(listed)
		if len(all) < len(r.through) || !all.agree() {
			all, err = r.get(ctx, all[0].GetNamespace(), all[0].GetName())
			if all == nil {
				return err
			}
		}
		return emit(r.arrange(ctx, all))
	})
}

func (r reader) some(ctx context.Context, refs []bundle.Ref, emit func(views) error) error {
	for batch := range slices.Chunk(refs, kube.Width) {
		found, err := kube.Map(ctx, batch, func(ref bundle.Ref) (views, error) { return r.get(ctx, ref.Namespace, ref.Name) })
		if err != nil {
			return err
		}
		for _, all := range found {
			if all == nil {
				continue
			}
			if err := emit(r.arrange(ctx, all)); err != nil {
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
			view, err := kube.Fetch(ctx, func() (*unstructured.Unstructured, error) {
				return r.cluster.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
			})
			if kube.Deleted(err, resource) {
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
