package dunnage_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestCRDsStayByDefaultAndAreTakenUpAgain(t *testing.T) {
	s := newScene(t)
	crd, own, theirs := s.things(sized), s.thing("own", "size: 1"), s.thing("theirs", "size: 2")
	s.apply(crd, own)
	s.kube.Apply(theirs)
	e := s.delete(false).is(plan.Done)
	s.exists(crd, theirs)
	s.gone(own)
	s.restore(e, backup.Options{})
	s.has(own, "{.spec.size}", "1")

	// A first install that fails does not take what was there before it.
	s.try(s.things(coloured), s.deployment("app", crashes)).is(plan.WentBack)
	s.has(crd, specProperties, `{"size":{"type":"integer"}}`)
	s.exists(theirs)
	s.apply(s.things(coloured))
}

func TestOthersInstancesAreNotStrandedOnAFinalizer(t *testing.T) {
	s := newScene(t)
	s.apply(s.Operator(fixture.Options{Gadgets: true}))
	s.theirs("widget", fixture.V1alpha1, 1)
	s.kube.Apply(s.Gadget("gadget"))
	s.kube.Await(s.Gadget("gadget"), "{.metadata.finalizers[0]}", s.Finalizer())
	s.delete(false).is(plan.Refused).
		finds(plan.Error, code.ForeignInstances, "stranded", "/widget").
		finds(plan.Error, code.ForeignInstances, "stranded", "/gadget")
	// Nor by an upgrade that drops the controller.
	s.try(s.widgetCRD()).is(plan.Refused).finds(plan.Error, code.ForeignInstances, "stranded")
}

func TestOrphanLeavesTheWorkloadsRunning(t *testing.T) {
	s := newScene(t)
	operator := s.Operator(fixture.Options{Version: 2, Webhooks: true})
	s.apply(s.Operator(fixture.Options{}), s.Widget("own", fixture.V1alpha1, 1))
	s.theirs("theirs", fixture.V1alpha1, 1)
	s.apply(operator, s.Widget("own", fixture.V1alpha1, 1))
	own, theirs := s.uid(s.workloadOf("own")), s.uid(s.workloadOf("theirs"))

	s.options.Instances = dunnage.OrphanInstances
	s.delete(true).is(plan.Done).finds(plan.Accepted, code.NoCleanUp, "2 instances").inOrder("DELETE /deployments/operator", "DELETE /widgets/")
	s.gone(operator...)
	const survives = "{.metadata.uid}{.metadata.ownerReferences}{.metadata.deletionTimestamp}"
	s.has(s.workloadOf("own"), survives, string(own))
	s.has(s.workloadOf("theirs"), survives, string(theirs))
	s.cleanedUp("own", false)
	s.cleanedUp("theirs", false)
}

func TestAControllerThatIsDownIsNamedBeforeAnyDelete(t *testing.T) {
	for name, stop := range map[string]func(*scene){
		"has no replicas": func(s *scene) { s.scale(fixture.Name, 0) },
		"is gone":         func(s *scene) { s.kube.Delete(s.controller()) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(s.Operator(fixture.Options{}), s.Widget("own", fixture.V1alpha1, 1))
			stop(s)
			s.delete(true).is(plan.Refused).finds(plan.Error, code.ControllerDown, name, s.Finalizer(), "--instances orphan")
			s.options.Instances = dunnage.OrphanInstances
			s.delete(true).is(plan.Done)
			s.gone(s.widgetCRD())
		})
	}
}

func TestAFinalizerThatNeverClearsStopsWithTheControllerRunning(t *testing.T) {
	s := newScene(t)
	widget := with(s.Widget("own", fixture.V1alpha1, 1), "metadata/finalizers", []string{"example.com/never"})
	s.apply(s.Operator(fixture.Options{}), widget)
	patient := s.options.Timeout
	s.options.Timeout = 5 * time.Second
	s.delete(true).is(plan.Stopped).finds(plan.Error, code.Finalizer, "example.com/never", "/own")
	s.exists(s.controller(), s.widgetCRD())

	s.options.Timeout, s.options.Instances = patient, dunnage.OrphanInstances
	s.delete(true).is(plan.Done)
	s.gone(s.controller(), s.widgetCRD())
}

