package soak

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

// lag is three times the quiet that a migration waits for, so no fixed wait outlasts it.
const lag = 15 * time.Second

// laggard is one migration in a cluster with two API servers.
type laggard struct {
	name string
	// balanced sends the run's rewrites, and every fifth request for discovery, to the server that lags.
	// Otherwise the run never reaches that server, and another client writes through it.
	balanced bool
	// hidden turns the protection off, by showing the run a cluster with one server.
	hidden bool
}

func TestALaggingServerLeavesNoObjectInARemovedVersion(t *testing.T) {
	sideBySide(t)
	box := sandboxtest.Start(t, sandbox.Options{})
	peer, err := sandboxtest.StartPeer(t.Context(), box, "lagging")
	if err != nil {
		t.Fatal(err)
	}
	all := []laggard{{"balanced", true, false}, {"other client", false, false}, {"balanced, unprotected", true, true}, {"other client, unprotected", false, true}}
	scenes := make([]*scene, len(all))
	for i := range all {
		scenes[i] = newScene(t, box)
		scenes[i].installThings(peer)
	}
	if err := peer.Lag(); err != nil {
		t.Fatal(err)
	}
	// The lag lasts until the unprotected runs have ended, and until the others have had to outwait it.
	var lagging, runs, writers sync.WaitGroup
	writing, stopWriting := context.WithCancel(t.Context())
	endings := make([]ending, len(all))
	for i, l := range all {
		s := scenes[i]
		if !l.balanced {
			writers.Go(func() { s.keepWriting(writing, peer) })
		}
		lagging.Add(1)
		enough := sync.OnceFunc(lagging.Done)
		f := l.fault(s.upstreamOf(peer.Config()), func() { time.AfterFunc(lag, enough) })
		runs.Go(func() {
			defer enough()
			endings[i] = s.attempt(stage{run: func(r run) (*plan.Result, error) { return r.apply(r.things(sized, "v1")) }}, f)
		})
	}
	lagging.Wait()
	stopWriting() // First, or a write after the lag would mend what one during it has broken.
	writers.Wait()
	if err := peer.CatchUp(); err != nil {
		t.Error(err)
	}
	runs.Wait()

	for i, l := range all {
		stranded, things := scenes[i].stranded()
		t.Logf("%s: %d of %d objects are left in the old version", l.name, stranded, things)
		if things != 3 || l.hidden != (stranded > 0) || !l.hidden && endings[i].Outcome != plan.Done {
			t.Errorf("%s: %s", l.name, endings[i])
		}
	}
	scenes[len(all)-1].repair()
}

func (s *scene) stranded() (stranded, things int) {
	for ref, o := range s.stored() {
		if ref.Kind == "Thing" {
			if things++; o.GroupVersionKind().Version != "v1" {
				stranded++
			}
		}
	}
	return stranded, things
}

// repair does what the manual advises for objects in a version that has gone.
func (s *scene) repair() {
	crd := s.things(sized, "v1alpha1", "v1")[0]
	s.applyAs("admin", meta.CRDs().Resource, crd)
	_, err := s.direct.CRDs.Patch(s.Context(), crd.GetName(), types.MergePatchType, []byte(`{"status":{"storedVersions":["v1alpha1","v1"]}}`), metav1.PatchOptions{}, "status")
	s.check(err)
	_, err = migrate.Run(s.Context(), s.direct, crd.GetName(), migrate.Options{})
	s.check(err)
	if stranded, _ := s.stranded(); stranded > 0 {
		s.Errorf("%d objects are left in the old version after the repair", stranded)
	}
}

// installThings stores three objects in v1alpha1, with v1 served beside it by both servers.
func (s *scene) installThings(peer *sandboxtest.Peer) {
	e := s.attempt(stage{run: func(r run) (*plan.Result, error) { return r.apply(r.things(sized, "v1", "v1alpha1")) }}, noFault)
	s.check(e.err)
	there := sandboxtest.NewClient(s.T, peer.Config())
	for _, name := range []string{"a", "b", "c"} {
		there.Apply(s.thing("v1", name, "size: 1")...)
	}
}

// keepWriting is a controller that is connected to the server that lags.
func (s *scene) keepWriting(ctx context.Context, peer *sandboxtest.Peer) {
	there, err := kube.New(peer.Config())
	if err != nil {
		s.Error(err)
		return
	}
	things := there.Dynamic.Resource(schema.GroupVersionResource{Group: s.Group, Version: "v1", Resource: "things"}).Namespace(s.Namespace)
	for n := 0; kube.Sleep(ctx, 200*time.Millisecond) == nil; n++ {
		patch := fmt.Appendf(nil, `{"spec":{"size":%d}}`, n)
		if _, err := things.Patch(s.Context(), string(rune('a'+n%3)), types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			s.Error(err)
		}
	}
}

// fault calls moved once a protected run has moved the storage version.
func (l laggard) fault(lagging *upstream, moved func()) fault {
	var looks atomic.Int64
	return func(x *exchange) (*http.Response, error) {
		info := infoOf(x.Request)
		switch {
		case !l.hidden && strings.Contains(x.action, "v1 stored"):
			moved()
		case l.hidden && info.Resource == "leases" && info.Verb == "list":
			return x.answer(http.StatusOK, http.Header{"Content-Type": {"application/json"}}, []byte(`{"apiVersion":"coordination.k8s.io/v1","kind":"LeaseList","items":[{}]}`)), nil
		case l.balanced && info.Resource == "things" && x.action != "",
			l.balanced && !info.IsResourceRequest && strings.Contains(x.URL.Path, x.scene.Group) && looks.Add(1)%5 == 0:
			return x.forwardTo(lagging)
		}
		return x.forward()
	}
}
