package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

var errNotServed = errors.New("its kind has not been registered")

// given is the objects of Options.With.
type given struct {
	cluster   *kube.Cluster
	namespace string
	crds      map[string]bool
	// left are the objects that the server has not accepted yet, and why is its reason for the first of them.
	left []bundle.Object
	why  error
}

func newGiven(c *kube.Cluster, opts Options) *given {
	g := &given{cluster: c, namespace: opts.Namespace, crds: map[string]bool{}, left: slices.Clone(opts.With)}
	for _, object := range opts.With {
		if meta.IsCRD(object.Ref()) {
			g.crds[object.GetName()] = true
		}
	}
	return g
}

// create creates the objects that the server accepts now, and reports whether there were any.
func (g *given) create(ctx context.Context) (created bool, _ error) {
	if len(g.left) == 0 {
		return false, nil
	}
	kinds, err := g.cluster.Catalog(ctx)
	if err != nil {
		return false, err
	}
	var left []bundle.Object
	for _, object := range g.left {
		switch err := g.createOne(ctx, kinds, object); {
		case err == nil:
			created = true
		case errors.Is(err, errNotServed) || kube.WebhookDown(err) || apierrors.IsNotFound(err):
			left = append(left, object)
			if len(left) == 1 {
				g.why = err
			}
		case meta.IsSecret(object.Ref()) && ctx.Err() == nil:
			// The server's message may quote its data.
			return false, fmt.Errorf("create %s: the server refused it as %s", describe(object), apierrors.ReasonForError(err))
		default:
			return false, fmt.Errorf("create %s: %w", describe(object), err)
		}
	}
	g.left = left
	return created, nil
}

func (g *given) createOne(ctx context.Context, kinds *catalog.Catalog, given bundle.Object) error {
	gvk := given.GroupVersionKind()
	kind := kinds.Kinds[gvk.GroupKind()]
	if !kind.Serves(gvk.Version) {
		return errNotServed
	}
	object := fields.Clean(given.Unstructured)
	object.SetNamespace("")
	if kind.Namespaced {
		object.SetNamespace(cmp.Or(given.GetNamespace(), g.namespace))
		if err := g.cluster.EnsureNamespace(ctx, object.GetNamespace()); err != nil {
			return err
		}
	}
	write := g.cluster.Apply
	if object.GetName() == "" {
		write = g.cluster.Create
	}
	return kube.Retry(ctx, func() error {
		_, err := write(ctx, kind.At(gvk.Version), object, kube.Write{Manager: name})
		return err
	})
}

// waiting names an object that could not be created yet, or returns "".
func (g *given) waiting() string {
	if len(g.left) == 0 {
		return ""
	}
	return fmt.Sprintf("%s cannot be created: %v", describe(g.left[0]), g.why)
}

func describe(object bundle.Object) string {
	if object.Origin.File == "" {
		return object.Ref().String()
	}
	return fmt.Sprintf("%s (%s)", object.Ref(), object.Origin)
}
