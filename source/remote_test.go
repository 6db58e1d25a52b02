package source_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/remotetest"
	"dunnage.dev/dunnage/source"
)

func sum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestFilesAndArchivesFromAWebServer(t *testing.T) {
	inFolder(t, echoChart+"-- www/install.yaml --\n"+configMap("web")+"-- www/values.yaml --\nbig: 1\n-- www/page.yaml --\n<!DOCTYPE html>\n"+
		"-- tree/one/a.yaml --\n"+configMap("one")+"-- tree/two/a.yaml --\n"+configMap("two"))
	write(t, "www/tree.tar.gz", pack(t, "tree", "tree-1.0"))
	write(t, "www/download", pack(t, "app", "app"))
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	must(t, w.AddFS(os.DirFS("tree")))
	must(t, w.Close())
	write(t, "www/tree.zip", zipped.String())
	downloads := t.TempDir()
	t.Setenv("TMPDIR", downloads)
	host := serve(t, remotetest.Guarded(fileServer("www")))
	base := "http://user:hunter2@" + host

	b := load(t, source.Options{}, base+"/install.yaml?token=hunter2")
	equal(t, fmt.Sprint(b.Sources), "[{http://"+host+"/install.yaml sha256:"+sum(configMap("web"))+"}]")
	equal(t, b.Objects[0].Origin.String(), "http://"+host+"/install.yaml:1")
	for path, want := range map[string]string{"/tree.tar.gz": "one two", "/tree.tar.gz//tree-1.0/two": "two", "/tree.zip": "one two"} {
		equal(t, names(load(t, source.Options{}, base+path)), want)
	}
	b = load(t, source.Options{Chart: source.ChartOptions{ValueFiles: []string{base + "/values.yaml"}}}, base+"/download")
	equal(t, field(t, b, "a", ".data.values"), `{"big":1}`)

	closed := httptest.NewServer(nil)
	closed.Close()
	for location, want := range map[string]string{
		base + "/absent.yaml?token=hunter2":                        "fetch http://" + host + "/absent.yaml: the server answers 404 Not Found",
		"http://user:hunter22@" + host + "/install.yaml":           "401 Unauthorized",
		"http://user:a/hunter2@" + host + "/install.yaml":          "fetch http://" + host + "/install.yaml: it is not a valid URL",
		base + "/page.yaml":                                        "it is a web page",
		base + "/tree.zip//absent":                                 `it has no "absent"`,
		base + "/tree.zip//../..":                                  "error[unsafe-path]",
		base + "/org/absent":                                       "404 Not Found; as a git repository: repository not found",
		"http://hunter2@" + closed.Listener.Addr().String() + "/a": "refused",
		"ftp://user:hunter2@" + host + "/a.yaml":                   "the scheme is none of",
	} {
		lacks(t, refused(t, want, source.Options{}, location), "hunter2")
	}
	left, err := filepath.Glob(filepath.Join(downloads, "*"))
	must(t, err)
	equal(t, len(left), 0)
}

func TestArchivesStayInTheirRoot(t *testing.T) {
	inFolder(t, "-- outside.yaml --\n"+configMap("outside"))
	outside, err := filepath.Abs("outside.yaml")
	must(t, err)
	for _, entries := range [][]string{
		{"../a.yaml"}, {outside}, {`a\..\..\b.yaml`}, {"a.yaml -> " + outside}, {"a.yaml -> ../a.yaml"}, {"a.yaml => ../a.yaml"}, {"a.yaml => " + outside},
		{"d -> ..", "d/a.yaml"}, {"d/up -> ..", "out -> d/up/.."}, {"a -> b", "b -> a"},
	} {
		write(t, "a.tgz", tarOf(t, entries...))
		refused(t, "error[unsafe-path] a.tgz:", source.Options{}, "a.tgz")
	}
	write(t, "a.tgz", tarOf(t, "./d/a.yaml", "e/soft.yaml -> ../d/a.yaml", "e/hard.yaml => d/a.yaml", "d/._a.yaml"))
	equal(t, names(load(t, source.Options{}, "a.tgz")), "a a a")

	for _, file := range [][2]string{
		{"dunnage.yaml", "sources: [" + outside + "]"}, {"dunnage.yaml", "sources: [../..]"}, {"dunnage.yaml", "sources: [\"file://" + outside + "\"]"},
		{"kustomization.yaml", "resources: [../..]"}, {"kustomization.yaml", "resources: [\"file://" + outside + "\"]"},
	} {
		dir := t.TempDir()
		write(t, filepath.Join(dir, file[0]), file[1])
		write(t, "a.tgz", pack(t, dir, "a"))
		refused(t, "error[unsafe-path]", source.Options{}, "a.tgz")
	}
}

