// Package source loads a bundle from wherever and however it was published.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/refusal"
	"dunnage.dev/dunnage/plan"
)

// Options are the settings of Load. The zero value is safe.
type Options struct {
	// Stdin is read for the location "-".
	Stdin io.Reader
}

// Load reads the locations into one bundle. A location is a file, a folder or "-".
//
// Bad input gives findings, all of them in one call, and the bundle is nil if
// any is an error. The error is for a source that could not be read.
func Load(ctx context.Context, locations []string, opts Options) (*bundle.Bundle, plan.Findings, error) {
	if len(locations) == 0 {
		return nil, nil, errors.New("no source is named")
	}
	b := &bundle.Bundle{}
	var findings plan.Findings
	for _, location := range locations {
		files, err := read(ctx, location, opts)
		if refused := (*refusal.Error)(nil); errors.As(err, &refused) {
			findings = append(findings, refused.Finding)
			continue
		} else if err != nil {
			return nil, findings, fmt.Errorf("read source: %w", err)
		}
		objects, found, err := manifest.Parse(ctx, files)
		if err != nil {
			return nil, findings, err
		}
		if len(objects) == 0 && !found.Refused() {
			found = append(found, refusal.New(code.EmptySource, location, "holds no objects", "Check the path. To remove a release, delete it.").Finding)
		}
		findings = append(findings, found...)
		b.Objects = append(b.Objects, objects...)
		b.Sources = append(b.Sources, bundle.Source{Location: location})
	}
	if findings.Refused() {
		return nil, findings, nil
	}
	return b, findings, nil
}

func read(ctx context.Context, location string, opts Options) ([]manifest.File, error) {
	if location == "-" {
		if opts.Stdin == nil {
			return nil, errors.New("there is no standard input")
		}
		data, err := limit.ReadAll(opts.Stdin, "stdin", limit.FileBytes)
		return []manifest.File{{Name: "stdin", Data: data}}, err
	}
	p := folder.Path{Disk: location, Name: location}
	if p.IsDir() {
		return folder.Manifests(ctx, p)
	}
	data, err := p.Read()
	return []manifest.File{{Name: location, Data: data}}, err
}
