package origin_test

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/source/remotetest"
)

func TestSeveralSourcesMakeOneBundle(t *testing.T) {
	w := newWorld(t)
	w.file("web.example.com/a.yaml", configMap("web"))
	remotetest.Push(t, w.registry("oci.example.com", open)+"/app:1", "-- manifests/a.yaml --\n"+configMap("oci"))
	dir := t.TempDir()
	remotetest.Write(t, dir, "-- org/repo/deploy/a.yaml --\n"+configMap("git"))
	remotetest.Commit(t, filepath.Join(dir, "org/repo"), "v1")
	w.Handle("git.example.com/", remotetest.Git(dir))
	w.file("charts.example.com/index.yaml", "entries: {app: [{version: 1.0.0, urls: [app.tgz]}, {version: 2.0.0, urls: [missing.tgz]}]}")
	w.file("charts.example.com/app.tgz", string(remotetest.Archive(t, chart(""))))
	inRepo := w.at("app")
	inRepo.Repo, inRepo.Version = "https://charts.example.com", "1.x"
	inRepo.Values = []origin.Values{{Name: "first", Data: []byte("name: first")}, {Name: "second", Data: []byte("\ufeff{\"name\": \"second\"}\r\n")}}
	equal(t, w.load(
		w.at("https://web.example.com/a.yaml"), w.at("oci://oci.example.com/app:1"), w.at("https://git.example.com/org/repo//deploy?ref=v1"), inRepo,
		origin.Source{ConfigMaps: []origin.ConfigMap{{Name: "c", Data: map[string]string{"a.yaml": configMap("held")}}}},
	), "git held oci second web")
}

func TestConfigMapsAreAFolder(t *testing.T) {
	w := newWorld(t)
	held := func(maps ...origin.ConfigMap) string { return w.load(origin.Source{ConfigMaps: maps}) }
	text := origin.ConfigMap{Name: "text", Data: map[string]string{"a.yaml": configMap("a"), "README": "no manifest"}}
	binary := origin.ConfigMap{Name: "binary", BinaryData: map[string][]byte{
		"b.yaml": []byte(configMap("b")), "more.tar.gz": remotetest.Archive(t, "-- deep/c.yaml --\n"+configMap("c")),
	}}
	equal(t, held(text, binary), "a b c")
	equal(t, held(
		origin.ConfigMap{Name: "top", Data: map[string]string{"Chart.yaml": strings.Replace(chartFile, "app", "top", 1)}},
		origin.ConfigMap{Name: "templates", Folder: "templates", Data: map[string]string{"a.yaml": configMap("{{ .Chart.Name }}")}},
		origin.ConfigMap{Name: "charts", Folder: "charts", BinaryData: map[string][]byte{"app.tgz": remotetest.Archive(t, strings.ReplaceAll("\n"+chart(""), "\n-- ", "\n-- app/"))}},
	), "default top")
	refused(t, held(text, text), `contains "README" twice`)
	refused(t, held(origin.ConfigMap{Name: "empty"}), "contains no objects")
	refused(t, held(origin.ConfigMap{Name: "up", Folder: "../up", Data: text.Data}), "[unsafe-path]")
	refused(t, held(origin.ConfigMap{Name: "bad", Data: map[string]string{"a.yaml": "a: b\n  c: d\n"}}), "configmap:bad/a.yaml:2")
}

func TestAFormatAndAPathCanBeDemanded(t *testing.T) {
	w := newWorld(t)
	files := "-- dunnage.yaml --\nsources: [other]\n-- other/a.yaml --\n" + configMap("other") + "-- manifests/a.yaml --\n" + configMap("plain")
	remotetest.Push(t, w.registry("oci.example.com", open)+"/app:1", files)
	w.file("web.example.com/download", string(remotetest.Archive(t, "-- manifests/a.yaml --\n"+configMap("plain"))))
	for _, s := range []origin.Source{w.at("oci://oci.example.com/app:1"), w.at("https://web.example.com/download"), w.packed(files)} {
		s.Path, s.Format = "manifests", origin.Plain
		equal(t, w.load(s), "plain")
		s.Format = origin.Chart
		refused(t, w.load(s), "is not a chart")
		s.Format = origin.OLM
		refused(t, w.load(s), "is not an OLM bundle")
		s.Path = "missing"
		refused(t, w.load(s), `has no "missing"`)
		s.Path = "../.."
		refused(t, w.load(s), "[unsafe-path]")
	}
}

func TestASettingThatNoSourceTakesIsRefused(t *testing.T) {
	w := newWorld(t)
	s := w.packed("-- a.yaml --\n" + configMap("a"))
	s.Values = []origin.Values{{Name: "v", Data: []byte("a: b")}}
	refused(t, w.load(s), "does not take these settings")
	refused(t, w.load(origin.Source{}), "either a location or ConfigMaps")
}

