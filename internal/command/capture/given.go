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
	"dunnage.dev/dunnage/internal/object/redact"
)

var errNotServed = errors.New("its kind has not been registered")

// given is the objects of Options.Bundle and Options.With.
type given struct {
	cluster   *kube.Cluster
	namespace string
	secrets   *redact.Redactor
	crds      map[string]bool
	// left are the objects that the server has not accepted yet.
	left []givenObject
	// later are the workloads of the post-install hooks, which may fail if they start before the controller has settled.
	later []givenObject
}

type givenObject struct {
	bundle.Object
	ofBundle bool
	// why is the server's last reason not to accept the object.
	why error
}

func newGiven(c *kube.Cluster, opts Options) *given {
	g := &given{cluster: c, namespace: opts.Namespace, secrets: redact.New(), crds: map[string]bool{}}
	for i, object := range slices.Concat(opts.With, opts.Bundle) {
		next := givenObject{Object: object, ofBundle: i >= len(opts.With)}
		if next.ofBundle && runsAfterInstall(object) {
			g.later = append(g.later, next)
		} else {
			g.left = append(g.left, next)
		}
		g.secrets.Add(object.Unstructured)
		if meta.IsCRD(object.Ref()) {
			g.crds[object.GetName()] = true
		}
	}
	return g
}

func runsAfterInstall(object bundle.Object) bool {
	hints, err := meta.HintsOf(object)
	return err == nil && meta.IsWorkload(object.Ref()) && hints.Hook != nil && !slices.Contains(hints.Hook.Phases, "pre-install")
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
	var left []givenObject
	for _, object := range g.left {
		err := g.createOne(ctx, kinds, object)
		// A Pod is forbidden until its ServiceAccount exists, which Kubernetes may have yet to make.
		podTooEarly := meta.Is(object.Ref(), "", "Pod") && apierrors.IsForbidden(err)
		switch {
		case err == nil:
			created = true
		case errors.Is(err, errNotServed) || kube.WebhookDown(err) || apierrors.IsNotFound(err) || podTooEarly:
			object.why = err
			left = append(left, object)
		case meta.IsSecret(object.Ref()) && ctx.Err() == nil:
			// The server's message may quote its data.
			return false, fmt.Errorf("create %s: the server refused it as %s", describe(object.Object), apierrors.ReasonForError(err))
		default:
			return false, fmt.Errorf("create %s: %w", describe(object.Object), g.secrets.Error(err))
		}
	}
	g.left = left
	return created, nil
}

func (g *given) createOne(ctx context.Context, kinds *catalog.Catalog, given givenObject) error {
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
	manager := name
	if given.ofBundle {
		manager = meta.Manager // The sandbox pulls the images of the workloads that an installer wrote.
	}
	return kube.Retry(ctx, func() error {
		_, err := write(ctx, kind.At(gvk.Version), object, kube.Write{Manager: manager})
		return err
	})
}

// waiting names an object that could not be created yet, or returns "".
func (g *given) waiting() string {
	for _, object := range g.left {
		// A bundle may have objects of other operators' kinds, such as a ServiceMonitor.
		dispensable := object.ofBundle && errors.Is(object.why, errNotServed)
		if !dispensable {
			return fmt.Sprintf("%s cannot be created: %v", describe(object.Object), g.secrets.Error(object.why))
		}
	}
	return ""
}

func describe(object bundle.Object) string {
	if object.Origin.File == "" {
		return object.Ref().String()
	}
	return fmt.Sprintf("%s (%s)", object.Ref(), object.Origin)
}
