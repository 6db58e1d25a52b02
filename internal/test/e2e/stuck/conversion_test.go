package stuck_test

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
)

// A dead conversion webhook stops the garbage collector, and the deletion of every namespace.
func TestDeadConversionWebhooks(t *testing.T) {
	inTurn := ownCluster(t)
	inTurn("ADeadConversionWebhookIsRemovedWithNoLoss", aDeadConversionWebhookIsRemovedWithNoLoss)
	inTurn("OwnerReferencesMoveBeforeAVersionStopsBeingServed", ownerReferencesMoveBeforeAVersionStopsBeingServed)
	inTurn("ACRDIsTracedToItsDeadConversionWebhook", aCRDIsTracedToItsDeadConversionWebhook)
	inTurn("ObjectsStoredInTwoShapesKeepTheirConversionWebhook", objectsStoredInTwoShapesKeepTheirConversionWebhook)
}

// upgradeOnlyCRD leaves a Widget that is stored in v1alpha1, under a CRD that stores v1 and whose conversion webhook does not exist.
func (c *clinic) upgradeOnlyCRD() {
	c.Kube.Apply(c.WidgetCRD(), c.Widget("w", fixture.V1alpha1, 7), c.Operator(fixture.Options{Version: 2})[0])
}

func aDeadConversionWebhookIsRemovedWithNoLoss(c *clinic) {
	c.upgradeOnlyCRD()
	f := c.await(1, "error no-backend CustomResourceDefinition", "conversion webhook")
	c.Check(lock.WithCRD(c.Context(), c.AsAdministrator(), c.Namespace, c.WidgetCRDName(), lock.Options{}, func(context.Context) error {
		return lacks(c.repair(f, 1, "--timeout=1s"), "locked by another run")
	}))
	output := c.repair(f, 0)
	c.Has(c.WidgetCRD(), "{.spec.conversion.strategy} {.spec.versions[*].served} {.spec.versions[*].storage}", "None true false true false")
	c.Has(c.Widget("w", fixture.V1alpha1, 7), "{.spec.size}", "7")
	c.Check(lacks(c.backedUp(output, c.Namespace), `"size":7`))
	c.awaitHealthy()
}

func ownerReferencesMoveBeforeAVersionStopsBeingServed(c *clinic) {
	crd := c.Operator(fixture.Options{Version: 2})[0]
	widget := c.Widget("w", fixture.V1, 7)
	c.Kube.Apply(crd, widget)
	dependent := c.Settings("dependent", "x")
	dependent.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: c.Group + "/v1alpha1", Kind: "Widget", Name: "w", UID: c.UID(widget)}})
	c.Kube.Apply(dependent)
	c.Kube.Apply(c.Operator(fixture.Options{Image: e2e.AnyImage})[1:]...) // This controller has no Service.
	c.awaitPods(c.Controller(), "1")
	f := c.await(1, "error no-backend")
	c.Check(lacks(c.repair(f, 1), "operator is running, and may need v1alpha1"))
	c.Scale(fixture.Name, 0)
	c.repair(f, 0)
	c.Has(crd, "{.spec.versions[*].served}", "false true")
	c.Has(widget, "{.spec.dimensions.size}", "7")
	c.Has(dependent, "{.metadata.ownerReferences[0].apiVersion}", c.Group+"/v1")
}

func aCRDIsTracedToItsDeadConversionWebhook(c *clinic) {
	c.upgradeOnlyCRD()
	c.remove(c.WidgetCRD())
	output := c.repair(c.await(1, "error no-backend", "blocks the deletion of CustomResourceDefinition"), 0)
	c.Kube.AwaitGone(c.WidgetCRD())
	c.Check(lacks(c.backedUp(output, c.Namespace), `"size":7`))
}

func objectsStoredInTwoShapesKeepTheirConversionWebhook(c *clinic) {
	c.upgradeOnlyCRD()
	c.Kube.Apply(c.Widget("newer", fixture.V1, 8))
	f := c.await(1, "error no-backend")
	c.Check(lacks(c.repair(f, 1), "rewrite-loses"))
	c.Has(c.WidgetCRD(), "{.spec.conversion.strategy}", "Webhook")
	c.repair(f, 0, "--allow", "rewrite-loses="+c.WidgetCRDName())
	c.Has(c.WidgetCRD(), "{.spec.conversion.strategy}", "None")
}
