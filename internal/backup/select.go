package backup

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

// ErrNoRelease means that a release has no record.
var ErrNoRelease = errors.New("no such release")

// ForCRDs selects every object of these CRDs, which must exist.
func ForCRDs(ctx context.Context, c *kube.Cluster, names []string) ([]Kind, error) {
	var kinds []Kind
	var missing []error
	for _, name := range names {
		_, err := c.CRD(ctx, name)
		if apierrors.IsNotFound(err) {
			missing = append(missing, fmt.Errorf("the cluster has no CRD %q; name one in full, as in widgets.example.com", name))
		} else if err != nil {
			return nil, fmt.Errorf("read CRD %s: %w", name, err)
		}
		kinds = append(kinds, Kind{CRD: name, All: true})
	}
	return mergeKinds(kinds), errors.Join(missing...)
}

// ForRelease selects every object of a release's CRDs and of the kinds that its
// controllers register, whoever created it, and its own custom resources of other CRDs.
func ForRelease(ctx context.Context, c *kube.Cluster, release plan.Release) ([]Kind, error) {
	rec, err := store.New(c, release).Load(ctx)
	if err != nil {
		return nil, err
	}
	if rec == nil {
		return nil, fmt.Errorf("%w: %s", ErrNoRelease, release)
	}
	served, err := c.Catalog(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's kinds: %w", err)
	}
	var kinds []Kind
	add := func(gk schema.GroupKind, k Kind) error {
		if kind, ok := served.Kinds[gk]; ok {
			k.CRD, k.Resource = kind.CRDName(), kind.Resource()
			kinds = append(kinds, k)
		} else if err := served.Down[gk.Group]; err != nil {
			return fmt.Errorf("find the kind %s: %w", gk, err)
		}
		return nil
	}
	for _, entry := range rec.Inventory {
		if meta.IsCRD(entry.Ref) {
			kinds = append(kinds, Kind{CRD: entry.Ref.Name, All: true})
		} else if meta.IsCustomResource(entry.Ref) && err == nil {
			err = add(entry.Ref.GroupKind(), Kind{Objects: []bundle.Ref{entry.Ref}})
		}
	}
	for _, gk := range rec.Kinds {
		err = errors.Join(err, add(gk, Kind{All: true}))
	}
	return mergeKinds(kinds), err
}