func TestUnchangedDownloadsNothing(t *testing.T) {
	w := newWorld(t)
	var version atomic.Int32
	var sent atomic.Int32
	text := func() string { return configMap(fmt.Sprint("v", version.Load())) }
	w.HandleFunc("web.example.com/{file}", func(response http.ResponseWriter, r *http.Request) {
		if r.PathValue("file") == "tagged.yaml" {
			response.Header().Set("ETag", fmt.Sprintf(`"%d"`, version.Load()))
		}
		http.ServeContent(counted{response, &sent}, r, "", time.Time{}, strings.NewReader(text()))
	})
	registry, dir := w.registry("oci.example.com", open), t.TempDir()
	w.Handle("git.example.com/", remotetest.Git(dir))
	publish := func() {
		version.Add(1)
		remotetest.Push(t, registry+"/app:1", "-- manifests/a.yaml --\n"+text())
		remotetest.Push(t, fmt.Sprintf("%s/ranged:1.0.%d", registry, version.Load()), "-- manifests/a.yaml --\n"+text())
		remotetest.Write(t, dir, "-- org/repo/a.yaml --\n"+text())
		remotetest.Commit(t, filepath.Join(dir, "org/repo"), "")
	}
	publish()
	for name, s := range map[string]origin.Source{
		"tag": w.at("oci://oci.example.com/app:1"), "no tag": w.at("oci://oci.example.com/ranged"), "git": w.at("git::https://git.example.com/org/repo"),
		"ETag": w.at("https://web.example.com/tagged.yaml"), "no ETag": w.at("https://web.example.com/bare.yaml"),
		"base": w.packed("-- kustomization.yaml --\nresources: [https://web.example.com/tagged.yaml]\n"),
	} {
		t.Run(name, func(t *testing.T) {
			request := origin.Request{Sources: []origin.Source{s}}
			result, err := w.loader.Load(t.Context(), request)
			must(t, err)
			w.seen()
			sent.Store(0)
			equal(t, w.loader.Unchanged(t.Context(), request, result.Stamp), true)
			if seen := w.seen(); strings.Contains(seen, "/blobs/") || strings.Contains(seen, "POST") || sent.Load() > 0 && name != "no ETag" {
				t.Errorf("content was fetched:\n%s", seen)
			}
			equal(t, w.loader.Unchanged(t.Context(), request, origin.Stamp{}), false)
			equal(t, w.loader.Unchanged(t.Context(), origin.Request{Sources: request.Sources, Namespace: "other"}, result.Stamp), false)
			publish()
			equal(t, w.loader.Unchanged(t.Context(), request, result.Stamp), false)
		})
	}
}

// counted counts the writes to a response's body.
type counted struct {
	http.ResponseWriter
	writes *atomic.Int32
}

func (c counted) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.ResponseWriter.Write(p)
}

func TestAChangedConfigMapIsAnotherSource(t *testing.T) {
	w := newWorld(t)
	request := func(name string) origin.Request {
		return origin.Request{Sources: []origin.Source{w.packed("-- a.yaml --\n" + configMap(name))}}
	}
	a, err := w.loader.Load(t.Context(), request("a"))
	must(t, err)
	b, err := w.loader.Load(t.Context(), request("b"))
	must(t, err)
	equal(t, w.loader.Unchanged(t.Context(), request("a"), a.Stamp), true)
	equal(t, w.loader.Unchanged(t.Context(), request("b"), a.Stamp), false)
	equal(t, a.Bundle.Sources[0].Resolved == b.Bundle.Sources[0].Resolved, false)
}

func TestASlowServerHoldsUpNoOtherLoad(t *testing.T) {
	w := newWorld(t)
	asked, answer := make(chan struct{}), make(chan struct{})
	w.HandleFunc("slow.example.com/", func(response http.ResponseWriter, _ *http.Request) {
		close(asked)
		<-answer
		_, _ = io.WriteString(response, configMap("slow"))
	})
	var slow, others sync.WaitGroup
	slow.Go(func() {
		equal(t, w.load(w.packed("-- kustomization.yaml --\nresources: [https://slow.example.com/a.yaml]\n")), "slow")
	})
	<-asked
	for i := range 8 {
		others.Go(func() {
			equal(t, w.load(w.packed(fmt.Sprintf("-- kustomization.yaml --\nresources: [a.yaml]\nnamePrefix: p%d\n-- a.yaml --\n%s", i, configMap("a")))), fmt.Sprintf("p%da", i))
		})
	}
	others.Wait()
	close(answer)
	slow.Wait()
}
