package kube_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func connect(t *testing.T, config *rest.Config) *kube.Cluster {
	t.Helper()
	c, err := kube.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func respond(status int, body io.Reader) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(body)}
}

func TestRetriesStayWithinTheLimit(t *testing.T) {
	const writers = 4 * kube.Width
	namespace := sandboxtest.Namespace(t)
	var mu sync.Mutex
	var inFlight, peak int
	full := make(chan struct{})
	noteFull := sync.OnceFunc(func() { close(full) })
	count := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		inFlight += change
		peak = max(peak, inFlight)
		if inFlight == kube.Width {
			noteFull()
		}
	}
	config := rest.CopyConfig(sandboxtest.Config(t))
	var seen sync.Map
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transportFunc(func(request *http.Request) (*http.Response, error) {
			count(+1)
			defer count(-1)
			<-full
			if _, isRetry := seen.LoadOrStore(request.URL.Path, nil); !isRetry {
				return respond(http.StatusServiceUnavailable, strings.NewReader("")), nil
			}
			time.Sleep(50 * time.Millisecond) // Long enough for the retries to overlap.
			return next.RoundTrip(request)
		})
	})
	c := connect(t, config)

	var group sync.WaitGroup
	for i := range writers {
		group.Go(func() {
			object := sandboxtest.Ref("v1", "ConfigMap", namespace, fmt.Sprint("c", i))
			err := kube.Retry(t.Context(), func() error {
				_, err := c.Apply(t.Context(), meta.Core("configmaps"), object, kube.Write{Manager: "test"})
				return err
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if peak != kube.Width {
		t.Errorf("%d requests were in flight at once, want %d", peak, kube.Width)
	}
}

func TestWatchesAndCallbacksOfListsKeepNoSlot(t *testing.T) {
	c := connect(t, sandboxtest.Config(t))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	for range kube.Width {
		watch, err := c.Core.CoreV1().Namespaces().Watch(ctx, metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		defer watch.Stop()
	}
	var inCallback sync.WaitGroup
	inCallback.Add(kube.Width)
	selection := kube.Selection{Resource: meta.Core("namespaces"), Fields: "metadata.name=default"}
	err := kube.ForEach(ctx, make([]int, kube.Width), func(int) error {
		arrive := sync.OnceFunc(inCallback.Done)
		defer arrive()
		return c.List(ctx, selection, func(object *unstructured.Unstructured) error {
			arrive()
			inCallback.Wait()
			_, err := c.Get(ctx, selection.Resource, "", object.GetName())
			return err
		})
	})
	if err != nil {
		t.Fatal(err)
	}
}

// stalledServer answers a request for the ConfigMap "slow" with headers at once, and with a body once it is resumed.
type stalledServer struct {
	*kube.Cluster
	resume  chan struct{}
	arrived atomic.Int64
}

type stalledBody struct {
	io.Reader
	resume <-chan struct{}
}

func (b stalledBody) Read(buffer []byte) (int, error) {
	<-b.resume
	return b.Reader.Read(buffer)
}

func newStalledServer(t *testing.T) *stalledServer {
	s := &stalledServer{resume: make(chan struct{})}
	s.Cluster = connect(t, &rest.Config{Host: "http://localhost", Transport: transportFunc(func(request *http.Request) (*http.Response, error) {
		s.arrived.Add(1)
		body := strings.NewReader(`{"apiVersion":"v1","kind":"ConfigMap"}`)
		switch {
		case strings.HasSuffix(request.URL.Path, "/slow"):
			return respond(http.StatusOK, stalledBody{body, s.resume}), nil
		case strings.HasSuffix(request.URL.Path, "/broken"):
			return nil, errors.New("broken")
		}
		return respond(http.StatusOK, body), nil
	})})
	return s
}

func (s *stalledServer) get(ctx context.Context, name string) error {
	_, err := s.Core.CoreV1().ConfigMaps("a").Get(ctx, name, metav1.GetOptions{})
	return err
}

func TestAFullLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStalledServer(t)
		interrupted := errors.New("interrupted")
		run, interrupt := context.WithCancelCause(t.Context())
		write, cancel := kube.FinishOnceSent(run, time.Minute)
		defer cancel()
		sent := make(chan error, kube.Width)
		for range kube.Width {
			go func() { sent <- s.get(write, "slow") }()
		}
		synctest.Wait()

		if err := s.get(kube.WithoutLimit(run), "lease"); err != nil {
			t.Errorf("a request without the limit: %v", err)
		}
		queued := make(chan error)
		for _, ctx := range []context.Context{run, write} {
			go func() { queued <- s.get(ctx, "queued") }()
		}
		synctest.Wait()
		interrupt(interrupted)
		for range 2 {
			if err := <-queued; !errors.Is(err, interrupted) {
				t.Errorf("a queued request got %v", err)
			}
		}
		if got := s.arrived.Load(); got != kube.Width+1 {
			t.Errorf("%d requests were sent, want %d", got, kube.Width+1)
		}

		close(s.resume)
		for range kube.Width {
			if err := <-sent; err != nil {
				t.Errorf("a request that had been sent got %v", err)
			}
		}
	})
}

func TestAnInterruptedWriteIsFinishedOrKnownNotToHaveHappened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStalledServer(t)
		run, interrupt := context.WithCancel(t.Context())
		remove := func(ctx context.Context) error {
			return s.Core.CoreV1().ConfigMaps("a").Delete(ctx, "b", metav1.DeleteOptions{})
		}
		begun, cancel := kube.FinishOnceSent(run, time.Minute)
		defer cancel()
		onlyRead, cancel := kube.FinishOnceSent(run, time.Minute)
		defer cancel()
		if err := errors.Join(remove(begun), s.get(onlyRead, "b")); err != nil {
			t.Fatal(err)
		}
		for range kube.Width {
			go func() { _ = s.get(t.Context(), "slow") }()
		}
		synctest.Wait()
		ofBegun, ofOnlyRead := make(chan error), make(chan error)
		go func() { ofBegun <- remove(begun) }()
		go func() { ofOnlyRead <- remove(onlyRead) }()
		synctest.Wait()
		interrupt()
		if err := <-ofOnlyRead; !kube.Rejected(err) || !errors.Is(err, context.Canceled) {
			t.Errorf("a write that was never sent got %v", err)
		}
		synctest.Wait()
		close(s.resume)
		if err := <-ofBegun; err != nil {
			t.Errorf("the second request of a write got %v", err)
		}
	})
}

// A slot that leaked would leave this test blocked, which synctest reports as a deadlock.
func TestNoSlotLeaks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStalledServer(t)
		for range 2 * kube.Width {
			if s.get(t.Context(), "broken") == nil {
				t.Fatal("a broken request succeeded")
			}
			ctx, cancel := context.WithCancel(t.Context())
			if _, err := s.Core.CoreV1().Pods("a").GetLogs("abandoned", &corev1.PodLogOptions{}).Stream(ctx); err != nil {
				t.Fatal(err)
			}
			cancel()
		}
	})
}
