package console

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// team is a console behind a proxy. It is given the administrator's configuration, which it must never use.
type team struct {
	*scene
	visitors *visitors
	// sent counts its requests to the cluster, and watching its open watches.
	sent, watching atomic.Int32
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newTeam(s *scene, limits visitorLimits) *team {
	cluster, err := connectAnonymously(s.config)
	s.check(err)
	t, next := &team{scene: s}, cluster.transport
	cluster.transport = roundTripFunc(func(r *http.Request) (*http.Response, error) {
		t.sent.Add(1)
		if r.URL.Query().Has("watch") {
			t.watching.Add(1)
			context.AfterFunc(r.Context(), func() { t.watching.Add(-1) })
		}
		return next.RoundTrip(r)
	})
	pages, err := parsePages()
	s.check(err)
	t.visitors = newVisitors(s.Context(), cluster, Options{Namespace: s.Namespace}, pages, limits)
	s.url = s.listen(secure(t.visitors))
	return t
}

func (s *scene) listen(handler http.Handler) string {
	server := httptest.NewServer(handler)
	s.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL
}

// proxy stands for a proxy at which one visitor has signed in, and returns its address.
func (s *scene) proxy(console string, signIn func(*http.Request)) string {
	target, err := url.Parse(console)
	s.check(err)
	return s.listen(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(target); signIn(r.Out) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
}

// visit returns the response as soon as its header has come.
func (t *team) visit(token, path string, headers ...string) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, t.url+t.expand(path), nil)
	t.check(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	t.check(err)
	t.Cleanup(func() { response.Body.Close() })
	return response
}

func (t *team) stream(token, path string) io.ReadCloser {
	return t.visit(token, path, "Accept", "text/event-stream").Body //nolint:bodyclose // visit closes it.
}

// answer checks the status and the body, in the manner of await.
func (t *team) answer(token, path string, status int, texts ...string) error {
	response := t.visit(token, path)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	t.check(err)
	if response.StatusCode != status || response.Header.Get("Cache-Control") != "no-store" {
		return fmt.Errorf("%s: status %d, want %d: %v %.2000s", path, response.StatusCode, status, response.Header, body)
	}
	return t.match(path, string(body), texts)
}

func (t *team) awaitState(visitors int, watching bool) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		t.visitors.mu.Lock()
		defer t.visitors.mu.Unlock()
		if len(t.visitors.present) != visitors || (t.watching.Load() > 0) != watching {
			return fmt.Errorf("there are %d visitors and %d watches", len(t.visitors.present), t.watching.Load())
		}
		return nil
	})
}

func twoVisitors(b *browser) {
	theirs := sandboxtest.Namespace(b)
	b.installAs(b.Namespace, "apples", configMapNamed("cox"))
	b.installAs(theirs, "beans", configMapNamed("runner"))
	ann, bob := b.account("ann", "edit", b.Namespace), b.account("bob", "view", theirs)
	handler, err := New(b.Context(), b.config, Options{BehindProxy: true, Namespace: b.Namespace})
	b.check(err)
	console := b.listen(handler)
	throughOAuth2Proxy := b.proxy(console, func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+ann) })
	throughOpenShift := b.proxy(console, func(r *http.Request) {
		r.SetBasicAuth("bob", "")
		r.Header.Set("X-Forwarded-Access-Token", bob)
	})

	b.url = throughOAuth2Proxy
	b.open("/releases")
	b.shows("#releases", "apples", "succeeded", "!beans")
	b.installAs(b.Namespace, "apricots", configMapNamed("moorpark"))
	b.shows("#releases", "apricots")

	b.url = throughOpenShift
	b.open("/releases")
	b.shows("main", "No releases found", "!apples")
	b.open("/releases?in=" + theirs)
	b.installAs(b.Namespace, "avocados", configMapNamed("hass"))
	b.installAs(theirs, "beets", configMapNamed("boltardy"))
	b.shows("#releases", "beans", "beets", "!apples", "!avocados")

	// A page does not go on showing what a token that has been revoked once read.
	b.kube.Delete(sandboxtest.Ref("v1", "ServiceAccount", b.Namespace, "bob"))
	b.shows("main", "Not signed in", "!beans")
}

