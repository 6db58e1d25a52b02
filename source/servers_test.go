package source_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/server"
	"github.com/google/go-containerregistry/pkg/registry"

	"dunnage.dev/dunnage/internal/source/archive"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/limit"
)

// serve returns the host and port of a server on loopback.
func serve(t *testing.T, handler http.Handler) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

// guarded lets in the user "user" with the password "hunter2".
func guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "user" || password != "hunter2" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func fileServer(dir string) http.Handler { return http.FileServer(http.Dir(dir)) }

func newRegistry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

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

// commit commits all that is in a folder, and tags it if tag is not empty.
func commit(t *testing.T, dir, tag string) plumbing.Hash {
	t.Helper()
	repo, err := git.PlainOpen(dir)
	if err != nil {
		repo, err = git.PlainInit(dir, false)
	}
	must(t, err)
	tree, err := repo.Worktree()
	must(t, err)
	must(t, tree.AddWithOptions(&git.AddOptions{All: true}))
	author := &object.Signature{Name: "test", Email: "test@example.com", When: time.Now()}
	hash, err := tree.Commit("change", &git.CommitOptions{Author: author})
	must(t, err)
	if tag != "" {
		_, err = repo.CreateTag(tag, hash, &git.CreateTagOptions{Tagger: author, Message: tag})
		must(t, err)
	}
	return hash
}

// gitServer serves the repositories below the working directory over git's smart HTTP protocol.
func gitServer(t *testing.T) http.Handler {
	dir, err := os.Getwd()
	must(t, err)
	repositories := server.NewServer(server.NewFilesystemLoader(osfs.New(dir)))
	answer := func(w http.ResponseWriter, r *http.Request) error {
		repo, isPack := strings.CutSuffix(strings.TrimSuffix(r.URL.Path, "/info/refs"), "/git-upload-pack")
		session, err := repositories.NewUploadPackSession(&transport.Endpoint{Path: repo + "/.git"}, nil)
		if err != nil || repo == r.URL.Path {
			return errors.New("not found")
		}
		offer, err := session.AdvertisedReferences()
		if err != nil {
			return err
		}
		if !isPack {
			offer.Prefix = [][]byte{[]byte("# service=git-upload-pack"), pktline.Flush}
			return offer.Encode(w)
		}
		request := packp.NewUploadPackRequest()
		if err := request.Decode(r.Body); err != nil {
			return err
		}
		response, err := session.UploadPack(r.Context(), request)
		if err != nil {
			return err
		}
		return response.Encode(w)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := answer(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
		}
	})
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
