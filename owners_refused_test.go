package dunnage_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// withDependant installs a CRD of two versions and an instance, which owns a ConfigMap through the older.
func withDependant(t *testing.T) (s *scene, child object) {
	s = newScene(t)
	owner := s.thingAt("v1alpha1", "owner", "size: 1")
	s.apply(s.things(sized, "v1alpha1", "v1"), owner)
	child = s.ownedBy(s.settings("child", "1"), owner)
	s.kube.Apply(child)
	return s, child
}

func (s *scene) dropAlpha() ending { return s.try(s.things(sized), s.thing("owner", "size: 1")) }

func (s *scene) onGoingBack(do func()) {
	s.options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventGoingBack {
			do()
		}
	}
}

const listsClaims = `{apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}`

// limit has the runs that follow act as a user who may change the scene's CRD and instances, and has these rules too.
func (s *scene) limit(rules string) {
	s.kube.Apply(s.yaml(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [
  {apiGroups: [$GROUP, coordination.k8s.io], resources: ["*"], verbs: ["*"]}, {apiGroups: [""], resources: [secrets], verbs: ["*"]},
  {apiGroups: [apiextensions.k8s.io], resources: ["*"], verbs: [update, patch]},
  {apiGroups: [apiextensions.k8s.io], resources: ["*"], resourceNames: [things.$GROUP], verbs: ["*"]}, ` + rules + `]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}, subjects: [{kind: User, name: $NS}]}`)...)
	config := rest.CopyConfig(s.config)
	config.Impersonate.UserName = s.Namespace
	s.connect(config)
	sandboxtest.Eventually(s.T, func() error { _, err := s.client.History(s.Context(), s.release); return err })
}

func TestAReferenceThatCannotMoveKeepsTheVersionServed(t *testing.T) {
	t.Run("a policy", func(t *testing.T) {
		s, child := withDependant(t)
		s.deny("configmaps", "UPDATE", with(child, "data/key", "2"))
		s.dropAlpha().is(plan.Refused).finds(plan.Error, code.StaleOwner, "/child", "frozen")
		s.apply(s.things(sized)) // It goes with its owner anyway.
	})
	t.Run("a policy that comes during the run", func(t *testing.T) {
		s, child := withDependant(t)
		sandboxtest.Since(t, "1.30")
		s.after(plan.Widen, func() { s.deny("configmaps", "UPDATE", with(child, "data/key", "2")) })
		s.dropAlpha().is(plan.WentBack).finds(plan.Error, code.StaleOwner, "/child", "frozen")
		s.exists(child, s.thingAt("v1alpha1", "owner", ""))
	})
	t.Run("on the way back", func(t *testing.T) {
		s, child := withDependant(t)
		sandboxtest.Since(t, "1.30")
		s.onGoingBack(func() {
			child = s.ownedBy(child, s.thingAt("v2", "owner", ""))
			s.kube.Apply(child)
			s.deny("configmaps", "UPDATE", with(child, "data/key", "2"))
		})
		s.try(s.things(sized, "v2", "v1alpha1", "v1"), s.thingAt("v1alpha1", "owner", "size: 1"), s.deployment("app", crashes)).
			is(plan.Stopped).finds(plan.Error, code.StaleOwner, "/child", "frozen")
		s.exists(child, s.thingAt("v2", "owner", ""))
	})
	t.Run("no version stays", func(t *testing.T) {
		s, _ := withDependant(t)
		s.options.Scope = dunnage.OnlyCRDs
		s.try(unserved(s.things(sized))).is(plan.Refused).finds(plan.Error, code.StaleOwner, "/child", "no version")
	})
	t.Run("rights", func(t *testing.T) {
		s, _ := withDependant(t)
		s.limit(listsClaims + `, {apiGroups: [""], resources: [configmaps], verbs: [get, list]}`)
		s.dropAlpha().is(plan.Refused).finds(plan.Error, code.Forbidden, "patch configmaps").finds(plan.Unchecked, code.StaleOwner, "cannot be searched")
	})
}

func TestGoingBackMovesReferencesAlthoughAWebhookHangsUp(t *testing.T) {
	s, child := withDependant(t)
	s.onGoingBack(func() { s.kube.Apply(s.ownedBy(child, s.thingAt("v2", "owner", ""))) })
	var writes atomic.Int32
	s.onRequest(func(r *http.Request) error {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/child") && writes.Add(1) == 1 {
			return errors.New(`failed calling webhook "a.example.com": EOF`)
		}
		return nil
	})
	s.try(s.things(sized, "v2", "v1alpha1", "v1"), s.thingAt("v1alpha1", "owner", "size: 1"), s.deployment("app", crashes)).is(plan.WentBack)
	s.has(child, ownerVersions, s.Group+"/v1")
}

func TestAListThatFailsOnlyDuringTheRunIsNotPassedOver(t *testing.T) {
	for resource, want := range map[string]plan.Outcome{"configmaps": plan.WentBack, "limitranges": plan.Done} {
		t.Run(resource, func(t *testing.T) {
			s, _ := withDependant(t)
			var walking atomic.Bool
			s.after(plan.Widen, func() { walking.Store(true) })
			s.onRequest(func(r *http.Request) error {
				if strings.HasSuffix(r.URL.Path, "/podtemplates") || walking.Load() && strings.HasSuffix(r.URL.Path, "/"+resource) {
					return errors.New("out of order")
				}
				return nil
			})
			if e := s.dropAlpha().is(want); want == plan.Done {
				e.finds(plan.Unchecked, code.StaleOwner, "LimitRange")
			} else {
				e.finds(plan.Error, code.StepFailed, "list ConfigMap")
			}
		})
	}
}

func TestADependantLosesNoFieldToTheWrite(t *testing.T) {
	parts := func(s *scene, storage string) object {
		return s.one(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: parts.$GROUP},
  spec: {group: $GROUP, scope: Namespaced, names: {kind: Part, plural: parts}, versions: [
    {name: v2, served: true, storage: %t, schema: {openAPIV3Schema: {type: object}}},
    {name: v1, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {colour: {type: string}}}}}]}}`, storage == "v2", storage == "v1")
	}
	for name, c := range map[string]struct {
		prepare func(*scene)
		refusal string
	}{
		"the preferred version lacks it": {func(*scene) {}, ""},
		"its CRD cannot be read":         {func(s *scene) { s.limit(listsClaims) }, ""},
		"the storage version lacks it": {func(s *scene) {
			s.kube.Apply(parts(s, "v2"))
			c, err := kube.New(s.config)
			s.check(err)
			crd, err := c.CRD(s.Context(), "parts."+s.Group)
			s.check(err)
			s.check(c.AwaitCRD(s.Context(), crd))
		}, "would drop colour"},
	} {
		t.Run(name, func(t *testing.T) {
			s, child := withDependant(t)
			part := s.ownedBy(s.one(`{apiVersion: $GROUP/v1, kind: Part, metadata: {name: part, namespace: $NS}, colour: red}`), s.thingAt("v1alpha1", "owner", ""))
			s.kube.Delete(child)
			s.kube.Apply(parts(s, "v1"), part)
			s.awaitKind("Part")
			if c.prepare(s); c.refusal == "" {
				s.dropAlpha().is(plan.Done)
				s.has(part, ownerVersions, s.Group+"/v1")
			} else {
				s.dropAlpha().is(plan.Refused).finds(plan.Error, code.StaleOwner, "/part", c.refusal)
			}
			s.has(part, "{.colour}", "red")
		})
	}
}

func TestADeadWebhookOfTheReleaseDoesNotHoldUpItsRemoval(t *testing.T) {
	for _, instances := range []dunnage.Instances{dunnage.OrphanInstances, dunnage.KeepInstances} {
		t.Run(string(instances), func(t *testing.T) {
			s := newScene(t)
			s.apply(s.Operator(fixture.Options{Version: 2, OwnWebhook: true}))
			s.theirs("theirs", fixture.V1, 1)
			child := s.ownedBy(s.settings("child", "1"), s.Widget("theirs", fixture.V1alpha1, 1))
			s.kube.Apply(child)
			s.scale(fixture.Name, 0)
			sandboxtest.Eventually(t, func() error {
				if !kube.WebhookDown(s.kube.TryApply(with(child, "data/key", time.Now().String()))) {
					return errors.New("the webhook still answers")
				}
				return nil
			})
			s.options.Instances = instances
			s.delete(true).is(plan.Done).finds(plan.Unchecked, code.StaleOwner, "/child", "until a webhook answers")
			s.has(child, ownerVersions, map[dunnage.Instances]string{dunnage.KeepInstances: s.Group + "/v1"}[instances])
		})
	}
}
