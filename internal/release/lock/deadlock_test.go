package lock

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestOneRunOfACircleGivesWay(t *testing.T) {
	for name, c := range map[string]struct {
		planning []bool
		stopped  int
	}{
		"one is planning":    {[]bool{false, true}, 0},
		"both are planning":  {[]bool{true, true}, 0},
		"both have begun":    {[]bool{false, false}, 1},
		"three have begun":   {[]bool{false, false, false}, 1},
		"one of three plans": {[]bool{false, true, false}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			first := newScene(t)
			var scenes []scene
			var locks []*Lock
			for i := range c.planning {
				s := scene{first.In(sandboxtest.Config(t)), t}
				s.Group = fmt.Sprintf("g%d.%s", i, s.Group)
				s.CRDName = "things." + s.Group
				s.Define(kindtest.Version{Name: "v1"})
				l := s.acquire(s.Cluster, fmt.Sprint("release-", i), Options{})
				s.Check(l.LockCRD(t.Context(), s.CRDName, Options{}))
				scenes, locks = append(scenes, s), append(locks, l)
			}
			ends := make(chan error)
			for i, l := range locks {
				go func() {
					next := scenes[(i+1)%len(scenes)].CRDName
					err := l.LockCRD(t.Context(), next, Options{Planning: c.planning[i], Timeout: 2 * time.Minute})
					ends <- errors.Join(err, l.Release(t.Context()))
				}()
			}
			stopped := 0
			for range locks {
				if err := <-ends; errors.Is(err, ErrDeadlock) {
					stopped++
				} else if err != nil {
					t.Error(err)
				}
			}
			if stopped != c.stopped {
				t.Errorf("%d runs have stopped, want %d", stopped, c.stopped)
			}
			for _, s := range scenes {
				s.wantNothingLeft()
			}
		})
	}
}
