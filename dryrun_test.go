package dunnage_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestWhatOthersWriteDuringThePlanIsNoChange(t *testing.T) {
	for last := 2; last <= 6; last++ {
		t.Run(fmt.Sprintf("before each of %d requests", last), func(t *testing.T) {
			s := newScene(t)
			settings := annotated(s.settings("a", "1"), "dunnage.dev/ignore-fields", "data.key")
			s.apply(settings)
			s.kube.Apply(s.settings("a", "theirs"))
			requests := 0
			s.onRequest(func(r *http.Request) error {
				if strings.HasSuffix(r.URL.Path, "/configmaps/a") && requests < last {
					requests++
					s.kube.Apply(annotated(s.settings("a", "theirs"), "example.com/beat", fmt.Sprint(requests)))
				}
				return nil
			})
			if s.steady(settings); requests != last {
				t.Errorf("it was written %d times", requests)
			}
		})
	}
}
