package cluster_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestAReferenceThatCannotMoveKeepsTheVersionServed(t *testing.T) {
	t.Run("a policy", func(t *testing.T) {
		s, child := e2e.WithDependent(t)
		s.Deny("configmaps", "UPDATE", e2e.With(child, "data/key", "2"))
		s.DropAlpha().Is(plan.Refused).Finds(plan.Error, code.StaleOwner, "/child", "frozen")
		s.Apply(s.Things(e2e.Sized)) // It goes with its owner anyway.
	})
	t.Run("a policy that comes during the run", func(t *testing.T) {
		s, child := e2e.WithDependent(t)
		sandboxtest.Since(t, "1.30")
		s.After(plan.Widen, func() { s.Deny("configmaps", "UPDATE", e2e.With(child, "data/key", "2")) })
		s.DropAlpha().Is(plan.WentBack).Finds(plan.Error, code.StaleOwner, "/child", "frozen")
		s.Exists(child, s.ThingAt("v1alpha1", "owner", ""))
	})
	t.Run("on the way back", func(t *testing.T) {
		s, child := e2e.WithDependent(t)
		sandboxtest.Since(t, "1.30")
		s.OnRollback(func() {
			child = s.OwnedBy(child, s.ThingAt("v2", "owner", ""))
			s.Kube.Apply(child)
			s.Deny("configmaps", "UPDATE", e2e.With(child, "data/key", "2"))
		})
		s.Try(s.Things(e2e.Sized, "v2", "v1alpha1", "v1"), s.ThingAt("v1alpha1", "owner", "size: 1"), s.Deployment("app", e2e.Crashes)).
			Is(plan.Stopped).Finds(plan.Error, code.StaleOwner, "/child", "frozen")
		s.Exists(child, s.ThingAt("v2", "owner", ""))
	})
	t.Run("no version stays", func(t *testing.T) {
		s, _ := e2e.WithDependent(t)
		s.Options.Scope = dunnage.OnlyCRDs
		s.Try(unserved(s.Things(e2e.Sized))).Is(plan.Refused).Finds(plan.Error, code.StaleOwner, "/child", "no version")
	})
	t.Run("permissions", func(t *testing.T) {
		s, _ := e2e.WithDependent(t)
		s.Limit(e2e.ListsClaims + `, {apiGroups: [""], resources: [configmaps], verbs: [get, list]}`)
		s.DropAlpha().Is(plan.Refused).Finds(plan.Error, code.Forbidden, "patch configmaps").Finds(plan.Unchecked, code.StaleOwner, "cannot be searched")
	})
}

func TestGoingBackMovesReferencesAlthoughAWebhookHangsUp(t *testing.T) {
	s, child := e2e.WithDependent(t)
	s.OnRollback(func() { s.Kube.Apply(s.OwnedBy(child, s.ThingAt("v2", "owner", ""))) })
	var writes atomic.Int32
	s.OnRequest(func(r *http.Request) error {
		if e2e.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/child") && writes.Add(1) == 1 {
			return errors.New(`failed calling webhook "a.example.com": EOF`)
		}
		return nil
	})
	s.Try(s.Things(e2e.Sized, "v2", "v1alpha1", "v1"), s.ThingAt("v1alpha1", "owner", "size: 1"), s.Deployment("app", e2e.Crashes)).Is(plan.WentBack)
	s.Has(child, e2e.OwnerVersions, s.Group+"/v1")
}

func TestAListThatFailsOnlyDuringTheRunIsNotPassedOver(t *testing.T) {
	for resource, want := range map[string]plan.Outcome{"configmaps": plan.WentBack, "limitranges": plan.Done} {
		t.Run(resource, func(t *testing.T) {
			s, _ := e2e.WithDependent(t)
			var walking atomic.Bool
			s.After(plan.Widen, func() { walking.Store(true) })
			s.OnRequest(func(r *http.Request) error {
				if strings.HasSuffix(r.URL.Path, "/podtemplates") || walking.Load() && strings.HasSuffix(r.URL.Path, "/"+resource) {
					return errors.New("out of order")
				}
				return nil
			})
			if e := s.DropAlpha().Is(want); want == plan.Done {
				e.Finds(plan.Unchecked, code.StaleOwner, "LimitRange")
			} else {
				e.Finds(plan.Error, code.StepFailed, "list ConfigMap")
			}
		})
	}
}

func TestADependantLosesNoFieldToTheWrite(t *testing.T) {
	parts := func(s *e2e.Scene, storage string) e2e.Object {
		return s.One(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: parts.$GROUP},
  spec: {group: $GROUP, scope: Namespaced, names: {kind: Part, plural: parts}, versions: [
    {name: v2, served: true, storage: %t, schema: {openAPIV3Schema: {type: object}}},
    {name: v1, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {colour: {type: string}}}}}]}}`, storage == "v2", storage == "v1")
	}
	for name, c := range map[string]struct {
		prepare func(*e2e.Scene)
		refusal string
	}{
		"the preferred version lacks it": {func(*e2e.Scene) {}, ""},
		"its CRD cannot be read":         {func(s *e2e.Scene) { s.Limit(e2e.ListsClaims) }, ""},
		"the storage version lacks it": {func(s *e2e.Scene) {
			s.Kube.Apply(parts(s, "v2"))
			c, err := kube.New(s.Config)
			s.Check(err)
			crd, err := c.CRD(s.Context(), "parts."+s.Group)
			s.Check(err)
			s.Check(c.AwaitCRD(s.Context(), crd))
		}, "would drop colour"},
	} {
		t.Run(name, func(t *testing.T) {
			s, child := e2e.WithDependent(t)
			part := s.OwnedBy(s.One(`{apiVersion: $GROUP/v1, kind: Part, metadata: {name: part, namespace: $NS}, colour: red}`), s.ThingAt("v1alpha1", "owner", ""))
			s.Kube.Delete(child)
			s.Kube.Apply(parts(s, "v1"), part)
			s.AwaitKind("Part")
			if c.prepare(s); c.refusal == "" {
				s.DropAlpha().Is(plan.Done)
				s.Has(part, e2e.OwnerVersions, s.Group+"/v1")
			} else {
				s.DropAlpha().Is(plan.Refused).Finds(plan.Error, code.StaleOwner, "/part", c.refusal)
			}
			s.Has(part, "{.colour}", "red")
		})
	}
}

func TestADeadWebhookOfTheReleaseDoesNotHoldUpItsRemoval(t *testing.T) {
	for _, instances := range []dunnage.Instances{dunnage.OrphanInstances, dunnage.KeepInstances} {
		t.Run(string(instances), func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(s.Operator(fixture.Options{Version: 2, OwnWebhook: true}))
			s.Theirs("theirs", fixture.V1, 1)
			child := s.OwnedBy(s.Settings("child", "1"), s.Widget("theirs", fixture.V1alpha1, 1))
			s.Kube.Apply(child)
			s.Scale(fixture.Name, 0)
			sandboxtest.Eventually(t, func() error {
				if !kube.WebhookDown(s.Kube.TryApply(e2e.With(child, "data/key", time.Now().String()))) {
					return errors.New("the webhook still answers")
				}
				return nil
			})
			s.Options.Instances = instances
			s.Delete(true).Is(plan.Done).Finds(plan.Unchecked, code.StaleOwner, "/child", "until a webhook answers")
			s.Has(child, e2e.OwnerVersions, map[dunnage.Instances]string{dunnage.KeepInstances: s.Group + "/v1"}[instances])
		})
	}
}
