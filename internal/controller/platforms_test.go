package controller_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "dunnage.dev/dunnage/api/v1"
)

func TestAPlatformsEntryIsNoDriftAndALaterEditIs(t *testing.T) {
	s := newScene(t)
	account := s.one(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: $NS}, imagePullSecrets: [{name: own}]}`)
	r := s.install("app", "", account)
	appendAs := func(manager, name string) {
		patch := fmt.Appendf(nil, `[{"op": "add", "path": "/imagePullSecrets/-", "value": {"name": %q}}]`, name)
		s.check(s.objects.Patch(t.Context(), account.DeepCopy(), client.RawPatch(types.JSONPatchType, patch), client.FieldOwner(manager)))
	}
	s.drain()
	appendAs("openshift-controller-manager", "web-dockercfg-2m8xw")
	s.eventually(func() bool { return s.asked("/serviceaccounts/web") > 0 }, "the controller has not looked at the ServiceAccount")

	appendAs("kubectl-edit", "by-hand")
	s.kube.Await(account, "{.imagePullSecrets[*].name}", "own web-dockercfg-2m8xw")
	s.eventually(func() bool { return s.await(r, v1.ReasonSucceeded).Status.Revision == 2 }, "the repair is not the second revision")
}
