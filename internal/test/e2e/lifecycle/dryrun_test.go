package lifecycle_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/test/e2e"
)

func TestWhatOthersWriteDuringThePlanIsNoChange(t *testing.T) {
	for last := 2; last <= 6; last++ {
		t.Run(fmt.Sprintf("before each of %d requests", last), func(t *testing.T) {
			s := e2e.NewScene(t)
			settings := e2e.Annotated(s.Settings("a", "1"), "dunnage.dev/ignore-fields", "data.key")
			s.Apply(settings)
			s.Kube.Apply(s.Settings("a", "theirs"))
			requests := 0
			s.OnRequest(func(r *http.Request) error {
				if strings.HasSuffix(r.URL.Path, "/configmaps/a") && requests < last {
					requests++
					s.Kube.Apply(e2e.Annotated(s.Settings("a", "theirs"), "example.com/beat", fmt.Sprint(requests)))
				}
				return nil
			})
			if s.Steady(settings); requests != last {
				t.Errorf("it was written %d times", requests)
			}
		})
	}
}
