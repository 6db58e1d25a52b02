package load

import (
	"bytes"
	"context"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/kustomize"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// manifests is the renderer of plain YAML and JSON files, and of the output of a kustomization.
type manifests struct {
	files []manifest.File
}

func (l *loader) readPlain(ctx context.Context, at folder.Path, _ entry) (renderer, error) {
	if at.IsDir() {
		files, err := folder.Manifests(ctx, at, form.ProjectFileIn(at))
		return manifests{slices.DeleteFunc(files, func(f manifest.File) bool { return l.patching.has(f.Name) })}, err
	}
	data, err := at.Read()
	return manifests{[]manifest.File{{Name: at.Name, Data: data}}}, err
}

func (l *loader) readKustomization(ctx context.Context, at folder.Path, e entry) (renderer, error) {
	files, warnings, err := kustomize.Build(ctx, at, e.Namespace, &l.fetcher)
	l.report(warnings...)
	return manifests{files}, err
}

func (manifests) needsTarget() bool                                      { return false }
func (manifests) memoKey() provenance.Key                                { return "" }
func (manifests) prepare(context.Context, []byte) (plan.Findings, error) { return nil, nil }

func (m manifests) render(ctx context.Context, _ target.APIs) (output, plan.Findings, error) {
	// A file whose objects are commented out counts as having content: unlike an empty one, it was edited on purpose.
	hasContent := make(map[string]bool, len(m.files))
	for _, file := range m.files {
		hasContent[file.Name] = len(bytes.TrimSpace(file.Data)) > 0
	}
	objects, findings, err := manifest.Parse(ctx, m.files)
	return output{Bundle: bundle.Bundle{Objects: objects}, fileHasContent: hasContent}, findings, err
}
