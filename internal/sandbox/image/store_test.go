//go:build unix

package image_test

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"

	"dunnage.dev/dunnage/internal/sandbox/image"
	"dunnage.dev/dunnage/internal/sandbox/image/imagetest"
	"dunnage.dev/dunnage/internal/sandbox/pull"
	"dunnage.dev/dunnage/internal/source/remotetest"
)

// TestMain keeps the logins of whoever runs the tests out of them.
func TestMain(m *testing.M) {
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "HELM_REGISTRY_CONFIG", "REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"} {
		if err := os.Setenv(variable, "/nonexistent"); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// layer has an entry for each of "PATH=CONTENT", "PATH/", "PIPE|", "PATH->SYMLINK" and "PATH=>HARDLINK".
func layer(t *testing.T, entries ...string) imagetest.Layer {
	var files []imagetest.File
	for _, entry := range entries {
		path, content, _ := strings.Cut(entry, "=")
		file := imagetest.Text(path, content)
		if from, to, ok := strings.Cut(entry, "->"); ok {
			file = imagetest.File{Header: tar.Header{Name: from, Typeflag: tar.TypeSymlink, Linkname: to}}
		} else if from, to, ok := strings.Cut(entry, "=>"); ok {
			file = imagetest.File{Header: tar.Header{Name: from, Typeflag: tar.TypeLink, Linkname: to}}
		} else if strings.HasSuffix(entry, "/") {
			file.Typeflag, file.Mode = tar.TypeDir, 0o555
		} else if strings.HasSuffix(entry, "|") {
			file.Typeflag = tar.TypeFifo
		}
		files = append(files, file)
	}
	return imagetest.NewLayer(t, files...)
}

func holding(t *testing.T, entries ...string) imagetest.Image {
	return imagetest.New(t, imagetest.Config{}, layer(t, entries...))
}

// listing describes the files and links below a root as layer does.
func listing(root string) (entries []string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		relative := must(filepath.Rel(root, path))
		if entry.Type() == fs.ModeSymlink {
			entries = append(entries, relative+"->"+must(os.Readlink(path)))
		} else if !entry.IsDir() {
			entries = append(entries, relative+"="+string(must(os.ReadFile(path))))
		}
		return nil
	})
	return entries
}

func newStore(t *testing.T, options image.Options, from ...string) *image.Store {
	if options.Dir == "" {
		options.Dir = t.TempDir()
	}
	for _, text := range from {
		options.From = append(options.From, must(image.ParseFrom(text)))
	}
	store := must(image.NewStore(options))
	t.Cleanup(store.Close)
	return store
}

func wantFiles(t *testing.T, store *image.Store, name string, want ...string) pull.Image {
	t.Helper()
	got, err := store.Pull(t.Context(), name, nil)
	if err != nil {
		t.Error(err)
	} else if diff := cmp.Diff(want, listing(got.Root)); diff != "" {
		t.Errorf("%s:\n%s", name, diff)
	}
	return got
}

func wantError(t *testing.T, store *image.Store, name, text string) {
	t.Helper()
	if _, err := store.Pull(t.Context(), name, nil); err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v, want an error about %q", name, err, text)
	}
}

func TestLayersApplyAsInAContainer(t *testing.T) {
	for name, c := range map[string]struct{ lower, upper, want string }{
		"a whiteout":                             {"a=1 d/b=2 d/e/c=3", ".wh.a= d/.wh.e=", "d/b=2"},
		"a whiteout spares its own layer":        {"a=1", "a=2 .wh.a=", "a=2"},
		"an opaque folder":                       {"d/a=1 d/e/b=2 c=3", "d/e/new=4 d/.wh..wh..opq= d/f=5", "c=3 d/e/new=4 d/f=5"},
		"a file replaces a folder, and the rest": {"a/b=1 c=2", "a=3 c/ c/d=4", "a=3 c/d=4"},
		"a folder keeps its content":             {"d/ d/a=1", "d/ d/b=2", "d/a=1 d/b=2"},
		"a hard link outlives its target":        {"a=1 b=>a", "c=>/a a=2", "a=2 b=1 c=1"},
		"a hard link to what is not unpacked":    {"a=1 p| b=>p|", "c=>b", "a=1"},
		"a write through links":                  {"var/run->/run lib->usr/lib", "var/run/a=1 lib/b=2", "lib->usr/lib run/a=1 usr/lib/b=2 var/run->/run"},
		"a file replaces a link":                 {"a=1 b->a", "b=2", "a=1 b=2"},
		"a link replaces a folder":               {"d/a=1", "d/b=2 d->e d/c=3", "d->e e/c=3"},
		"nothing leads above the root":           {"up->../../..", "../../a=1 /b=2 up/c=3", "a=1 b=2 c=3 up->../../.."},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lower := layer(t, strings.Fields(c.lower)...).Compressed(t, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
			upper := layer(t, strings.Fields(c.upper)...).Compressed(t, func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) })
			registry := imagetest.NewRegistry(t)
			registry.Push("example.com/app:1", imagetest.New(t, imagetest.Config{}, lower, upper))
			wantFiles(t, registry.Store(t), "example.com/app:1", strings.Fields(c.want)...)
		})
	}
}