func TestLimitsOnDownloadsAndArchives(t *testing.T) {
	inFolder(t, echoChart)
	whole := tarOf(t, "a.yaml", "b.yaml")
	write(t, "a.tgz", whole[:len(whole)-6])
	refused(t, "error[invalid-source] a.tgz: is not a whole tar or zip archive", source.Options{}, "a.tgz")
	write(t, "a.tgz", tarOf(t, strings.Repeat("d/", limit.FolderDepth+1)+"a.yaml"))
	refused(t, "folders nested deeper", source.Options{}, "a.tgz")
	write(t, "a.tgz", tarOf(t, slices.Repeat([]string{"._ -> a"}, limit.Files+1)...))
	refused(t, "more files than the limit", source.Options{}, "a.tgz")
	for range limit.Nesting + 1 {
		write(t, "app/charts/app.tgz", pack(t, "app", "app"))
	}
	refused(t, "charts nested deeper", source.Options{}, "app")

	host := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/large.yaml":
			w.Header().Set("Content-Length", fmt.Sprint(limit.SourceBytes+1))
		case "/loop.yaml":
			http.Redirect(w, r, r.URL.Path, http.StatusFound)
		default:
			_, _ = fmt.Fprint(w, configMap("a"))
		}
	}))
	refused(t, "is larger than the limit of 256 MiB", source.Options{}, "http://"+host+"/large.yaml")
	refused(t, "redirects too often", source.Options{}, "http://"+host+"/loop.yaml")
	var many []string
	for i := range limit.Downloads + 1 {
		many = append(many, fmt.Sprintf("http://%s/%d.yaml", host, i))
	}
	refused(t, "past the limit of 200 downloads", source.Options{}, many...)
}

func TestGit(t *testing.T) {
	for name, handler := range map[string]func(*testing.T) http.Handler{"library": gitServer, "program": gitsOwnServer} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, "")
			const dir = "org/repo"
			version := func(name, tag string) string {
				write(t, dir+"/deploy/a.yaml", configMap(name))
				return remotetest.Commit(t, dir, tag).String()
			}
			write(t, dir+"/other/a.yaml", configMap("other"))
			must(t, os.Symlink("../../outside", dir+"/other/link"))
			tagged, inner, head := version("tagged", "v1"), version("inner", ""), version("head", "")
			host := serve(t, remotetest.Guarded(handler(t)))
			t.Setenv("PATH", "")
			local, err := filepath.Abs(dir)
			must(t, err)
			for _, base := range []string{"http://user:hunter2@" + host + "/org/repo", "file://" + filepath.ToSlash(local)} {
				for ref, want := range map[string]string{"": "head " + head, "?ref=master": "head " + head, "?ref=v1": "tagged " + tagged, "?ref=" + inner: "inner " + inner} {
					b := load(t, source.Options{}, base+"//deploy"+ref)
					equal(t, names(b)+" "+b.Sources[0].Resolved, want)
					lacks(t, fmt.Sprint(b.Sources, b.Objects[0].Origin), "hunter2")
				}
				for rest, want := range map[string]string{
					"//deploy?ref=v9": `no branch or tag "v9"`, "//deploy?ref=" + strings.Repeat("1", 40): "has no commit", "//absent": `it has no "absent"`,
					"//other": `"other/link" leads out`, "//..": "error[unsafe-path]",
				} {
					lacks(t, refused(t, want, source.Options{}, base+rest), "hunter2")
				}
			}
			equal(t, names(load(t, source.Options{}, "http://user:hunter2@"+host+"/org/repo/deploy")), "head")
			lacks(t, refused(t, "authentication required", source.Options{}, "http://user:hunter22@"+host+"/org/repo//deploy"), "hunter2")
		})
	}
}

