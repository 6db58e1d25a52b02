package lock

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestARenewalCarriesTheProgress(t *testing.T) {
	s := newScene(t)
	l := s.acquire(s.Cluster, "shop", Options{Progress: func() string { return "half way" }})
	sandboxtest.Eventually(t, func() error {
		state, err := Read(t.Context(), s.Cluster, s.Namespace, "shop")
		if state != (State{Holder: l.self.identity, Progress: "half way"}) {
			return fmt.Errorf("the state is %+v: %w", state, err)
		}
		return nil
	})
}

func TestProgressThatCannotBeWrittenCostsNoLock(t *testing.T) {
	t.Parallel()
	for name, progress := range map[string]string{"refused": strings.Repeat("too large ", 30_000), "never answered": "hangs"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			var renewals atomic.Int64
			c := s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if r.Method != http.MethodPut {
					return next.RoundTrip(r)
				}
				body, _ := io.ReadAll(r.Body)
				if bytes.Contains(body, []byte("hangs")) {
					<-r.Context().Done()
					return nil, r.Context().Err()
				}
				r.Body = io.NopCloser(bytes.NewReader(body))
				response, err := next.RoundTrip(r)
				if err == nil && response.StatusCode == http.StatusOK {
					renewals.Add(1)
				}
				return response, err
			})
			l := s.acquire(c, "shop", Options{Progress: func() string { return progress }})
			sandboxtest.Eventually(t, func() error {
				if renewals.Load() == 0 || l.guard.isPaused() {
					return fmt.Errorf("%d renewals, paused: %t", renewals.Load(), l.guard.isPaused())
				}
				return nil
			})
		})
	}
}
