package origin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/controller/capped"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/fetch"
)

// childJob is the controller's side of one job for a child process. The child has no connection and no credentials
// of its own: the controller dials for it through the guard, and reads the cluster for it as the tenant.
type childJob struct {
	*Loader
	request Request
	probes  []fetch.Probe
	// timeout counts from the start of the child. The wait for a slot does not count.
	timeout time.Duration
}

// noMemoryError means that the memory budget cannot take a bundle of this weight yet.
type noMemoryError struct{ weight int64 }

func (noMemoryError) Error() string { return "there is not enough memory for the bundle" }

// received is a child's answer, with its weight in memory.
type received struct {
	answer
	weight int64
}

func (c childJob) run(ctx context.Context) (received, error) {
	limits := c.limits
	if c.request.Administrator {
		limits.Memory, limits.CPU = capped.TotalMemory, loadTime
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan received, 1)
	err := c.pool.Run(ctx, capped.Work{Tenant: c.request.Namespace, Limits: limits, Serve: func(finish func(error)) http.Handler {
		timer := time.AfterFunc(c.timeout, func() { finish(fmt.Errorf("the sources took longer than %s to load", c.timeout)) })
		context.AfterFunc(ctx, func() { timer.Stop() })
		mux := http.NewServeMux()
		mux.HandleFunc(jobRoute, func(w http.ResponseWriter, r *http.Request) {
			if err := c.sendJob(r.Context(), w); err != nil {
				finish(err)
			}
		})
		mux.HandleFunc(earlierRoute, func(w http.ResponseWriter, r *http.Request) {
			if err := c.sendEarlier(r.Context(), w); err != nil && r.Context().Err() == nil {
				finish(err)
				panic(http.ErrAbortHandler) // The child must not mistake a part of the history for all of it.
			}
		})
		mux.HandleFunc(dialRoute, c.dial)
		mux.HandleFunc("GET "+clusterRoute, c.readCluster)
		mux.HandleFunc(answerRoute, func(_ http.ResponseWriter, r *http.Request) {
			got, err := c.receive(r)
			if err == nil {
				select {
				case answers <- got:
				default: // An earlier child answered at the moment that it was evicted.
				}
			}
			finish(err)
		})
		return mux
	}})
	if err != nil {
		return received{}, err
	}
	return <-answers, nil
}

func (c childJob) sendJob(ctx context.Context, w io.Writer) error {
	j := job{Request: c.request, HasCluster: c.request.Cluster != nil, Probes: c.probes}
	if c.request.Previous != nil && len(c.probes) == 0 {
		release, err := c.readers.Acquire(ctx, c.request.Namespace)
		if err != nil {
			return err
		}
		defer release()
		previous, err := c.request.Previous(ctx)
		if err != nil {
			return err
		}
		if previous != nil {
			j.Revision, j.Previous = previous.Revision, toWire(previous.Bundle)
		}
	}
	_ = json.NewEncoder(w).Encode(j) // This fails only if the child has exited, and the pool reports why.
	return nil
}

func (c childJob) receive(r *http.Request) (got received, err error) {
	got.weight, err = strconv.ParseInt(r.Header.Get(weightHeader), 10, 64)
	if err != nil {
		return got, err
	}
	if got.weight > MaxWeight && !c.request.Administrator {
		return got, capped.LimitError(fmt.Sprintf("gives objects that take about %d MiB of memory, more than the limit of %d MiB",
			got.weight>>20, MaxWeight>>20))
	}
	if !c.request.Memory.TryGrow(got.weight) {
		return got, noMemoryError{got.weight}
	}
	text := make([]byte, max(0, min(r.ContentLength, got.weight)))
	if _, err := io.ReadFull(r.Body, text); err != nil {
		return got, err
	}
	err = kjson.Unmarshal(text, &got.answer)
	return got, err
}

func (c childJob) dial(w http.ResponseWriter, r *http.Request) {
	g := c.guard
	if c.request.Administrator {
		g = g.ForAdministrator()
	}
	conn, err := g.DialContext(r.Context(), "tcp", r.URL.Query().Get("address"))
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		w.WriteHeader(http.StatusForbidden)
		_ = json.NewEncoder(w).Encode(refused)
		return
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = conn.Close() }()
	context.AfterFunc(r.Context(), func() { _ = conn.Close() })
	go func() {
		_, _ = io.Copy(conn, r.Body)
		_ = conn.Close()
	}()
	out := flushing{w}
	if _, err := out.Write(nil); err == nil { // That sends the header, which the child waits for.
		_, _ = io.Copy(out, conn)
	}
}

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}

// readCluster proxies a GET to the cluster. It streams the response, because a chart may look up more than the controller could buffer.
func (c childJob) readCluster(w http.ResponseWriter, r *http.Request) {
	response, err := c.askCluster(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = response.Body.Close() }()
	for _, name := range []string{"Content-Type", "Retry-After"} {
		w.Header()[name] = response.Header[name]
	}
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, response.Body); err != nil {
		panic(http.ErrAbortHandler) // The child must not mistake a truncated response for a complete one.
	}
}

func (c childJob) askCluster(r *http.Request) (*http.Response, error) {
	config := c.request.Cluster
	if config == nil {
		return nil, errors.New("there is no cluster")
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	target := server.JoinPath(r.URL.EscapedPath())
	target.RawQuery = r.URL.RawQuery
	request, err := http.NewRequestWithContext(r.Context(), http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header["Accept"] = r.Header["Accept"] // Other headers are dropped, since they could impersonate another user.
	return client.Do(request)
}
