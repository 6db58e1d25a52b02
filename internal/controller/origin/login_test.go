package origin_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh/knownhosts"

	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/source/remotetest"
)

func dockerConfig(host string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("user:hunter2")))
}

func TestEachKindOfServerTakesAPassword(t *testing.T) {
	w := newWorld(t)
	dir := t.TempDir()
	remotetest.Write(t, dir, "-- org/repo/a.yaml --\n"+configMap("default")+"-- index.yaml --\nentries: {app: [{version: 1.0.0, urls: [app.tgz]}]}")
	remotetest.Commit(t, filepath.Join(dir, "org/repo"), "")
	w.Handle("git.example.com/", remotetest.Guarded(remotetest.Git(dir)))
	w.Handle("web.example.com/", remotetest.Guarded(http.FileServer(http.Dir(dir))))
	w.file("web.example.com/app.tgz", string(remotetest.Archive(t, chart(""))))
	remotetest.Push(t, w.registry("oci.example.com", remotetest.Guarded)+"/app:1", "-- manifests/a.yaml --\n"+configMap("default"))
	for location, repo := range map[string]string{
		"git::https://git.example.com/org/repo": "", "https://web.example.com:443/org/repo/a.yaml": "", "oci://oci.example.com/app:1": "", "app": "https://web.example.com",
	} {
		with, without := w.at(location, "username", "user", "password", "hunter2\n"), w.at(location)
		with.Repo, without.Repo = repo, repo
		equal(t, w.load(with), "default")
		refused(t, w.load(without), "fetch ") // What one tenant has fetched is not there for the next.
	}
}

func TestADockerConfigurationNamesItsOwnHosts(t *testing.T) {
	w := newWorld(t)
	remotetest.Push(t, w.registry("oci.example.com", remotetest.Guarded)+"/team/app:1", "-- manifests/a.yaml --\n"+configMap("a"))
	load := func(config string) string {
		return w.load(w.at("oci://oci.example.com/team/app:1", ".dockerconfigjson", config))
	}
	for _, host := range []string{"oci.example.com", "https://oci.example.com/v1/", "oci.example.com/team"} {
		equal(t, load(dockerConfig(host)), "a")
	}
	equal(t, load("\ufeff"+dockerConfig("oci.example.com")+"\r\n"), "a")
	for _, host := range []string{"other.example.com", "oci.example.com:5000", "oci.example.com/tea", "example.com"} {
		refused(t, load(dockerConfig(host)), "401")
	}
}

func TestALoginGoesToItsOwnServerAlone(t *testing.T) {
	for _, target := range []string{"https://other.example.com", "https://web.example.com:8443", "http://web.example.com"} {
		w := newWorld(t)
		w.file("/target.yaml", configMap("a"))
		w.file("/base.tgz", string(remotetest.Archive(t, "-- kustomization.yaml --\nresources: ["+target+"/target.yaml]\n")))
		w.Handle("/moved.yaml", http.RedirectHandler(target+"/target.yaml", http.StatusFound))
		sources := []origin.Source{w.at("https://web.example.com/base.tgz", "bearerToken", "hunter2")}
		if strings.HasPrefix(target, "https") {
			sources = append(sources, w.at("https://web.example.com/moved.yaml?token=hunter2", "bearerToken", "hunter2"))
		}
		for _, s := range sources {
			equal(t, w.load(s), "a")
			first, second, _ := strings.Cut(w.seen(), "\n")
			equal(t, strings.HasSuffix(first, " Bearer hunter2"), true)
			equal(t, second, "GET "+target[strings.Index(target, "//")+2:]+"/target.yaml")
		}
	}
}

func TestInsecureSkipVerifyCoversOneServer(t *testing.T) {
	w := newWorld(t)
	w.file("/a.yaml", configMap("a"))
	w.Handle("/moved.yaml", http.RedirectHandler("https://other.example.com/a.yaml", http.StatusFound))
	refused(t, w.load(origin.Source{Location: "https://web.example.com/a.yaml"}), "unknown authority")
	equal(t, w.load(origin.Source{Location: "https://web.example.com/a.yaml", InsecureSkipVerify: true}), "a")
	refused(t, w.load(origin.Source{Location: "https://web.example.com/moved.yaml", InsecureSkipVerify: true}), "unknown authority")
}

func TestGitOverSSH(t *testing.T) {
	w := newWorld(t)
	dir := t.TempDir()
	remotetest.Write(t, dir, "-- org/repo/a.yaml --\n"+configMap("a"))
	remotetest.Commit(t, filepath.Join(dir, "org/repo"), "")
	host, _ := remotetest.SSHKey(t)
	user, key := remotetest.SSHKey(t)
	_, otherKey := remotetest.SSHKey(t)
	w.ports["22"] = remotetest.SSH(t, dir, host, user.PublicKey())
	known := knownhosts.Line([]string{"git.example.com"}, host.PublicKey())
	for _, location := range []string{"ssh://git@git.example.com/org/repo", "git@git.example.com:org/repo"} {
		equal(t, w.load(w.at(location, "ssh-privatekey", key, "known_hosts", known+"\r\n")), "a")
	}
	const location = "ssh://git@git.example.com/org/repo"
	refused(t, w.load(w.at(location, "ssh-privatekey", key)), "no known_hosts")
	refused(t, w.load(w.at(location, "ssh-privatekey", key, "known_hosts", knownhosts.Line([]string{"git.example.com"}, user.PublicKey()))), "key mismatch")
	refused(t, w.load(w.at(location, "ssh-privatekey", otherKey, "known_hosts", known)), "unable to authenticate")
	refused(t, w.load(w.at("ssh://metadata.example.com/org/repo", "ssh-privatekey", key, "known_hosts", known)), "[source-forbidden]")
	insecure := w.at(location, "ssh-privatekey", key)
	insecure.InsecureSkipVerify = true
	equal(t, w.load(insecure), "a")

	remotetest.Write(t, dir, "-- .ssh/id_ed25519 --\n"+key+"-- .ssh/known_hosts --\n"+known)
	t.Setenv("HOME", dir)
	refused(t, w.load(w.at(location)), "no Secret with an ssh-privatekey")
	w.file("web.example.com/base.tgz", string(remotetest.Archive(t, "-- kustomization.yaml --\nresources: ['"+location+"']\n")))
	refused(t, w.load(w.at("https://web.example.com/base.tgz", "ssh-privatekey", key, "known_hosts", known)), "no Secret with an ssh-privatekey")
}

func TestABadSecretIsNamedAndNotQuoted(t *testing.T) {
	w := newWorld(t)
	for key, want := range map[string]string{
		".dockerconfigjson": "not a Docker configuration", "ca.crt": "no certificate", "tls.key": "not a certificate and its key",
		"ssh-privatekey": "not a private key", "pasword": "none of the keys",
	} {
		said := w.load(origin.Source{Location: "ssh://git.example.com/org/repo", Secret: map[string][]byte{key: []byte("hunter2")}})
		refused(t, said, want)
		equal(t, strings.Contains(said, "hunter2"), false)
	}
}
