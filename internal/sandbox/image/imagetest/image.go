// Package imagetest packs programs into images, and serves them from a registry on loopback.
package imagetest

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/json"
	"io"
	"os"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// T is the part of testing.TB that this package needs, so that a benchmark program can use it too.
type T interface {
	Helper()
	Fatal(...any)
	TempDir() string
	Cleanup(func())
}

// Config is what an image says of its program, such as Entrypoint, Cmd, Env, User and WorkingDir.
type Config = v1.Config

// File is an entry of a layer. A Header with no Typeflag is a regular file, and one with no Mode has 0o755.
type File struct {
	tar.Header
	Content string
	// From is a file on this machine to take the content from.
	From string
}

// Text returns a file with some content.
func Text(path, content string) File { return File{Header: tar.Header{Name: path}, Content: content} }

// Layer is a tar archive in a temporary file.
type Layer struct {
	Path string
	// Digest is that of the file, and DiffID that of the archive before any compression.
	Digest, DiffID v1.Hash
	Size           int64
}

// NewLayer packs files, with no compression.
func NewLayer(t T, files ...File) Layer {
	t.Helper()
	return newBlob(t, func(w io.Writer) {
		archive := tar.NewWriter(w)
		for _, f := range files {
			content := []byte(f.Content)
			if f.From != "" {
				var err error
				content, err = os.ReadFile(f.From)
				must(t, err)
			}
			f.Size = int64(len(content))
			if f.Mode == 0 {
				f.Mode = 0o755
			}
			must(t, archive.WriteHeader(&f.Header))
			_, err := archive.Write(content)
			must(t, err)
		}
		must(t, archive.Close())
	})
}

// Compressed returns the layer as a writer such as gzip's leaves it.
func (l Layer) Compressed(t T, compress func(io.Writer) io.WriteCloser) Layer {
	t.Helper()
	compressed := newBlob(t, func(w io.Writer) {
		content, err := os.ReadFile(l.Path)
		must(t, err)
		writer := compress(w)
		_, err = writer.Write(content)
		must(t, err)
		must(t, writer.Close())
	})
	compressed.DiffID = l.DiffID
	return compressed
}

// Program returns a layer with a program of this machine at a path. If the program is not static, the layer also has
// the loader and the libraries of the test's own process, which is enough for any Go program.
func Program(t T, program, path string) Layer {
	t.Helper()
	files := []File{{Header: tar.Header{Name: path}, From: program}}
	binary, err := elf.Open(program)
	must(t, err)
	defer func() { _ = binary.Close() }()
	if section := binary.Section(".interp"); section != nil {
		loader, err := section.Data()
		must(t, err)
		mapped, err := os.ReadFile("/proc/self/maps")
		must(t, err)
		added := map[string]bool{}
		for _, library := range append(strings.Fields(string(mapped)), string(bytes.TrimRight(loader, "\x00"))) {
			if strings.Contains(library, ".so") && !added[library] {
				files, added[library] = append(files, File{Header: tar.Header{Name: library}, From: library}), true
			}
		}
	}
	return NewLayer(t, files...)
}

// Self is Program for the test's own binary.
func Self(t T, path string) Layer {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	return Program(t, self, path)
}

// Image is a manifest or an index, and all that it refers to.
type Image struct {
	v1.Descriptor
	// Blobs gives the file of each digest, the manifest's own included.
	Blobs map[v1.Hash]string
}

// New returns an image for this machine.
func New(t T, config Config, layers ...Layer) Image {
	t.Helper()
	return NewFor(t, v1.Platform{OS: "linux", Architecture: runtime.GOARCH}, config, layers...)
}

// NewFor returns an image for a platform.
func NewFor(t T, platform v1.Platform, config Config, layers ...Layer) Image {
	t.Helper()
	image := Image{Blobs: map[v1.Hash]string{}}
	file := v1.ConfigFile{OS: platform.OS, Architecture: platform.Architecture, Config: config, RootFS: v1.RootFS{Type: "layers"}}
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1}
	for _, l := range layers {
		image.Blobs[l.Digest] = l.Path
		file.RootFS.DiffIDs = append(file.RootFS.DiffIDs, l.DiffID)
		manifest.Layers = append(manifest.Layers, v1.Descriptor{MediaType: types.OCIUncompressedLayer, Digest: l.Digest, Size: l.Size})
	}
	manifest.Config = image.add(t, types.OCIConfigJSON, file)
	image.Descriptor = image.add(t, manifest.MediaType, manifest)
	image.Platform = &platform
	return image
}

// Index returns an index of images.
func Index(t T, images ...Image) Image {
	t.Helper()
	all := Image{Blobs: map[v1.Hash]string{}}
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, image := range images {
		index.Manifests = append(index.Manifests, image.Descriptor)
		for digest, path := range image.Blobs {
			all.Blobs[digest] = path
		}
	}
	all.Descriptor = all.add(t, index.MediaType, index)
	return all
}

func (i Image) add(t T, mediaType types.MediaType, document any) v1.Descriptor {
	t.Helper()
	blob := newBlob(t, func(w io.Writer) { must(t, json.NewEncoder(w).Encode(document)) })
	i.Blobs[blob.Digest] = blob.Path
	return v1.Descriptor{MediaType: mediaType, Digest: blob.Digest, Size: blob.Size}
}

func newBlob(t T, write func(io.Writer)) Layer {
	t.Helper()
	file, err := os.CreateTemp(t.TempDir(), "")
	must(t, err)
	defer func() { _ = file.Close() }()
	write(file)
	_, err = file.Seek(0, io.SeekStart)
	must(t, err)
	digest, size, err := v1.SHA256(file)
	must(t, err)
	return Layer{Path: file.Name(), Digest: digest, DiffID: digest, Size: size}
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
