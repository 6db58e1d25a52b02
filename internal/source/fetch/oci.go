package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"dunnage.dev/dunnage/internal/source/archive"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/limit"
)

// The media types of a Helm chart.
const (
	ChartConfig types.MediaType = "application/vnd.cncf.helm.config.v1+json"
	ChartLayer  types.MediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
)

// pull fetches an image or an artifact, after checking its signature if there is a key.
func (f *Fetcher) pull(ctx context.Context, location, version string) (download, error) {
	registry, err := f.openRegistryOf(ctx, location)
	if err != nil {
		return download{}, err
	}
	defer registry.Close()
	name, sub := Redact(location), strings.Trim(parse(location).sub, "/")
	found, repo, err := registry.find(location, version)
	if err != nil {
		return download{}, err
	}
	if f.Key != nil {
		if err := registry.verify(ctx, repo.Digest(found.Digest.String()), f.Key, name); err != nil {
			return download{}, err
		}
	}
	if !strings.Contains(parse(location).path, "@") { // A digest cannot move.
		f.Probes = append(f.Probes, Probe{Source: f.Source, Was: found.Digest.String(), OCI: &ociProbe{location, version}})
	}
	image, err := anyImage(found)
	if err != nil {
		return download{}, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return download{}, err
	}
	var size int64
	for _, layer := range manifest.Layers {
		size += layer.Size
		if size > limit.SourceBytes || layer.Size < 0 {
			return download{}, limit.TooLarge(name, limit.SourceBytes)
		}
	}
	unpack := f.unpackArtifact
	if manifest.Config.MediaType.IsConfig() {
		unpack = f.unpackImage
	}
	p, err := unpack(image, manifest.Layers, name, sub)
	return download{p, found.Digest.String()}, err
}

// anyImage takes the first image of an index, since a bundle is the same for every platform.
func anyImage(found *remote.Descriptor) (v1.Image, error) {
	if !found.MediaType.IsIndex() {
		return found.Image()
	}
	index, err := found.ImageIndex()
	if err != nil {
		return nil, err
	}
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	for _, m := range listed.Manifests {
		isAttestation := m.Platform != nil && m.Platform.OS == "unknown"
		if m.MediaType.IsImage() && !isAttestation {
			return index.Image(m.Digest)
		}
	}
	return nil, errors.New("its index lists no image")
}

// unpackArtifact takes the one layer of a chart or a Flux artifact.
func (f *Fetcher) unpackArtifact(image v1.Image, layers []v1.Descriptor, name, sub string) (folder.Path, error) {
	i := slices.IndexFunc(layers, func(l v1.Descriptor) bool { return strings.Contains(string(l.MediaType), "tar") })
	if i < 0 {
		return folder.Path{}, errors.New("it has no layer that is an archive")
	}
	body, err := openLayer(image, layers[i], v1.Layer.Compressed)
	if err != nil {
		return folder.Path{}, err
	}
	defer func() { _ = body.Close() }()
	return f.unpack(body, name, sub)
}

func openLayer(image v1.Image, layer v1.Descriptor, open func(v1.Layer) (io.ReadCloser, error)) (io.ReadCloser, error) {
	l, err := image.LayerByDigest(layer.Digest)
	if err != nil {
		return nil, err
	}
	return open(l)
}

// unpackImage returns an image's root if that is a bundle of some form, and otherwise its /manifests.
func (f *Fetcher) unpackImage(image v1.Image, layers []v1.Descriptor, name, sub string) (folder.Path, error) {
	dir, err := f.newFolder(name)
	if err != nil {
		return dir, err
	}
	err = archive.Unpack(dir, cmp.Or(sub, form.Manifests), func(visit func(archive.Entry) error) error {
		seen := overlay{}
		for _, layer := range slices.Backward(layers) {
			body, err := openLayer(image, layer, v1.Layer.Uncompressed)
			if err != nil {
				return err
			}
			if err := errors.Join(seen.add(body, name, visit), body.Close()); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || sub != "" {
		p, partErr := part(dir, sub)
		return p, cmp.Or(err, partErr)
	}
	if found, _ := form.Of(dir); found != form.Plain {
		return dir, nil
	}
	if dir.Join(form.Manifests).IsDir() {
		return dir.Join(form.Manifests), nil
	}
	if chart, ok := form.OnlyChart(dir); ok {
		return chart, nil
	}
	return dir, errors.New("the image has no /manifests; name another folder in it with //PATH")
}

// overlay is the set of paths that upper layers have replaced or removed, with all that is below them.
type overlay map[string]bool

func (o overlay) add(layer io.Reader, name string, visit func(archive.Entry) error) error {
	var covered []string
	err := archive.Each(layer, name, func(e archive.Entry) error {
		e.Path, e.Link = path.Clean(strings.TrimLeft(e.Path, "/")), hardLink(e)
		for p := e.Path; ; p = path.Dir(p) {
			if o[p] {
				return nil
			} else if p == "." {
				break
			}
		}
		dir, base := path.Split(e.Path)
		if removed, ok := strings.CutPrefix(base, ".wh."); ok {
			if removed == ".wh..opq" {
				removed = ""
			}
			covered = append(covered, path.Clean(dir+removed))
			e.Type = os.ModeIrregular // It is counted, and not written.
		} else if !e.Type.IsDir() {
			covered = append(covered, e.Path)
		}
		return visit(e)
	})
	for _, p := range covered {
		o[p] = true
	}
	return err
}

// hardLink makes the target of a hard link relative to the image's root, as its paths are.
func hardLink(e archive.Entry) string {
	if e.Type == 0 {
		return strings.TrimLeft(e.Link, "/")
	}
	return e.Link
}
