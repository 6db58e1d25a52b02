package blob

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
)

// Contents is the metadata of a bucket's Secrets at one moment.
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

// Survey lists the buckets that a label selector picks in a namespace, by the name of their release or backup.
func Survey(ctx context.Context, c *kube.Cluster, namespace, selector string) (map[string]Contents, error) {
	list, err := kube.Fetch(ctx, func() (*metav1.PartialObjectMetadataList, error) {
		return c.Metadata.Resource(meta.Core("secrets")).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	})
	if err != nil {
		return nil, fmt.Errorf("list Secrets in namespace %s: %w", namespace, err)
	}
	all := map[string]Contents{}
	for _, item := range list.Items {
		if item.Labels[meta.StorePartLabel] == meta.PartKey {
			continue // A key belongs to a bucket of another namespace.
		}
		owner := item.Labels[meta.StoreOwnerLabel]
		contents := all[owner]
		switch item.Labels[meta.StorePartLabel] {
		case meta.PartHead:
			contents.Head = &item.ObjectMeta
		case meta.PartChunk:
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

// Sweep deletes the unneeded chunks. It first deletes the keys that only those chunks use, since a key is found through a chunk's name.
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
	group.SetLimit(parallelChunks)
	for _, chunk := range unneeded {
		group.Go(func() error {
			err := b.Remove(ctx, chunk.Name, metav1.Preconditions{UID: &chunk.UID})
			if apierrors.IsConflict(err) {
				return nil // Since the list, a run that needs the chunk has created it anew.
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
