package load

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/patch"
	"dunnage.dev/dunnage/internal/source/project"
)

// patching is what a load knows of its patches. They are read before the sources, and applied after those are rendered.
type patching struct {
	// ofProjects are in the order in which they apply: those of a dunnage.yaml come after those of the ones that it names.
	ofProjects []projectPatches
	ofCaller   []patch.Patch
	// files has the absolute name of each file of patches, so that a folder of manifests can leave them out.
	files []string
}

// projectPatches apply to the sources of one dunnage.yaml.
type projectPatches struct {
	patches []patch.Patch
	parts   []*part
}

// readCallersPatches reads the patches of the options.
func (l *loader) readCallersPatches(ctx context.Context) error {
	for _, name := range l.opts.PatchFiles {
		patches, err := l.readNamedPatches(ctx, name)
		if err := l.reportRefusal(err); err != nil {
			return err
		}
		l.patching.ofCaller = append(l.patching.ofCaller, patches...)
	}
	patches, err := l.readPatches(ctx, folder.Path{}, l.opts.Patches, func(field string) bundle.Origin { return bundle.Origin{File: field} })
	l.patching.ofCaller = append(l.patching.ofCaller, patches...)
	for i := range l.patching.ofCaller {
		l.patching.ofCaller[i].Optional = l.opts.OptionalPatches
	}
	return err
}

// readPatches reads the entries of a list "patches", whose paths are relative to dir. It reports those that are invalid.
func (l *loader) readPatches(
	ctx context.Context, dir folder.Path, specs []patch.Spec, locate func(field string) bundle.Origin,
) (all []patch.Patch, _ error) {
	for i, spec := range specs {
		origin := locate(fmt.Sprintf("patches[%d]", i))
		patches, err := l.readPatch(ctx, dir, spec, origin)
		if err := l.reportRefusal(err); err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		all = append(all, patches...)
	}
	return all, nil
}

func (l *loader) readPatch(ctx context.Context, dir folder.Path, spec patch.Spec, origin bundle.Origin) ([]patch.Patch, error) {
	if err := spec.Check(); err != nil {
		return nil, patch.Refuse(origin, err.Error(), patch.FormatHint)
	}
	if spec.Path == "" {
		return spec.Inline(origin)
	}
	if l.fetcher.Confined() && dir.Root == "" {
		return nil, refusal.New(code.SourceForbidden, origin.File, "names a file, and the controller reads no file of its own",
			"Write the patch in its place.")
	}
	file, err := l.find(ctx, dir, spec.Path, "")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, patch.Refuse(origin, fmt.Sprintf("there is no file %s", file.Name), "A patch's path is relative to the file that has it.")
	} else if err != nil {
		return nil, err
	}
	data, err := file.Read()
	if err != nil {
		return nil, err
	}
	documents, err := l.parsePatchFile(file.Name, data)
	if err != nil {
		return nil, err
	}
	return spec.With(documents, origin)
}

// readNamedPatches reads a file of --patch. Each of its documents is a strategic merge patch, or a list of entries.
func (l *loader) readNamedPatches(ctx context.Context, location string) (all []patch.Patch, _ error) {
	data, err := l.readFile(ctx, folder.Path{}, location)
	if err != nil {
		return nil, err
	}
	name, dir := fetch.Redact(location), folder.Local(filepath.Dir(location))
	if isStdin(location) {
		name = "stdin"
	}
	documents, err := l.parsePatchFile(name, data)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, patch.Refuse(bundle.Origin{File: name}, "contains no patch", "Write the patch, or leave the file out.")
	}
	isDownload := !isStdin(location) && !folder.Local(location).Exists()
	for _, d := range documents {
		patches, err := l.readPatchDocument(ctx, dir, d, isDownload)
		if err := l.reportRefusal(err); err != nil {
			return nil, err
		}
		all = append(all, patches...)
	}
	return all, nil
}

func (l *loader) readPatchDocument(ctx context.Context, dir folder.Path, d manifest.Value, isDownload bool) ([]patch.Patch, error) {
	fields, locate := asEntries(d)
	if fields == nil {
		return patch.Spec{}.With([]manifest.Value{d}, d.Locate(""))
	}
	var list struct {
		APIVersion string       `json:"apiVersion"`
		Kind       string       `json:"kind"`
		Patches    []patch.Spec `json:"patches"`
	}
	mistakes := project.Decode(fields, &list)
	for _, m := range mistakes {
		l.report(patch.Refuse(locate(m.Field), m.Summary, patch.FormatHint).Finding)
	}
	if len(mistakes) > 0 {
		return nil, nil
	}
	for i, spec := range list.Patches {
		if isDownload && spec.Path != "" {
			return nil, patch.Refuse(locate(fmt.Sprintf("patches[%d]", i)), "a downloaded list of patches cannot name a file",
				"Write the patch in its place, or list it in a dunnage.yaml.")
		}
	}
	return l.readPatches(ctx, dir, list.Patches, locate)
}

// asEntries returns a document that lists entries, with or without the key "patches", in the form that has the key.
// The fields are nil for a document that is a patch itself.
func asEntries(d manifest.Value) (fields map[string]any, locate func(field string) bundle.Origin) {
	switch content := d.Content.(type) {
	case map[string]any:
		if _, lists := content["patches"]; lists && content["metadata"] == nil {
			return content, d.Locate
		}
	case []any:
		isOperation := func(item any) bool {
			entry, _ := item.(map[string]any)
			return entry["op"] != nil
		}
		if !slices.ContainsFunc(content, isOperation) {
			return map[string]any{"patches": content}, func(field string) bundle.Origin { return d.Locate(strings.TrimPrefix(field, "patches")) }
		}
	}
	return nil, nil
}

func (l *loader) parsePatchFile(name string, data []byte) ([]manifest.Value, error) {
	l.patching.files = append(l.patching.files, absolute(name))
	documents, findings := manifest.ParseValues(manifest.File{Name: name, Data: data})
	if err := refusal.First(findings); err != nil {
		return nil, err
	}
	l.report(findings...)
	return documents, nil
}

// has reports whether a file contains patches, and so no objects.
func (p *patching) has(name string) bool {
	return len(p.files) > 0 && slices.Contains(p.files, absolute(name))
}

func absolute(name string) string {
	if full, err := filepath.Abs(name); err == nil {
		return full
	}
	return name
}
