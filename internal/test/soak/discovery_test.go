package soak

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

// An instance that seems not to exist would leave the record, and stay in the cluster for good.
func TestStaleDiscoveryHidesNoInstanceFromPruning(t *testing.T) {
	sideBySide(t)
	s := newScene(t, sandboxtest.Shared(t))
	apply := func(f fault, version string, names ...string) {
		t.Helper()
		objects := s.things(sized, version)
		for _, name := range names {
			objects = append(objects, s.thing(version, name, "size: 1")...)
		}
		st := stage{run: func(r run) (*plan.Result, error) { return r.apply(objects) }}
		if e := s.attempt(st, f); !st.endedWell(e) {
			s.finish(st, e)
		}
		if _, things := s.stranded(); things != len(names) {
			t.Fatalf("%d instances are stored, want %v", things, names)
		}
	}
	var noKind, oldVersion atomic.Pointer[recorded]
	apply(recordKinds(&noKind), "v1alpha1", "a", "b")
	apply(recordKinds(&oldVersion), "v1", "a", "b")
	apply(replayKinds(noKind.Load()), "v1", "a")
	apply(replayKinds(oldVersion.Load()), "v1")
}

// record returns the server's whole answer.
func (x *exchange) record() (recorded, error) {
	response, err := x.forward()
	if err != nil {
		return recorded{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return recorded{response.StatusCode, response.Header, body}, err
}

// recordKinds keeps the first list of kinds that a run gets.
func recordKinds(to *atomic.Pointer[recorded]) fault {
	return func(x *exchange) (*http.Response, error) {
		if x.URL.Path != "/apis" {
			return x.forward()
		}
		answer, err := x.record()
		to.CompareAndSwap(nil, &answer)
		return x.answer(answer.code, answer.header, answer.body), err
	}
}

func replayKinds(old *recorded) fault {
	var asked atomic.Int64
	return func(x *exchange) (*http.Response, error) {
		if x.URL.Path == "/apis" && asked.Add(1) <= 3 {
			return x.answer(old.code, old.header, old.body), nil
		}
		return x.forward()
	}
}
