package publish

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/source/archive"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

func pack(ctx context.Context, route fetch.Route, location string, stdin io.Reader) (artifact, plan.Findings, error) {
	if location == "-" {
		return packBuilt(ctx, route, location, stdin)
	}
	p := folder.Local(location)
	if !p.Exists() {
		return artifact{}, nil, fmt.Errorf("%s is not a file or folder; push publishes what is on disk", fetch.Redact(location))
	}
	fetcher := fetch.Fetcher{Route: route}
	defer fetcher.Close()
	p, err := fetcher.Expand(p)
	if err != nil {
		return artifact{}, nil, err
	}
	found, p := form.Of(p)
	switch {
	case found == form.Chart:
		a, err := packChart(ctx, p, &fetcher)
		return a, nil, err
	case found == form.Kustomization || !p.IsDir():
		return packBuilt(ctx, route, location, stdin) // Its bases may lie outside its folder.
	}
	files, err := folder.Files(ctx, p, &limit.Tally{Source: p.Name}, filterOf(found))
	if err != nil {
		return artifact{}, nil, err
	}
	if found == form.Plain {
		for i := range files {
			files[i].Rel = form.Manifests + "/" + files[i].Rel
		}
	}
	a, err := packImage(files)
	if err != nil {
		return a, nil, err
	}
	findings, err := check(ctx, route, files, location)
	return a, findings, err
}

// filterOf leaves out what the bundle does not need, since a folder may contain files that must not be published.
func filterOf(found form.Form) folder.Filter {
	return func(rel string, info fs.FileInfo) bool {
		switch top, _, _ := strings.Cut(rel, "/"); found {
		case form.Project:
			return folder.Visible(rel, info) || path.Base(rel) == ".helmignore"
		case form.OLM:
			inBundle := top == form.Manifests || top == path.Dir(form.OLMFile)
			return inBundle && folder.VisibleManifests(rel, info)
		default:
			return folder.VisibleManifests(rel, info)
		}
	}
}

func packChart(ctx context.Context, dir folder.Path, fetcher *fetch.Fetcher) (artifact, error) {
	chart, err := helm.Load(ctx, dir, fetcher)
	if err != nil {
		return artifact{}, err
	}
	packed, err := chart.Pack()
	if err != nil {
		return artifact{}, err
	}
	a, err := newArtifact(chart.Metadata, fetch.ChartConfig, packed, fetch.ChartLayer)
	a.version = chart.Version
	return a, err
}

// packBuilt publishes the objects that a source gives, in place of its files.
func packBuilt(ctx context.Context, route fetch.Route, location string, stdin io.Reader) (artifact, plan.Findings, error) {
	b, findings, err := source.Load(ctx, []string{location}, source.Options{Stdin: stdin, PlainHTTP: route.PlainHTTP})
	if b == nil {
		return artifact{}, findings, err
	}
	var stream []byte
	for _, o := range b.Objects {
		text, err := yaml.Marshal(o.Object)
		if err != nil {
			return artifact{}, findings, err
		}
		stream = append(append(stream, "---\n"...), text...)
	}
	a, err := packImage([]folder.File{{Rel: form.Manifests + "/bundle.yaml", Data: stream}})
	return a, findings, err
}

func packImage(files []folder.File) (artifact, error) {
	layer, err := archive.Pack(files)
	if err != nil {
		return artifact{}, err
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(layer))
	if err != nil {
		return artifact{}, err
	}
	diffID, _, err := v1.SHA256(unzipped)
	if err != nil {
		return artifact{}, err
	}
	config := v1.ConfigFile{OS: "linux", Architecture: "amd64", RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{diffID}}}
	return newArtifact(config, types.OCIConfigJSON, layer, types.OCILayer)
}

// check loads the files as a download, in which a path that leads outside is refused.
func check(ctx context.Context, route fetch.Route, files []folder.File, location string) (plan.Findings, error) {
	packed, err := archive.Pack(files)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp("", "dunnage-*.tgz")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(packed)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	_, findings, err := source.Load(ctx, []string{file.Name()}, source.Options{PlainHTTP: route.PlainHTTP})
	for i, f := range findings {
		findings[i].Origin.File = strings.Replace(f.Origin.File, file.Name(), filepath.Clean(location), 1)
	}
	// These findings depend on the cluster and the settings of whoever installs the bundle.
	return slices.DeleteFunc(findings, func(f plan.Finding) bool {
		needsCluster := f.Code == code.MissingDependency && f.Severity == plan.Unchecked
		return f.Code == code.InstallMode || needsCluster
	}), err
}
