package restore

import (
	"errors"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/plan"
)

// begun returns a scene in which a restore has created "a", and was then killed.
func begun(t *testing.T) (scene, *backup.Backup) {
	s := newScene(t, "a")
	s.patch("a", `{"status":{"phase":"Running"}}`, "status")
	b := s.backUp()
	s.Delete(s.thing("a"))
	p, err := Check(t.Context(), s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPatch {
			return nil, errors.New("killed")
		}
		return next.RoundTrip(r)
	}), b, Options{})
	s.Check(err)
	_, err = Run(t.Context(), p, RunOptions{})
	s.WantError(err, "killed")
	return s, b
}

func TestAResumedRestoreKeepsAnEditToAnObjectThatItHadBegun(t *testing.T) {
	s, b := begun(t)
	s.patch("a", `{"metadata":{"labels":{"edited":"yes"}},"spec":{"size":7}}`)
	s.restore(s.check(b, Options{}), plan.RestoreCounts{Created: 1})
	s.Await(s.thing("a"), "{.spec.size} {.spec.colour} {.metadata.labels.edited} {.status.phase}{.metadata.annotations}", "7 blue yes Running")
}

func TestAResumedRestoreOverwritesAnObjectThatItHadBegunOnRequest(t *testing.T) {
	s, b := begun(t)
	s.patch("a", `{"spec":{"size":7,"colour":null}}`)
	s.restore(s.check(b, Options{Overwrite: true}), plan.RestoreCounts{Overwritten: 1})
	s.Await(s.thing("a"), "{.spec.size} {.spec.colour} {.status.phase}{.metadata.annotations}", "1 blue Running")
}

func TestAResumedRestoreRefusesAnObjectThatItHadBegunAndThatIsGoing(t *testing.T) {
	s, b := begun(t)
	s.patch("a", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	s.Check(s.Cluster.Dynamic.Resource(s.Things("v1")).Namespace(s.Namespace).Delete(t.Context(), "a", metav1.DeleteOptions{}))
	s.check(b, Options{}, "error restore-invalid")
	s.patch("a", `{"metadata":{"finalizers":null}}`)
}
