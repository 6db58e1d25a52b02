package target

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/helmrecord"
	"dunnage.dev/dunnage/plan"
)

// HelmRelease is what a chart takes over from Helm. The zero value means that there is no release that the user may read.
type HelmRelease struct {
	// Revision is the release's highest revision, and Values are the values that helm upgrade --reuse-values would use.
	Revision int
	Values   map[string]any
	// StorageNamespace is where the record is kept.
	StorageNamespace string
}

// FindHelmRelease looks for Helm's record wherever Helm or Flux may keep it, which can take several requests.
func (t *Target) FindHelmRelease(ctx context.Context, name string) (HelmRelease, error) {
	if t.Config == nil {
		return HelmRelease{}, nil
	}
	if err := t.connect(); err != nil {
		return HelmRelease{}, err
	}
	record, err := helmrecord.Find(ctx, t.cluster, plan.Release{Namespace: t.Namespace, Name: name})
	if err != nil || len(record.Revisions) == 0 {
		return HelmRelease{}, err
	}
	values, err := record.Values(ctx, t.cluster)
	return HelmRelease{Revision: record.Latest.Revision, Values: values, StorageNamespace: record.Namespace()}, err
}

// LocalHelmRelease looks only among the Secrets of the release's namespace. It is for a run that expects no Helm release.
func (t *Target) LocalHelmRelease(ctx context.Context) (HelmRelease, error) {
	selector, ok := helmrecord.Selector(t.Release)
	if t.Config == nil || !ok || t.knownToLackHelmRecord() {
		return HelmRelease{}, nil
	}
	if err := t.connect(); err != nil {
		return HelmRelease{}, err
	}
	var revisions []*unstructured.Unstructured
	selection := kube.Selection{Resource: meta.Core("secrets"), Namespace: t.Namespace, Labels: selector}
	err := t.cluster.List(ctx, selection, func(secret *unstructured.Unstructured) error {
		revisions = append(revisions, secret)
		return nil
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return HelmRelease{}, fmt.Errorf("look for a Helm release: %w", err)
	}
	latestSecret, currentSecret, installed := helmrecord.Choose(revisions)
	if !installed {
		return HelmRelease{}, nil
	}
	latest, err := helmrecord.Decode(latestSecret)
	if err != nil || cmp.Or(latest.Namespace, t.Namespace) != t.Namespace {
		return HelmRelease{}, err
	}
	current, err := helmrecord.Decode(currentSecret)
	return HelmRelease{Revision: latest.Revision, Values: current.Values, StorageNamespace: t.Namespace}, err
}

func (t *Target) knownToLackHelmRecord() bool {
	for _, labels := range t.secretLabels {
		if helmrecord.IsRevisionOf(t.Release, labels) {
			return false
		}
	}
	return t.secretLabels != nil
}
