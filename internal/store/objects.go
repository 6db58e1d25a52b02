package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/blob"
	"dunnage.dev/dunnage/internal/record"
)

// Manifest is the bundle of one revision, with its objects by reference.
type Manifest struct {
	Objects       []Item       `json:"objects"`
	RuntimeKinds  record.Kinds `json:"runtimeKinds,omitempty"`
	RequiredKinds record.Kinds `json:"requiredKinds,omitempty"`
	Notes         string       `json:"notes,omitempty"`
	// Memo is the loader's own, and is stored as it is.
	Memo []byte `json:"memo,omitempty"`
}

// Item is one object of a manifest.
type Item struct {
	Content record.Content `json:"content"`
	Origin  bundle.Origin  `json:"origin,omitzero"`
}

// PutManifest stores a manifest.
func (s *Store) PutManifest(ctx context.Context, manifest Manifest) (record.Blob, error) {
	data, err := json.Marshal(manifest)
	if err != nil {
		return "", err
	}
	return s.put(ctx, data)
}

// Manifest reads a manifest. The empty blob, as of a delete, has no objects.
func (s *Store) Manifest(ctx context.Context, id record.Blob) (Manifest, error) {
	var manifest Manifest
	if id == "" {
		return manifest, nil
	}
	data, err := s.get(ctx, id)
	if err == nil {
		err = json.Unmarshal(data, &manifest)
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("read a revision of release %s: %w", s.release, err)
	}
	return manifest, nil
}

// StageObjects names a pack of objects, in which each is found by its record.Digest,
// and returns the function that stores it. The name is "" for no objects.
func (s *Store) StageObjects(objects []*unstructured.Unstructured) (_ record.Blob, put func(context.Context) error, _ error) {
	if len(objects) == 0 {
		return "", func(context.Context) error { return nil }, nil
	}
	// In the given order, not by digest: neighbours are alike, and compress better.
	var data []byte
	seen := map[string]bool{}
	for _, obj := range objects {
		line, err := record.Canonical(obj)
		if err != nil {
			return "", nil, fmt.Errorf("store %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		if digest := record.Sum(line); !seen[digest] {
			seen[digest] = true
			data = append(append(data, line...), '\n')
		}
	}
	return s.stage(data)
}

// Objects returns new copies of stored objects, in the order asked for. A
// Store reads each pack once. If blob.Damaged holds for the error, the objects
// are returned beside it, with nil for each that is lost.
func (s *Store) Objects(ctx context.Context, contents []record.Content) ([]*unstructured.Unstructured, error) {
	byPack := map[record.Blob][]int{}
	for i, content := range contents {
		byPack[content.Pack] = append(byPack[content.Pack], i)
	}
	objects := make([]*unstructured.Unstructured, len(contents))
	ids := slices.Sorted(maps.Keys(byPack))
	faults := make([]error, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for n, id := range ids {
		group.Go(func() error {
			lines, err := s.readPack(ctx, id)
			if blob.Damaged(err) {
				faults[n] = err
				return nil
			} else if err != nil {
				return err
			}
			for _, i := range byPack[id] {
				line, ok := lines[contents[i].Digest]
				if !ok {
					return fmt.Errorf("pack %s has no object %s", id, contents[i].Digest)
				}
				objects[i] = &unstructured.Unstructured{}
				if err := utiljson.Unmarshal(line, &objects[i].Object); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("read the stored objects of release %s: %w", s.release, err)
	}
	return objects, errors.Join(faults...)
}

// pack holds the JSON of each object by digest, once it has been read.
type pack struct {
	mu    sync.Mutex
	lines map[string][]byte
}

func (s *Store) readPack(ctx context.Context, id record.Blob) (map[string][]byte, error) {
	if id == "" {
		return nil, blob.ErrMissing // An earlier run has found that pack broken.
	}
	s.packsMu.Lock()
	p := s.packs[id]
	if p == nil {
		p = &pack{}
		s.packs[id] = p
	}
	s.packsMu.Unlock()

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lines != nil {
		return p.lines, nil
	}
	data, err := s.get(ctx, id)
	if err != nil {
		return nil, err
	}
	p.lines = map[string][]byte{}
	for line := range bytes.Lines(data) {
		line = bytes.TrimSuffix(line, []byte("\n"))
		p.lines[record.Sum(line)] = line
	}
	return p.lines, nil
}
