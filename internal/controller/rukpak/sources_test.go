package rukpak_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"

	"dunnage.dev/dunnage/internal/source/remotetest"
)

func everySource(s scene) {
	files := func(folder, value string) string {
		return "-- " + folder + "manifests/a.yaml --\n" + configMap("sourced", value)
	}
	dir := s.t.TempDir()
	repo := filepath.Join(dir, "deep/org/repo")
	var commits []string
	for _, value := range []string{"commit", "tag", "branch"} {
		remotetest.Write(s.t, repo, files("bundle/", value)+files("", "root"))
		commits = append(commits, remotetest.Commit(s.t, repo, map[string]string{"tag": "master"}[value]).String())
	}
	git := s.serve(remotetest.Guarded(remotetest.Git(dir)))
	web := httptest.NewTLSServer(remotetest.Guarded(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(remotetest.Archive(s.t, files("", "http")))
	})))
	s.t.Cleanup(web.Close)
	images := remotetest.Registry()
	remotetest.Push(s.t, s.serve(images)+"/private:latest", files("", "image"))
	private := s.serve(remotetest.Guarded(images))
	s.apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: %[1]s}, stringData: {username: user, password: hunter2}}
---
{apiVersion: v1, kind: Secret, metadata: {name: pull, namespace: %[1]s}, stringData: {.dockerconfigjson: '{"auths": {%[2]q: {"auth": %[3]q}}}'}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: files, namespace: %[1]s}, data: {a.yaml: %[4]q}}`,
		system, private, base64.StdEncoding.EncodeToString([]byte("user:hunter2")), configMap("sourced", "configMaps")))
	local := func(value string) {
		s.apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: files, namespace: default}, data: {a.yaml: %q}}", configMap("sourced", value)))
	}
	local("local")
	inGit := func(more string) string {
		return "{type: git, git: {repository: 'http://" + git + "/deep/org/repo', auth: {secret: {name: login}}, " + more + "}}"
	}
	for _, c := range [][2]string{
		{"commit", inGit("directory: ./bundle/, ref: {commit: '" + commits[0] + "'}")},
		{"tag", inGit("directory: bundle, ref: {tag: master}")},
		{"branch", inGit("directory: bundle, ref: {branch: master}")},
		{"root", inGit("ref: {branch: master}")},
		{"http", "{type: http, http: {url: '" + web.URL + "/download', auth: {secret: {name: login}, insecureSkipVerify: true}}}"},
		{"image", "{type: image, image: {ref: '" + private + "/private', pullSecret: pull}}"},
		{"configMaps", "{type: configMaps, configMaps: [{configMap: {name: files}, path: manifests}]}"},
		{"local", "{type: local, local: {configMap: {name: files, namespace: default}}}"},
	} {
		s.reaches(s.deploy("sourced", plain, c[1]), succeeded)
		s.has(configMapRef("sourced"), c[0], "data", "value")
	}
	local("edited")
	s.Await(configMapRef("sourced"), "{.data.value}", "edited")
}

func failuresSayWhy(s scene) {
	good := s.image("failing:good", "-- manifests/a.yaml --\n"+configMap("failing", "a"))
	for _, c := range []struct{ class, source, config, reason, message string }{
		{plain, "{type: upload, upload: {}}", "", "UnpackFailed", "upload is not supported"},
		{plain, "{type: image, image: {ref: '" + s.registry + "/missing:1'}}", "", "UnpackFailed", "missing:1"},
		{plain, "{type: image, image: {ref: '" + s.registry + "/failing:good', pullSecret: absent}}", "", "UnpackFailed", `"absent" not found`},
		{plain, "{type: git, git: {repository: 'file:///repo', ref: {tag: v1}}}", "", "UnpackFailed", "source-forbidden"},
		{plain, "{type: git, git: {repository: 'http://" + s.registry + "/a/b', ref: {tag: v1, branch: main}}}", "", "BundleLoadFailed", "exactly one"},
		{plain, "{type: git}", "", "BundleLoadFailed", "the field of that name"},
		{plain, s.image("failing:bad", "-- manifests/a.yaml --\na: b\n  c: d\n"), "", "BundleLoadFailed", "a.yaml:2"},
		{helm, good, "", "BundleLoadFailed", "is not a chart"},
		{registry, good, "", "BundleLoadFailed", "is not an OLM bundle"},
		{plain, good, `config: {values: "a: b"}`, "BundleLoadFailed", "does not take these settings"},
		{plain, good, "config: {deletion: {policy: keep}}", "BundleLoadFailed", "Delete, Keep or Forget"},
		{plain, good, "config: {allow: [{code: not-ours, object: a}]}", "BundleLoadFailed", "field-in-use"},
		{plain, good, "config: {interval: 1ms}", "BundleLoadFailed", "from 1s"},
	} {
		contains(s.t, s.reaches(s.deploy("failing", c.class, c.source, c.config), "False "+c.reason+",  "), c.message)
	}
	s.reaches(s.deploy("failing", plain, good), succeeded)
	s.reaches(s.deploy("failing", plain, "{type: upload, upload: {}}"), "False UnpackFailed, True InstallationSucceeded")
	s.Delete(s.deploy("failing", plain, "{type: upload, upload: {}}"))
	s.AwaitGone(configMapRef("failing"))
}