func TestKustomization(t *testing.T) {
	inFolder(t, `
-- org/repo/config/base/kustomization.yaml --
resources: [a.yaml, ../shared]
-- org/repo/config/base/a.yaml --
`+configMap("base", "size: small")+"---\n"+configMap("unwanted", "a: b")+`
-- org/repo/config/shared/kustomization.yaml --
resources: [a.yaml]
-- org/repo/config/shared/a.yaml --
`+configMap("shared", "a: b")+`
-- org/repo/large/kustomization.yaml --
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {name: base}
  patch: '[{"op": "replace", "path": "/data/size", "value": "large"}]'
-- www/crds.yaml --
`+crd("Widget")+`
-- www/motd.txt --
hello
-- www/delete.yaml --
{$patch: delete, apiVersion: v1, kind: ConfigMap, metadata: {name: unwanted}}
`)
	head := remotetest.Commit(t, "org/repo", "v1").String()
	repo, www := "http://"+serve(t, gitServer(t))+"/org/repo", "http://"+serve(t, fileServer("www"))
	t.Setenv("PATH", "")
	write(t, "overlay/kustomization.yaml", fmt.Sprintf(`namespace: prod
commonLabels: {team: a}
bases: ["%[1]s//config/base?ref=v1"]
resources: ["%[2]s/crds.yaml"]
components: ["%[1]s//large?ref=v1"]
patches: [{path: "%[2]s/delete.yaml"}]
transformers:
- |
  {apiVersion: builtin, kind: AnnotationsTransformer, metadata: {name: inline}, annotations: {a: "url=%[2]s/absent"},
   fieldSpecs: [{kind: CustomResourceDefinition, path: metadata/annotations, create: true}]}
generatorOptions: {disableNameSuffixHash: true}
configMapGenerator: [{name: made, files: ["%[2]s/motd.txt", "other=%[2]s/motd.txt"]}]
`, repo, www))
	b := load(t, source.Options{}, "overlay")
	equal(t, names(b), "base made shared widgets.example.com")
	equal(t, field(t, b, "base", ".metadata")+field(t, b, "base", ".data.size"), `{"labels":{"team":"a"},"name":"base","namespace":"prod"}large`)
	equal(t, field(t, b, "made", ".data"), `{"motd.txt":"hello\n","other":"hello\n"}`)
	equal(t, field(t, b, "widgets.example.com", ".metadata.annotations.a"), "url="+www+"/absent")
	equal(t, find(t, b, "widgets.example.com").Origin.File, www+"/crds.yaml")
	equal(t, find(t, b, "base").Origin.File, repo+"//config/base/a.yaml?ref=v1")
	equal(t, find(t, b, "made").Origin.File, filepath.Join("overlay", "kustomization.yaml"))
	equal(t, strings.Count(fmt.Sprint(b.Sources), head), 2)
	equal(t, names(load(t, source.Options{}, repo+"//config/base")), "base shared unwanted")

	write(t, "overlay/kustomization.yaml", "resources: [absent.yaml]\nresources: [../org/repo/config/shared]")
	b, said := attempt(t, source.Options{}, "overlay")
	equal(t, names(b)+" "+said, `shared warning[duplicate-key] overlay/kustomization.yaml:2: the key "resources" is given twice, first on line 1 []`+"\n")

	for text, want := range map[string]string{
		"resources: [absent.yaml]":                     "error[render-failed] overlay: does not build",
		"resources: [\"" + www + "/absent.yaml\"]":     "failed: fetch " + www + "/absent.yaml: the server answers 404",
		"resources: [\"" + repo + "//config?ref=v1\"]": "unable to find one of 'kustomization.yaml'",
		"resources: [../www/crds.yaml]":                "is not in or below",
		"resources: [.]":                               "cycle detected",
		"resource: [a.yaml]":                           `unknown field "resource"`,
		"resources:\n- a\n b: c":                       "error[invalid-syntax] overlay/kustomization.yaml:3",
		"helmCharts: [{name: a}]":                      "has helmCharts",
		"resources: []":                                "error[empty-source]",
	} {
		write(t, "overlay/kustomization.yaml", text)
		lacks(t, refused(t, want, source.Options{}, "overlay"), os.TempDir())
	}
}

