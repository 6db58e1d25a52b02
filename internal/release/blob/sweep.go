package blob

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/record"
)

// Contents is what a bucket held at one moment.
type Contents struct {
	// Head is nil if there was none.
	Head   *metav1.ObjectMeta
	Chunks []metav1.ObjectMeta
}

// Contents lists the bucket in one request, without the data.
func (b Bucket) Contents(ctx context.Context) (Contents, error) {
	all, err := Survey(ctx, b.Cluster, b.Namespace, b.selector())
	return all[b.Owner], err
}

// Survey lists the buckets that a label selector picks in a namespace, by owner.
func Survey(ctx context.Context, c *kube.Cluster, namespace, selector string) (map[string]Contents, error) {
	var list *metav1.PartialObjectMetadataList
	err := kube.Retry(ctx, func() (err error) {
		list, err = c.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(namespace).
			List(ctx, metav1.ListOptions{LabelSelector: selector})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list Secrets in namespace %s: %w", namespace, err)
	}
	all := map[string]Contents{}
	for _, item := range list.Items {
		if item.Labels[PartLabel] == Key {
			continue // It belongs to a bucket of another namespace.
		}
		owner := item.Labels[OwnerLabel]
		contents := all[owner]
		switch item.Labels[PartLabel] {
		case Head:
			contents.Head = &item.ObjectMeta
		case Chunk:
			contents.Chunks = append(contents.Chunks, item.ObjectMeta)
		}
		all[owner] = contents
	}
	return all, nil
}

// Unneeded returns those of the listed chunks that belong to no blob in keep.
func (b Bucket) Unneeded(contents Contents, keep map[record.Blob]bool) []metav1.ObjectMeta {
	return slices.DeleteFunc(slices.Clone(contents.Chunks), func(chunk metav1.ObjectMeta) bool {
		id, isChunk := b.blobOf(chunk.Name)
		return !isChunk || keep[id]
	})
}

// Sweep deletes the unneeded chunks. It first deletes the keys that only they have, since nothing else leads to those.
func (b Bucket) Sweep(ctx context.Context, contents Contents, keep map[record.Blob]bool) error {
	unneeded := b.Unneeded(contents, keep)
	ids := make([]record.Blob, len(unneeded))
	for i, chunk := range unneeded {
		ids[i], _ = b.blobOf(chunk.Name)
	}
	keptKeys := record.KeysOf(slices.Collect(maps.Keys(keep))...)
	keys := slices.DeleteFunc(record.KeysOf(ids...), func(key record.Key) bool { return slices.Contains(keptKeys, key) || !validKey(key) })
	if err := kube.ForEach(ctx, keys, func(key record.Key) error { return b.removeKey(ctx, key) }); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(sideBySide)
	for _, chunk := range unneeded {
		group.Go(func() error {
			err := b.Remove(ctx, chunk.Name, metav1.Preconditions{UID: &chunk.UID})
			if apierrors.IsConflict(err) {
				return nil // Written anew since the list, by someone who needs it.
			}
			return err
		})
	}
	return group.Wait()
}

// Discard deletes whatever chunks a blob has.
func (b Bucket) Discard(ctx context.Context, id record.Blob) error {
	names, err := b.chunkNames(id)
	if err != nil {
		return err
	}
	return kube.ForEach(ctx, names, func(name string) error { return b.Remove(ctx, name, metav1.Preconditions{}) })
}

// Remove deletes one Secret. One that is gone already is no error.
func (b Bucket) Remove(ctx context.Context, name string, preconditions metav1.Preconditions) error {
	err := kube.Retry(ctx, func() error {
		return b.Secrets().Delete(ctx, name, metav1.DeleteOptions{Preconditions: &preconditions})
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete Secret %s/%s: %w", b.Namespace, name, err)
	}
	return nil
}
