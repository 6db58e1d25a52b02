package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/blob"
	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/record"
)

// partsAnnotation takes the place of the head's own list of parts once Protect has replaced them. The head's data is
// immutable, and to delete the head and create it again would lose the backup if the run were killed in between.
const partsAnnotation = "dunnage.dev/parts"

var errExposed = errors.New("an object is not encrypted")

// Protect encrypts what the backups that Dunnage 0.1.0 made in a namespace have of other namespaces.
// Each keeps its name and its age, and is whole at every moment.
func Protect(ctx context.Context, c *cluster.Cluster, namespace string) error {
	all, err := surveyBackups(ctx, c, namespace)
	if err != nil {
		return err
	}
	return protectEach(ctx, c, namespace, all)
}

func protectEach(ctx context.Context, c *cluster.Cluster, namespace string, all map[string]blob.Contents) error {
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(all)) {
		head := all[name].Head
		if head == nil || blob.IsProtected(head) {
			continue
		}
		if err := protect(ctx, bucketOf(c, namespace, name)); err != nil {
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
		if head, err = replaceParts(ctx, bucket, head); err != nil {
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
	_, err = old.visit(ctx, visitor{
		section: func(*section) error { return nil },
		object: func(all views) error {
			if record.KeyFor(bucket.Namespace, all.ref()) != "" {
				return errExposed
			}
			return nil
		},
	})
	if !errors.Is(err, errExposed) {
		return head, err
	}
	written, err := writeParts(ctx, bucket, &Info{Header: old.Header}, func(archive encoder) error {
		if err := archive.begin(); err != nil {
			return err
		}
		if _, err := old.visit(ctx, visitor{section: archive.section, object: archive.object}); err != nil {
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

// updateHead fails if another run has changed the head since it was read.
func updateHead(ctx context.Context, bucket blob.Bucket, head *corev1.Secret) (*corev1.Secret, error) {
	return cluster.Fetch(ctx, func() (*corev1.Secret, error) {
		return bucket.Secrets().Update(ctx, head, metav1.UpdateOptions{FieldManager: blob.FieldManager})
	})
}
