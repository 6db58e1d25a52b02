package crds_test

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestTwoReleasesThatStageTheSameTwoCRDsBothFinish(t *testing.T) {
	s := e2e.NewScene(t)
	crds := func(versions ...string) e2e.Objects {
		gadgets := e2e.With(s.Things(e2e.Sized, versions...), "spec/names", map[string]any{"kind": "Gadget", "plural": "gadgets"})
		gadgets.SetName("gadgets." + s.Group)
		return e2e.Objects{gadgets, s.Things(e2e.Sized, versions...)}
	}
	s.Apply(crds("v1"))
	s.Kube.Apply(s.Thing("a", "size: 1"), e2e.With(s.Thing("a", "size: 1"), "kind", "Gadget"))
	next := crds("v1", "v2")
	gadgets, things := next[0], next[1]
	awaitLocked := func(crd e2e.Object) {
		sandboxtest.Eventually(t, func() error {
			if s.Live(crd).GetAnnotations()[meta.LockKey] == "" {
				return errors.New(crd.GetName() + " is not locked")
			}
			return nil
		})
	}
	beforeWrite := func(run *e2e.Scene, crd e2e.Object, do func()) {
		once := sync.OnceFunc(do)
		run.OnRequest(func(r *http.Request) error {
			if e2e.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/"+crd.GetName()) {
				once()
			}
			return nil
		})
	}

	// The newcomer locks the Gadgets first. The owner's first stage locks the Things, and finds the Gadgets locked.
	newcomer, ownerEnds := s.Sibling("newcomer"), make(chan e2e.Ending, 1)
	beforeWrite(newcomer, gadgets, func() {
		go func() { ownerEnds <- s.Try(next) }()
		awaitLocked(things)
	})
	beforeWrite(s, gadgets, func() { awaitLocked(gadgets) })
	newcomer.Try(next).Is(plan.Done)
	(<-ownerEnds).Is(plan.Done)
	for _, crd := range next {
		if live := s.Live(crd); len(meta.Claims(live)) != 2 || live.GetAnnotations()[meta.LockKey] != "" {
			t.Errorf("%s has the annotations %v", crd.GetName(), live.GetAnnotations())
		}
	}
}
