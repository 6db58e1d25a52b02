package store

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
)

// Protected reports whether everything that should be encrypted is known to be.
// It is false for a record that Dunnage 0.1.0 wrote last.
func (s *Store) Protected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.unprotected
}

// SetProtected sets the value of Protected, which the next Save stores on the head.
func (s *Store) SetProtected(protected bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unprotected = !protected
}

// Protect encrypts the objects that are stored unencrypted and should not be, saves rec with their new places, and deletes
// the old chunks. What is damaged stays as it is. The caller holds the release's lock.
func (s *Store) Protect(ctx context.Context, rec *record.Record, keyOf KeyFunc) error {
	staged, err := s.stageProtection(ctx, rec, keyOf)
	if err != nil {
		return err
	}
	if len(staged) > 0 {
		if err := staged.Put(ctx); err != nil {
			return err
		}
		if err := s.Save(ctx, rec); err != nil {
			return err
		}
	}
	return s.Collect(ctx, rec)
}

// stageProtection changes rec to refer to the blobs that it stages.
func (s *Store) stageProtection(ctx context.Context, rec *record.Record, keyOf KeyFunc) (Staged, error) {
	var staged Staged
	// moved has the new place of each object of each pack that is replaced, by digest.
	moved := map[record.Blob]map[string]record.Content{}
	for _, id := range packsOf(rec) {
		objects, err := s.exposedPack(ctx, id, keyOf)
		if err != nil {
			return nil, err
		}
		if len(objects) == 0 {
			continue
		}
		contents, packs, err := s.StageObjects(ctx, objects, keyOf)
		if err != nil {
			return nil, err
		}
		moved[id], staged = contents, append(staged, packs...)
	}
	if len(moved) == 0 {
		return nil, nil
	}
	for _, content := range contentsOf(rec) {
		follow(content, moved)
	}
	for i := range rec.Revisions {
		manifest, err := s.stageMovedRevision(ctx, &rec.Revisions[i], moved)
		if err != nil {
			return nil, err
		}
		staged = append(staged, manifest...)
	}
	return staged, nil
}

func packsOf(rec *record.Record) []record.Blob {
	packs := blobsOf(rec)
	for _, revision := range rec.Revisions {
		delete(packs, revision.Manifest)
	}
	delete(packs, "")
	return slices.Sorted(maps.Keys(packs))
}

// exposedPack returns all the objects of a pack that is not encrypted, if any of them should be.
func (s *Store) exposedPack(ctx context.Context, id record.Blob, keyOf KeyFunc) ([]*unstructured.Unstructured, error) {
	if id.Key() != "" {
		return nil, nil
	}
	lines, err := s.readPack(ctx, id)
	if blob.Damaged(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	exposed := false
	for _, digest := range slices.Sorted(maps.Keys(lines)) {
		object, err := objectOf(lines[digest])
		if err != nil {
			return nil, fmt.Errorf("read pack %s: %w", id, err)
		}
		objects = append(objects, object)
		exposed = exposed || keyOf(object) != ""
	}
	if !exposed {
		return nil, nil
	}
	return objects, nil
}

// follow points content to its new place, if it has one.
func follow(content *record.Content, moved map[record.Blob]map[string]record.Content) {
	if place, ok := moved[content.Pack][content.Digest]; ok {
		*content = place
	}
}

func (s *Store) stageMovedRevision(
	ctx context.Context, revision *record.Revision, moved map[record.Blob]map[string]record.Content,
) (Staged, error) {
	if !slices.ContainsFunc(revision.Packs, func(id record.Blob) bool { return moved[id] != nil }) {
		return nil, nil
	}
	manifest, err := s.Manifest(ctx, revision.Manifest)
	if err != nil && !blob.Damaged(err) {
		return nil, err
	}
	if len(manifest.Objects) == 0 {
		// Nothing says which objects this revision had, so it keeps all that its packs contained.
		packs := map[record.Blob]bool{}
		for _, id := range revision.Packs {
			for _, content := range moved[id] {
				packs[content.Pack] = true
			}
			if moved[id] == nil {
				packs[id] = true
			}
		}
		revision.Packs = slices.Sorted(maps.Keys(packs))
		return nil, nil
	}
	for i := range manifest.Objects {
		follow(&manifest.Objects[i].Content, moved)
	}
	var staged Staged
	revision.Packs = manifest.Packs()
	revision.Manifest, staged, err = s.StageManifest(ctx, manifest)
	return staged, err
}
