package source_test

import (
	"bytes"
	"crypto"
	"crypto/elliptic"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"dunnage.dev/dunnage/internal/source/remotetest"
	"dunnage.dev/dunnage/source"
)

func TestAGitServerThatDemandsMultiACK(t *testing.T) {
	inFolder(t, "-- team/_git/repo/a.yaml --\n"+configMap("a"))
	remotetest.Commit(t, "team/_git/repo", "v1")
	git := gitsOwnServer(t)
	host := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		refused := r.Method == http.MethodPost && !bytes.Contains(body, []byte("multi_ack"))
		if err != nil || refused {
			http.Error(w, "clients must support multi-ack", http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		git.ServeHTTP(w, r)
	}))
	equal(t, names(load(t, source.Options{}, "http://"+host+"/team/_git/repo?ref=v1")), "a")
}

func TestARegistryWithStorageAtAPrivateAddress(t *testing.T) {
	inFolder(t, "-- a.yaml --\n"+configMap("a"))
	content := remotetest.Registry()
	storage := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the storage got the registry's login")
		}
		content.ServeHTTP(w, r)
	}))
	push(t, "a.yaml", "oci://"+storage+"/app:1")
	host := strings.Replace(serve(t, remotetest.Guarded(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/blobs/") {
			http.Redirect(w, r, "http://"+storage+r.URL.Path, http.StatusTemporaryRedirect)
			return
		}
		content.ServeHTTP(w, r)
	}))), "127.0.0.1", "localhost", 1)
	write(t, "logins.json", `{"auths": {"`+host+`": {"username": "user", "password": "hunter2"}}}`)
	t.Setenv("HELM_REGISTRY_CONFIG", "logins.json")
	equal(t, names(load(t, source.Options{}, "oci://"+host+"/app:1")), "a")
}

func TestALoginIsNotRedirectedToAPrivateAddress(t *testing.T) {
	inFolder(t, "-- a.yaml --\n"+configMap("a"))
	private := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the private address was asked for a token") }))
	host := strings.Replace(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			http.Redirect(w, r, "http://"+private+"/token", http.StatusTemporaryRedirect)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token"`)
		w.WriteHeader(http.StatusUnauthorized)
	})), "127.0.0.1", "localhost", 1)
	refused(t, "private", source.Options{}, "oci://"+host+"/app:1")
}

func TestASignatureOnALaterPageOfReferrers(t *testing.T) {
	inFolder(t, "-- a.yaml --\n"+configMap("a"))
	content := registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithReferrersSupport(true))
	scan := v1.Descriptor{
		MediaType: types.OCIManifestSchema1, ArtifactType: "application/sarif+json", Digest: v1.Hash{Algorithm: "sha256", Hex: strings.Repeat("1", 64)},
	}
	host := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.URL.Query().Get("page"))
		if !strings.Contains(r.URL.Path, "/referrers/") || page == 3 {
			content.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", string(types.OCIImageIndex)+"; charset=utf-8")
		w.Header().Set("Link", fmt.Sprintf(`<%s?page=%d>; rel="next"`, r.URL.Path, page+1))
		must(t, json.NewEncoder(w).Encode(v1.IndexManifest{SchemaVersion: 2, Manifests: slices.Repeat([]v1.Descriptor{scan}, 50)}))
	}))
	publisher, options := newSigner(t)
	artifact := push(t, "a.yaml", "oci://"+host+"/app")
	refused(t, "has no signature", options, artifact.Location)
	publisher.asReferrer(artifact, artifact.Digest, "https://sigstore.dev/cosign/sign/v1")
	equal(t, names(load(t, options, artifact.Location)), "a")
}

func TestKeysOnLargerCurves(t *testing.T) {
	inFolder(t, "-- a.yaml --\n"+configMap("a"))
	host := serve(t, remotetest.Registry())
	for curve, hash := range map[elliptic.Curve]crypto.Hash{elliptic.P384(): crypto.SHA384, elliptic.P521(): crypto.SHA512} {
		for _, hash := range []crypto.Hash{hash, crypto.SHA256} {
			publisher, options := newSignerOn(t, curve, hash)
			_, strangers := newSignerOn(t, curve, hash)
			artifact := push(t, "a.yaml", "oci://"+host+"/app")
			publisher.underTag(artifact, artifact.Digest)
			equal(t, names(load(t, options, artifact.Location)), "a")
			refused(t, "the key has not signed", strangers, artifact.Location)
		}
	}
}
