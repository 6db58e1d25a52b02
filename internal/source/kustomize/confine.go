package kustomize

import (
	"encoding/json"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/types"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
)

var (
	// All that kustomize might download, or hand to the git program.
	mayBeRemote = regexp.MustCompile(`^(git::|github\.com[:/]|[a-z][a-z0-9-]*@[^/:]*[/:]|[a-z]+://)`)
	// The fields in which the built-in plugins name files.
	fileField = regexp.MustCompile(`^(?i)(paths?|files|envs?|targetFilePath)$`)
)

// confine refuses a localized kustomization in which the library would still
// find something to fetch or to run.
func (f *files) confine(file folder.Path, k *types.Kustomization) error {
	looksRemote := func(ref *string) bool { return mayBeRemote.MatchString(strings.ToLower(*ref)) }
	unclear := slices.ContainsFunc(references(k, new(string)), looksRemote)
	for _, g := range k.ConfigMapGenerator {
		unclear = unclear || slices.ContainsFunc(g.FileSources, namesURL)
	}
	for _, g := range k.SecretGenerator {
		unclear = unclear || slices.ContainsFunc(g.FileSources, namesURL)
	}
	if unclear {
		return refusal.New(code.SourceForbidden, file.Name, "has an entry that is neither clearly a path nor clearly a URL",
			"Begin a path with ./")
	}
	for _, entry := range slices.Concat(k.Generators, k.Transformers, k.Validators) {
		if err := checkPlugins(file, []byte(entry)); err != nil {
			return err
		}
		if err := f.checkPluginFolder(filepath.Join(filepath.Dir(file.Disk), entry)); err != nil {
			return err
		}
	}
	return nil
}

// checkPluginFolder refuses a folder of configurations that does more than list
// files. Those are checked as they are read, and a patch could change them later.
func (f *files) checkPluginFolder(disk string) error {
	if resolved, err := filepath.EvalSymlinks(disk); err == nil {
		disk = resolved
	}
	p := f.pathOf(disk)
	if f.checked[disk] || !p.IsDir() {
		return nil
	}
	f.checked[disk] = true
	for _, name := range form.KustomizationFiles() {
		if !p.Has(name) {
			continue
		}
		data, err := f.ReadFile(filepath.Join(disk, name))
		if err != nil {
			return err
		}
		var k types.Kustomization
		err = k.Unmarshal(data)
		onlyResources := types.Kustomization{TypeMeta: k.TypeMeta, MetaData: k.MetaData, Resources: k.Resources}
		if err != nil || !reflect.DeepEqual(k, onlyResources) {
			return refusal.New(code.SourceForbidden, p.Join(name).Name, "makes the configuration of a plugin, and may only list resources",
				"Write the configuration out in a file.")
		}
		for _, entry := range k.Resources {
			if err := f.checkPluginFolder(filepath.Join(disk, entry)); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkPlugins refuses configurations that name a URL, which a plugin would download itself.
func checkPlugins(file folder.Path, text []byte) error {
	configs, _ := provider.NewDefaultDepProvider().GetResourceFactory().SliceFromBytes(text) // Kustomize cannot run what it cannot parse.
	for _, config := range configs {
		if config.GetGvk().Version != konfig.BuiltinPluginApiVersion {
			continue // No other plugin runs.
		}
		var fields any
		if data, err := config.MarshalJSON(); err != nil || json.Unmarshal(data, &fields) != nil || containsURL(fields, false) {
			return refusal.New(code.SourceForbidden, file.Name, "has a URL in the configuration of a plugin",
				"Put that file in the source, or name it in the kustomization itself.")
		}
	}
	return nil
}

func containsURL(value any, isFile bool) bool {
	switch value := value.(type) {
	case string:
		return isFile && namesURL(value)
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return containsURL(item, isFile) })
	case map[string]any:
		for key, item := range value {
			if containsURL(item, fileField.MatchString(key)) {
				return true
			}
		}
	}
	return false
}

// namesURL reports whether kustomize would download an entry, or what follows its "KEY=".
func namesURL(entry string) bool {
	_, afterKey, _ := strings.Cut(entry, "=")
	return slices.ContainsFunc([]string{entry, afterKey}, func(text string) bool {
		u, err := url.Parse(text)
		return err == nil && slices.Contains([]string{"http", "https"}, u.Scheme)
	})
}