func TestAnImageTouchesNothingOutsideItsRoot(t *testing.T) {
	outside := t.TempDir()
	remotetest.Write(t, outside, "-- mine --\nkept")
	registry := imagetest.NewRegistry(t)
	registry.Push("writes:1", holding(t, "out->"+outside, "out/mine=lost", "out/new=1", "file->"+outside+"/mine", "file=lost"))
	registry.Push("hides:1", holding(t, "out->"+outside, "out/.wh.mine=", "out/.wh..wh..opq="))
	registry.Push("links:1", holding(t, "stolen=>../../../../../../.."+outside+"/mine"))
	registry.Push("parent:1", holding(t, ".wh...="))
	registry.Push("loop:1", holding(t, "a->a", "a/b=1"))
	registry.Push("special:1", imagetest.New(t, imagetest.Config{}, imagetest.NewLayer(t,
		imagetest.File{Header: tar.Header{Name: "disk", Typeflag: tar.TypeBlock}}, imagetest.File{Header: tar.Header{Name: "su", Mode: 0o4111}})))
	store := registry.Store(t)
	must(store.Pull(t.Context(), "writes:1", nil))
	must(store.Pull(t.Context(), "hides:1", nil))
	wantError(t, store, "links:1", "no such file")
	wantError(t, store, "parent:1", "names no file")
	wantError(t, store, "loop:1", "too many levels")
	if mode := must(os.Stat(filepath.Join(wantFiles(t, store, "special:1", "su=").Root, "su"))).Mode(); mode != 0o511 {
		t.Errorf("the mode is %s", mode)
	}
	if diff := cmp.Diff([]string{"mine=kept\n"}, listing(outside)); diff != "" {
		t.Error(diff)
	}
}

func TestLimits(t *testing.T) {
	registry := imagetest.NewRegistry(t)
	zeros := layer(t, "a="+strings.Repeat("0", 3<<20))
	registry.Push("large:1", imagetest.New(t, imagetest.Config{}, zeros))
	registry.Push("bomb:1", imagetest.New(t, imagetest.Config{}, zeros.Compressed(t, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })))
	registry.Push("many:1", holding(t, "a=", "b/c/d=", "e="))
	dir := t.TempDir()
	store := newStore(t, image.Options{Dir: dir, Limits: image.Limits{Bytes: 2 << 20, Files: 4}}, registry.From())
	wantError(t, store, "large:1", "limit of 2 MiB")
	wantError(t, store, "bomb:1", "limit of 2 MiB")
	wantError(t, store, "many:1", "limit of 4")
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("the cache has %v", left)
	}
}

func TestThePlatformIsThisMachines(t *testing.T) {
	build := func(system, architecture, variant string) imagetest.Image {
		platform := v1.Platform{OS: system, Architecture: architecture, Variant: variant}
		return imagetest.NewFor(t, platform, imagetest.Config{User: "65532", Entrypoint: []string{"/manager"}}, layer(t, "for="+platform.String()))
	}
	registry, foreign := imagetest.NewRegistry(t), build("linux", "mips", "")
	index := imagetest.Index(t, build("unknown", "unknown", ""), foreign, build("windows", runtime.GOARCH, ""),
		build("linux", runtime.GOARCH, "v3"), build("linux", runtime.GOARCH, ""))
	registry.Push("all:1", index)
	registry.Push("index:1", imagetest.Index(t, foreign))
	registry.Push("alone:1", foreign)
	store := registry.Store(t)
	wantFiles(t, store, "all:2@"+index.Digest.String(), "for=linux/"+runtime.GOARCH)
	if got := wantFiles(t, store, "all:1", "for=linux/"+runtime.GOARCH); got.User != "65532" || len(got.Entrypoint) != 1 {
		t.Errorf("got %+v", got)
	}
	wantError(t, store, "index:1", "it is for linux/mips")
	wantError(t, store, "alone:1", "it is for linux/mips")
	wantError(t, store, "absent:1", "manifest unknown")
	wantError(t, store, "Not A Name", "not the name of an image")
}