func TestVisitorsShareNothingThatWasRead(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.install(bundleOf(s.objects(shopFront)...))
	owner, stranger := s.account("owner", "cluster-admin"), s.account("stranger", "view", sandboxtest.Namespace(t))
	team := newTeam(s, defaultVisitorLimits())
	for path, private := range map[string]string{
		"/releases": `"shop"`, "/graph": `"shop"`, "/releases/$NS/shop": "settings", "/releases/$NS/shop/history": "settings",
		"/releases/$NS/shop/removal": "deletes", "/apis?q=$GROUP": `"shop"`, "/apis/Note.$GROUP?q=calm": "private",
		"/objects/ConfigMap/$NS/settings": "green",
	} {
		// The first read starts the watches, and the second is cached.
		for range 2 {
			s.check(team.answer(owner, apiPrefix+path, http.StatusOK, private))
		}
		response := team.visit(stranger, apiPrefix+path, "Impersonate-User", "system:admin", "X-Forwarded-User", "owner")
		body, err := io.ReadAll(response.Body)
		s.check(err)
		s.check(response.Body.Close())
		s.check(s.match(path, string(body), []string{"!" + private}))
	}
}

func TestATokenThatIsMissingOrInvalidCostsLittle(t *testing.T) {
	t.Parallel()
	team := newTeam(newScene(t), defaultVisitorLimits())
	for _, token := range []string{"", "two words", "naïve"} {
		team.check(team.answer(token, "/api/v1/releases", http.StatusUnauthorized, "no bearer token"))
	}
	team.check(team.answer("", "/healthz", http.StatusOK))
	team.check(team.answer("", "/assets/console.css", http.StatusOK))
	if sent := team.sent.Load(); sent != 0 {
		t.Fatalf("%d requests were made for nobody", sent)
	}
	began := time.Now()
	for range 5 {
		team.check(team.answer("not-a-token", "/releases", http.StatusUnauthorized, "sign in again", "!not-a-token"))
	}
	if sent, most := team.sent.Load(), 1+int32(time.Since(began)/refusedFor); sent > most {
		t.Errorf("%d requests were made for one invalid token", sent)
	}
	team.awaitState(0, false)
}

func TestTokensAreNotSentWithoutTLS(t *testing.T) {
	_, err := New(t.Context(), &rest.Config{Host: "http://admin:hunter2@127.0.0.1:1"}, Options{BehindProxy: true})
	if err == nil || !strings.Contains(err.Error(), "only over HTTPS") || strings.Contains(err.Error(), "hunter2") {
		t.Fatal(err)
	}
}

func TestVisitorsAreLimited(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	ann, bob, cat := s.account("ann", "view", s.Namespace), s.account("bob", "view", s.Namespace), s.account("cat", "view", s.Namespace)
	limits := defaultVisitorLimits()
	limits.visitors, limits.requests, limits.idle = 2, 2, time.Hour
	team := newTeam(s, limits)
	const path = "/apis/ConfigMap"

	team.stream(ann, path)
	team.stream(ann, path)
	s.check(team.answer(ann, path, http.StatusTooManyRequests))
	bobsTab := team.stream(bob, path)
	s.check(team.answer(bob, path, http.StatusOK))
	s.check(team.answer(cat, path, http.StatusServiceUnavailable))

	// A visitor who is idle makes room.
	s.check(bobsTab.Close())
	sandboxtest.Eventually(t, func() error { return team.answer(cat, path, http.StatusOK) })
	team.awaitState(2, true)
}

func TestAVisitorIsDroppedWhenIdleOrRevoked(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	ann := s.account("ann", "view", s.Namespace)
	limits := defaultVisitorLimits()
	limits.idle, limits.recheck, limits.each.Poll = 100*time.Millisecond, 100*time.Millisecond, time.Hour
	team := newTeam(s, limits)

	tab := team.stream(ann, "/apis/ConfigMap")
	team.awaitState(1, true)
	s.check(tab.Close())
	team.awaitState(0, false)

	tab = team.stream(ann, "/apis/ConfigMap")
	team.awaitState(1, true)
	s.kube.Delete(sandboxtest.Ref("v1", "ServiceAccount", s.Namespace, "ann"))
	team.awaitState(0, false)
	_, err := io.ReadAll(tab) // The stream has ended.
	s.check(err)
	s.check(team.answer(ann, "/apis/ConfigMap", http.StatusUnauthorized))
}
