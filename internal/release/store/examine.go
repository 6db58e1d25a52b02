package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
)

// Examine is Load for a caller that goes on where the record is damaged. Damage then lists the faults, each revision
// that cannot be read is marked, and a record that cannot be read at all is an outline with InventoryLost set.
//
// Like Load it makes one request, but that is a list of the head and all chunks. So each chunk is checked at each
// run, and a stored bundle takes no further request. A user who may not list Secrets learns of a chunk only by reading it.
func (s *Store) Examine(ctx context.Context) (*record.Record, error) {
	if err := CheckName(s.release.Name); err != nil {
		return nil, err
	}
	snapshot, err := s.bucket.Snapshot(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	s.health.reset(snapshot)
	s.bucket.ForgetKeys()

	s.mu.Lock()
	defer s.mu.Unlock()
	head, err := s.findHead(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	rec, err := s.open(ctx, head)
	if rec == nil {
		return nil, err
	}
	if rec.InventoryLost {
		if err := s.findPacks(ctx, rec); err != nil {
			return nil, err
		}
		s.remember(head, rec)
	}
	if snapshot != nil {
		if err := s.verify(ctx, snapshot, rec); err != nil {
			return nil, err
		}
	}
	s.MarkDamage(rec)
	good := rec.LastGood(rec.Next())
	if good != nil && good.Damage != "" && len(s.Damage()) == 0 {
		s.health.note(fmt.Sprintf("revision %d, the last that succeeded, cannot be read: %s", good.Number, good.Damage))
	}
	return rec, nil
}

// findHead reads the head by name if the list may have missed it, as a list does once the head has lost its labels.
func (s *Store) findHead(ctx context.Context, snapshot *blob.Snapshot) (*corev1.Secret, error) {
	if snapshot == nil {
		return s.bucket.Head(ctx)
	}
	expected := s.collided || len(snapshot.Blobs()) > 0
	if snapshot.Head == nil && expected {
		return s.bucket.Head(ctx)
	}
	return snapshot.Head, nil
}

// Headless reports whether Examine has found chunks and no head. Someone has deleted
// the head, or else a first install or a delete is under way or was killed.
func (s *Store) Headless() bool {
	snapshot := s.health.snapshot()
	s.mu.Lock()
	defer s.mu.Unlock()
	return snapshot != nil && s.version == "" && len(snapshot.Blobs()) > 0
}

// AssumeHeadDeleted returns what Examine would for a head of which nothing can be read.
func (s *Store) AssumeHeadDeleted(ctx context.Context) (*record.Record, error) {
	head := s.bucket.NewHead(nil)
	head.Namespace, head.CreationTimestamp = s.release.Namespace, metav1.Now()
	s.health.note(fmt.Sprintf("%v: Secret %s/%s has been deleted", blob.ErrMissing, head.Namespace, head.Name))
	s.SetProtected(false) // Nothing says which version of Dunnage wrote the chunks.
	rec := outlineOf(s.release, head)
	return rec, s.findPacks(ctx, rec)
}

// findPacks gives an outline's revisions their packs, so that those are not collected.
func (s *Store) findPacks(ctx context.Context, rec *record.Record) error {
	snapshot := s.health.snapshot()
	for i := range rec.Revisions {
		revision := &rec.Revisions[i]
		if revision.Incomplete && snapshot != nil {
			// Nothing says what these chunks are, and one may have the only copy of a value. They stay as long as the revision does.
			revision.Packs = snapshot.Blobs()
			continue
		}
		manifest, err := s.Manifest(ctx, revision.Manifest)
		if errors.Is(err, blob.ErrWithheld) && snapshot != nil {
			revision.Packs = snapshot.Blobs()
			continue
		}
		if err != nil && !blob.Damaged(err) {
			return err
		}
		revision.Packs = manifest.Packs()
		if len(manifest.RuntimeKinds) > 0 {
			rec.Kinds = manifest.RuntimeKinds
		}
	}
	return nil
}

// verify checks every blob. A broken one counts as new damage, unless the record does not refer to it,
// or refers to it only from revisions that are already marked as damaged.
func (s *Store) verify(ctx context.Context, snapshot *blob.Snapshot, rec *record.Record) error {
	trusted := blobsOf(&record.Record{
		Revisions: slices.DeleteFunc(slices.Clone(rec.Revisions), func(r record.Revision) bool { return r.Damage != "" }),
		Inventory: rec.Inventory,
	})
	all := blobsOf(rec)
	for _, id := range snapshot.Blobs() {
		all[id] = true
	}
	delete(all, "")
	for _, id := range slices.Sorted(maps.Keys(all)) {
		fault := snapshot.Verify(ctx, id)
		if fault == nil || errors.Is(fault, blob.ErrWithheld) {
			continue
		}
		if !blob.Damaged(fault) {
			return fault
		}
		if !trusted[id] {
			s.health.noteBroken(id, fault)
			continue
		}
		_, err := s.get(ctx, id) // This notes the damage, unless the list has only missed a chunk.
		if err != nil && !blob.Damaged(err) && !errors.Is(err, blob.ErrWithheld) {
			return err
		}
	}
	return nil
}

// MarkDamage brings a record up to date with what is known of its blobs. A revision that has a broken one gets its
// Damage, and loses it once all are stored again. An entry of the inventory no longer points to a broken pack.
func (s *Store) MarkDamage(rec *record.Record) {
	allChecked := s.health.snapshot() != nil
	for i := range rec.Revisions {
		revision := &rec.Revisions[i]
		fault := s.health.faultOf(append([]record.Blob{revision.Manifest}, revision.Packs...)...)
		switch {
		case revision.Incomplete:
		case fault != nil:
			revision.Damage = fault.Error()
		case allChecked:
			revision.Damage = ""
		}
	}
	for _, content := range contentsOf(rec) {
		if s.Has(*content) {
			continue
		}
		if content.Pack.Key() != "" {
			content.Digest = record.UnknownDigest // With no pack to name the key, the digest would be saved unencrypted.
		}
		content.Pack = ""
	}
}

// Has reports whether an object is stored, as far as is known.
func (s *Store) Has(content record.Content) bool {
	return content.Pack != "" && s.health.faultOf(content.Pack) == nil
}

// Damage returns a line for each fault that has been met since Examine began, in order.
func (s *Store) Damage() []string { return s.health.damage() }

// get reads a blob, and notes it if it is broken.
func (s *Store) get(ctx context.Context, id record.Blob) ([]byte, error) {
	var data []byte
	err := blob.ErrMissing
	snapshot := s.health.snapshot()
	if snapshot != nil {
		data, err = snapshot.Get(ctx, id)
	}
	if errors.Is(err, blob.ErrMissing) {
		data, err = s.bucket.Get(ctx, id) // The chunk may be newer than the snapshot, or have lost its labels.
	}
	if blob.Damaged(err) {
		s.health.noteBroken(id, err)
		s.health.note(err.Error())
	}
	return data, err
}

// stage is Bucket.Stage for a blob that may have been stored before, and be broken.
func (s *Store) stage(ctx context.Context, data []byte, keys ...record.Key) (record.Blob, func(context.Context) error, error) {
	id, put, err := s.bucket.Stage(ctx, data, keys...)
	return id, func(ctx context.Context) error {
		// Chunks are immutable, and one that exists is taken to be right. So the remains of a broken blob are deleted first.
		if s.health.faultOf(id) != nil {
			if err := s.bucket.Discard(ctx, id); err != nil {
				return err
			}
		}
		if err := put(ctx); err != nil {
			return err
		}
		s.health.noteStored(id)
		return nil
	}, err
}

func (s *Store) put(ctx context.Context, data []byte) (record.Blob, error) {
	id, put, err := s.stage(ctx, data)
	if err != nil {
		return "", err
	}
	return id, put(ctx)
}