// layout writes an OCI layout of images, by their names.
func layout(t *testing.T, images map[string]imagetest.Image) string {
	dir, index := t.TempDir(), v1.IndexManifest{SchemaVersion: 2}
	_ = os.MkdirAll(filepath.Join(dir, "blobs", "sha256"), 0o755)
	for name, content := range images {
		content.Annotations = map[string]string{"org.opencontainers.image.ref.name": name}
		index.Manifests = append(index.Manifests, content.Descriptor)
		for digest, file := range content.Blobs {
			must(0, os.WriteFile(filepath.Join(dir, "blobs", "sha256", digest.Hex), must(os.ReadFile(file)), 0o644))
		}
	}
	must(0, os.WriteFile(filepath.Join(dir, "index.json"), must(json.Marshal(index)), 0o644))
	return dir
}

func TestContentMustMatchItsDigest(t *testing.T) {
	for part, text := range map[string]string{"layer": "honest", "configuration": "65532", "manifest": "schemaVersion"} {
		content := imagetest.New(t, imagetest.Config{User: "65532"}, layer(t, "a=honest"))
		for _, file := range content.Blobs {
			must(0, os.WriteFile(file, []byte(strings.Replace(string(must(os.ReadFile(file))), text, "X"+text[1:], 1)), 0o644))
		}
		registry := imagetest.NewRegistry(t)
		registry.Push(part+":1", content)
		wantError(t, registry.Store(t), part+"@"+content.Digest.String(), "sha256:")
		wantError(t, newStore(t, image.Options{}, "*="+layout(t, map[string]imagetest.Image{"1": content})), part, "does not match")
	}
}

