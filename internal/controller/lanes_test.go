package controller_test

import (
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"testing"

	"dunnage.dev/dunnage/internal/controller"
)

// slowCluster answers no request about a release named old-N until it is opened.
type slowCluster struct {
	next  http.RoundTripper
	open  chan struct{}
	asked *sync.Map
}

func (c slowCluster) RoundTrip(r *http.Request) (*http.Response, error) {
	if name := regexp.MustCompile(`old-\d`).FindString(r.URL.String()); name != "" && r.Header.Get("Impersonate-User") != "" {
		c.asked.Store(name, true)
		select {
		case <-c.open:
		case <-r.Context().Done():
		}
	}
	return c.next.RoundTrip(r)
}

func TestRoutineChecksQueueOnASlowClusterAndAChangeDoesNot(t *testing.T) {
	t.Parallel()
	const releases = 3
	s := idleScene(t)
	stop := s.start(controller.Options{})
	for i := range releases {
		s.install(fmt.Sprint("old-", i), "", s.settings(fmt.Sprint("settings-", i), "1"))
	}
	stop()
	s.drain()
	open, asked := make(chan struct{}), &sync.Map{}
	admitted := func() (n int) {
		asked.Range(func(_, _ any) bool { n++; return true })
		return n
	}
	s.own.Wrap(func(next http.RoundTripper) http.RoundTripper { return slowCluster{next, open, asked} })
	s.start(controller.Options{Concurrency: 1})
	for i := range releases {
		s.awaitPasses(fmt.Sprint("old-", i), 1)
	}
	s.install("new", "", s.settings("new", "1"))
	if n := admitted(); n != 1 {
		t.Errorf("%d routine checks run at once", n)
	}
	close(open)
	s.eventually(func() bool { return admitted() == releases }, "the others have had no turn")
}
