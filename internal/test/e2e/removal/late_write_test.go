package removal_test

import (
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestWhatIsWrittenToAnOrphanAfterItsDeletionIsBackedUp(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Coloured))
	s.Kube.Apply(s.Thing("theirs", "colour: early"))
	// This stands for the time in which the object waits for the garbage collector, which no test can prolong.
	s.Answer(func(r *http.Request) (int, any) {
		if r.Method != http.MethodDelete || !strings.HasSuffix(r.URL.Path, "/things/theirs") {
			return 0, nil
		}
		s.Kube.Apply(s.Thing("theirs", "colour: latecomer"))
		s.Kube.Delete(s.Thing("theirs", ""))
		return http.StatusOK, metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess}
	})
	s.Options.Instances = dunnage.OrphanInstances
	s.Delete(true).Is(plan.Done).Saves("latecomer")
}
