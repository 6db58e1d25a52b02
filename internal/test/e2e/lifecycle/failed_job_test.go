package lifecycle_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

const jobFailed = `{.status.conditions[?(@.type=="Failed")].status}`

func TestAnUpgradeRunsAFailedJobAgain(t *testing.T) {
	s := e2e.NewScene(t)
	// The Job's Pod cannot be created without its ServiceAccount, and then the Job is out of time.
	job := e2e.With(s.Job("migrate", e2e.AnyImage), "spec/template/spec/serviceAccountName", "migrator")
	s.Options.NoWait = true
	s.Apply(job)
	_, err := s.Kube.Core.BatchV1().Jobs(s.Namespace).Patch(s.Context(), "migrate", types.MergePatchType,
		[]byte(`{"spec":{"activeDeadlineSeconds":1}}`), metav1.PatchOptions{})
	s.Check(err)
	s.Kube.Await(job, jobFailed, "True")
	failed := string(s.UID(job))

	// With the same bundle there is no cure to try.
	s.Options.NoWait = false
	s.Try(job).Is(plan.Refused).Finds(plan.Error, code.NotReady, "it has failed")
	s.Has(job, "{.metadata.uid}", failed)

	s.Apply(job, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: migrator, namespace: $NS}}`).
		InOrder("PATCH serviceaccounts/migrator", "DELETE jobs/migrate")
	s.Has(job, "{.status.succeeded}", "1")
}

func TestAFailedJobTakesACorrectedTemplateWithNoPermit(t *testing.T) {
	s := e2e.NewScene(t)
	broken, corrected := s.Job("migrate", e2e.Crashes), s.Job("migrate", e2e.AnyImage)
	s.Options.NoWait = true
	s.Apply(s.Settings("a", "1"), broken)
	s.Kube.Await(broken, jobFailed, "True")

	// A Job that fails again fails the run, and does not stop its rollback.
	s.Options.NoWait = false
	s.Try(s.Settings("a", "2"), broken).Is(plan.WentBack)
	s.Has(s.Settings("a", ""), "{.data.key}", "1")

	s.Apply(s.Settings("a", "1"), corrected)
	s.Has(corrected, "{.status.succeeded}", "1")
	s.Try(s.Settings("a", "1"), broken).Is(plan.Refused).Finds(plan.Error, code.ImmutableField)
}
