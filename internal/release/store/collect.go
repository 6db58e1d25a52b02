package store

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
)

// Collect deletes the chunks that neither rec nor the stored record needs,
// including those that killed runs have left. The caller holds the release's lock.
// It returns ErrFenced, and deletes nothing, if someone else has saved.
func (s *Store) Collect(ctx context.Context, rec *record.Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	contents, err := s.contents(ctx)
	if err != nil {
		return err
	}
	if contents.Head != nil && contents.Head.ResourceVersion != s.version {
		return nil // A Save that reported failure has taken effect, so the blobs of the stored record are not known.
	}
	keep := blobsOf(rec)
	maps.Copy(keep, s.needed)
	return s.bucket.Sweep(ctx, contents, keep)
}

// HasGarbage reports whether Collect may find anything once rec is saved. It may run in parallel with that Save.
func (s *Store) HasGarbage(ctx context.Context, rec *record.Record) (bool, error) {
	contents, err := s.bucket.Contents(ctx)
	return len(s.bucket.Unneeded(contents, blobsOf(rec))) > 0, err
}

// Delete removes the record and then every chunk. Without a record it sweeps
// what a killed run left. It returns ErrFenced, and deletes nothing, if the
// stored record is not the one that was last loaded or saved.
func (s *Store) Delete(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	contents, err := s.contents(ctx)
	if err != nil {
		return err
	}
	version := s.version // A head that has lost its labels is not listed.
	if contents.Head != nil {
		version = contents.Head.ResourceVersion
	}
	if version != "" {
		err := s.bucket.Remove(ctx, s.bucket.HeadName(), metav1.Preconditions{ResourceVersion: &version})
		if apierrors.IsConflict(err) {
			return fmt.Errorf("release %s: %w", s.release, ErrFenced)
		}
		if err != nil {
			return err
		}
	}
	s.version, s.needed, s.headType = "", nil, ""
	return s.bucket.Sweep(ctx, contents, nil)
}

// contents lists the release's Secrets, and returns ErrFenced if another run has saved the record.
func (s *Store) contents(ctx context.Context) (blob.Contents, error) {
	if err := CheckName(s.release.Name); err != nil {
		return blob.Contents{}, err
	}
	contents, err := s.bucket.Contents(ctx)
	if err == nil && contents.Head != nil && !s.owns(contents.Head) {
		err = fmt.Errorf("release %s: %w", s.release, ErrFenced)
	}
	return contents, err
}

func keysOf(rec *record.Record) []record.Key {
	return record.KeysOf(slices.Collect(maps.Keys(blobsOf(rec)))...)
}

func blobsOf(rec *record.Record) map[record.Blob]bool {
	blobs := map[record.Blob]bool{}
	if rec == nil {
		return blobs
	}
	for _, revision := range rec.Revisions {
		blobs[revision.Manifest] = true
		for _, id := range revision.Packs {
			blobs[id] = true
		}
	}
	for _, content := range contentsOf(rec) {
		blobs[content.Pack] = true
	}
	return blobs
}
