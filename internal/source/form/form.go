// Package form recognises what a folder is by the files in it.
package form

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/internal/source/folder"
)

// Form is a way to publish a bundle.
type Form int

// The forms, in the order in which they are tried.
const (
	Project Form = iota
	Chart
	Kustomization
	OLM
	Plain
)

// The files that mark a form.
const (
	ProjectFile = "dunnage.yaml"
	ChartFile   = "Chart.yaml"
	OLMFile     = "metadata/annotations.yaml"
	// Manifests is the folder of an image or an OLM bundle that contains its objects.
	Manifests = "manifests"
)

// IsKustomization reports whether kustomize takes a file's name for a kustomization.
func IsKustomization(name string) bool { return slices.Contains(KustomizationFiles(), name) }

// KustomizationFiles returns the names that a kustomization may have.
func KustomizationFiles() []string {
	return []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}
}

// isProjectFile reports whether a name is that of a dunnage.yaml. As for any manifest, the extension may have any case.
func isProjectFile(name string) bool {
	extension := filepath.Ext(name)
	return strings.TrimSuffix(name, extension)+strings.ToLower(extension) == ProjectFile
}

// ProjectFileIn returns the name that a folder's dunnage.yaml has, or "" if it has none.
func ProjectFileIn(dir folder.Path) string {
	entries, _ := os.ReadDir(dir.Disk) // A folder that cannot be listed is reported when it is read.
	// In reverse order, the name in lower case comes first.
	for _, entry := range slices.Backward(entries) {
		if isProjectFile(entry.Name()) && dir.Has(entry.Name()) {
			return entry.Name()
		}
	}
	return ""
}

// Of returns the form of p, and the folder or file to read. If p is the file
// that marks a form, such as Chart.yaml, that is the file's folder.
func Of(p folder.Path) (Form, folder.Path) {
	if p.IsDir() {
		if ProjectFileIn(p) != "" {
			return Project, p
		}
		return IgnoringProject(p), p
	}
	dir := folder.Path{Disk: filepath.Dir(p.Disk), Name: p.Name, Root: p.Root}
	if p.Name == p.Disk {
		dir.Name = dir.Disk
	}
	switch name := filepath.Base(p.Disk); {
	case !p.IsFile():
	case isProjectFile(name):
		return Project, dir
	case name == ChartFile:
		return Chart, dir
	case IsKustomization(name):
		return Kustomization, dir
	}
	return Plain, p
}

// IgnoringProject returns the form that a folder would have without its dunnage.yaml.
func IgnoringProject(dir folder.Path) Form {
	switch {
	case dir.Has(ChartFile):
		return Chart
	case slices.ContainsFunc(KustomizationFiles(), dir.Has):
		return Kustomization
	case dir.Has(OLMFile):
		data, _ := dir.Join(OLMFile).Read() // If it cannot be read, loading it as a manifest says so.
		if bytes.Contains(fileio.Text(data), []byte("operators.operatorframework.io.bundle.")) {
			return OLM
		}
	}
	return Plain
}

// OnlyChart returns the chart that is the one entry of a folder, or else the folder.
func OnlyChart(dir folder.Path) (folder.Path, bool) {
	if entries, _ := os.ReadDir(dir.Disk); len(entries) == 1 && dir.Join(entries[0].Name()).Has(ChartFile) {
		return folder.Path{Disk: dir.Join(entries[0].Name()).Disk, Name: dir.Name, Root: dir.Root}, true
	}
	return dir, false
}

// MayRender reports whether a location may contain a chart or an OLM bundle, without reading or fetching it.
func MayRender(location string) bool {
	p := folder.Local(location)
	if !p.Exists() {
		mayBeURL := strings.Contains(location, ":")
		isMissingManifest := folder.IsManifest(location) && !mayBeURL
		return location != "-" && !isMissingManifest
	}
	switch found, _ := Of(p); found {
	case Kustomization:
		return false
	case Plain:
		return p.IsFile() && !folder.IsManifest(location) // It may be an archive.
	}
	return true
}
