package soak

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// weather is the faults of one case. Whether one strikes a request depends on
// the seed and on what the request is, not on the order in which requests come.
type weather struct {
	seed   uint64
	struck atomic.Int64

	mu   sync.Mutex
	seen map[string]uint64
	// running counts the strikes in a row at each request.
	running map[string]int
	// discovery has the first answer that the stage before got at each path, and next this stage's.
	discovery, next map[string]recorded
}

type recorded struct {
	code   int
	header http.Header
	body   []byte
}

// strikes decides for one request, and spares one that has been struck three times in a row.
func (w *weather) strikes(x *exchange, oneIn int) (*rand.Rand, bool) {
	key := x.action
	if key == "" {
		key = x.scene.anonymous(x.Method + varying.ReplaceAllString(x.URL.Path, "") + x.URL.Query().Get("watch"))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen[key]++
	sum := fnv.New64a()
	_, _ = fmt.Fprint(sum, key, w.seen[key])
	random := rand.New(rand.NewPCG(w.seed, sum.Sum64()))
	if w.running[key]++; random.IntN(oneIn) > 0 || w.running[key] > 3 {
		w.running[key] = 0
		return random, false
	}
	w.struck.Add(1)
	return random, true
}

// sometimes has a fault strike one write in three, and one read in eight.
func (w *weather) sometimes(f func(*exchange, *rand.Rand) (*http.Response, error)) fault {
	return func(x *exchange) (*http.Response, error) {
		oneIn := 3
		if x.action == "" {
			oneIn = 8
		}
		if random, struck := w.strikes(x, oneIn); struck {
			return f(x, random)
		}
		return x.forward()
	}
}

func throttle(x *exchange, random *rand.Rand) (*http.Response, error) {
	response, err := x.refuse(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
	if random.IntN(8) == 0 {
		response.Header.Set("Retry-After", "1")
	}
	return response, err
}

func failBefore(x *exchange, _ *rand.Rand) (*http.Response, error) {
	return x.refuse(http.StatusInternalServerError, metav1.StatusReasonInternalError)
}

func failAfter(x *exchange, random *rand.Rand) (*http.Response, error) {
	x.unheard()
	return failBefore(x, random)
}

// timeOut is the server's 504 or a stream that is reset, before or after the server has acted.
func timeOut(x *exchange, random *rand.Rand) (*http.Response, error) {
	if random.IntN(2) == 0 {
		x.unheard()
	}
	if random.IntN(2) == 0 {
		return nil, errReset
	}
	return x.refuse(http.StatusGatewayTimeout, metav1.StatusReasonTimeout)
}

// dropWatches ends a watch at one of its first events, which is lost: cleanly, with a reset, as expired, or by falling silent.
func (w *weather) dropWatches(x *exchange) (*http.Response, error) {
	response, err := x.forward()
	if !x.URL.Query().Has("watch") || !succeeded(response) {
		return response, err
	}
	random, struck := w.strikes(x, 1)
	if !struck {
		return response, nil
	}
	events := response.Body
	reader, writer := io.Pipe()
	response.Body = reader
	go func() {
		defer func() { _ = events.Close() }()
		lines := bufio.NewReader(events)
		for range random.IntN(2) {
			line, _ := lines.ReadBytes('\n') // A watch that has ended gives nothing, and ends below.
			_, _ = writer.Write(line)
		}
		_, _ = lines.ReadBytes('\n')
		switch random.IntN(4) {
		case 0:
			_ = writer.CloseWithError(errReset)
		case 1:
			_ = json.NewEncoder(writer).Encode(map[string]any{"type": "ERROR", "object": statusOf(http.StatusGone, metav1.StatusReasonExpired)})
		case 2:
			<-x.Context().Done()
		}
		_ = writer.Close()
	}()
	return response, nil
}

// staleDiscovery answers with what was true a stage ago, as a server that lags would.
func (w *weather) staleDiscovery(x *exchange) (*http.Response, error) {
	if infoOf(x.Request).IsResourceRequest || x.URL.Path != "/apis" && !strings.Contains(x.URL.Path, x.scene.Group) {
		return x.forward()
	}
	answer, err := x.record()
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	if _, ok := w.next[x.URL.Path]; !ok {
		w.next[x.URL.Path] = answer
	}
	old, ok := w.discovery[x.URL.Path]
	if !ok {
		old = w.next[x.URL.Path]
	}
	w.mu.Unlock()
	if !bytes.Equal(old.body, answer.body) {
		if _, struck := w.strikes(x, 2); struck {
			answer = old
		}
	}
	return x.answer(answer.code, answer.header, answer.body), nil
}

// A run is to ride these out: there is no second one.
func TestTransientFaults(t *testing.T) {
	sideBySide(t)
	kinds := []struct {
		name  string
		fault func(*weather) fault
		// needsChange is set for a fault that has a hold only on the first two lifecycles, whose CRDs change.
		needsChange bool
	}{
		{"429", func(w *weather) fault { return w.sometimes(throttle) }, false},
		{"500-before", func(w *weather) fault { return w.sometimes(failBefore) }, false},
		{"500-after", func(w *weather) fault { return w.sometimes(failAfter) }, false},
		{"timeouts", func(w *weather) fault { return w.sometimes(timeOut) }, false},
		{"dropped-watches", func(w *weather) fault { return w.dropWatches }, true},
		{"stale-discovery", func(w *weather) fault { return w.staleDiscovery }, true},
	}
	cases, all := newCrowd(t), referencesFor(t)
	struck, runs := make([]atomic.Int64, len(kinds)), make([]atomic.Int64, len(kinds))
	for k, kind := range kinds {
		for i, r := range all {
			for n := range uint64(2) {
				sampled := n == 0 && (uint64(k)+seed(t))%2 == uint64(i)
				if !whole() && !sampled || kind.needsChange && i > 1 {
					continue
				}
				cases.run(t, fmt.Sprint(kind.name, "-", r.name, "-", n), func(t *testing.T) {
					w := &weather{seed: seed(t)<<8 | n, seen: map[string]uint64{}, running: map[string]int{}}
					r.rideOut(newScene(t, sandboxtest.Shared(t)), w, kind.fault(w))
					if w.struck.Load() == 0 {
						t.Error("no fault struck")
					}
					struck[k].Add(w.struck.Load())
					runs[k].Add(int64(len(r.stages)))
				})
			}
		}
	}
	cases.Wait()
	for k, kind := range kinds {
		t.Logf("%s: %d faults in %d runs were ridden out", kind.name, struck[k].Load(), runs[k].Load())
	}
}

func (r reference) rideOut(s *scene, w *weather, f fault) {
	for i, st := range r.stages {
		st.prepare(s)
		w.mu.Lock()
		w.discovery, w.next = w.next, map[string]recorded{}
		w.mu.Unlock()
		runs := []ending{s.attempt(st, f)}
		if runs[0].starved() {
			runs = append(runs, s.finish(st, runs[0]))
		} else if !st.endedWell(runs[0]) {
			s.Fatalf("%s: %s", st.name, runs[0])
		}
		s.compare(st, st.name, r.states[i], runs...)
	}
}
