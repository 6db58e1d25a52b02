// Package read builds the console's views from a cluster. Its connection
// allows only reads, and secret values are redacted unless Options.ShowSecrets is set.
package read

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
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
	cluster         *kube.Cluster
	hub             *live.Hub
	showSecrets     bool
	connectionFlags []string
	// examining lets the doctor make one examination at a time.
	examining *semaphore.Weighted
}

// Options say what a reader shows.
type Options struct {
	// Limits bound its watches and its cache.
	Limits live.Limits
	// ConnectionFlags are added to the doctor's repair commands.
	ConnectionFlags []string
	// ShowSecrets turns off the redaction of secret values.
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
	hub := live.NewHub(ctx, c.Metadata, opts.Limits)
	return &Reader{
		cluster: c, hub: hub, showSecrets: opts.ShowSecrets, connectionFlags: opts.ConnectionFlags, examining: semaphore.NewWeighted(1),
	}, hub, nil
}

type namespaceKey struct{}

// WithNamespace returns a context whose reads fall back on one namespace where reading all namespaces is Forbidden.
func WithNamespace(ctx context.Context, namespace string) context.Context {
	return live.Partition(context.WithValue(ctx, namespaceKey{}, namespace), namespace)
}

func namespaceOf(ctx context.Context) string {
	namespace, _ := ctx.Value(namespaceKey{}).(string)
	return namespace
}

// anywhere calls read for all namespaces. If that is Forbidden, it reads the context's namespace instead, and returns it as only.
func anywhere[T any](ctx context.Context, namespaced bool, read func(namespace string) (T, error)) (result T, only string, err error) {
	result, err = read("")
	if namespaced && apierrors.IsForbidden(err) {
		only = namespaceOf(ctx)
		result, err = read(only)
	}
	return result, only, err
}

// Reachable reports whether the API server answers, and can reach its storage. A refusal is an answer too.
func (r *Reader) Reachable(ctx context.Context) bool {
	const timeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(kube.WithoutLimit(ctx), timeout)
	defer cancel()
	var status int
	r.cluster.Core.CoreV1().RESTClient().Get().AbsPath("/livez").MaxRetries(0).Do(ctx).StatusCode(&status)
	return status != 0 && status < http.StatusInternalServerError
}

// AmbiguousKindError is the error for a kind's name without a group, if several groups have such a kind.
type AmbiguousKindError struct{ Kinds []schema.GroupKind }

func (e AmbiguousKindError) Error() string {
	return fmt.Sprintf("several kinds have this name; give one of %v", e.Kinds)
}

// kind finds a kind by "Kind.group" or "plural.group", in any case. A name without a group means the core group's kind,
// or else the only one of that name. If the kind is not served, the result has no versions.
func (r *Reader) kind(ctx context.Context, name string) (catalog.Kind, *catalog.Catalog, error) {
	kinds, err := r.cluster.Catalog(ctx)
	if err != nil {
		return catalog.Kind{}, nil, err
	}
	wanted := schema.ParseGroupKind(name)
	var elsewhere []schema.GroupKind
	for _, kind := range kinds.Kinds {
		nameMatches := strings.EqualFold(kind.Kind, wanted.Kind) || strings.EqualFold(kind.Plural, wanted.Kind)
		switch {
		case nameMatches && strings.EqualFold(kind.Group, wanted.Group):
			return kind, kinds, nil
		case nameMatches && wanted.Group == "":
			elsewhere = append(elsewhere, kind.GroupKind)
		}
	}
	switch len(elsewhere) {
	case 0:
		return catalog.Kind{GroupKind: wanted}, kinds, nil
	case 1:
		return kinds.Kinds[elsewhere[0]], kinds, nil
	}
	slices.SortFunc(elsewhere, func(a, b schema.GroupKind) int { return strings.Compare(a.Group, b.Group) })
	return catalog.Kind{}, nil, AmbiguousKindError{elsewhere}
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
