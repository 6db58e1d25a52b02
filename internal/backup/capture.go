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
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/stream"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// rereads bounds the attempts to read a busy object alike through all its versions.
const rereads = 5

// mergeKinds returns one entry for each kind, which names each of its objects once.
func mergeKinds(kinds []Kind) []Kind {
	var merged []Kind
	for _, k := range kinds {
		i := slices.IndexFunc(merged, func(other Kind) bool { return other.name() == k.name() })
		if i < 0 {
			i, merged = len(merged), append(merged, Kind{})
		}
		merged[i].CRD, merged[i].Resource = cmp.Or(merged[i].CRD, k.CRD), cmp.Or(merged[i].Resource, k.Resource)
		merged[i].All = merged[i].All || k.All
		merged[i].Objects = append(merged[i].Objects, k.Objects...)
		merged[i].Copies = append(merged[i].Copies, k.Copies...)
	}
	for i := range merged {
		slices.SortFunc(merged[i].Objects, bundle.Ref.Compare)
		merged[i].Objects = slices.Compact(merged[i].Objects)
	}
	return merged
}

func capture(ctx context.Context, c *kube.Cluster, request Request, e encoder) error {
	if err := e.begin(); err != nil {
		return err
	}
	save := func(all Views) error {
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

func captureKind(ctx context.Context, c *kube.Cluster, k Kind, e encoder, save func(Views) error) error {
	r := reader{cluster: c, through: []schema.GroupVersionResource{k.Resource}}
	s := &Section{Name: k.name()}
	crd, err := crdOf(ctx, c, k)
	if err != nil {
		return err
	}
	if crd == nil && k.Resource.Empty() {
		return nil // The CRD does not exist, so it has no custom resources.
	}
	if crd != nil {
		crd.APIVersion, crd.Kind = meta.CRDs().GroupVersion().String(), meta.CRDRef("").Kind
		r, err = readerOf(ctx, c, crd, k)
		if err != nil {
			return err
		}
		s.CRD = crd
		s.Unread = slices.DeleteFunc(slices.Clone(crd.Status.StoredVersions), func(version string) bool {
			return slices.Contains(r.through, kube.Resource(crd, version))
		})
		if crdschema.ShowsAllStored(crd, r.through[0].Version) {
			r.through = r.through[:1] // The other views would only be condensed into this one.
		}
	}
	if err := e.section(s); err != nil {
		return err
	}
	for _, object := range k.Copies {
		if err := save(Views{object}); err != nil {
			return err
		}
	}
	if k.All {
		return r.all(ctx, save)
	}
	return r.some(ctx, k.Objects, save)
}

// crdOf returns nil for a kind that has no CRD, or whose CRD the user may not read while its Resource is known.
func crdOf(ctx context.Context, c *kube.Cluster, k Kind) (*meta.CRD, error) {
	if k.CRD == "" && meta.BuiltIn(k.Resource.Group) {
		return nil, nil
	}
	crd, err := c.CRD(ctx, k.name())
	canDoWithout := apierrors.IsForbidden(err) && !k.Resource.Empty()
	if apierrors.IsNotFound(err) || canDoWithout {
		return nil, nil
	}
	return crd, err
}

// reader reads objects through every version that they may be stored in. The server does not
// say which version an object is stored in, and only that version shows all of it.
type reader struct {
	cluster *kube.Cluster
	through []schema.GroupVersionResource
	// converter is set if a webhook gives the versions different shapes.
	converter *Converter
	// writer makes the dry runs that show what the webhook loses.
	writer *writer.Writer
}

func readerOf(ctx context.Context, c *kube.Cluster, crd *meta.CRD, k Kind) (reader, error) {
	r := reader{cluster: c, converter: ConverterOf(crd)}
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
	r.writer = writer.ForCRD(c, crd, writer.Options{Manager: FieldManager})
	// With the webhook down, a version answers only if it is the one that the objects are stored in.
	var answering []schema.GroupVersionResource
	var err error
	for _, resource := range r.through {
		if k.All {
			err = c.ListMetadata(ctx, kube.Selection{Resource: resource}, func(*metav1.PartialObjectMetadata) error { return nil })
		} else {
			err = reader{cluster: c, through: []schema.GroupVersionResource{resource}}.some(ctx, k.Objects, func(Views) error { return nil })
		}
		if err == nil {
			answering = append(answering, resource)
		} else if !kube.WebhookDown(err) {
			return r, err
		}
	}
	r.through = answering
	if len(answering) == 0 {
		return r, err
	}
	return r, nil
}

// all lists every version in step.
func (r reader) all(ctx context.Context, emit func(Views) error) error {
	versions := stream.Versions{Cluster: r.cluster, Resources: r.through}
	return versions.Each(ctx, func(listed []*unstructured.Unstructured) (err error) {
		all := Views(listed)
		if len(all) < len(r.through) || !all.agree() {
			all, err = r.get(ctx, all[0].GetNamespace(), all[0].GetName())
			if all == nil {
				return err
			}
		}
		return emit(r.arrange(ctx, all))
	})
}

func (r reader) some(ctx context.Context, refs []bundle.Ref, emit func(Views) error) error {
	for batch := range slices.Chunk(refs, kube.Width) {
		found, err := kube.Map(ctx, batch, func(ref bundle.Ref) (Views, error) { return r.get(ctx, ref.Namespace, ref.Name) })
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

// get returns nil for an object that does not exist. If an object is written so often
// that its views never agree, get returns the views of the last attempt.
func (r reader) get(ctx context.Context, namespace, name string) (Views, error) {
	all := make(Views, len(r.through))
	for range rereads {
		for i, resource := range r.through {
			// A version that is not served is an error. To take it for a deletion would leave the object out of the backup.
			view, err := r.cluster.Get(ctx, resource, namespace, name)
			if err != nil {
				return nil, fmt.Errorf("read %s through %s: %w", name, resource.Version, err)
			}
			if view == nil {
				return nil, nil
			}
			all[i] = view
		}
		if all.agree() {
			break
		}
	}
	return all, nil
}
