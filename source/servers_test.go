package source_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/source/archive"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/remotetest"
)

// serve returns the host and port of a server on loopback.
func serve(t *testing.T, handler http.Handler) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

func fileServer(dir string) http.Handler { return http.FileServer(http.Dir(dir)) }

// pack returns a folder as a gzipped tar, with its files below prefix.
func pack(t *testing.T, dir, prefix string) string {
	t.Helper()
	files, err := folder.Files(t.Context(), folder.Local(dir), &limit.Tally{}, func(string, os.FileInfo) bool { return true })
	must(t, err)
	for i := range files {
		files[i].Rel = strings.TrimPrefix(prefix+"/"+files[i].Rel, "/")
	}
	data, err := archive.Pack(files)
	must(t, err)
	return string(data)
}

// tarOf packs entries of the forms "name" for a ConfigMap, "name -> target" for a link and "name => target" for a hard one.
func tarOf(t *testing.T, entries ...string) string {
	t.Helper()
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := tar.NewWriter(zipped)
	for _, entry := range entries {
		body := configMap(strings.TrimSuffix(filepath.Base(entry), ".yaml"))
		header := &tar.Header{Name: entry, Size: int64(len(body)), Mode: 0o644}
		for arrow, kind := range map[string]byte{" -> ": tar.TypeSymlink, " => ": tar.TypeLink} {
			if name, target, ok := strings.Cut(entry, arrow); ok {
				header, body = &tar.Header{Name: name, Linkname: target, Typeflag: kind}, ""
			}
		}
		must(t, w.WriteHeader(header))
		_, err := w.Write([]byte(body))
		must(t, err)
	}
	must(t, errors.Join(w.Close(), zipped.Close()))
	return out.String()
}

// gitServer serves the repositories below the working directory.
func gitServer(t *testing.T) http.Handler {
	dir, err := os.Getwd()
	must(t, err)
	return remotetest.Git(dir)
}

// gitsOwnServer is gitServer with git's own program, which also serves commits without their history.
func gitsOwnServer(t *testing.T) http.Handler {
	program, err := exec.LookPath("git")
	if err != nil {
		t.Skip("git is not installed")
	}
	dir, err := os.Getwd()
	must(t, err)
	return &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}, Stderr: io.Discard}
}