func TestAVolumeAndAKeptObjectStay(t *testing.T) {
	s := newScene(t)
	claim := s.claim("data")
	kept := annotated(s.settings("kept", "1"), "helm.sh/resource-policy", "keep")
	s.try(claim, kept, s.deployment("app", crashes)).is(plan.WentBack)
	s.gone(claim, kept) // They held nothing yet.

	s.apply(claim, kept)
	s.delete(false).is(plan.Done).finds(plan.Warning, code.VolumeData, "--allow volume-data=").finds(plan.Warning, code.ObjectKept, "/kept")
	s.exists(claim, kept)

	s.try(claim, kept, s.deployment("app", crashes)).is(plan.WentBack)
	s.exists(claim, kept)
	s.try(hook(claim, "pre-install", "0", ""), s.deployment("app", crashes)).is(plan.WentBack)
	s.exists(claim)
	s.apply(claim, kept)
	s.allow(code.VolumeData, "data")
	s.delete(false).is(plan.Done)
	s.gone(claim)
}

func TestABackupGoesToAFileOnRequest(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(sized), s.thing("own", "size: 1"))
	s.options.BackupDir = t.TempDir()
	e := s.delete(true).is(plan.Done)
	info, err := os.Stat(e.Backups[0])
	if s.check(err); info.Mode().Perm() != 0o600 || !strings.HasPrefix(e.Backups[0], s.options.BackupDir) {
		t.Fatalf("%s has the mode %v", e.Backups[0], info.Mode())
	}
}

// Deleting a namespace takes a cluster in which every kind can be listed.
func TestNamespaces(t *testing.T) {
	first := ownScene(t)
	t.Run("the controller and its instances go before the namespace that they live in", func(t *testing.T) {
		s := sceneIn(t, first.config, "with-controller")
		s.apply(s.Operator(fixture.Options{}), s.Widget("own", fixture.V1alpha1, 1))
		e := s.delete(true).is(plan.Done)
		if last := e.writes[len(e.writes)-1]; last != "DELETE /api/v1/namespaces/with-controller" || !strings.HasPrefix(e.Backups[0], "dunnage-system/") {
			t.Errorf("the last write is %q, and the backup is %q", last, e.Backups[0])
		}
		s.cleanedUp("own", true)
		s.gone(s.namespace(s.Namespace))
	})
	t.Run("one that holds another's object stays", func(t *testing.T) {
		s := sceneIn(t, first.config, "shared")
		s.apply(s.namespace("shared"), s.namespace("second"), s.deployment("app", anyImage), with(s.settings("own", "1"), "metadata/namespace", "second"))
		s.kube.Apply(s.settings("theirs", "1"))
		s.delete(false).is(plan.Done).finds(plan.Warning, code.NamespaceKept, "shared/theirs")
		s.exists(s.namespace("shared"), s.settings("theirs", ""))
		s.gone(s.namespace("second"))
	})
	t.Run("a first install that fails takes its namespace with it", func(t *testing.T) {
		s := sceneIn(t, first.config, "failed")
		s.try(s.things(sized), s.thing("own", "size: 1"), s.deployment("app", crashes)).is(plan.WentBack)
		s.gone(s.namespace("failed"), s.things(""))
	})
	t.Run("the bundle's own default account is no stranger", func(t *testing.T) {
		s := sceneIn(t, first.config, "accounts")
		account := s.one(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: $NS}, automountServiceAccountToken: false}`)
		s.during(plan.Create, func() { s.kube.Await(account, "{.metadata.name}", "default") })
		s.apply(account)
		s.has(account, "{.automountServiceAccountToken}", "false")
	})
	t.Run("with an API group down, runs work and a namespace stays", func(t *testing.T) {
		s := sceneIn(t, first.config, "down")
		s.apply(s.things(sized), s.thing("own", "size: 1"), s.settings("a", "1"))
		service := s.one(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.broken.example.com},
  spec: {group: broken.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: default, name: none}}}`)
		s.kube.Apply(service)
		s.kube.Await(service, "{.status.conditions[0].status}", "False")
		s.apply(s.things(sized), s.thing("own", "size: 2"), s.settings("a", "2"))

		// The release's own group goes down: that is not "its objects are gone".
		own := with(with(service, "metadata/name", "v1."+s.Group), "spec/group", s.Group)
		s.kube.Apply(with(own, "metadata/labels", map[string]string{"kube-aggregator.kubernetes.io/automanaged": "false"}))
		s.kube.Await(own, "{.status.conditions[0].status}", "False")
		s.awaitGroup(false)
		s.try(s.things(sized), s.settings("a", "2")).is(plan.Refused).finds(plan.Error, code.Unreadable, "/own")
		s.check(s.kube.Core.Discovery().RESTClient().Delete().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices", own.GetName()).Do(t.Context()).Error())
		s.kube.Await(s.thing("own", ""), "{.spec.size}", "2")
		s.awaitGroup(true)

		s.delete(true).is(plan.Done).finds(plan.Warning, code.NamespaceKept, "broken.example.com")
		s.exists(s.namespace("down"))
	})
}

