package origin_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/source/remotetest"
)

// home gives the process files, logins, programs and a proxy of its own, and fails the test if a
// program runs or the proxy is asked. It returns the folder, and the URL of a server that nobody may ask.
func home(t *testing.T) (dir, trap string) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was fetched past the guard", r.URL) }))
	t.Cleanup(server.Close)
	dir = t.TempDir()
	remotetest.Write(t, dir, "-- private.yaml --\n"+configMap("private")+"-- values.yaml --\nname: private\n-- schema.json --\n{}\n"+
		"-- repo/a.yaml --\n"+configMap("private")+"-- repo/kustomization.yaml --\nresources: [a.yaml]\n"+
		"-- .docker/config.json --\n"+dockerConfig("oci.example.com")+"\n-- .netrc --\ndefault login user password hunter2\n"+
		"-- repositories.yaml --\nrepositories: [{name: mine, url: 'http://charts.example.com', username: user, password: hunter2}]\n")
	remotetest.Write(t, filepath.Join(dir, "chart"), chart(""))
	remotetest.Commit(t, filepath.Join(dir, "repo"), "")
	for _, program := range []string{"git", "helm", "ssh", "docker", "plugin", "docker-credential-x"} {
		must(t, os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\necho \"$0\" >>"+dir+"/ran\n"), 0o755))
	}
	t.Chdir(dir)
	for name, value := range map[string]string{
		"HOME": dir, "PATH": dir, "DOCKER_CONFIG": dir + "/.docker", "HELM_REGISTRY_CONFIG": dir + "/.docker/config.json", "HELM_REPOSITORY_CONFIG": dir + "/repositories.yaml",
		"HTTP_PROXY": server.URL, "HTTPS_PROXY": server.URL, "PRIVATE": "private",
	} {
		t.Setenv(name, value)
	}
	t.Cleanup(func() {
		if ran, err := os.ReadFile(filepath.Join(dir, "ran")); err == nil {
			t.Errorf("these ran: %s", ran)
		}
	})
	return dir, server.URL
}

func TestNoFileOfTheControllerIsRead(t *testing.T) {
	dir, _ := home(t)
	w := newWorld(t)
	for _, location := range []string{"private.yaml", ".", "-", dir + "/private.yaml", "file://" + dir + "/repo", "git::FILE://" + dir + "/repo", "ext::plugin"} {
		refused(t, w.load(w.at(location)), "[source-forbidden]")
	}
	refused(t, w.load(w.at("ext://plugin/a/b")), "the scheme is none of")
	for _, place := range []string{dir, strings.Repeat("../", 12) + dir[1:]} {
		for _, files := range []string{
			"-- dunnage.yaml --\nsources: [PLACE/private.yaml]",
			"-- dunnage.yaml --\nsources: ['file://DIR/repo']",
			"-- dunnage.yaml --\nsources: [{location: ., valueFiles: [PLACE/values.yaml]}]\n" + chart(""),
			"-- kustomization.yaml --\nresources: [PLACE/private.yaml]",
			"-- kustomization.yaml --\nresources: [PLACE/repo]",
			"-- kustomization.yaml --\nresources: ['file://DIR/repo']",
			"-- kustomization.yaml --\nconfigMapGenerator: [{name: a, files: [key=PLACE/private.yaml]}]",
			"-- kustomization.yaml --\nsecretGenerator: [{name: a, envs: [PLACE/values.yaml]}]",
			"-- kustomization.yaml --\ngenerators: [g.yaml]\n-- g.yaml --\n{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: a}, files: [PLACE/private.yaml]}",
			chart("dependencies: [{name: app, version: 1.0.0, repository: 'file://PLACE/chart'}]"),
			chart("-- values.schema.json --\n" + `{"$ref": "file://DIR/schema.json"}`),
			chart("-- values.schema.json --\n" + `{"$schema": "file://DIR/schema.json"}`),
			chart("-- values.schema.json --\n" + `{"$ref": "PLACE/schema.json"}`),
		} {
			said := w.load(w.packed(strings.NewReplacer("PLACE", place, "DIR", dir).Replace(files)))
			if !strings.Contains(said, "[unsafe-path]") && !strings.Contains(said, "is not in or below") {
				t.Errorf("%s\ngives %s", files, said)
			}
		}
		refused(t, w.load(linked(t, "a.yaml", place+"/private.yaml", "b.yaml", configMap("b"))), "[unsafe-path]")
	}
}

// linked returns a source with a link and a file.
func linked(t *testing.T, link, target, file, content string) origin.Source {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	must(t, w.WriteHeader(&tar.Header{Name: link, Linkname: target, Typeflag: tar.TypeSymlink}))
	must(t, w.WriteHeader(&tar.Header{Name: file, Size: int64(len(content))}))
	_, err := w.Write([]byte(content))
	must(t, errors.Join(err, w.Close()))
	return origin.Source{ConfigMaps: []origin.ConfigMap{{Name: "files", BinaryData: map[string][]byte{"all.tar": out.Bytes()}}}}
}

