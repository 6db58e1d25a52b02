package origin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/guard"
	"dunnage.dev/dunnage/internal/source/publish"
	"dunnage.dev/dunnage/internal/source/remotetest"
)

func TestLoopbackIsForAdministratorsAndForHostsThatAreNamed(t *testing.T) {
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		_, _ = fmt.Fprint(response, configMap("near"))
	}))
	t.Cleanup(server.Close)
	loads := func(administrator bool, allow ...string) bool {
		loader, err := origin.New(origin.Options{Allow: allow})
		must(t, err)
		request := origin.Request{Sources: []origin.Source{{Location: server.URL + "/a.yaml"}}, Administrator: administrator}
		result, err := loader.Load(t.Context(), request)
		must(t, err)
		return result.Bundle != nil
	}
	equal(t, loads(false), false)
	equal(t, asked.Load(), 0)
	equal(t, loads(false, server.Listener.Addr().String()), true)
	equal(t, loads(true), true)
}

const oneManifest = "-- manifests/a.yaml --\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"

// withoutTLS fails the test if a request that the wrapped handler gets has no TLS, unless that is allowed.
func withoutTLS(t *testing.T, allowed *atomic.Bool) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
			if r.TLS == nil && !allowed.Load() {
				t.Errorf("%s%s was asked for without TLS", r.Host, r.URL.Path)
			}
			next.ServeHTTP(response, r)
		})
	}
}

func TestARegistryNeedsTLSUnlessPlainHTTPIsSet(t *testing.T) {
	for _, host := range []string{"registry", "oci.example.com", private, "registry.localhost"} {
		t.Run(host, func(t *testing.T) {
			w, dir := newWorld(t), t.TempDir()
			var allowed atomic.Bool
			direct := w.registry(host, withoutTLS(t, &allowed))
			remotetest.Push(t, direct+"/app:1", oneManifest)
			remotetest.Write(t, dir+"/sub", strings.Replace(chart(""), "name: app", "name: sub", 1))
			_, _, err := publish.Push(t.Context(), fetch.Route{}, dir+"/sub", "oci://"+direct+"/charts/sub", nil)
			must(t, err)
			location := "oci://" + host + ":5000"
			sources := map[string]origin.Source{
				"a": w.at(location + "/app:1"),
				"pa": w.packed("-- dunnage.yaml --\nsources: [k]\n-- k/kustomization.yaml --\nnamePrefix: p\n" +
					"resources: ['" + location + "/app:1//manifests/a.yaml']"),
				"default own": w.packed(strings.Replace(chart("dependencies: [{name: sub, version: 1.0.0, repository: '"+location+"/charts'}]"),
					"name: default", "name: own", 1)),
			}
			g, err := guard.New(nil, guard.Network{Resolve: resolve, Dial: w.dial})
			must(t, err)
			push := func(plain bool) bool {
				result, _, err := publish.Push(t.Context(), fetch.Route{Guard: g, PlainHTTP: plain}, dir+"/sub", location+"/copy/sub", nil)
				must(t, err)
				return result != nil && result.Location == location+"/copy/sub:1.0.0"
			}
			for _, s := range sources {
				refused(t, w.load(s), "[plain-http] "+host+":5000")
			}
			equal(t, push(false), false)

			allowed.Store(true)
			for want, s := range sources {
				s.PlainHTTP = true
				equal(t, w.load(s), want)
			}
			equal(t, push(true), true)
		})
	}
}

func TestTheFirstElementIsTheRegistrysHost(t *testing.T) {
	w := newWorld(t, "registry")
	remotetest.Push(t, w.registry("registry", open)+"/team.a/app:1", oneManifest)
	s := w.at("oci://registry/team.a/app:1")
	s.InsecureSkipVerify = true
	equal(t, w.load(s), "a")
}

func TestARegistryCannotLeadAwayFromTLS(t *testing.T) {
	w := newWorld(t)
	w.HandleFunc("storage.example.com/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked for without TLS", r.URL) })
	away := http.RedirectHandler("http://storage.example.com/data", http.StatusTemporaryRedirect)
	w.Handle("oci.example.com/v2/app/blobs/", away)
	w.Handle("oci.example.com/v2/moved/", away)
	w.Handle("ping.example.com/", http.RedirectHandler("http://storage.example.com/v2/", http.StatusFound))
	w.Handle("token.example.com/", away)
	remotetest.Push(t, w.registry("oci.example.com", open)+"/app:1", oneManifest)
	realms := map[string]string{"plain.example.com": "http://storage.example.com", "moved.example.com": "https://token.example.com"}
	for host, realm := range realms {
		w.HandleFunc(host+"/", func(response http.ResponseWriter, _ *http.Request) {
			response.Header().Set("WWW-Authenticate", `Bearer realm="`+realm+`/token"`)
			response.WriteHeader(http.StatusUnauthorized)
		})
	}
	for _, location := range []string{"oci.example.com/app:1", "oci.example.com/moved:1", "ping.example.com/app:1"} {
		refused(t, w.load(w.at("oci://"+location, "username", "user", "password", "secret")), "[plain-http] storage.example.com")
	}
	for host := range realms {
		refused(t, w.load(w.at("oci://"+host+"/app:1", "username", "user", "password", "secret")), "use https")
	}
}
