// Package blob keeps bytes of any size in Secrets: compressed, cut into immutable chunks, and named by their content.
// Data that the readers of those Secrets may not see is also encrypted, with a key that is kept in another namespace.
package blob

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
)

const (
	// ChunkSize leaves room below a Secret's limit of 1 MiB.
	ChunkSize = 768 << 10

	maxChunks      = MaxSize/ChunkSize + 2
	chunkKey       = "chunk"
	chunkType      = "dunnage.dev/chunk"
	parallelChunks = 8
)

// Bucket is the head Secret and the chunks of one release or one backup.
// Buckets share no chunk and no key, so that each can be collected alone.
type Bucket struct {
	Cluster   *kube.Cluster
	Namespace string
	Use       meta.StoreUse
	Owner     string
	ring      *keyring
}

// NewBucket returns the bucket of the release or backup whose name is owner. It makes no request.
func NewBucket(c *kube.Cluster, namespace string, use meta.StoreUse, owner string) Bucket {
	return Bucket{Cluster: c, Namespace: namespace, Use: use, Owner: owner, ring: &keyring{keys: map[record.Key]*keyCopies{}}}
}

// Secrets returns the client for the bucket's namespace.
func (b Bucket) Secrets() corev1client.SecretInterface {
	return b.Cluster.Core.CoreV1().Secrets(b.Namespace)
}

// HeadName is the name of the Secret that says which blobs are in use.
func (b Bucket) HeadName() string {
	return "dunnage." + string(b.Use) + "." + b.Owner
}

// HeadType is the type of the head Secret.
func (b Bucket) HeadType() corev1.SecretType {
	return corev1.SecretType("dunnage.dev/" + b.Use)
}

// NewHead returns the head Secret with this data, to be written.
func (b Bucket) NewHead(data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: b.objectMeta(b.HeadName(), meta.PartHead), Type: b.HeadType(), Data: data}
}

func (b Bucket) objectMeta(name, part string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:   name,
		Labels: map[string]string{meta.StoreLabel: string(b.Use), meta.StoreOwnerLabel: b.Owner, meta.StorePartLabel: part},
	}
}

// chunkName puts the name of the release or backup last, after parts that contain no dot,
// so that no choice of that name gives the name of another bucket's Secret.
func (b Bucket) chunkName(id record.Blob, index int) string {
	return fmt.Sprintf("dunnage.%s-chunk.%s.%d.%s", b.Use, id, index, b.Owner)
}

// blobOf reverses chunkName.
func (b Bucket) blobOf(name string) (_ record.Blob, isChunk bool) {
	rest, isChunk := strings.CutPrefix(name, "dunnage."+string(b.Use)+"-chunk.")
	id, _, _ := strings.Cut(rest, ".")
	return record.Blob(id), isChunk
}

func (b Bucket) chunkNames(id record.Blob) ([]string, error) {
	hash, afterHash, _ := strings.Cut(string(id), "-")
	number, _, encrypted := strings.Cut(afterHash, "-")
	count, err := strconv.Atoi(number)
	wellFormed := err == nil && len(validation.IsDNS1123Label(hash+"-"+number)) == 0 && encrypted == validKey(id.Key())
	if !wellFormed || count < 1 || count > maxChunks {
		return nil, corrupt("Secret %s/%s refers to %.50q, which is not the name of a blob", b.Namespace, b.HeadName(), id)
	}
	names := make([]string, count)
	for i := range names {
		names[i] = b.chunkName(id, i)
	}
	return names, nil
}

func (b Bucket) selector() string {
	return meta.StoreLabel + "=" + string(b.Use) + "," + meta.StoreOwnerLabel + "=" + b.Owner
}

// Put stores data, encrypted with those of the keys that are not empty. Storing it again changes nothing.
// New keys are not stored until StoreKeys is called.
func (b Bucket) Put(ctx context.Context, data []byte, keys ...record.Key) (record.Blob, error) {
	id, put, err := b.Stage(ctx, data, keys...)
	if err == nil {
		err = put(ctx)
	}
	if err != nil {
		return "", err
	}
	return id, nil
}

