package image

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"dunnage.dev/dunnage/internal/source/fetch"
)

// files opens the files of a folder or a tarball, and gives their sizes. It has an OCI layout, or what "docker save" wrote.
type files func(name string) (io.ReadCloser, int64, error)

// findOnDisk returns the only image at a path, or else the one that has the name that a Pod asks for.
func findOnDisk(location, name string) (*packed, error) {
	info, err := os.Stat(location)
	if err != nil {
		return nil, err
	}
	content := inTarball(location)
	if info.IsDir() {
		content = inFolder(location)
	}
	var found *packed
	if index, indexErr := content.read("index.json"); indexErr == nil {
		found, err = content.findInLayout(index, name)
	} else if saved, savedErr := content.read("manifest.json"); savedErr == nil {
		found, err = content.findSaved(saved, name)
	} else {
		err = fmt.Errorf("it is neither an OCI layout nor what 'docker save' writes: %w", indexErr)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return found, nil
}

func (f files) read(name string) ([]byte, error) {
	content, _, err := f(name)
	return readDocument(content, err)
}

func (f files) manifest(digest v1.Hash) (io.ReadCloser, error) { return f.blob(digest) }

func (f files) blob(digest v1.Hash) (io.ReadCloser, error) {
	content, _, err := f(path.Join("blobs", digest.Algorithm, digest.Hex))
	return content, err
}

func (f files) findInLayout(data []byte, name string) (*packed, error) {
	var index document
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, fmt.Errorf("read index.json: %w", err)
	}
	// Entries with the same name are one image for several platforms.
	images := map[string][]v1.Descriptor{}
	for _, entry := range index.Manifests {
		known := entry.Annotations["io.containerd.image.name"]
		if known == "" {
			known = entry.Annotations["org.opencontainers.image.ref.name"]
		}
		pinned := strings.HasSuffix(name, "@"+entry.Digest.String())
		if pinned {
			known = name
		} else if known == "" && entry.Platform == nil {
			known = entry.Digest.String()
		}
		images[known] = append(images[known], entry)
	}
	entries, err := chooseName(images, name)
	if err != nil {
		return nil, err
	}
	chosen, err := choosePlatform(entries)
	if err != nil {
		return nil, err
	}
	if data, err = readVerified(f.manifest, chosen.Digest); err != nil {
		return nil, err
	}
	return resolve(f, data)
}

// savedImage is an entry of the manifest.json that "docker save" writes.
type savedImage struct {
	Config           string
	RepoTags, Layers []string
}

func (f files) findSaved(data []byte, name string) (*packed, error) {
	var entries []savedImage
	if err := json.Unmarshal(data, &entries); err != nil {
		return nil, fmt.Errorf("read manifest.json: %w", err)
	}
	images := map[string]savedImage{}
	for _, entry := range entries {
		if len(entry.RepoTags) == 0 || len(entries) == 1 {
			entry.RepoTags = []string{entry.Config}
		}
		for _, tag := range entry.RepoTags {
			images[tag] = entry
		}
	}
	chosen, err := chooseName(images, name)
	if err != nil {
		return nil, err
	}
	found := &packed{close: func() {}}
	if found.config, err = f.read(chosen.Config); err != nil {
		return nil, err
	}
	for _, file := range chosen.Layers[:min(len(chosen.Layers), maxLayers+1)] {
		content, size, err := f(file)
		if err != nil {
			return nil, err
		}
		_ = content.Close()
		found.layers = append(found.layers, layer{size, func() (io.ReadCloser, error) {
			content, _, err := f(file)
			return content, err
		}})
	}
	return found, nil
}

// chooseName takes the only image, or else the one with the whole name, or else the one with only the tag for a name.
func chooseName[T any](images map[string]T, name string) (chosen T, err error) {
	names := slices.Sorted(maps.Keys(images))
	tagged, _, _ := strings.Cut(name, "@")
	for _, fits := range []func(string) bool{
		func(known string) bool { return len(names) == 1 || known == name },
		func(known string) bool { return fullName(known) == fullName(tagged) },
		func(known string) bool { return strings.HasSuffix(fullName(tagged), ":"+known) },
	} {
		if i := slices.IndexFunc(names, fits); i >= 0 {
			return images[names[i]], nil
		}
	}
	return chosen, fmt.Errorf("none of its %d images has that name: it has [%s]", len(names), strings.Join(names, ", "))
}

// fullName spells the names "nginx" and "docker.io/library/nginx:latest" alike.
func fullName(image string) string {
	return fetch.ImageLocation(strings.TrimPrefix(image, "docker.io/"))
}

func inFolder(dir string) files {
	return func(name string) (io.ReadCloser, int64, error) {
		file, err := os.OpenInRoot(dir, name)
		if err != nil {
			return nil, 0, err
		}
		info, err := file.Stat()
		if err != nil {
			return nil, 0, errors.Join(err, file.Close())
		}
		return file, info.Size(), nil
	}
}

func inTarball(tarball string) files {
	return func(name string) (io.ReadCloser, int64, error) {
		// "docker save" writes a layer that occurs twice as a link to the first.
		for range 2 {
			content, header, err := openMember(tarball, path.Clean(name))
			if err != nil {
				return nil, 0, err
			}
			if header.Typeflag != tar.TypeSymlink {
				return content, header.Size, nil
			}
			_ = content.Close()
			name = path.Join(path.Dir(name), header.Linkname)
		}
		return nil, 0, fmt.Errorf("%s is a link to a link", name)
	}
}

// openMember reads a tarball up to one of its files. If the tarball is not compressed, that takes only a few seeks.
func openMember(tarball, name string) (io.ReadCloser, *tar.Header, error) {
	file, err := os.Open(tarball)
	if err != nil {
		return nil, nil, err
	}
	head := make([]byte, magicBytes)
	_, _ = file.ReadAt(head, 0) // A file that is too short fails below.
	var stream io.Reader = file
	release := func() {}
	if isCompressed(head) {
		if stream, release, err = decompress(file); err != nil {
			return nil, nil, errors.Join(err, file.Close())
		}
	}
	content := member{tar.NewReader(stream), file, release}
	for {
		header, err := content.Next()
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("%s: %w", name, fs.ErrNotExist)
		}
		if err != nil {
			return nil, nil, errors.Join(err, content.Close())
		}
		if path.Clean(header.Name) == name {
			return content, header, nil
		}
	}
}

type member struct {
	*tar.Reader
	file    *os.File
	release func()
}

func (m member) Close() error {
	m.release()
	return m.file.Close()
}
