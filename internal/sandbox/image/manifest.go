package image

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// maxIndexDepth bounds indexes within indexes. A layout of an image for several platforms has two.
const maxIndexDepth = 4

// packed is an image whose configuration has been read, and whose layers have not.
type packed struct {
	config []byte
	layers []layer
	close  func()
}

// layer is a tar archive, which may be compressed.
type layer struct {
	size int64
	open func() (io.ReadCloser, error)
}

// repository has content by its digest, as a registry and an OCI layout do.
type repository interface {
	manifest(v1.Hash) (io.ReadCloser, error)
	blob(v1.Hash) (io.ReadCloser, error)
}

// document is an index, which has Manifests, or an image's manifest, which has a Config.
type document struct {
	Manifests []v1.Descriptor
	Config    *v1.Descriptor
	Layers    []v1.Descriptor
}

// resolve follows an index or a manifest to the image for this machine.
func resolve(from repository, data []byte) (*packed, error) {
	for range maxIndexDepth {
		var parsed document
		if err := json.Unmarshal(data, &parsed); err != nil {
			return nil, fmt.Errorf("read its manifest: %w", err)
		}
		if parsed.Config != nil {
			return parsed.image(from)
		}
		chosen, err := choosePlatform(parsed.Manifests)
		if err != nil {
			return nil, err
		}
		if data, err = readVerified(from.manifest, chosen.Digest); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("its indexes are nested deeper than the limit of %d", maxIndexDepth)
}

func (d document) image(from repository) (*packed, error) {
	config, err := readVerified(from.blob, d.Config.Digest)
	if err != nil {
		return nil, err
	}
	image := &packed{config: config, close: func() {}}
	for _, listed := range d.Layers {
		image.layers = append(image.layers, layer{listed.Size, func() (io.ReadCloser, error) { return from.blob(listed.Digest) }})
	}
	return image, nil
}

// choosePlatform takes the entry for this machine. Of several variants it takes the lowest, which every processor can run.
func choosePlatform(entries []v1.Descriptor) (v1.Descriptor, error) {
	var fitting, unmarked []v1.Descriptor
	var others []string
	for _, entry := range entries {
		switch {
		case entry.Platform == nil:
			unmarked = append(unmarked, entry)
		case runsHere(entry.Platform.OS, entry.Platform.Architecture):
			fitting = append(fitting, entry)
		case entry.Platform.OS != "unknown": // That is an attestation.
			others = append(others, entry.Platform.String())
		}
	}
	switch {
	case len(fitting) > 0:
		return slices.MinFunc(fitting, func(a, b v1.Descriptor) int { return strings.Compare(a.Platform.Variant, b.Platform.Variant) }), nil
	case len(unmarked) > 0:
		return unmarked[0], nil
	case len(others) > 0:
		return v1.Descriptor{}, fmt.Errorf("it is for %s, and this machine is linux/%s", strings.Join(others, ", "), runtime.GOARCH)
	}
	return v1.Descriptor{}, errors.New("its manifest lists no image")
}

// readVerified reads a small document, and checks it against its digest.
func readVerified(open func(v1.Hash) (io.ReadCloser, error), digest v1.Hash) ([]byte, error) {
	data, err := readDocument(open(digest))
	if err != nil {
		return nil, err
	}
	if digestOf(data) != digest {
		return nil, fmt.Errorf("the content of %s does not match that digest", digest)
	}
	return data, nil
}

func readDocument(content io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = content.Close() }()
	data, err := io.ReadAll(io.LimitReader(content, maxDocumentBytes+1))
	if len(data) > maxDocumentBytes {
		return nil, fmt.Errorf("its manifest or configuration is larger than the limit of %d MiB", maxDocumentBytes>>20)
	}
	return data, err
}

func digestOf(data []byte) v1.Hash {
	sum := sha256.Sum256(data)
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum[:])}
}
