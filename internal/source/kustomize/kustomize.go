// Package kustomize builds kustomizations with kustomize's library, and fetches
// what they name itself, so that no program runs and the limits apply.
package kustomize

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/plan"
)

// Build returns the objects of the kustomization in a folder, each under the name of the file that it came from.
// A namespace, if given, replaces the kustomization's own.
func Build(ctx context.Context, dir folder.Path, namespace string, fetcher *fetch.Fetcher) ([]manifest.File, plan.Findings, error) {
	disk := filesys.MakeFsOnDisk()
	top, err := filesys.ConfirmDir(disk, dir.Disk)
	if err != nil {
		return nil, nil, err
	}
	files := &files{
		FileSystem: disk, tally: limit.Tally{Source: dir.Name}, top: folder.Path{Disk: top.String(), Name: dir.Name, Root: dir.Root},
		remote: map[string]folder.Path{}, get: func(location string) (folder.Path, error) { return fetcher.Get(ctx, location, "") },
		stopped: ctx.Err, confined: fetcher.Confined() || fetcher.Key != nil, checked: map[string]bool{}, namespace: namespace,
	}
	out, err := build(files)
	return out, files.warnings, err
}

func build(files *files) ([]manifest.File, error) {
	built, err := run(files)
	if files.err != nil {
		return nil, files.err
	} else if err != nil {
		return nil, files.failure(err)
	}
	var out []manifest.File
	for _, r := range built.Resources() {
		name, err := files.takeOrigin(r)
		if err != nil {
			return nil, files.failure(err)
		}
		data, err := r.MarshalJSON()
		if err != nil {
			return nil, files.failure(fmt.Errorf("%s: %w", name, err))
		}
		out = append(out, manifest.File{Name: name, Data: data, Generated: true})
	}
	return out, nil
}

func run(files *files) (built resmap.ResMap, err error) {
	defer func() {
		if files.ownSchema {
			openapi.ResetOpenAPI() // The library would keep it for the next kustomization.
		}
		if cause := recover(); cause != nil { // The library does panic on some bad patches.
			err = fmt.Errorf("%v", cause)
		}
	}()
	return krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, files.top.Disk)
}

// takeOrigin returns the file that a resource came from, and removes kustomize's origin annotation unless the user asked for it.
func (f *files) takeOrigin(r *resource.Resource) (string, error) {
	origin, err := r.GetOrigin()
	if err != nil || origin == nil {
		return f.top.Name, err
	}
	at := f.pathOf(filepath.Join(f.top.Disk, cmp.Or(origin.Path, origin.ConfiguredIn)))
	switch {
	case !f.wantsOrigins:
		origin = nil
	case at.Root != f.top.Root && origin.Path != "":
		origin.Path = at.Name
	case at.Root != f.top.Root:
		origin.ConfiguredIn = at.Name
	}
	return at.Name, r.SetOrigin(origin)
}