func TestNoLoginOfTheControllerIsUsed(t *testing.T) {
	home(t)
	w := newWorld(t)
	remotetest.Push(t, w.registry("oci.example.com", remotetest.Guarded)+"/app:1", "-- manifests/a.yaml --\n"+configMap("a"))
	w.Handle("charts.example.com/", remotetest.Guarded(http.NotFoundHandler()))
	refused(t, w.load(w.at("oci://oci.example.com/app:1")), "401")
	refused(t, w.load(w.at("oci://oci.example.com/app:1", ".dockerconfigjson", `{"credsStore": "x", "credHelpers": {"oci.example.com": "x"}}`)), "401")
	refused(t, w.load(origin.Source{Location: "app", Repo: "http://charts.example.com"}), "401")
	refused(t, w.load(origin.Source{Location: "app", Repo: "@mine"}), "neither a URL")
	refused(t, w.load(w.packed(chart("dependencies: [{name: app, version: 1.0.0, repository: 'alias:mine'}]"))), "neither a URL")
	refused(t, w.load(w.packed("-- dunnage.yaml --\nsources: [mine/app]")), "no such file")
	equal(t, strings.Contains(w.seen(), "Basic"), false)
}

func TestATemplateSeesNeitherTheEnvironmentNorDNS(t *testing.T) {
	home(t)
	w := newWorld(t)
	named := func(action string) string {
		return w.load(w.packed("-- Chart.yaml --\n" + chartFile + "-- templates/a.yaml --\n" + configMap("a"+action)))
	}
	for _, action := range []string{`{{ env "PRIVATE" }}`, `{{ expandenv "$PRIVATE" }}`, `{{ tpl "{{ env \"PRIVATE\" }}" . }}`} {
		refused(t, named(action), "not defined")
	}
	equal(t, named(`{{ getHostByName "localhost" }}{{ tpl "{{ getHostByName \"localhost\" }}" . }}{{ .Files.Get "/etc/hosts" }}`), "a")
	result, err := w.loader.Load(t.Context(), origin.Request{Sources: []origin.Source{w.packed("-- kustomization.yaml --\nconfigMapGenerator: [{name: a, envs: [e]}]\n-- e --\nPRIVATE\n")}})
	must(t, err)
	equal(t, fmt.Sprint(result.Bundle.Objects[0].Object["data"]), "map[PRIVATE:]")
}

func TestKustomizeFetchesAndRunsNothingItself(t *testing.T) {
	dir, trap := home(t)
	w := newWorld(t, "web.example.com")
	const patcher = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, "
	w.file("web.example.com/t.yaml", patcher+"path: '"+trap+"'}")
	for files, want := range map[string]string{
		"transformers: [t.yaml]\n-- t.yaml --\n" + patcher + "path: 'TRAP'}":                                               "URL in the configuration",
		"transformers: [t.yaml]\n-- t.yaml --\n" + patcher + "x: &u 'TRAP', PATH: *u}":                                     "URL in the configuration",
		"transformers: [t.yaml]\n-- t.yaml --\n{apiVersion: v1, kind: List, items: [" + patcher + "path: 'TRAP'}]}":        "URL in the configuration",
		"validators: [\"" + patcher + "path: 'TRAP'}\"]":                                                                   "URL in the configuration",
		"transformers: ['https://web.example.com/t.yaml']":                                                                 "URL in the configuration",
		"generators: [\"{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: g}, files: ['key=TRAP']}\"]":      "URL in the configuration",
		"transformers: [d]\n-- d/kustomization.yaml --\nresources: [t.yaml]\n-- d/t.yaml --\n" + patcher + "path: 'TRAP'}": "URL in the configuration",
		"transformers: [d]\n-- d/kustomization.yaml --\nresources: [e]\n-- d/e/t.yaml --\n" + patcher + "path: x}\n-- d/e/kustomization.yaml --\n" +
			"resources: [t.yaml]\npatches: [{patch: \"" + patcher + "path: 'TRAP'}\"}]": "may only list resources",
		"configMapGenerator: [{name: a, files: ['a: b=TRAP']}]": "neither clearly",
		"resources: ['user@/a/b']":                              "neither clearly",
		"resources: ['gİthub.com/a/b']":                         "neither clearly",
		"openapi: {path: 'user@/a/b'}":                          "neither clearly",
		"helmCharts: [{name: app, repo: 'TRAP'}]":               "runs the helm program",
		"generators: [\"{apiVersion: builtin, kind: HelmChartInflationGenerator, metadata: {name: g}, name: app, repo: 'TRAP'}\"]":                                                       "enable-helm",
		"generators: [g.yaml]\n-- g.yaml --\napiVersion: example.com/v1\nkind: G\nmetadata: {name: g, annotations: {config.kubernetes.io/function: 'exec: {path: " + dir + "/plugin}'}}": "external plugins disabled",
	} {
		refused(t, w.load(w.packed("-- a.yaml --\n"+configMap("a")+"-- kustomization.yaml --\n"+strings.ReplaceAll(files, "TRAP", trap))), want)
	}
	for _, base := range []string{trap + "/a.yaml", trap + "/org/repo.git"} {
		refused(t, w.load(linked(t, "kustomization.yaml", "k.txt", "k.txt", "resources: ['"+base+"']")), "[source-forbidden]")
	}
	refused(t, w.load(w.packed("-- kustomization.yaml --\nopenapi: {path: '"+trap+"/schema.json'}")), "[source-forbidden]")
	// A URL that is only data, and a folder that only lists plugins, are fine.
	equal(t, w.load(w.packed("-- a.yaml --\n"+configMap("a")+"-- kustomization.yaml --\nresources: [a.yaml]\ntransformers: [d]\n-- d/kustomization.yaml --\nresources: [t.yaml]\n"+
		"-- d/t.yaml --\napiVersion: builtin\nkind: AnnotationsTransformer\nmetadata: {name: t}\nannotations: {docs: '"+trap+"'}\nfieldSpecs: [{path: metadata/annotations, create: true}]\n"+
		"---\n{apiVersion: builtin, kind: PrefixTransformer, metadata: {name: p}, prefix: p, fieldSpecs: [{path: metadata/name}]}")), "pa")
}

