package kustomize

import (
	"cmp"
	"path"
	"path/filepath"
	"unicode/utf8"

	"sigs.k8s.io/kustomize/kyaml/filesys"

	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/plan"
)

// files is the disk as kustomize sees it. What a kustomization names by a URL appears on it as a local file or folder.
type files struct {
	filesys.FileSystem
	top     folder.Path
	get     func(location string) (folder.Path, error)
	stopped func() error
	tally   limit.Tally
	// remote has the downloads, by the path under which kustomize sees them. A single file
	// appears below its kustomization, because kustomize reads no file outside that folder.
	remote       map[string]folder.Path
	namespace    string
	wantsOrigins bool
	ownSchema    bool
	// inline are the entries that contain their own text, which a message must not quote.
	inline   []string
	warnings plan.Findings
	// confined is set if kustomize must fetch nothing itself: for a tenant's source, and when signatures are demanded.
	confined bool
	// checked has the folders that checkPluginFolder has visited.
	checked map[string]bool
	// err is our own first error, which kustomize would reword or swallow.
	err error
}

func (f *files) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	if p, ok := f.remote[name]; ok && p.Disk != name {
		return filesys.ConfirmedDir(filepath.Dir(name)), filepath.Base(name), nil
	}
	dir, file, err := f.FileSystem.CleanedAbs(name)
	if err != nil || file == "" || !form.IsKustomization(filepath.Base(name)) {
		return dir, file, err
	}
	// A kustomization that is a link keeps its name, by which ReadFile knows it.
	home, _, err := f.FileSystem.CleanedAbs(filepath.Dir(name))
	if dir.HasPrefix(home) {
		return home, filepath.Base(name), err
	}
	return dir, file, err
}

func (f *files) ReadFile(name string) ([]byte, error) {
	p := f.pathOf(name)
	if p.Root != "" && !folder.Within(p.Root, p.Disk) {
		f.err = cmp.Or[error](f.err, refusal.Escape(f.top.Name, filepath.Base(name)))
		return nil, f.err
	}
	if !p.IsFile() {
		return f.FileSystem.ReadFile(name)
	}
	data, err := p.Read()
	err = cmp.Or(f.err, f.stopped(), err, f.tally.Add(p.Name, 0, int64(len(data))))
	if err == nil {
		if form.IsKustomization(filepath.Base(name)) {
			data, err = f.localize(p, data)
		} else {
			data, err = checked(p, data)
		}
	}
	if err == nil && f.confined {
		err = checkPlugins(p, data)
	}
	f.err = err
	return data, err
}

// checked returns a file that is within the limits. Any file may be read as YAML, whatever its name.
func checked(file folder.Path, data []byte) ([]byte, error) {
	if err := manifest.CheckBounds(manifest.File{Name: file.Name, Data: data}); err != nil {
		return nil, err
	}
	// Kustomize reads UTF-8 itself. That is left untouched, since a generator puts a file's exact bytes into a ConfigMap.
	if folder.IsManifest(file.Disk) && !utf8.Valid(data) {
		return fileio.Text(data), nil
	}
	return data, nil
}

// pathOf returns what lies at a path, under the name that the user knows it by.
func (f *files) pathOf(disk string) folder.Path {
	if p, ok := f.remote[disk]; ok {
		return p
	}
	base := f.top
	for _, p := range f.remote {
		if folder.Within(p.Root, disk) {
			base = p
		}
	}
	rel, err := filepath.Rel(base.Disk, disk)
	if err != nil {
		return folder.Path{Disk: disk, Name: disk, Root: base.Root}
	}
	p := base.Join(filepath.ToSlash(rel))
	if p.Root == "" {
		p.Name = path.Clean(p.Name)
	}
	return p
}
