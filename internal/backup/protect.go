package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
)

// partsAnnotation takes the place of the head's own list of parts once Protect has replaced them. The head's data is
// immutable, and to delete the head and create it again would lose the backup if the run were killed in between.
const partsAnnotation = "dunnage.dev/parts"

var errExposed = errors.New("an object is not encrypted")

// Protect encrypts the objects of other namespaces in the backups that Dunnage 0.1.0 made in this one.
// Each backup keeps its name and its age, and is whole at every moment.
func Protect(ctx context.Context, c *kube.Cluster, namespace string) error {
	all, err := surveyBackups(ctx, c, namespace)
	if err != nil {
		return err
	}
	return protectEach(ctx, c, namespace, all, nil)
}

func protectEach(ctx context.Context, c *kube.Cluster, namespace string, all map[string]blob.Contents, leaving []string) error {
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(all)) {
		head := all[name].Head
		if head == nil || blob.IsProtected(head) {
			continue
		}
		bucket := bucketOf(c, namespace, name)
		bucket.SetDeletedNamespaces(leaving)
		if err := protect(ctx, bucket); err != nil {
			failures = append(failures, fmt.Errorf("encrypt backup %s/%s: %w", namespace, name, err))
		}
	}
	return errors.Join(failures...)
}

// protect marks the head last, so that the next run finishes what a killed one has begun.
func protect(ctx context.Context, bucket blob.Bucket) error {
	head, err := bucket.Head(ctx)
	if head == nil {
		return err
	}
	if _, replaced := head.Annotations[partsAnnotation]; !replaced {
		head, err = replaceParts(ctx, bucket, head)
		if err != nil {
			return err
		}
	}
	contents, err := bucket.Contents(ctx)
	if err != nil {
		return err
	}
	keep := map[record.Blob]bool{}
	for _, id := range partsOf(head).blobs() {
		keep[id] = true
	}
	if err := bucket.Sweep(ctx, contents, keep); err != nil {
		return err
	}
	blob.MarkProtected(&head.ObjectMeta)
	_, err = updateHead(ctx, bucket, head)
	return err
}

// replaceParts stores the archive anew if any object in it needs a key, and returns the head as it then is.
func replaceParts(ctx context.Context, bucket blob.Bucket, head *corev1.Secret) (*corev1.Secret, error) {
	if len(record.KeysOf(partsOf(head).blobs()...)) > 0 {
		return head, nil // It is encrypted, and has merely lost its annotation.
	}
	old, err := backupOf(bucket, head)
	if err != nil {
		return nil, err
	}
	exposed, err := old.exposes(ctx, bucket.Cluster)
	if err != nil || !exposed {
		return head, err
	}
	written, err := writeParts(ctx, bucket, new(headerOf(old.BackupInfo).info()), func(archive encoder) error {
		if err := archive.begin(); err != nil {
			return err
		}
		if _, err := old.Visit(ctx, Visitor{Section: archive.section, Object: archive.object}); err != nil {
			return err
		}
		return archive.end()
	})
	if err != nil {
		return nil, err
	}
	metav1.SetMetaDataAnnotation(&head.ObjectMeta, partsAnnotation, written.String())
	delete(head.Annotations, objectsAnnotation)
	return updateHead(ctx, bucket, head)
}

// exposes reports whether a backup that is not encrypted has an object that should be.
func (b *Backup) exposes(ctx context.Context, c *kube.Cluster) (bool, error) {
	needs := newKeyFinder(ctx, c, b.Namespace)
	_, err := b.Visit(ctx, Visitor{
		Section: func(*Section) error { return nil },
		Object: func(all Views) error {
			keys, err := needs.keysOf(all[0])
			if len(keys) > 0 {
				return errExposed
			}
			return err
		},
	})
	if errors.Is(err, errExposed) {
		return true, nil
	}
	return false, err
}

// isExposed reports whether Protect has yet to encrypt something in a backup.
func isExposed(ctx context.Context, bucket blob.Bucket, listed *metav1.ObjectMeta) (bool, error) {
	if listed == nil || blob.IsProtected(listed) {
		return false, nil
	}
	if metav1.HasAnnotation(*listed, partsAnnotation) {
		return true, nil // A run was killed, perhaps before it had deleted the old chunks.
	}
	head, err := bucket.Head(ctx)
	if head == nil || len(record.KeysOf(partsOf(head).blobs()...)) > 0 {
		return false, err
	}
	old, err := backupOf(bucket, head)
	if err != nil {
		return false, err
	}
	return old.exposes(ctx, bucket.Cluster)
}

// updateHead fails if another run has changed the head since it was read.
func updateHead(ctx context.Context, bucket blob.Bucket, head *corev1.Secret) (*corev1.Secret, error) {
	return kube.Fetch(ctx, func() (*corev1.Secret, error) {
		return bucket.Secrets().Update(ctx, head, metav1.UpdateOptions{FieldManager: blob.FieldManager})
	})
}
