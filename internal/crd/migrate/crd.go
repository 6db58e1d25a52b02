package migrate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/crd/change"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Annotation on a CRD says how far an unfinished migration got, as
// "UID/generation/namespace/name".
const Annotation = "dunnage.dev/migrated-to"

var errUnsettled = errors.New("it kept changing while its objects were rewritten; storedVersions stays as it is")

// trim leaves only the storage version in storedVersions, provided that it has
// been the storage version ever since the rewrite began.
func (m *migration) trim(ctx context.Context) error {
	var hasCheckpoint bool
	err := m.editor.Edit(ctx, func(live change.Live) error {
		if storage := meta.StorageVersion(live.CRD); storage != m.storage {
			cause := fmt.Errorf("the storage version changed from %s to %s while the objects were rewritten", m.storage, storage)
			return m.failure(nil, cause, false)
		}
		// One change to the spec is harmless, such as an injected CA. Two may have moved the storage version away and back.
		if live.CRD.UID != m.crd.UID || live.CRD.Generation > m.crd.Generation+1 {
			return m.failure(nil, errUnsettled, false)
		}
		_, hasCheckpoint = live.CRD.Annotations[Annotation]
		return m.editor.SetStoredVersions(ctx, live.CRD.ResourceVersion, m.storage)
	})
	switch {
	case errors.As(err, new(*Error)):
		return err
	case err != nil:
		return fmt.Errorf("trim the storedVersions of %s: %w", m.crd.Name, err)
	case hasCheckpoint:
		m.annotate(ctx, nil)
	}
	return nil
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

// annotate saves a checkpoint, or removes it if the value is nil. It ignores failure:
// a missing checkpoint costs only time, and a stale one is never used.
func (m *migration) annotate(ctx context.Context, value *string) {
	_, _ = m.editor.Annotate(ctx, change.AnyResourceVersion, Annotation, value)
}
