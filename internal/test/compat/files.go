package compat

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// moduleRoot returns the nearest folder above the test's that has a go.mod.
func moduleRoot(t *testing.T) fs.FS {
	t.Helper()
	for dir := "."; len(dir) < 100; dir = filepath.Join(dir, "..") {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return os.DirFS(dir)
		}
	}
	t.Fatal("the test runs outside the module")
	return nil
}

// Files returns the contents of the files at any depth below a folder of the module whose names match a pattern, in the
// order of their paths. It leaves tests out.
func Files(t *testing.T, folder, pattern string) (files []File) {
	t.Helper()
	root := moduleRoot(t)
	err := fs.WalkDir(root, folder, func(name string, entry fs.DirEntry, err error) error {
		matches, _ := path.Match(pattern, path.Base(name))
		if err != nil || !matches || entry.IsDir() || strings.HasSuffix(name, "_test.go") {
			return err
		}
		data, err := fs.ReadFile(root, name)
		files = append(files, File{Path: name, Data: data})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// File is a file of the module.
type File struct {
	Path string
	Data []byte
}

// Constants notes what the first group of a regular expression matches in the Go files below a folder.
// It reads the source, because a program cannot list the constants of a package.
func (s Surface) Constants(t *testing.T, subject, folder, expression string) {
	t.Helper()
	compiled := regexp.MustCompile(expression)
	for _, file := range Files(t, folder, "*.go") {
		for _, match := range compiled.FindAllSubmatch(file.Data, -1) {
			s.Add(subject, string(match[1]))
		}
	}
}
