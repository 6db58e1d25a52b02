// Package store keeps the record of a release, and the objects of its
// revisions, in Secrets of the release's namespace. docs/formats.md has the layout.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// ErrFenced means that someone else has written the record since it was loaded.
var ErrFenced = errors.New("another run has changed the release's record")

// writerAnnotation names the Store that wrote the head last. It tells a write
// of ours whose response was lost from someone else's.
const writerAnnotation = "dunnage.dev/writer"

// attempts bounds the loops that start again when the head has moved.
const attempts = 5

// Store is one run's access to one release. It is safe for concurrent use.
type Store struct {
	release plan.Release
	bucket  blob.Bucket
	writer  string
	health  *health

	mu      sync.Mutex
	version string
	// needed are the blobs that the head of that version leads to.
	needed map[record.Blob]bool
	// headType is the stored head's, which no update can change. It differs from ours if someone has created the Secret anew.
	headType corev1.SecretType
	// collided is set once a Save has met a head that was not expected.
	collided bool
	// unprotected is the opposite of Protected.
	unprotected bool

	packsMu sync.Mutex
	packs   map[record.Blob]*pack
}

// New returns the store of a release. It makes no request.
func New(c *kube.Cluster, release plan.Release) *Store {
	return &Store{
		release: release,
		bucket:  blob.NewBucket(c, release.Namespace, blob.Record, release.Name),
		writer:  rand.Text(),
		health:  newHealth(),
		packs:   map[record.Blob]*pack{},
	}
}

// CheckName reports whether a release can have this name.
func CheckName(name string) error {
	if err := blob.CheckOwner(name); err != nil {
		return fmt.Errorf("release: %w", err)
	}
	return nil
}

// Version returns the resourceVersion of the record that was last loaded or
// saved, or "" if there was none.
func (s *Store) Version() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// Load reads the record, or returns nil if the release has none. If the record is too damaged
// to be read, blob.Damaged holds for the error, and beside it is an outline with InventoryLost set.
func (s *Store) Load(ctx context.Context) (*record.Record, error) {
	if err := CheckName(s.release.Name); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bucket.ForgetKeys()
	for attempt := 1; ; attempt++ {
		head, err := s.bucket.Head(ctx)
		if err != nil {
			return nil, err
		}
		rec, err := s.open(ctx, head)
		if errors.Is(err, blob.ErrMissing) && attempt < attempts {
			continue // A reader holds no lock: a run may have saved and collected meanwhile.
		}
		return rec, err
	}
}

// open is Load for a head that has been read, or is nil.
func (s *Store) open(ctx context.Context, head *corev1.Secret) (*record.Record, error) {
	if head == nil {
		s.version, s.needed, s.headType, s.unprotected = "", nil, "", false
		return nil, nil
	}
	s.unprotected = !blob.IsProtected(&head.ObjectMeta)
	var rec *record.Record
	flaws, err := flawsOf(head)
	if err == nil {
		s.health.note(flaws...)
		rec, err = s.decode(ctx, head)
	}
	if blob.Damaged(err) {
		s.health.note(err.Error())
		rec, err = outlineOf(s.release, head), fmt.Errorf("%w. %s", err, record.WayOut(s.release))
	}
	if rec != nil {
		if keyErr := s.decryptDigests(ctx, rec); keyErr != nil {
			return nil, fmt.Errorf("read the record of release %s: %w", s.release, keyErr)
		}
		s.remember(head, rec)
	}
	if err != nil {
		return rec, fmt.Errorf("read the record of release %s: %w", s.release, err)
	}
	return rec, nil
}

// Save writes the record over the one that was last loaded or saved, and
// returns ErrFenced if that is no longer the stored one.
func (s *Store) Save(ctx context.Context, rec *record.Record) error {
	if err := CheckName(s.release.Name); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	head, err := s.encode(ctx, rec)
	if err == nil {
		err = s.bucket.StoreKeys(ctx, keysOf(rec))
	}
	if err == nil {
		head, err = s.write(ctx, head)
	}
	if err != nil {
		return fmt.Errorf("save the record of release %s: %w", s.release, err)
	}
	s.remember(head, rec)
	return nil
}

func (s *Store) write(ctx context.Context, head *corev1.Secret) (*corev1.Secret, error) {
	head.ResourceVersion = s.version
	for range attempts {
		var written *corev1.Secret
		err := kube.Retry(ctx, func() (err error) {
			if head.ResourceVersion == "" {
				written, err = s.bucket.Secrets().Create(ctx, head, metav1.CreateOptions{FieldManager: blob.FieldManager})
			} else {
				written, err = s.bucket.Secrets().Update(ctx, head, metav1.UpdateOptions{FieldManager: blob.FieldManager})
			}
			return err
		})
		if apierrors.IsNotFound(err) && head.ResourceVersion != "" {
			return nil, ErrFenced
		}
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return written, err
		}
		live, err := s.bucket.Head(ctx)
		if err != nil {
			return nil, err
		}
		if live == nil || !s.owns(&live.ObjectMeta) {
			s.collided = true
			return nil, ErrFenced
		}
		head.ResourceVersion = live.ResourceVersion
	}
	return nil, ErrFenced
}

// owns reports whether nobody else has saved since this store loaded or saved.
func (s *Store) owns(head *metav1.ObjectMeta) bool {
	return head.ResourceVersion == s.version || head.Annotations[writerAnnotation] == s.writer
}

func (s *Store) remember(head *corev1.Secret, rec *record.Record) {
	s.version, s.headType = head.ResourceVersion, head.Type
	s.needed = blobsOf(rec)
	s.needed[record.Blob(head.Data[blobKey])] = true
}
