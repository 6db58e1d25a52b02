package fetch

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

func TestGitLocationsInKustomizesSpelling(t *testing.T) {
	for location, want := range map[string]string{
		"https://example.com/group/sub/repo//config/default?ref=v1": "https://example.com/group/sub/repo config/default v1",
		"https://example.com/group/sub/repo//?ref=v1":               "https://example.com/group/sub/repo  v1",
		"https://example.com/group/sub/repo.git/config?version=v1":  "https://example.com/group/sub/repo.git config v1",
		"https://example.com/org/repo/config?ref=a/b&timeout=9":     "https://example.com/org/repo config a/b",
		"https://example.com/org/repo.git//install.yaml":            "https://example.com/org/repo.git install.yaml ",
		"https://example.com/org/repo//deploy/install.yaml":         "https://example.com/org/repo deploy/install.yaml ",
		"https://example.com/org/project/_git/repo/config":          "https://example.com/org/project/_git/repo config ",
		"git::https://example.com/org/repo":                         "https://example.com/org/repo  ",
		"github.com/org/org.github.io/config?ref=v1":                "https://github.com/org/org.github.io config v1",
		"git@example.com:org/repo.git//config":                      "git@example.com:org/repo.git config ",
		"git@example.com/org/repo/config":                           "git@example.com:org/repo config ",
		"ssh://git@example.com:2222/org/repo/config":                "ssh://git@example.com:2222/org/repo config ",
		"file:///srv/git/repo//config":                              "file:///srv/git/repo config ",
	} {
		remote, sub, ref, err := repository(location)
		if got := remote + " " + sub + " " + ref; got != want || err != nil || !IsRemote(location) || !isGit(location) {
			t.Errorf("%s: got %q and %v, want %q", location, got, err, want)
		}
	}
	for _, location := range []string{
		"https://example.com/org/repo/releases/install.yaml", "https://example.com/a.tar.gz//config",
		"https://example.com/api/files/a/raw?ref=main", "https://example.com/install.yaml?version=2",
	} {
		if isGit(location) {
			t.Errorf("%s is taken for a repository", location)
		}
	}
	for _, location := range []string{"deploy", "../a@b/c", "repo/chart", `C:\deploy`, "C://deploy"} {
		if IsRemote(location) {
			t.Errorf("%s is taken for a URL", location)
		}
	}
}

func TestRedact(t *testing.T) {
	for location, want := range map[string]string{
		"https://token@example.com/a":                   "https://example.com/a",
		"https://me@example.com:p@ss@example.com/a":     "https://example.com/a",
		"https://me:a/b?c@example.com/a":                "https://example.com/a",
		"https://example.com:8443/pkg@1.0/a.yaml?sig=s": "https://example.com:8443/pkg@1.0/a.yaml",
		"git::https://me:s@example.com/a?t=s&ref=v1":    "git::https://example.com/a?ref=v1",
		"oci://example.com:5000/a@sha256:12":            "oci://example.com:5000/a@sha256:12",
		"ssh://git@example.com/a":                       "ssh://git@example.com/a",
	} {
		if got := Redact(location); got != want {
			t.Errorf("%s: got %s, want %s", location, got, want)
		}
	}
}

func TestEachKindOfKey(t *testing.T) {
	message := []byte("signed")
	sum, long := sha256.Sum256(message), sha512.Sum512(message)
	curve, curveErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	primes, primesErr := rsa.GenerateKey(rand.Reader, 2048)
	_, edwards, edwardsErr := ed25519.GenerateKey(rand.Reader)
	if err := errors.Join(curveErr, primesErr, edwardsErr); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		key   crypto.Signer
		input []byte
		hash  crypto.Hash
	}{{curve, sum[:], crypto.SHA256}, {primes, sum[:], crypto.SHA256}, {edwards, message, 0}, {edwards, long[:], crypto.SHA512}} {
		signature, err := c.key.Sign(rand.Reader, c.input, c.hash)
		if err != nil || !signs(c.key.Public(), message, signature) || signs(c.key.Public(), []byte("other"), signature) {
			t.Errorf("%T does not tell a good signature from a bad one: %v", c.key, err)
		}
	}
}

func TestAServerThatStallsIsGivenUp(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/body" {
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	}))
	defer s.Close()
	transport := Route{}.transport(nil)
	transport.stall = 50 * time.Millisecond
	for _, path := range []string{"/header", "/body"} {
		response, err := Route{}.client(transport).Get(s.URL + path)
		if err == nil {
			_, err = io.ReadAll(response.Body)
			_ = response.Body.Close()
		}
		if err == nil || !strings.Contains(err.Error(), "sent nothing") {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestAnSSHServerThatStallsIsGivenUp(t *testing.T) {
	_, key, keyErr := ed25519.GenerateKey(rand.Reader)
	host, hostErr := ssh.NewSignerFromKey(key)
	if err := errors.Join(keyErr, hostErr); err != nil {
		t.Fatal(err)
	}
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(host)
	for stage, serve := range map[string]func(net.Conn){
		"greeting": func(net.Conn) {},
		"references": func(conn net.Conn) {
			_, channels, _, err := ssh.NewServerConn(conn, config)
			if err != nil {
				return
			}
			if asked, ok := <-channels; ok {
				_, commands, _ := asked.Accept()
				for command := range commands {
					_ = command.Reply(true, nil)
				}
			}
		},
	} {
		t.Run(stage, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = listener.Close() }()
			go func() {
				if conn, err := listener.Accept(); err == nil {
					context.AfterFunc(t.Context(), func() { _ = conn.Close() })
					serve(conn)
				}
			}()
			known := filepath.Join(t.TempDir(), "known_hosts")
			t.Setenv("SSH_KNOWN_HOSTS", known)
			t.Setenv("SSH_AUTH_SOCK", "")
			t.Setenv("HOME", t.TempDir())
			endpoint, err := transport.NewEndpoint("ssh://git@" + listener.Addr().String() + "/repo")
			if err := errors.Join(err, os.WriteFile(known, []byte(knownhosts.Line([]string{listener.Addr().String()}, host.PublicKey())), 0o600)); err != nil {
				t.Fatal(err)
			}
			if _, err := (Route{}).receive(t.Context(), endpoint, "", nil, 300*time.Millisecond); err == nil || !strings.Contains(err.Error(), "sent nothing") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestARedirectDoesNotDropTLS(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer plain.Close()
	s := httptest.NewTLSServer(http.RedirectHandler(plain.URL+"/a.yaml?token=hunter2", http.StatusFound))
	defer s.Close()
	_, err := new(Fetcher).Read(t.Context(), s.URL, Access{TLS: s.Client().Transport.(*http.Transport).TLSClientConfig})
	if err == nil || !strings.Contains(err.Error(), "without TLS") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