func TestOrphanOfAKindWhoseControllerIsAnotherReleases(t *testing.T) {
	s := newScene(t)
	s.apply(s.Operator(fixture.Options{}))
	app := s.sibling("db")
	app.apply(s.Widget("db", fixture.V1alpha1, 1))
	s.kube.Await(s.Widget("db", fixture.V1alpha1, 1), "{.status.conditions[0].status}", "True")
	app.options.Instances = dunnage.OrphanInstances
	app.delete(false).is(plan.Done).finds(plan.Accepted, code.NoCleanUp)
	s.cleanedUp("db", false)
	s.has(s.workloadOf("db"), "{.metadata.ownerReferences}{.metadata.deletionTimestamp}", "")
}

func TestASecondControllerOfAKindLeavesItsInstancesAlone(t *testing.T) {
	s := newScene(t)
	theirs := with(s.thing("theirs", "size: 1"), "metadata/finalizers", []string{"other.example.com/held"})
	s.kube.Apply(s.things(sized), theirs)
	rights := s.yaml(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [{apiGroups: [$GROUP], resources: [things, things/status], verbs: [update]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS},
  subjects: [{kind: ServiceAccount, name: default, namespace: $NS}]}`)
	s.try(s.deployment("second", crashes), rights).is(plan.WentBack).finds(plan.Warning, code.NoCleanUp, "/theirs")

	// With no kinds of its own, it may well be the only one.
	s.apply(s.deployment("second", anyImage), rights)
	s.delete(false).is(plan.Refused).finds(plan.Error, code.ForeignInstances, "stranded")

	own := with(with(s.things(sized), "metadata/name", "things.own."+s.Group), "spec/group", "own."+s.Group)
	s.apply(s.deployment("second", anyImage), rights, own)
	s.options.Instances = dunnage.DeleteInstances
	s.delete(true).is(plan.Done).finds(plan.Warning, code.NoCleanUp, "/theirs")
	s.exists(theirs)
}

func TestAPodThatCannotStopDoesNotHoldTheRunUp(t *testing.T) {
	s := newScene(t)
	// The finalizer stands for a node that does not answer.
	old := with(with(s.deployment("old", anyImage), "spec/template/metadata/finalizers", []string{"example.com/node"}), "spec/template/spec/terminationGracePeriodSeconds", 0)
	s.apply(old, s.settings("a", "1"))
	s.options.Timeout = 8 * time.Second
	s.apply(s.settings("a", "1")).finds(plan.Warning, code.Finalizer, "has not stopped")
	s.gone(old)
}

func TestAServiceGoesBeforeTheControllerOfItsFinalizer(t *testing.T) {
	s := newScene(t)
	service := s.one(`{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $NS, finalizers: [example.com/balancer]}, spec: {ports: [{port: 80}]}}`)
	s.apply(s.deployment("balancer", anyImage), service)
	s.options.Timeout = 4 * time.Second
	s.delete(false).is(plan.Stopped).finds(plan.Error, code.Finalizer, "example.com/balancer")
	s.exists(s.deployment("balancer", ""))
}
