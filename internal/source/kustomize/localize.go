package kustomize

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	yaml3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/manifest"
)

// localize returns a kustomization in which each URL is the path of its download.
func (f *files) localize(file folder.Path, data []byte) ([]byte, error) {
	_, findings := manifest.ParseSettings(manifest.File{Name: file.Name, Data: data, LastKeyWins: true})
	if findings.Refused() {
		return nil, refusal.First(findings)
	}
	f.warnings = append(f.warnings, findings...)
	var k types.Kustomization
	if err := k.Unmarshal(fileio.Text(data)); err != nil {
		return nil, refusal.Explained(code.InvalidSource, file.Name, "is not a kustomization",
			strings.TrimPrefix(err.Error(), "invalid Kustomization: "), "Correct it.")
	}
	if err := k.CheckEmpty(); err != nil {
		return nil, refusal.New(code.EmptySource, file.Name, "is empty", "List the resources.")
	}
	k.FixKustomization()
	if len(k.HelmCharts) > 0 {
		return nil, refusal.New(code.InvalidSource, file.Name, "has helmCharts, for which kustomize runs the helm program",
			"Name the chart as a source of its own, or pipe 'kustomize build --enable-helm' to the source \"-\".")
	}
	if len(k.CommonLabels) > 0 { // Labels does the same, without the deprecation warning that the library would print.
		k.Labels, k.CommonLabels = append(k.Labels, types.Label{Pairs: k.CommonLabels, IncludeSelectors: true}), nil
	}
	dir := f.pathOf(filepath.Dir(file.Disk))
	if dir.Disk == f.top.Disk {
		k.Namespace = cmp.Or(f.namespace, k.Namespace)
		f.wantsOrigins = slices.Contains(k.BuildMetadata, types.OriginAnnotations)
		if !f.wantsOrigins {
			k.BuildMetadata = append(k.BuildMetadata, types.OriginAnnotations)
		}
	}
	var schema string
	refs := references(&k, &schema)
	for _, text := range append(patchTexts(&k), refs...) {
		if err := manifest.CheckBounds(manifest.File{Name: file.Name, Data: []byte(*text), Generated: true}); err != nil {
			return nil, err
		}
	}
	for _, ref := range refs {
		var err error
		if *ref, err = f.localRef(dir, *ref); err != nil {
			return nil, err
		}
	}
	if schema != "" {
		k.OpenAPI["path"] = schema
	}
	if f.confined {
		if err := f.confine(file, &k); err != nil {
			return nil, err
		}
	}
	f.ownSchema = f.ownSchema || len(k.OpenAPI) > 0
	text, err := yaml.Marshal(k)
	if len(k.Resources) == 0 { // Marshal leaves it out, and it may be all that the file has.
		text = append(text, "resources: []\n"...)
	}
	return text, err
}

// references returns the fields that name a file or a base. The path of the
// OpenAPI schema, which is in a map, is copied to schema.
func references(k *types.Kustomization, schema *string) []*string {
	*schema = k.OpenAPI["path"]
	refs := []*string{schema}
	lists := [][]string{k.Resources, k.Components, k.Crds, k.Configurations, k.Generators, k.Transformers, k.Validators}
	for _, g := range k.ConfigMapGenerator {
		lists = append(lists, g.FileSources, g.EnvSources)
	}
	for _, g := range k.SecretGenerator {
		lists = append(lists, g.FileSources, g.EnvSources)
	}
	for _, list := range lists {
		for i := range list {
			refs = append(refs, &list[i])
		}
	}
	for _, patches := range [][]types.Patch{k.Patches, k.PatchesJson6902} {
		for i := range patches {
			refs = append(refs, &patches[i].Path)
		}
	}
	for i := range k.PatchesStrategicMerge {
		refs = append(refs, (*string)(&k.PatchesStrategicMerge[i]))
	}
	for i := range k.Replacements {
		refs = append(refs, &k.Replacements[i].Path)
	}
	return refs
}

// patchTexts returns the patches that are written in the kustomization itself.
func patchTexts(k *types.Kustomization) (texts []*string) {
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) {
		texts = append(texts, &patch.Patch)
	}
	return texts
}

func (f *files) localRef(dir folder.Path, ref string) (string, error) {
	isOnDisk := ref != "" && dir.Join(ref).Exists()
	if isInline(ref) && !fetch.IsRemote(ref) && !isOnDisk {
		f.inline = append(f.inline, ref)
		return ref, nil
	}
	if key, location, ok := strings.Cut(ref, "="); ok && !fetch.IsRemote(ref) && fetch.IsRemote(location) {
		location, err := f.localRef(dir, location)
		return key + "=" + location, err
	}
	if !fetch.IsRemote(ref) {
		_, err := dir.Resolve(ref)
		return ref, err
	}
	if isOnDisk {
		return "./" + ref, nil
	}
	if dir.Root != "" && fetch.IsOnDisk(ref) {
		return "", refusal.Escape(dir.Name, ref)
	}
	p, err := f.get(ref)
	if err != nil {
		return "", err
	}
	if p.IsDir() {
		f.remote[p.Disk] = p
		return filepath.Rel(dir.Disk, p.Disk)
	}
	if dir.Join(".remote").Exists() {
		return "", refusal.New(code.InvalidSource, dir.Name, "contains .remote, a name that is reserved for the files that it downloads",
			"Rename it.")
	}
	base, _, _ := strings.Cut(p.Name, "?")
	ref = fmt.Sprintf(".remote/%d/%s", len(f.remote), path.Base(base)) // A generator makes a key of the name.
	f.remote[dir.Join(ref).Disk] = p
	return ref, nil
}

// isInline reports whether an entry is a patch or a configuration itself, rather than its file.
func isInline(ref string) bool {
	var fields map[string]any
	return ref == "" || strings.Contains(ref, "\n") || yaml3.Unmarshal([]byte(ref), &fields) == nil
}
