package target

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/helmrecord"
	"dunnage.dev/dunnage/internal/meta"
)

// HelmRelease reads Helm's record. It is the zero value if there is none that the user may read.
func (t *Target) HelmRelease(ctx context.Context) (helmrecord.Release, error) {
	var latest helmrecord.Release
	selector, ok := helmrecord.Selector(t.Release)
	if t.Config == nil || !ok {
		return latest, nil
	}
	if err := t.connect(); err != nil {
		return latest, err
	}
	secrets, err := t.client.Resource(meta.Core("secrets")).Namespace(t.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector + ",status=deployed"})
	if apierrors.IsForbidden(err) {
		return latest, nil
	} else if err != nil {
		return latest, fmt.Errorf("look for a Helm release: %w", err)
	}
	for _, secret := range secrets.Items {
		release, err := helmrecord.Decode(&secret)
		if err != nil {
			return latest, err
		}
		if release.Revision > latest.Revision {
			latest = release
		}
	}
	return latest, nil
}
