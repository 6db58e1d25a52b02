package removal_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestAnotherReleasesWebhookGoesBeforeItsBackendWithAPermit(t *testing.T) {
	s := e2e.NewScene(t)
	guard := s.Guard(e2e.AnyImage, "networking.k8s.io", "ingresses")
	s.Apply(guard[:2])
	s.Sibling("base").Apply(guard[2])
	s.Delete(false).Is(plan.Refused).Finds(plan.Error, code.StrayWebhook, s.Namespace+"/base")
	s.Allow(code.StrayWebhook, "base")
	s.Delete(false).Is(plan.Done).Saves("guard.example.com").InOrder("DELETE webhookconfigurations/", "DELETE /deployments/guard")
	s.Gone(guard...)
}
