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
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
)

// parallelPacks bounds how many packs are decompressed at once.
const parallelPacks = 8

// Manifest is the bundle of one revision, with its objects by reference.
type Manifest struct {
	Objects       []Item       `json:"objects"`
	RuntimeKinds  record.Kinds `json:"runtimeKinds,omitempty"`
	RequiredKinds record.Kinds `json:"requiredKinds,omitempty"`
	Notes         string       `json:"notes,omitempty"`
	// Memo is the bundle's Memo, which only the loader reads. It is stored unchanged.
	Memo []byte `json:"memo,omitempty"`
	// Details is the bundle's Details. It is text, which compresses better than base64.
	Details string `json:"details,omitempty"`
}

// Item is one object of a manifest.
type Item struct {
	Content record.Content `json:"content"`
	Origin  bundle.Origin  `json:"origin,omitzero"`
}

// Packs returns the packs of the manifest's objects, each once and in order.
func (m Manifest) Packs() []record.Blob {
	packs := map[record.Blob]bool{}
	for _, item := range m.Objects {
		packs[item.Content.Pack] = true
	}
	return slices.Sorted(maps.Keys(packs))
}

// KeyFunc returns the key with which an object is to be encrypted.
type KeyFunc func(*unstructured.Unstructured) record.Key

// Staged has a function for each blob that has been named, and is yet to be stored.
type Staged []func(context.Context) error

// Put stores the blobs in parallel.
func (staged Staged) Put(ctx context.Context) error {
	return kube.ForEach(ctx, staged, func(put func(context.Context) error) error { return put(ctx) })
}

// StageManifest stages a manifest as a blob. It is encrypted with every key that one of its objects
// has, since the memo and the notes may contain any value from which those were rendered.
func (s *Store) StageManifest(ctx context.Context, manifest Manifest) (record.Blob, Staged, error) {
	data, err := json.Marshal(manifest)
	if err != nil {
		return "", nil, err
	}
	id, put, err := s.stage(ctx, data, record.KeysOf(manifest.Packs()...)...)
	return id, Staged{put}, err
}

// Manifest reads a manifest. The empty name, which the revision of a delete has, gives no objects.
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

// StageObjects puts objects into one pack for each key, and returns the place of each by its record.Digest.
func (s *Store) StageObjects(ctx context.Context, objects []*unstructured.Unstructured, keyOf KeyFunc) (
	map[string]record.Content, Staged, error,
) {
	// The objects keep the given order, because neighbours are alike and so compress better.
	lines, keys := map[record.Key][]byte{}, map[string]record.Key{}
	for _, obj := range objects {
		line, err := record.Canonical(obj)
		if err != nil {
			return nil, nil, fmt.Errorf("store %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		digest, key := record.Sum(line), keyOf(obj)
		if _, seen := keys[digest]; !seen {
			keys[digest] = key
			lines[key] = append(append(lines[key], line...), '\n')
		}
	}
	var staged Staged
	packs := map[record.Key]record.Blob{}
	for key, data := range lines {
		id, put, err := s.stage(ctx, data, key)
		if err != nil {
			return nil, nil, fmt.Errorf("store the objects of release %s: %w", s.release, err)
		}
		packs[key], staged = id, append(staged, put)
	}
	contents := map[string]record.Content{}
	for digest, key := range keys {
		contents[digest] = record.Content{Digest: digest, Pack: packs[key]}
	}
	return contents, staged, nil
}

// Objects returns new copies of stored objects, in the order asked for. A
// Store reads each pack once. If blob.Damaged is true for the error, the objects
// are returned too, with nil for each that is lost.
func (s *Store) Objects(ctx context.Context, contents []record.Content) ([]*unstructured.Unstructured, error) {
	byPack := map[record.Blob][]int{}
	for i, content := range contents {
		byPack[content.Pack] = append(byPack[content.Pack], i)
	}
	objects := make([]*unstructured.Unstructured, len(contents))
	ids := slices.Sorted(maps.Keys(byPack))
	faults := make([]error, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPacks)
	for n, id := range ids {
		group.Go(func() error {
			lines, err := s.readPack(ctx, id)
			if blob.Damaged(err) {
				faults[n] = err
				return nil
			}
			if err != nil {
				return err
			}
			for _, i := range byPack[id] {
				line, ok := lines[contents[i].Digest]
				if !ok {
					return fmt.Errorf("pack %s has no object %s", id, contents[i].Digest)
				}
				objects[i], err = objectOf(line)
				if err != nil {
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

func objectOf(line []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	return object, utiljson.Unmarshal(line, &object.Object)
}

// pack caches the JSON of each object by digest, once it has been read.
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