// Stage is Put in two steps. It returns the blob's name at once, so that data that refers to the blob can be stored in parallel with it.
func (b Bucket) Stage(ctx context.Context, data []byte, keys ...record.Key) (_ record.Blob, put func(context.Context) error, _ error) {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key record.Key) bool { return key == "" })
	packed, err := Compress(data)
	if err == nil {
		packed, err = b.Encrypt(ctx, packed, keys...)
	}
	if err != nil {
		return "", nil, err
	}
	// The name is that of the compressed bytes: chunks that two versions of the
	// compressor made of the same data must never be mixed.
	chunks := slices.Collect(slices.Chunk(packed, ChunkSize))
	id := record.Blob(record.Sum(packed) + "-" + strconv.Itoa(len(chunks)))
	if len(keys) > 0 {
		id += "-" + record.Blob(keys[len(keys)-1])
	}
	return id, func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelChunks)
		for i, chunk := range chunks {
			group.Go(func() error { return b.putChunk(ctx, b.chunkName(id, i), chunk) })
		}
		return group.Wait()
	}, nil
}

func (b Bucket) putChunk(ctx context.Context, name string, chunk []byte) error {
	secret := &corev1.Secret{
		ObjectMeta: b.objectMeta(name, meta.PartChunk),
		Type:       chunkType,
		Immutable:  new(true),
		Data:       map[string][]byte{chunkKey: chunk},
	}
	err := kube.Retry(ctx, func() error {
		_, err := b.Secrets().Create(ctx, secret, metav1.CreateOptions{FieldManager: FieldManager})
		return err
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("write to a Secret in namespace %s: %w", b.Namespace, err)
	}
	return nil
}

// Get returns the data that Put stored, after checking it against its name.
func (b Bucket) Get(ctx context.Context, id record.Blob) ([]byte, error) {
	names, err := b.chunkNames(id)
	if err != nil {
		return nil, err
	}
	chunks := make([][]byte, len(names))
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(parallelChunks)
	for i := range chunks {
		group.Go(func() (err error) {
			chunks[i], err = b.getChunk(reading, names[i])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	packed, err := b.join(id, chunks)
	if err != nil {
		return nil, err
	}
	return b.unpack(ctx, id, packed)
}

// join returns a blob's compressed bytes, if they match its name.
func (b Bucket) join(id record.Blob, chunks [][]byte) ([]byte, error) {
	packed := bytes.Join(chunks, nil)
	sum, _, _ := strings.Cut(string(id), "-")
	if record.Sum(packed) != sum {
		return nil, corrupt("the blob that starts in Secret %s/%s does not match its hash", b.Namespace, b.chunkName(id, 0))
	}
	return packed, nil
}

func (b Bucket) unpack(ctx context.Context, id record.Blob, packed []byte) ([]byte, error) {
	packed, err := b.Decrypt(ctx, packed)
	if err != nil {
		return nil, err
	}
	data, err := Decompress(packed)
	if err != nil {
		return nil, corrupt("Secret %s/%s: %w", b.Namespace, b.chunkName(id, 0), err)
	}
	return data, nil
}

func (b Bucket) missing(name string) error {
	return fmt.Errorf("%w: Secret %s/%s has been deleted", ErrMissing, b.Namespace, name)
}

func (b Bucket) getChunk(ctx context.Context, name string) ([]byte, error) {
	secret, err := b.read(ctx, name)
	if err != nil {
		return nil, err
	}
	if secret == nil {
		return nil, b.missing(name)
	}
	return secret.Data[chunkKey], nil
}

// Head reads the head Secret, or returns nil if there is none.
func (b Bucket) Head(ctx context.Context) (*corev1.Secret, error) {
	secret, err := b.read(ctx, b.HeadName())
	if secret != nil && secret.Type != b.HeadType() && secret.Labels[meta.StoreOwnerLabel] != b.Owner {
		return nil, fmt.Errorf("the Secret %s/%s is not Dunnage's: its type is %q", b.Namespace, secret.Name, secret.Type)
	}
	return secret, err
}

func (b Bucket) read(ctx context.Context, name string) (*corev1.Secret, error) {
	secret, err := kube.Fetch(ctx, func() (*corev1.Secret, error) { return b.Secrets().Get(ctx, name, metav1.GetOptions{}) })
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read Secret %s/%s: %w", b.Namespace, name, err)
	}
	return secret, nil
}
