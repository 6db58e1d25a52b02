package reconciler

import (
	"testing"
	"testing/synctest"
	"time"

	"dunnage.dev/dunnage/internal/controller/turns"
)

// waitBehind returns how long a pass waits for the only place, while the one that has it does something. The clock is simulated.
func waitBehind(t *testing.T, holder func(*testing.T, *pass)) (waited time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		lane := turns.New(1)
		first, second := &pass{lane: lane}, &pass{lane: lane}
		if err := first.enter(t.Context()); err != nil {
			t.Fatal(err)
		}
		holder(t, first)
		asked := time.Now()
		if err := second.enter(t.Context()); err != nil {
			t.Fatal(err)
		}
		waited = time.Since(asked)
		second.leave()
	})
	return waited
}

func TestWhatGivesUpAPlace(t *testing.T) {
	for name, c := range map[string]struct {
		holder func(*testing.T, *pass)
		want   time.Duration
	}{
		"a slow cluster":       {func(*testing.T, *pass) {}, turn},
		"a wait for an object": {func(_ *testing.T, p *pass) { p.leave() }, 0},
		"a slow source":        {func(t *testing.T, p *pass) { p.atSource(t.Context()) }, sourceTurn},
		"a quick source":       {func(t *testing.T, p *pass) { p.atSource(t.Context())() }, turn},
		"a slow source that has answered": {func(t *testing.T, p *pass) {
			back := p.atSource(t.Context())
			time.Sleep(2 * sourceTurn)
			back()
			back()
		}, turn},
	} {
		if got := waitBehind(t, c.holder); got != c.want {
			t.Errorf("behind %s, a pass waits for %s, want %s", name, got, c.want)
		}
	}
}
