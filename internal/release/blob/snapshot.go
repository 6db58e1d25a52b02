package blob

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/record"
)

// Snapshot is a bucket's Secrets at one moment, with their data. It lacks a Secret that has lost its labels.
type Snapshot struct {
	// Head is nil if there was none.
	Head   *corev1.Secret
	bucket Bucket
	chunks map[string][]byte
}

// Snapshot reads the whole bucket in one request.
func (b Bucket) Snapshot(ctx context.Context) (*Snapshot, error) {
	list, err := kube.Fetch(ctx, func() (*corev1.SecretList, error) {
		return b.Secrets().List(ctx, metav1.ListOptions{LabelSelector: b.selector()})
	})
	if err != nil {
		return nil, fmt.Errorf("list Secrets in namespace %s: %w", b.Namespace, err)
	}
	s := &Snapshot{bucket: b, chunks: map[string][]byte{}}
	for _, secret := range list.Items {
		if secret.Name == b.HeadName() {
			s.Head = &secret
		} else if _, isChunk := b.blobOf(secret.Name); isChunk {
			s.chunks[secret.Name] = secret.Data[chunkKey]
		}
	}
	return s, nil
}

// Blobs returns the blobs of which the snapshot has a chunk, in order.
func (s *Snapshot) Blobs() []record.Blob {
	ids := map[record.Blob]bool{}
	for name := range s.chunks {
		id, _ := s.bucket.blobOf(name)
		ids[id] = true
	}
	return slices.Sorted(maps.Keys(ids))
}

// Verify checks a blob against its hash and, if it is encrypted, that it decrypts. Its only requests are for keys.
func (s *Snapshot) Verify(ctx context.Context, id record.Blob) error {
	packed, err := s.packed(id)
	if err == nil {
		_, err = s.bucket.Decrypt(ctx, packed)
	}
	return err
}

// Get is Bucket.Get with no request for a chunk.
func (s *Snapshot) Get(ctx context.Context, id record.Blob) ([]byte, error) {
	packed, err := s.packed(id)
	if err != nil {
		return nil, err
	}
	return s.bucket.unpack(ctx, id, packed)
}

func (s *Snapshot) packed(id record.Blob) ([]byte, error) {
	names, err := s.bucket.chunkNames(id)
	if err != nil {
		return nil, err
	}
	chunks := make([][]byte, len(names))
	for i, name := range names {
		chunk, listed := s.chunks[name]
		if !listed {
			return nil, s.bucket.missing(name)
		}
		chunks[i] = chunk
	}
	return s.bucket.join(id, chunks)
}
