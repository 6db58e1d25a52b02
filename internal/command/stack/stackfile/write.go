package stackfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	yaml2 "go.yaml.in/yaml/v2"

	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/internal/source/sops"
	"dunnage.dev/dunnage/plan"
)

// AsStackFile returns a stack file that gives the same stack, with its environment worked in. Its paths are relative to the
// working directory. It has the values that were inline or embedded, and no login. It is nil if a finding is an error.
func (f *File) AsStackFile() ([]byte, plan.Findings, error) {
	var found faults
	d := document{Name: f.Name}
	if f.Context != "" {
		d.Environments = map[string]environment{defaultEnvironment: {Context: f.Context}}
	}
	for _, e := range f.entries {
		written := *e
		written.Sources, written.Needs = nil, f.withOpenNamespaces(e.Needs)
		if e.namespaceIsOpen {
			written.Namespace = "" // It is still to follow -n, or the kubeconfig's context.
		}
		for i, source := range e.Sources {
			at := e.at.key("sources").item(i)
			source = f.withPathsFromWorkDir(f.flatten(source, at, &found))
			source = found.withoutOptionalNamespace(source, at)
			if needsLogin(e, source) {
				found.report(plan.Warning, at, fmt.Sprintf("the login and TLS settings for the source of %s are left out", e.Name),
					"Give them to 'helm repo add' or 'helm registry login', whose logins Dunnage uses.")
			}
			written.Sources = append(written.Sources, withoutLogins(source))
		}
		written.Patches = slices.Clone(e.Patches)
		for i, spec := range e.Patches {
			if spec.Path != "" {
				written.Patches[i].Path = fetch.Redact(f.fromWorkDir(spec.Path))
			}
		}
		d.Releases = append(d.Releases, &written)
	}
	if found.findings.Refused() {
		return nil, found.findings, nil
	}
	data, err := orderedYAML(d)
	if err != nil {
		return nil, found.findings, fmt.Errorf("write the stack: %w", err)
	}
	return data, found.findings, nil
}

// withOpenNamespaces writes a need such as "default/db" as "db" if that release is written without a namespace,
// unless another release has the same name.
func (f *File) withOpenNamespaces(needs []string) []string {
	needs = slices.Clone(needs)
	for _, e := range f.entries {
		i := slices.Index(needs, e.id().String())
		hasNamesake := slices.ContainsFunc(f.entries, func(other *entry) bool { return other != e && other.Name == e.Name })
		if i >= 0 && e.namespaceIsOpen && !hasNamesake {
			needs[i] = e.Name
		}
	}
	return needs
}

// orderedYAML keeps the order of a struct's fields, so that a release starts with its name.
func orderedYAML(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var ordered yaml2.MapSlice
	if err := yaml2.Unmarshal(data, &ordered); err != nil {
		return nil, err
	}
	return yaml2.Marshal(ordered)
}

// flatten returns a source with the same values and no overlays. A source's files come before its inline values,
// so each file of an overlay takes its keys out of those. It need not be decrypted for that.
func (f *File) flatten(source project.Source, at place, found *faults) project.Source {
	flat := source
	flat.Overlays = nil
	for _, overlay := range source.Overlays {
		if len(flat.Set)+len(flat.SetString) > 0 {
			found.refuse(at, "an environment's values cannot be joined with the set or setString of its source", "Write those as values.")
		}
		for _, name := range overlay.ValueFiles {
			if len(flat.Values) > 0 {
				flat.Values = helm.Values(flat.Values).Without(f.readValues(name, at, found))
			}
			flat.ValueFiles = append(slices.Clone(flat.ValueFiles), name)
		}
		flat.Values = helm.Values(flat.Values).With(overlay.Values)
		flat.Set, flat.SetString = overlay.Set, overlay.SetString
	}
	return flat
}

// readValues parses a values file on disk. An encrypted one stays so.
func (f *File) readValues(name string, at place, found *faults) helm.Values {
	file := f.readFile(strings.TrimPrefix(name, sops.Prefix), at, found)
	values, findings := helm.ParseValues(file.Name, file.Data)
	found.findings = append(found.findings, findings...)
	return values
}

// readFile reads a file whose content has to be worked into what is written.
func (f *File) readFile(name string, at place, found *faults) manifest.File {
	if fetch.IsRemote(name) {
		found.refuse(at, "the content of "+fetch.Redact(name)+" is needed, and it is not on this machine", "Download the file.")
		return manifest.File{}
	}
	file, _ := f.dir.Resolve(name) // Only a download can refuse a path.
	data, err := file.Read()
	if err != nil {
		found.refuse(at, err.Error(), "Check the path.")
	}
	return manifest.File{Name: file.Name, Data: data}
}

func (f *File) withPathsFromWorkDir(source project.Source) project.Source {
	if source.Repo == "" {
		source.Location = f.fromWorkDir(source.Location)
	}
	source.ValueFiles = slices.Clone(source.ValueFiles)
	for i, name := range source.ValueFiles {
		source.ValueFiles[i] = f.fromWorkDir(strings.TrimPrefix(name, sops.Prefix))
	}
	return source
}

// fromWorkDir leaves what is not on disk as it is, such as a URL or REPOSITORY/CHART.
func (f *File) fromWorkDir(location string) string {
	local, _ := f.dir.Resolve(location) // Only a download can refuse a path.
	if !local.Exists() {
		return location
	}
	return filepath.ToSlash(local.Disk)
}

func (f *faults) withoutOptionalNamespace(source project.Source, at place) project.Source {
	if source.NamespaceIsOptional && source.Namespace != "" && !source.ForChart() {
		f.report(plan.Warning, at, "if this source is a kustomization, helmfile puts its objects into the namespace "+source.Namespace,
			"In that case, set that namespace in the kustomization.yaml. A chart or a folder of manifests needs nothing.")
	}
	if source.NamespaceIsOptional {
		source.Namespace = ""
	}
	return source
}

func withoutLogins(source project.Source) project.Source {
	source.Location, source.Repo = fetch.Redact(source.Location), fetch.Redact(source.Repo)
	source.ValueFiles = slices.Clone(source.ValueFiles)
	for i, name := range source.ValueFiles {
		source.ValueFiles[i] = fetch.Redact(name)
	}
	return source
}

// needsLogin reports whether fetching a source takes more than its location without a login.
func needsLogin(e *entry, source project.Source) bool {
	urls := append([]string{source.Location, source.Repo}, source.ValueFiles...)
	repo := repositoryOf(e, source)
	hasSettings := repo.Username+repo.Password+repo.CAFile+repo.CertFile != "" || repo.Insecure
	return hasSettings || slices.ContainsFunc(urls, func(url string) bool { return url != fetch.Redact(url) })
}

// repositoryOf returns the helmfile's repository in which a source is, or the zero value.
func repositoryOf(e *entry, source project.Source) fetch.Repository {
	for _, repo := range e.repositories {
		if strings.HasPrefix(cmp.Or(source.Repo, source.Location)+"/", strings.TrimSuffix(repo.URL, "/")+"/") {
			return repo
		}
	}
	return fetch.Repository{}
}
