package console

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// hub returns a Hub, and a function that waits until it has so many watches open, of so many ever.
func (s *scene) hub(limits live.Limits) (*live.Hub, func(open, ever int32)) {
	var opened, closed atomic.Int32
	c, err := kube.New(sandboxtest.Intercept(s.config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.URL.Query().Has("watch") {
			opened.Add(1)
			context.AfterFunc(r.Context(), func() { closed.Add(1) })
		}
		return next.RoundTrip(r)
	}))
	s.check(err)
	return live.NewHub(s.Context(), c.Metadata, limits), func(open, ever int32) {
		s.Helper()
		sandboxtest.Eventually(s, func() error {
			if opened.Load() != ever || ever-closed.Load() != open {
				return fmt.Errorf("%d watches were opened and %d closed", opened.Load(), closed.Load())
			}
			return nil
		})
	}
}

func (s *scene) topic(name string) live.Topic {
	return live.Topic{Resource: meta.Core("configmaps"), Namespace: s.Namespace, Fields: "metadata.name=" + name}
}

func TestWatchesAreSharedBoundedAndEndWhenIdle(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	hub, awaitWatches := s.hub(live.Limits{Watches: 3, Poll: 4 * time.Second})
	for _, name := range []string{"a", "a", "b", "a", "c", "d", "e"} {
		ctx, interest := live.Record(t.Context())
		live.Note(ctx, s.topic(name))
		hub.Want(interest)
	}
	awaitWatches(0, 3)
}

func TestAResultIsKeptUntilAWatchSeesAChange(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	hub, awaitWatches := s.hub(live.Limits{Watches: 1, Poll: time.Hour})
	reads := 0
	read := func() (int, *live.Interest) {
		ctx, interest := live.Record(t.Context())
		n, err := live.Shared(ctx, hub, "key", func(ctx context.Context) (int, error) {
			live.Note(ctx, s.topic("a"))
			reads++
			return reads, nil
		})
		s.check(err)
		return n, interest
	}
	read()
	n, interest := read()
	if n != 2 {
		t.Fatal("a result that nothing watches was kept")
	}
	hub.Wait(t.Context(), interest) // Until the watch has begun.
	read()
	if n, interest = read(); n != 3 {
		t.Fatalf("%d reads, want 3", n)
	}
	s.kube.Apply(sandboxtest.Ref("v1", "ConfigMap", s.Namespace, "a"))
	hub.Wait(t.Context(), interest)
	if n, _ = read(); n != 4 {
		t.Fatalf("%d reads, want 4", n)
	}
	awaitWatches(1, 1)
}

// A page that only polled would pass the other tests too.
func TestAPageWatchesWhatItShows(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.install(bundleOf(s.objects(noteCRD)[0], s.note("first", "calm")))
	for path, resources := range map[string][]string{
		"/releases/$NS/shop":             {"/namespaces/$NS/secrets", "/namespaces/$NS/notes", "/customresourcedefinitions"},
		"/apis/Note.$GROUP":              {"/apis/$GROUP/v1/notes", "/apiservices"},
		"/objects/Note.$GROUP/$NS/first": {"/namespaces/$NS/notes", "/namespaces/$NS/events"},
	} {
		var watched sync.Map
		s.serve(sandboxtest.Intercept(s.config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if r.URL.Query().Has("watch") {
				watched.Store(r.URL.Path, true)
			}
			return next.RoundTrip(r)
		}), Options{})
		sandboxtest.Eventually(t, func() error {
			s.get(path)
			all := ""
			for watch := range watched.Range {
				all += fmt.Sprintln(watch)
			}
			return s.match(path, all, resources)
		})
	}
}

func TestStreamsBeyondTheLimitPoll(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for i := range maxStreams + 1 {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+"/nowhere", nil)
		s.check(err)
		request.Header.Set("Accept", "text/event-stream")
		response, err := http.DefaultClient.Do(request)
		s.check(err)
		defer response.Body.Close()
		if i == maxStreams {
			body, err := io.ReadAll(response.Body)
			s.check(cmp.Or(err, s.match("the stream", string(body), []string{"Not found", "event: pause"})))
		}
	}
}