func TestChartRepository(t *testing.T) {
	inFolder(t, "-- app/templates/a.yaml --\n"+configMap("app", "version: {{ .Chart.Version }}"))
	var leaked bool
	elsewhere := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		leaked = leaked || r.Header.Get("Authorization") != ""
		fileServer("www/charts").ServeHTTP(w, r)
	}))
	index := "apiVersion: v1\nentries:\n  app:\n"
	for version, base := range map[string]string{"1.0.0": "", "1.10.0": "", "1.9.0": "http://" + elsewhere + "/", "2.0.0-rc.1": "", "0.1.0": ""} {
		write(t, "app/Chart.yaml", chartFile("app", version))
		packed := pack(t, "app", "app")
		write(t, "www/charts/app-"+version+".tgz", packed)
		index += fmt.Sprintf("  - {version: %s, digest: %q, urls: [\"%sapp-%[1]s.tgz\"]}\n", version, sum(packed), base)
	}
	write(t, "www/charts/index.yaml", index)
	write(t, "app/Chart.yaml", chartFile("app", "0.1.0"))
	write(t, "www/charts/app-0.1.0.tgz", pack(t, "app", "changed"))
	s := httptest.NewUnstartedServer(remotetest.Guarded(fileServer("www")))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	from := func(repo, version string) source.Options {
		return source.Options{Chart: source.ChartOptions{Repo: repo, Version: version}}
	}
	refused(t, "certificate", from(s.URL+"/charts", ""), "app")

	write(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})))
	write(t, ".config/repositories.yaml", fmt.Sprintf("repositories:\n- {name: mine, url: %q, username: user, password: hunter2, caFile: ca.pem}\n", s.URL+"/charts"))
	for constraint, want := range map[string]string{"": "1.10.0", "1.0.0": "1.0.0", "<1.10": "1.9.0", ">=2.0.0-0": "2.0.0-rc.1"} {
		equal(t, field(t, load(t, from("", constraint), "mine/app"), "app", ".data.version"), want)
	}
	equal(t, leaked, false)
	b := load(t, from(s.URL+"/charts/", "1.0.0"), "app")
	equal(t, fmt.Sprint(b.Sources), "[{"+s.URL+"/charts/app-1.0.0.tgz sha256:"+sum(read(t, "www/charts/app-1.0.0.tgz"))+"}]")
	refused(t, `none of its 5 versions matches "3.x"`, from("", "3.x"), "mine/app")
	refused(t, "the index has no such chart", from("", ""), "mine/other")
	stale, said := attempt(t, from("", "0.1.0"), "mine/app")
	mentions(t, said, "warning[stale-index] "+s.URL)
	equal(t, field(t, stale, "app", ".data.version"), "0.1.0")
	lacks(t, refused(t, `"example.com/charts" is neither a URL`, from("user:hunter2@example.com/charts", ""), "app"), "hunter2")
	refused(t, "no source is the bare name", from(s.URL, ""), "./app")

	write(t, "top/Chart.yaml", chartFile("top", "1.0.0")+`dependencies: [{name: app, version: 1.x, repository: "@mine"}]`)
	equal(t, field(t, load(t, source.Options{}, "top"), "app", ".data.version"), "1.10.0")
	write(t, "top/Chart.lock", `dependencies: [{name: app, version: 1.0.0, repository: "@mine"}]`)
	equal(t, field(t, load(t, source.Options{}, "top"), "app", ".data.version"), "1.0.0")
	if _, err := os.Stat("top/charts"); err == nil {
		t.Error("loading wrote into the chart")
	}
}

func TestAChartIsAskedForAsHelmDoes(t *testing.T) {
	inFolder(t, "-- app/templates/a.yaml --\n"+configMap("app")+"\n-- app/Chart.yaml --\n"+chartFile("app", "1.0.0"))
	packed := pack(t, "app", "app")
	host := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/index.yaml":
			_, _ = fmt.Fprintf(w, "entries: {app: [{version: 1.0.0, digest: %q, urls: [assets/1]}]}", sum(packed))
		case !strings.Contains(r.Header.Get("Accept"), "application/octet-stream"):
			_, _ = io.WriteString(w, `{"about": "the asset"}`)
		default:
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = io.WriteString(w, packed)
		}
	}))
	equal(t, names(load(t, source.Options{Chart: source.ChartOptions{Repo: "http://" + host}}, "app")), "app")
}

func TestGitIsTriedOnlyAfterAnAnswerThatAGitServerGives(t *testing.T) {
	inFolder(t, "")
	for status, triesGit := range map[int]bool{401: true, 403: true, 404: true, 429: false, 500: false, 503: false} {
		var requests atomic.Int32
		host := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.WriteHeader(status)
		}))
		said := refused(t, fmt.Sprint("the server answers ", status), source.Options{}, "http://"+host+"/org/repo")
		equal(t, strings.Contains(said, "as a git repository"), triesGit)
		equal(t, requests.Load() > 1, triesGit)
	}
}