func TestImagesFromElsewhere(t *testing.T) {
	registry, one, two := imagetest.NewRegistry(t), holding(t, "v=1"), holding(t, "v=2")
	saved := map[name.Reference]v1.Image{
		must(name.NewTag("shop:1")): must(remote.Image(must(name.NewTag(registry.Push("mirror/shop:1", one))))),
		must(name.NewTag("shop:2")): must(remote.Image(must(name.NewTag(registry.Push("mirror/shop:2", two))))),
	}
	docker := filepath.Join(t.TempDir(), "saved.tar")
	must(0, tarball.MultiRefWriteToFile(docker, saved))
	folder := layout(t, map[string]imagetest.Image{"1": one, "docker.io/library/shop:2": imagetest.Index(t, two)})
	archive := must(os.Create(filepath.Join(t.TempDir(), "oci.tgz")))
	compressed := gzip.NewWriter(archive)
	files := tar.NewWriter(compressed)
	must(0, files.AddFS(os.DirFS(folder)))
	for _, writer := range []io.Closer{files, compressed, archive} {
		must(0, writer.Close())
	}

	for _, from := range []string{"shop=" + docker, "shop=" + folder, "shop=" + archive.Name(),
		"shop=oci://" + registry.Host + "/mirror/shop", "sh*=" + registry.Host + "/mirror/sh*"} {
		// The entry with a tag wins, and the entry for every name keeps a mistake on loopback.
		store := newStore(t, image.Options{}, registry.From(), from, "shop:9="+registry.Host+"/mirror/shop:1")
		wantFiles(t, store, "shop:1", "v=1")
		wantFiles(t, store, "shop:2", "v=2")
		wantFiles(t, store, "shop:9", "v=1")
		if _, err := store.Pull(t.Context(), "shop:3", nil); err == nil {
			t.Errorf("%s has a tag that nobody gave it", from)
		}
	}
	wantFiles(t, newStore(t, image.Options{}, "*="+layout(t, map[string]imagetest.Image{"dev": two})), "any:5", "v=2")
	wantError(t, newStore(t, image.Options{}, "*="+t.TempDir()), "shop:1", "neither an OCI layout")
	for _, text := range []string{"shop", "=./a", "shop=", "shop=./absent", "shop=absent.tar", "shop=Not A Name", "shop=mirror/*", "shop=u:p@host/a"} {
		if _, err := image.ParseFrom(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestLogins(t *testing.T) {
	registry := imagetest.NewRegistry(t, remotetest.Guarded)
	private := registry.Push("private:1", holding(t, "a=1"))
	config := func(host, password string) []byte {
		return fmt.Appendf(nil, `{"auths":{%q:{"username":"user","password":%q}}}`, host, password)
	}
	try := func(secrets ...pull.Secret) error {
		_, err := newStore(t, image.Options{}).Pull(t.Context(), private, secrets)
		return err
	}
	stale := pull.Secret{".dockerconfigjson": config(registry.Host, "expired")}
	if err := try(stale, pull.Secret{".dockerconfigjson": config("other.example.com", "hunter2")}); err == nil || strings.Contains(err.Error(), "expired") {
		t.Errorf("with no login that fits: %v", err)
	}
	if err := try(pull.Secret{"other": nil}, stale, pull.Secret{".dockerconfigjson": config(registry.Host, "hunter2")}); err != nil {
		t.Errorf("with a pull secret: %v", err)
	}
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	must(0, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), config(registry.Host, "hunter2"), 0o600))
	if err := try(stale); err != nil {
		t.Errorf("with the user's login: %v", err)
	}
}

func TestRunsShareTheCache(t *testing.T) {
	files := layer(t, "a=1")
	var downloads, finished atomic.Int32
	registry := imagetest.NewRegistry(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, files.Digest.Hex) {
				downloads.Add(1)
			}
			next.ServeHTTP(w, r)
		})
	})
	registry.Push("app:1", imagetest.New(t, imagetest.Config{}, files))
	options := image.Options{Dir: t.TempDir(), OnProgress: func(p image.Progress) {
		if p.Done && p.Read == files.Size && p.Total == files.Size {
			finished.Add(1)
		}
	}}
	var runs sync.WaitGroup
	for range 8 {
		store := newStore(t, options, registry.From())
		runs.Go(func() { wantFiles(t, store, "app:1", "a=1") })
	}
	runs.Wait()
	if downloads.Load() != 1 || finished.Load() != 1 {
		t.Errorf("%d downloads, and %d reported", downloads.Load(), finished.Load())
	}
	registry.Push("app:1", holding(t, "a=2"))
	wantFiles(t, newStore(t, options, registry.From()), "app:1", "a=2")
}

func TestTheCacheIsBoundedAndMendsItself(t *testing.T) {
	registry := imagetest.NewRegistry(t)
	for _, name := range []string{"held", "old", "recent", "new"} {
		registry.Push(name+":1", holding(t, name+"="))
	}
	// An image of one file counts as 4 KiB.
	options := image.Options{Dir: t.TempDir(), Limits: image.Limits{CacheBytes: 3 * 4096}}
	use := func(name string) string {
		store := newStore(t, options, registry.From())
		defer store.Close()
		return wantFiles(t, store, name+":1", name+"=").Root
	}
	exists := func(path string) bool { _, err := os.Stat(path); return err == nil }
	held := wantFiles(t, newStore(t, options, registry.From()), "held:1", "held=").Root
	recent, old := use("recent"), use("old")
	must(0, os.Chtimes(filepath.Join(old, "..", "size"), time.Time{}, time.Now().Add(-time.Hour)))
	must(0, os.Chtimes(filepath.Join(held, "..", "size"), time.Time{}, time.Now().Add(-2*time.Hour)))
	newest := use("new")
	if !exists(held) || exists(old) || !exists(recent) {
		t.Errorf("held: %t, old: %t, recent: %t", exists(held), exists(old), exists(recent))
	}

	// A run that is killed while it unpacks leaves files, and no size.
	for _, root := range []string{recent, newest} {
		must(0, os.Remove(filepath.Join(root, "..", "size")))
		must(0, os.WriteFile(filepath.Join(root, "half"), nil, 0o600))
	}
	if use("recent"); exists(newest) {
		t.Error("what a killed run left is still there")
	}
}
