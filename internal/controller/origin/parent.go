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

// errand is one job for a child process, as the controller sees it. The child has no connection and no
// credentials of its own: the controller dials for it through the guard, and reads the cluster for it as the tenant.
type errand struct {
	*Loader
	request Request
	probes  []fetch.Probe
	// timeout runs from the start of the child, and not while it waits for a place.
	timeout time.Duration
}

// noRoomError means that the controller cannot take a bundle of this weight yet.
type noRoomError struct{ weight int64 }

func (noRoomError) Error() string { return "there is no room for the bundle" }

// received is an answer, and the memory that it takes.
type received struct {
	answer
	weight int64
}

func (e errand) run(ctx context.Context) (received, error) {
	limits := e.limits
	if e.request.Administrator {
		limits.Memory, limits.CPU = capped.TotalMemory, loadTime
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan received, 1)
	err := e.pool.Run(ctx, capped.Work{Tenant: e.request.Namespace, Limits: limits, Serve: func(finish func(error)) http.Handler {
		timer := time.AfterFunc(e.timeout, func() { finish(fmt.Errorf("the sources took longer than %s to load", e.timeout)) })
		context.AfterFunc(ctx, func() { timer.Stop() })
		mux := http.NewServeMux()
		mux.HandleFunc(jobRoute, func(w http.ResponseWriter, r *http.Request) {
			if err := e.sendJob(r.Context(), w); err != nil {
				finish(err)
			}
		})
		mux.HandleFunc(earlierRoute, func(w http.ResponseWriter, r *http.Request) {
			if err := e.sendEarlier(r.Context(), w); err != nil && r.Context().Err() == nil {
				finish(err)
				panic(http.ErrAbortHandler) // The child must not take a part of the history for the whole.
			}
		})
		mux.HandleFunc(dialRoute, e.dial)
		mux.HandleFunc("GET "+clusterRoute, e.readCluster)
		mux.HandleFunc(answerRoute, func(_ http.ResponseWriter, r *http.Request) {
			got, err := e.receive(r)
			if err == nil {
				select {
				case answers <- got:
				default: // An earlier child has answered, just as it was ended to make room.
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

func (e errand) sendJob(ctx context.Context, w io.Writer) error {
	j := job{Request: e.request, HasCluster: e.request.Cluster != nil, Probes: e.probes}
	if e.request.Previous != nil && len(e.probes) == 0 {
		leave, err := e.readers.Enter(ctx, e.request.Namespace)
		if err != nil {
			return err
		}
		defer leave()
		previous, err := e.request.Previous(ctx)
		if err != nil {
			return err
		}
		if previous != nil {
			j.Revision, j.Previous = previous.Revision, toWire(previous.Bundle)
		}
	}
	_ = json.NewEncoder(w).Encode(j) // It fails if the child has gone, and the pool says why.
	return nil
}

func (e errand) receive(r *http.Request) (got received, err error) {
	if got.weight, err = strconv.ParseInt(r.Header.Get(weightHeader), 10, 64); err != nil {
		return got, err
	}
	if got.weight > MaxWeight && !e.request.Administrator {
		return got, capped.LimitError(fmt.Sprintf("gives objects that take about %d MiB of memory, more than the limit of %d MiB",
			got.weight>>20, MaxWeight>>20))
	}
	if !e.request.Room.TryGrow(got.weight) {
		return got, noRoomError{got.weight}
	}
	text := make([]byte, max(0, min(r.ContentLength, got.weight)))
	if _, err := io.ReadFull(r.Body, text); err != nil {
		return got, err
	}
	err = kjson.Unmarshal(text, &got.answer)
	return got, err
}

func (e errand) dial(w http.ResponseWriter, r *http.Request) {
	g := e.guard
	if e.request.Administrator {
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

// readCluster passes a GET on, and streams the answer back: a chart may look up more than the controller could keep.
func (e errand) readCluster(w http.ResponseWriter, r *http.Request) {
	response, err := e.askCluster(r)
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
		panic(http.ErrAbortHandler) // The child must not take half an answer for the whole.
	}
}

func (e errand) askCluster(r *http.Request) (*http.Response, error) {
	config := e.request.Cluster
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
	request.Header["Accept"] = r.Header["Accept"] // No other, since one could ask for another identity.
	return client.Do(request)
}
