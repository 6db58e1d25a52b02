// Package image pulls the images of a sandbox's Pods, from a registry, an OCI layout or a tarball, and keeps them
// unpacked in a cache that all of the user's runs share.
package image

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"dunnage.dev/dunnage/internal/sandbox/pull"
	"dunnage.dev/dunnage/internal/source/fetch"
)

// Limits bound what is pulled and kept. A field that is zero has the default, which docs/guides/rehearse.md lists too.
type Limits struct {
	// Bytes and Files bound what the layers of one image unpack to.
	Bytes, Files int64
	// CacheBytes bounds the cache. Images that are in use stay, even past it.
	CacheBytes int64
}

const (
	defaultBytes      = 8 << 30
	defaultFiles      = 500_000
	defaultCacheBytes = 10 << 30
	maxLayers         = 256
	maxDocumentBytes  = 8 << 20 // An index, a manifest or a configuration.
)

// Options configure a Store. The zero value pulls each image from the registry that it names.
type Options struct {
	// From takes some images from elsewhere.
	From []From
	// PlainHTTP lets a registry that is not on loopback be reached without TLS.
	PlainHTTP bool
	// Dir is the cache. Empty means dunnage/images in the user's cache folder.
	Dir    string
	Limits Limits
	// OnProgress, if set, is told how the pull of an image that is not in the cache goes. Calls may overlap.
	OnProgress func(Progress)
}

// Progress is the state of one pull. It is reported at the start, every few seconds, and at the end.
type Progress struct {
	Image string
	// Read and Total count the bytes of the layers as they are stored.
	Read, Total int64
	Done        bool
	// Err is why the pull has failed. It is not reported again while later tries fail in the same way.
	Err error
}

// Store is a pull.Puller. Each image that it has returned stays on disk until Close.
type Store struct {
	options Options
	cache   cache

	mu    sync.Mutex
	names map[string]*pulled
	holds []*os.File
}

// pulled is what one name stands for, for as long as the Store is open: a tag that moves meanwhile changes nothing.
type pulled struct {
	turn    chan struct{}
	image   *pull.Image
	failure string
}

// NewStore returns a Store. It makes no request, and writes nothing.
func NewStore(options Options) (*Store, error) {
	if options.Dir == "" {
		dir, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("find a folder for images: %w", err)
		}
		options.Dir = filepath.Join(dir, "dunnage", "images")
	}
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return nil, fmt.Errorf("find a folder for images: %w", err)
	}
	options.Limits.Bytes = cmp.Or(options.Limits.Bytes, defaultBytes)
	options.Limits.Files = cmp.Or(options.Limits.Files, defaultFiles)
	return &Store{options: options, cache: cache{dir, cmp.Or(options.Limits.CacheBytes, defaultCacheBytes)}, names: map[string]*pulled{}}, nil
}

// Close lets the cache drop the images of this Store.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, hold := range s.holds {
		_ = hold.Close()
	}
	if len(s.holds) > 0 {
		s.cache.trim()
	}
	s.names, s.holds = map[string]*pulled{}, nil
}

// Pull implements pull.Puller.
func (s *Store) Pull(ctx context.Context, name string, secrets []pull.Secret) (pull.Image, error) {
	s.mu.Lock()
	if s.names[name] == nil {
		s.names[name] = &pulled{turn: make(chan struct{}, 1)}
	}
	known := s.names[name]
	s.mu.Unlock()

	select {
	case known.turn <- struct{}{}:
		defer func() { <-known.turn }()
	case <-ctx.Done():
		return pull.Image{}, ctx.Err()
	}
	if known.image == nil {
		image, err := s.pull(ctx, name, secrets)
		if err != nil {
			err = fetch.Cause(err)
			if s.options.OnProgress != nil && ctx.Err() == nil && err.Error() != known.failure {
				s.options.OnProgress(Progress{Image: name, Err: err})
			}
			known.failure = err.Error()
			return pull.Image{}, err
		}
		known.image = &image
	}
	return *known.image, nil
}

func (s *Store) pull(ctx context.Context, name string, secrets []pull.Secret) (pull.Image, error) {
	found, err := s.find(ctx, name, secrets)
	if err != nil {
		return pull.Image{}, err
	}
	defer found.close()
	config, err := found.parseConfig()
	if err != nil {
		return pull.Image{}, err
	}
	// The configuration names each layer by its digest, so its own digest stands for all of the files.
	id := digestOf(found.config)
	root, hold, err := s.cache.get(ctx, id.Hex, func(root string) (int64, error) {
		return s.unpack(ctx, name, root, found.layers, config.RootFS.DiffIDs)
	})
	if err != nil {
		return pull.Image{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holds = append(s.holds, hold)
	program := config.Config
	return pull.Image{
		Root: root, ID: id.String(), Entrypoint: program.Entrypoint, Cmd: program.Cmd, Env: program.Env,
		User: program.User, WorkingDir: program.WorkingDir, StopSignal: program.StopSignal, Volumes: slices.Sorted(maps.Keys(program.Volumes)),
	}, nil
}

func (s *Store) find(ctx context.Context, name string, secrets []pull.Secret) (*packed, error) {
	location, onDisk := locate(s.options.From, name)
	if onDisk {
		return findOnDisk(location, name)
	}
	return s.findInRegistry(ctx, location, secrets)
}

// parseConfig returns the image's configuration, if this machine can run the image.
func (p *packed) parseConfig() (*v1.ConfigFile, error) {
	config := &v1.ConfigFile{}
	if err := json.Unmarshal(p.config, config); err != nil {
		return nil, fmt.Errorf("read its configuration: %w", err)
	}
	switch {
	case config.RootFS.Type == "" && config.OS == "":
		return nil, errors.New("it is an artifact, such as a chart, and not a container image")
	case !runsHere(cmp.Or(config.OS, "linux"), cmp.Or(config.Architecture, runtime.GOARCH)):
		return nil, fmt.Errorf("it is for %s/%s, and this machine is linux/%s", config.OS, config.Architecture, runtime.GOARCH)
	case len(p.layers) > maxLayers:
		return nil, fmt.Errorf("it has more layers than the limit of %d", maxLayers)
	case len(p.layers) != len(config.RootFS.DiffIDs):
		return nil, fmt.Errorf("it has %d layers, and its configuration lists %d", len(p.layers), len(config.RootFS.DiffIDs))
	}
	return config, nil
}

func runsHere(system, architecture string) bool {
	return system == "linux" && architecture == runtime.GOARCH
}
