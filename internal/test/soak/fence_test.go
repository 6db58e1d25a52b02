package soak

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

func TestTheLastScanWaitsForAServerThatLacksTheFence(t *testing.T) {
	sideBySide(t)
	box := sandboxtest.Start(t, sandbox.Options{})
	peer, err := sandboxtest.StartPeer(t.Context(), box, "lagging")
	if err != nil {
		t.Fatal(err)
	}
	s := newScene(t, box)
	s.check(s.attempt(stage{run: func(r run) (*plan.Result, error) { return r.apply(r.things(coloured, "v1")) }}, noFault).err)
	there, lagging := sandboxtest.NewClient(t, peer.Config()), s.upstreamOf(peer.Config())
	there.Apply(s.thing("v1", "theirs", "size: 1")...)
	s.check(peer.Lag())

	// Every tenth look at the fence reaches the server that lags. It stores the field at the third, and then catches up.
	var looks atomic.Int64
	e := s.attempt(stage{run: func(r run) (*plan.Result, error) { return r.apply(r.things(sized, "v1")) }},
		func(x *exchange) (*http.Response, error) {
			if !strings.Contains(x.Header.Get("Accept"), "as=Table") || looks.Add(1)%10 != 0 {
				return x.forward()
			}
			if looks.Load() == 30 {
				if err := errors.Join(there.TryApply(s.thing("v1", "theirs", "colour: teal")[0]), peer.CatchUp()); err != nil {
					t.Error(err)
				}
			}
			return x.forwardTo(lagging)
		})
	if !slices.ContainsFunc(e.Findings, func(f plan.Finding) bool { return f.Code == code.FieldInUse }) {
		t.Fatalf("the run did not see the late write: %s", e)
	}
	there.Await(s.thing("v1", "theirs", "")[0], "{.spec.colour}", "teal")
}
