// Package remotetest has the servers that tests load sources from.
package remotetest

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/rogpeppe/go-internal/txtar"

	"dunnage.dev/dunnage/internal/source/archive"
	"dunnage.dev/dunnage/internal/source/folder"
)

// Guarded lets in the user "user" with the password "hunter2".
func Guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "user" || password != "hunter2" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Registry is an OCI registry in memory.
func Registry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

// Archive returns the files of a txtar archive as a gzipped tar.
func Archive(t *testing.T, files string) []byte {
	t.Helper()
	var list []folder.File
	for _, f := range txtar.Parse([]byte(files)).Files {
		list = append(list, folder.File{Rel: f.Name, Data: f.Data})
	}
	data, err := archive.Pack(list)
	must(t, err)
	return data
}

// Write puts the files of a txtar archive in a folder.
func Write(t *testing.T, dir, files string) {
	t.Helper()
	for _, f := range txtar.Parse([]byte(files)).Files {
		path := filepath.Join(dir, f.Name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, f.Data, 0o644))
	}
}

// Push publishes the files of a txtar archive as an image.
func Push(t *testing.T, reference, files string) {
	t.Helper()
	data := Archive(t, files)
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil })
	must(t, err)
	image, err := mutate.AppendLayers(empty.Image, layer)
	must(t, err)
	ref, err := name.ParseReference(reference)
	must(t, err)
	must(t, remote.Write(ref, image, remote.WithContext(t.Context())))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
