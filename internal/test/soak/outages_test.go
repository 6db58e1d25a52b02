package soak

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// underLock picks a write of a stage to one of the release's objects.
func (r reference) underLock(stage int, random *rand.Rand) string {
	points := slices.DeleteFunc(slices.Clone(r.points[stage]), func(point string) bool {
		return strings.Contains(point, "/dunnage.") || strings.Contains(point, " namespaces/") || strings.Contains(point, "let go") || strings.Contains(point, "#")
	})
	return points[random.IntN(len(points))]
}

// loseLease takes the Lease from a run at a write, which then hangs until the run has had time to notice.
func (s *scene) loseLease(point string, stolen bool, hit *atomic.Bool) fault {
	noticed := make(chan struct{})
	notice := sync.OnceFunc(func() { close(noticed) })
	return func(x *exchange) (*http.Response, error) {
		if x.point == point && hit.CompareAndSwap(false, true) {
			leases, name := s.kube.Core.CoordinationV1().Leases(s.Namespace), "dunnage.lock."+s.release.Name
			var err error
			if stolen {
				_, err = leases.Patch(s.Context(), name, types.MergePatchType, []byte(`{"spec":{"holderIdentity":"another"}}`), metav1.PatchOptions{})
			} else {
				err = leases.Delete(s.Context(), name, metav1.DeleteOptions{})
			}
			if err != nil {
				s.Error(err)
			}
			select {
			case <-noticed:
			case <-x.Context().Done():
			}
		}
		response, err := x.forward()
		if x.action == renewal && !succeeded(response) {
			time.AfterFunc(200*time.Millisecond, notice)
		}
		return response, err
	}
}

func TestALostLease(t *testing.T) {
	sideBySide(t)
	var lost, stopped atomic.Int64
	cases := newCrowd(t)
	for i, r := range referencesFor(t) {
		for n := range uint64(2) {
			if !whole() && (n != seed(t)%2 || i != 1) {
				continue
			}
			cases.run(t, fmt.Sprint(r.name, "-", n), func(t *testing.T) {
				s, random := newScene(t, sandboxtest.Shared(t)), rand.New(rand.NewPCG(seed(t), n))
				for i, st := range r.stages {
					st.prepare(s)
					var hit atomic.Bool
					point := r.underLock(i, random)
					first := s.attempt(st, s.loseLease(point, n%2 == 0, &hit))
					if !hit.Load() {
						t.Fatalf("%s: %s was never reached: %s", st.name, point, first)
					}
					s.compare(st, st.name+", with the Lease lost at "+point, r.states[i], first, s.finish(st, first))
					if lost.Add(1); first.starved() {
						stopped.Add(1)
					}
				}
			})
		}
	}
	cases.Wait()
	t.Logf("%d Leases were lost; %d of those runs stopped, and the others had ended their work", lost.Load(), stopped.Load())
}

// restartable is an API server that only the runs of a test use.
type restartable struct {
	box  *sandbox.Sandbox
	peer *sandboxtest.Peer
}

func (r *restartable) start(s *scene) {
	var err error
	r.peer, err = sandboxtest.StartPeer(s.Context(), r.box, "restarted")
	s.check(err)
	s.upstream.Store(s.upstreamOf(r.peer.Config()))
}

// crashAt ends the server once it has carried out a write, before the run hears of that.
func (r *restartable) crashAt(point string, crashed chan<- struct{}) fault {
	var once sync.Once
	peer := r.peer
	return func(x *exchange) (*http.Response, error) {
		response, err := x.forward()
		if x.point == point && succeeded(response) {
			once.Do(func() {
				_ = response.Body.Close()
				peer.Stop()
				x.server.CloseClientConnections()
				response, err = nil, errReset
				close(crashed)
			})
		}
		return response, err
	}
}

func TestARestartOfTheAPIServer(t *testing.T) {
	sideBySide(t)
	var restarts, riddenOut atomic.Int64
	all, cases := referencesFor(t), newCrowd(t)
	cases.run(t, "operator", func(t *testing.T) {
		r, random := all[0], rand.New(rand.NewPCG(seed(t), 0))
		server := &restartable{box: sandboxtest.Start(t, sandbox.Options{Run: sandboxtest.Runs()})}
		s := newScene(t, server.box)
		server.start(s)
		for i, st := range r.stages {
			if !whole() && i > 1 {
				return
			}
			st.prepare(s)
			point, crashed, ended := r.underLock(i, random), make(chan struct{}), make(chan ending, 1)
			f := server.crashAt(point, crashed)
			go func() { ended <- s.attempt(st, f) }()
			select {
			case <-crashed:
			case e := <-ended:
				t.Fatalf("%s: %s was never reached: %s", st.name, point, e)
			}
			server.start(s)
			runs := []ending{<-ended}
			if restarts.Add(1); st.endedWell(runs[0]) {
				riddenOut.Add(1)
			} else {
				runs = append(runs, s.finish(st, runs[0]))
			}
			s.compare(st, st.name+", with a restart at "+point, r.states[i], runs...)
		}
	})
	cases.Wait()
	t.Logf("%d restarts; %d were ridden out, and the next run finished the others", restarts.Load(), riddenOut.Load())
}
