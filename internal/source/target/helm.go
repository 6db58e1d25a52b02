package target

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/source/limit"
)

// HelmRelease is what Helm has deployed under the release's name.
type HelmRelease struct {
	Revision int            `json:"version"`
	Values   map[string]any `json:"config"`
}

// HelmRelease reads Helm's record. It is the zero value if there is none that the user may read.
func (t *Target) HelmRelease(ctx context.Context) (HelmRelease, error) {
	var latest HelmRelease
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{"owner": "helm", "name": t.Release, "status": "deployed"})
	if t.Config == nil || err != nil {
		return latest, nil //nolint:nilerr // Helm has no release under a name that cannot be a label.
	}
	if err := t.connect(); err != nil {
		return latest, err
	}
	secrets, err := t.client.Resource(meta.Core("secrets")).Namespace(t.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if apierrors.IsForbidden(err) {
		return latest, nil
	} else if err != nil {
		return latest, fmt.Errorf("look for a Helm release: %w", err)
	}
	for _, secret := range secrets.Items {
		encoded, _, _ := unstructured.NestedString(secret.Object, "data", "release")
		release, err := decodeRelease(encoded)
		if err != nil {
			return latest, fmt.Errorf("read Helm's record in Secret %s/%s: %w", t.Namespace, secret.GetName(), err)
		}
		if release.Revision > latest.Revision {
			latest = release
		}
	}
	return latest, nil
}

// decodeRelease undoes the Secret's base64, then Helm's own, and its gzip.
func decodeRelease(encoded string) (release HelmRelease, err error) {
	var r io.Reader = bytes.NewBufferString(encoded)
	if r, err = gzip.NewReader(base64.NewDecoder(base64.StdEncoding, base64.NewDecoder(base64.StdEncoding, r))); err != nil {
		return release, err
	}
	err = json.NewDecoder(io.LimitReader(r, limit.SourceBytes)).Decode(&release)
	return release, err
}