func TestEveryHopIsGuarded(t *testing.T) {
	home(t)
	for host, allow := range map[string][]string{
		"metadata.example.com": nil, "near.example.com": nil, "other.example.com": {"web.example.com", "oci.example.com", "realm.example.com"},
	} {
		w := newWorld(t, allow...)
		away := http.RedirectHandler("https://"+host+"/a.yaml", http.StatusFound)
		w.Handle("web.example.com/a.yaml", away)
		w.Handle("web.example.com/org/", http.RedirectHandler("https://"+host+"/org/repo.git/info/refs?service=git-upload-pack", http.StatusFound))
		w.file("web.example.com/index.yaml", "entries: {app: [{version: 1.0.0, urls: ['https://"+host+"/app.tgz']}]}")
		w.HandleFunc("realm.example.com/", func(response http.ResponseWriter, _ *http.Request) {
			response.Header().Set("WWW-Authenticate", `Bearer realm="https://`+host+`/token"`)
			response.WriteHeader(http.StatusUnauthorized)
		})
		digest := "sha256:" + strings.Repeat("0", 64)
		w.HandleFunc("oci.example.com/v2/foreign/manifests/1", func(response http.ResponseWriter, _ *http.Request) {
			response.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			_, _ = fmt.Fprintf(response, `{"schemaVersion": 2, "config": {"digest": %q}, "layers": [{"mediaType": "application/tar", "size": 1, "digest": %q, "urls": ["https://%s/a"]}]}`,
				"sha256:"+strings.Repeat("1", 64), digest, host)
		})
		w.Handle("oci.example.com/v2/app/blobs/", away)
		remotetest.Push(t, w.registry("oci.example.com", open)+"/app:1", "-- manifests/a.yaml --\n"+configMap("a"))
		indexed := w.at("app")
		indexed.Repo = "https://web.example.com"
		for name, s := range map[string]origin.Source{
			"web": w.at("http://" + host + "/a.yaml"), "git": w.at("https://" + host + "/org/repo.git"), "registry": w.at("oci://" + host + "/app:1"),
			"redirect": w.at("https://web.example.com/a.yaml"), "git's redirect": w.at("https://web.example.com/org/repo.git"), "index": indexed,
			"blob": w.at("oci://oci.example.com/app:1"), "realm": w.at("oci://realm.example.com/app:1"), "foreign layer": w.at("oci://oci.example.com/foreign:1"),
			"project":    w.packed("-- dunnage.yaml --\nsources: ['https://" + host + "/a.yaml']"),
			"values":     w.packed("-- dunnage.yaml --\nsources: [{location: ., valueFiles: ['https://" + host + "/a.yaml']}]\n" + chart("")),
			"base":       w.packed("-- kustomization.yaml --\nresources: ['https://" + host + "/a.yaml']"),
			"dependency": w.packed(chart("dependencies: [{name: app, version: 1.0.0, repository: 'https://" + host + "'}]")),
			"schema":     w.packed(chart("-- values.schema.json --\n" + `{"$ref": "https://` + host + `/schema.json"}`)),
		} {
			t.Run(host+"/"+name, func(t *testing.T) { refused(t, w.load(s), "[source-forbidden] "+host) })
		}
		equal(t, strings.Contains(w.seen(), host), false)
	}
}

func TestASchemaMayReferToAnAllowedServer(t *testing.T) {
	w := newWorld(t)
	w.file("web.example.com/schema.json", `{"properties": {"name": {"enum": ["default"]}}}`)
	s := w.packed(chart("-- values.schema.json --\n" + `{"$ref": "https://web.example.com/schema.json"}`))
	equal(t, w.load(s), "default")
	s.Values = []origin.Values{{Data: []byte("name: other")}}
	refused(t, w.load(s), "[invalid-values]")
}
