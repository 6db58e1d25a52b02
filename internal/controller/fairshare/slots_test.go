package fairshare_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"dunnage.dev/dunnage/internal/controller/fairshare"
)

func TestATenantHasAtMostHalfOfTheSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots, entered := fairshare.NewSlots(4), make(chan string, 16)
		leave, cancel := map[string]chan func(){}, map[string]context.CancelFunc{}
		ask := func(names ...string) {
			for _, name := range names {
				ctx, stop := context.WithCancel(t.Context())
				left := make(chan func(), 1)
				leave[name], cancel[name] = left, stop
				go func() {
					if free, err := slots.Acquire(ctx, name[:1]); err == nil {
						left <- free
						entered <- name
					}
				}()
				synctest.Wait()
			}
		}
		admitted := func(want string) {
			t.Helper()
			var got []string
			for synctest.Wait(); len(entered) > 0; {
				got = append(got, <-entered)
			}
			if !slices.Equal(got, strings.Fields(want)) {
				t.Errorf("admitted %v, want %s", got, want)
			}
		}
		ask("a1", "a2", "a3", "b1", "c1", "d1", "d2", "d3")
		admitted("a1 a2 b1 c1")

		// One that gives up keeps no part of its tenant's share, and leaving twice frees one slot.
		cancel["d1"]()
		admitted("")
		free := <-leave["a1"]
		free()
		free()
		admitted("d2")
		(<-leave["b1"])()
		admitted("d3")
		(<-leave["c1"])()
		admitted("a3")
	})
}
