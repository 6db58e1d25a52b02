// Package store keeps the record of a release, and the objects of its
// revisions, in Secrets of the release's namespace. docs/reference/formats.md has the layout.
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
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// ErrFenced means that someone else has written the record since it was loaded.
var ErrFenced = errors.New("another run has changed the release's record")

// writerAnnotation names the Store that wrote the head last. After a conflict, it tells
// a write of this Store whose response was lost from a write of another run.
const writerAnnotation = "dunnage.dev/writer"

// loadAttempts bounds how often Load starts again because another run has replaced the head meanwhile.
const loadAttempts = 5

// Store is one run's access to one release. It is safe for concurrent use.
type Store struct {
	release plan.Release
	bucket  blob.Bucket
	writer  string
	health  *health

	mu sync.Mutex
	// version is the resource version of the head that was last loaded or saved, or "" if there was none.
	version string
	// needed are the blobs that the head of that version refers to.
	needed map[record.Blob]bool
	// headType is the type of the stored head, which is immutable. It is not Dunnage's if someone has created the Secret anew.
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
		bucket:  blob.NewBucket(c, release.Namespace, meta.StoreRecord, release.Name),
		writer:  rand.Text(),
		health:  newHealth(),
		packs:   map[record.Blob]*pack{},
	}
}

// CheckName returns an error unless a release can have this name.
func CheckName(name string) error {
	if err := blob.CheckName(name); err != nil {
		return fmt.Errorf("release: %w", err)
	}
	return nil
}

// Load reads the record, or returns nil if the release has none. If the record is too damaged
// to be read, blob.Damaged is true for the error, and an outline with InventoryLost set is returned too.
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
		if errors.Is(err, blob.ErrMissing) && attempt < loadAttempts {
			continue // A reader has no lock, so a run may have saved a new head and deleted the old chunks.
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
		rec, err = outlineOf(s.release, head), fmt.Errorf("%w. %s", err, record.RepairHint(s.release))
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

// write stores the head, with the version that was last loaded or saved as its precondition. After a conflict it goes on
// only if the stored head is this Store's own, from a write whose response was lost.
func (s *Store) write(ctx context.Context, head *corev1.Secret) (written *corev1.Secret, _ error) {
	head.ResourceVersion = s.version
	err := kube.RetryOnConflict(ctx, func() (err error) {
		written, err = kube.Fetch(ctx, func() (*corev1.Secret, error) {
			if head.ResourceVersion == "" {
				return s.bucket.Secrets().Create(ctx, head, metav1.CreateOptions{FieldManager: blob.FieldManager})
			}
			return s.bucket.Secrets().Update(ctx, head, metav1.UpdateOptions{FieldManager: blob.FieldManager})
		})
		if apierrors.IsNotFound(err) && head.ResourceVersion != "" {
			return ErrFenced
		}
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return err
		}
		live, err := s.bucket.Head(ctx)
		if err != nil {
			return err
		}
		if live == nil || !s.owns(&live.ObjectMeta) {
			s.collided = true
			return ErrFenced
		}
		head.ResourceVersion = live.ResourceVersion
		return kube.AsConflict(ErrFenced)
	})
	return written, err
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
