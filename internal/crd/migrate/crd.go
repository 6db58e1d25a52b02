package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Annotation on a CRD says how far an unfinished migration got, as
// "UID/generation/namespace/name".
const Annotation = "dunnage.dev/migrated-to"

var errUnsettled = errors.New("it kept changing while its objects were rewritten; storedVersions stays as it is")

// trim leaves only the storage version in storedVersions, provided that it has
// been the storage version all along.
func (m *migration) trim(ctx context.Context) error {
	for {
		live, err := m.cluster.CRD(ctx, m.crd.Name)
		if err != nil {
			return fmt.Errorf("read CRD %s: %w", m.crd.Name, err)
		}
		if storage := meta.StorageVersion(live); storage != m.storage {
			return m.failure(nil, fmt.Errorf("the storage version changed from %s to %s while the objects were rewritten", m.storage, storage), false)
		}
		// One change is harmless, such as an injected CA. Two may have moved storage away and back.
		if live.UID != m.crd.UID || live.Generation > m.crd.Generation+1 {
			return m.failure(nil, errUnsettled, false)
		}
		err = m.patchCRD(ctx, map[string]any{
			"metadata": map[string]any{"resourceVersion": live.ResourceVersion},
			"status":   map[string]any{"storedVersions": []string{m.storage}},
		}, "status")
		if apierrors.IsConflict(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("trim the storedVersions of %s: %w", m.crd.Name, err)
		}
		if _, marked := live.Annotations[Annotation]; marked {
			m.annotate(ctx, nil)
		}
		return nil
	}
}

// checkpoint is the key up to which objects have been rewritten. The server
// lists objects in the order of these keys.
type checkpoint string

func keyOf(obj metav1.Object) checkpoint {
	return checkpoint(obj.GetNamespace() + "/" + obj.GetName())
}

func (c checkpoint) covers(obj metav1.Object) bool { return keyOf(obj) <= c }

// checkpointPrefix ties a checkpoint to the spec that it was made under.
func checkpointPrefix(crd *meta.CRD) string {
	return fmt.Sprintf("%s/%d/", crd.UID, crd.Generation)
}

func checkpointOf(crd *meta.CRD) checkpoint {
	if key, current := strings.CutPrefix(crd.Annotations[Annotation], checkpointPrefix(crd)); current {
		return checkpoint(key)
	}
	return ""
}

func (m *migration) saveCheckpoint(ctx context.Context, last metav1.Object) {
	if !m.resume.covers(last) {
		m.annotate(ctx, new(checkpointPrefix(m.crd)+string(keyOf(last))))
	}
}

// annotate ignores failure: a missing checkpoint costs only time, and a stale one is never used.
func (m *migration) annotate(ctx context.Context, value *string) {
	_ = m.patchCRD(ctx, map[string]any{"metadata": map[string]any{"annotations": map[string]*string{Annotation: value}}})
}

func (m *migration) patchCRD(ctx context.Context, patch any, subresource ...string) error {
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return kube.Retry(ctx, func() error {
		_, err := m.cluster.Metadata.Resource(meta.CRDs()).
			Patch(ctx, m.crd.Name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: meta.ClaimManager}, subresource...)
		return err
	})
}
