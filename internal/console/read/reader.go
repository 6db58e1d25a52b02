// Package read turns what a cluster holds into the console's views. Its
// connection carries nothing but reads, and no view has a Secret's value.
package read

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// ErrAbsent is in the error for a release, a kind or an object that does not exist.
var ErrAbsent = errors.New("does not exist")

// Reader reads one cluster. It is safe for concurrent use.
type Reader struct {
	c   *kube.Cluster
	hub *live.Hub
	// namespace is the one to fall back on where all are forbidden.
	namespace   string
	showSecrets bool
}

// Options say what a reader shows.
type Options struct {
	// Namespace is the one to fall back on where all are forbidden.
	Namespace string
	// ShowSecrets leaves secrets in the views.
	ShowSecrets bool
}

// New returns a reader, and the hub that tells when its views change. It makes no request. Watches end with the context.
func New(ctx context.Context, config *rest.Config, opts Options) (*Reader, *live.Hub, error) {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &transport{next: next} })
	c, err := kube.New(config)
	if err != nil {
		return nil, nil, err
	}
	hub := live.NewHub(ctx, c.Metadata, live.Limits{Watches: 400, Poll: 15 * time.Second})
	return &Reader{c: c, hub: hub, namespace: opts.Namespace, showSecrets: opts.ShowSecrets}, hub, nil
}

// anywhere reads all namespaces or, if that is forbidden, the reader's own, which it then returns.
func anywhere[T any](r *Reader, namespaced bool, read func(namespace string) (T, error)) (result T, only string, err error) {
	if result, err = read(""); namespaced && apierrors.IsForbidden(err) {
		only = r.namespace
		result, err = read(only)
	}
	return result, only, err
}

// kind finds a kind by "Kind.group" or "plural.group", in any case. One that is not served has no versions.
func (r *Reader) kind(ctx context.Context, name string) (catalog.Kind, *catalog.Catalog, error) {
	kinds, err := r.c.Catalog(ctx)
	if err != nil {
		return catalog.Kind{}, nil, err
	}
	wanted := schema.ParseGroupKind(name)
	for _, kind := range kinds.Kinds {
		if kind.Group == wanted.Group && (strings.EqualFold(kind.Kind, wanted.Kind) || kind.Plural == wanted.Kind) {
			return kind, kinds, nil
		}
	}
	return catalog.Kind{GroupKind: wanted}, kinds, nil
}

// unserved says why a kind has no versions.
func unserved(kind catalog.Kind, kinds *catalog.Catalog) error {
	if down := kinds.Down[kind.Group]; down != nil {
		return fmt.Errorf("the API group %s does not answer: %w", kind.Group, down)
	}
	return fmt.Errorf("the kind %s %w in this cluster", kind.GroupKind, ErrAbsent)
}

func problem(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func problems(err error) []string {
	if err == nil {
		return nil
	}
	return strings.Split(err.Error(), "\n")
}
