package removal_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/command/restore"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestCRDsStayByDefaultAndAreTakenUpAgain(t *testing.T) {
	s := e2e.NewScene(t)
	crd, own, theirs := s.Things(e2e.Sized), s.Thing("own", "size: 1"), s.Thing("theirs", "size: 2")
	s.Apply(crd, own)
	s.Kube.Apply(theirs)
	e := s.Delete(false).Is(plan.Done)
	s.Exists(crd, theirs)
	s.Gone(own)
	s.Restore(e, restore.Options{})
	s.Has(own, "{.spec.size}", "1")

	// A first install that fails does not take what was there before it.
	s.Try(s.Things(e2e.Coloured), s.Deployment("app", e2e.Crashes)).Is(plan.WentBack)
	s.Has(crd, e2e.SpecProperties, `{"size":{"type":"integer"}}`)
	s.Exists(theirs)
	s.Apply(s.Things(e2e.Coloured))
}

func TestOthersInstancesAreNotStrandedOnAFinalizer(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Operator(fixture.Options{Gadgets: true}))
	s.Theirs("widget", fixture.V1alpha1, 1)
	s.Kube.Apply(s.Gadget("gadget"))
	s.Kube.Await(s.Gadget("gadget"), "{.metadata.finalizers[0]}", s.Finalizer())
	s.Delete(false).Is(plan.Refused).
		Finds(plan.Error, code.ForeignInstances, "stranded", "/widget").
		Finds(plan.Error, code.ForeignInstances, "stranded", "/gadget")
	// Nor by an upgrade that drops the controller.
	s.Try(s.WidgetCRD()).Is(plan.Refused).Finds(plan.Error, code.ForeignInstances, "stranded")
}

func TestOrphanLeavesTheWorkloadsRunning(t *testing.T) {
	s := e2e.NewScene(t)
	operator := s.Operator(fixture.Options{Version: 2, Webhooks: true})
	s.Apply(s.Operator(fixture.Options{}), s.Widget("own", fixture.V1alpha1, 1))
	s.Theirs("theirs", fixture.V1alpha1, 1)
	s.Apply(operator, s.Widget("own", fixture.V1alpha1, 1))
	own, theirs := s.UID(s.WorkloadOf("own")), s.UID(s.WorkloadOf("theirs"))

	s.Options.Instances = dunnage.OrphanInstances
	s.Delete(true).Is(plan.Done).Finds(plan.Accepted, code.NoCleanUp, "2 custom resources").InOrder("DELETE /deployments/operator", "DELETE /widgets/")
	s.Gone(operator...)
	const survives = "{.metadata.uid}{.metadata.ownerReferences}{.metadata.deletionTimestamp}"
	s.Has(s.WorkloadOf("own"), survives, string(own))
	s.Has(s.WorkloadOf("theirs"), survives, string(theirs))
	s.WantCleanedUp("own", false)
	s.WantCleanedUp("theirs", false)
}

func TestAControllerThatIsDownIsNamedBeforeAnyDelete(t *testing.T) {
	for name, stop := range map[string]func(*e2e.Scene){
		"has no replicas": func(s *e2e.Scene) { s.Scale(fixture.Name, 0) },
		"is gone":         func(s *e2e.Scene) { s.Kube.Delete(s.Controller()) },
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(s.Operator(fixture.Options{}), s.Widget("own", fixture.V1alpha1, 1))
			stop(s)
			s.Delete(true).Is(plan.Refused).Finds(plan.Error, code.ControllerDown, name, s.Finalizer(), "--instances orphan")
			s.Options.Instances = dunnage.OrphanInstances
			s.Delete(true).Is(plan.Done)
			s.Gone(s.WidgetCRD())
		})
	}
}

func TestAFinalizerThatNeverClearsStopsWithTheControllerRunning(t *testing.T) {
	s := e2e.NewScene(t)
	widget := e2e.With(s.Widget("own", fixture.V1alpha1, 1), "metadata/finalizers", []string{"example.com/never"})
	s.Apply(s.Operator(fixture.Options{}), widget)
	patient := s.Options.Timeout
	s.Options.Timeout = 5 * time.Second
	s.Delete(true).Is(plan.Stopped).Finds(plan.Error, code.Finalizer, "example.com/never", "/own")
	s.Exists(s.Controller(), s.WidgetCRD())

	s.Options.Timeout, s.Options.Instances = patient, dunnage.OrphanInstances
	s.Delete(true).Is(plan.Done)
	s.Gone(s.Controller(), s.WidgetCRD())
}

func TestAVolumeAndAKeptObjectStay(t *testing.T) {
	s := e2e.NewScene(t)
	claim := claim(s, "data")
	kept := e2e.Annotated(s.Settings("kept", "1"), "helm.sh/resource-policy", "keep")
	s.Try(claim, kept, s.Deployment("app", e2e.Crashes)).Is(plan.WentBack)
	s.Gone(claim, kept) // They held nothing yet.

	s.Apply(claim, kept)
	s.Delete(false).Is(plan.Done).Finds(plan.Warning, code.VolumeData, "--allow volume-data=").Finds(plan.Warning, code.ObjectKept, "/kept")
	s.Exists(claim, kept)

	s.Try(claim, kept, s.Deployment("app", e2e.Crashes)).Is(plan.WentBack)
	s.Exists(claim, kept)
	s.Try(e2e.Hook(claim, "pre-install", "0", ""), s.Deployment("app", e2e.Crashes)).Is(plan.WentBack)
	s.Exists(claim)
	s.Apply(claim, kept)
	s.Allow(code.VolumeData, "data")
	s.Delete(false).Is(plan.Done)
	s.Gone(claim)
}

func TestABackupGoesToAFileOnRequest(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized), s.Thing("own", "size: 1"))
	s.Options.BackupDir = t.TempDir()
	e := s.Delete(true).Is(plan.Done)
	info, err := os.Stat(e.Backups[0])
	if s.Check(err); info.Mode().Perm() != 0o600 || !strings.HasPrefix(e.Backups[0], s.Options.BackupDir) {
		t.Fatalf("%s has the mode %v", e.Backups[0], info.Mode())
	}
}

// Deleting a namespace takes a cluster in which every kind can be listed.
func TestNamespaces(t *testing.T) {
	first := e2e.NewIsolatedScene(t)
	t.Run("the controller and its instances go before the namespace that they live in", func(t *testing.T) {
		s := e2e.SceneIn(t, first.Config, "with-controller")
		s.Apply(s.Operator(fixture.Options{}), s.Widget("own", fixture.V1alpha1, 1))
		e := s.Delete(true).Is(plan.Done)
		if last := e.Writes[len(e.Writes)-1]; last != "DELETE /api/v1/namespaces/with-controller" || !strings.HasPrefix(e.Backups[0], "dunnage-system/") {
			t.Errorf("the last write is %q, and the backup is %q", last, e.Backups[0])
		}
		s.WantCleanedUp("own", true)
		s.Gone(s.NamespaceNamed(s.Namespace))
	})
	t.Run("one that holds another's object stays", func(t *testing.T) {
		s := e2e.SceneIn(t, first.Config, "shared")
		s.Apply(s.NamespaceNamed("shared"), s.NamespaceNamed("second"), s.Deployment("app", e2e.AnyImage), e2e.With(s.Settings("own", "1"), "metadata/namespace", "second"))
		s.Kube.Apply(s.Settings("theirs", "1"))
		s.Delete(false).Is(plan.Done).Finds(plan.Warning, code.NamespaceKept, "shared/theirs")
		s.Exists(s.NamespaceNamed("shared"), s.Settings("theirs", ""))
		s.Gone(s.NamespaceNamed("second"))
	})
	t.Run("a first install that fails takes its namespace with it", func(t *testing.T) {
		s := e2e.SceneIn(t, first.Config, "failed")
		s.Try(s.Things(e2e.Sized), s.Thing("own", "size: 1"), s.Deployment("app", e2e.Crashes)).Is(plan.WentBack)
		s.Gone(s.NamespaceNamed("failed"), s.Things(""))
	})
	t.Run("the bundle's own default account is no stranger", func(t *testing.T) {
		s := e2e.SceneIn(t, first.Config, "accounts")
		account := s.One(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: $NS}, automountServiceAccountToken: false}`)
		s.During(plan.Create, func() { s.Kube.Await(account, "{.metadata.name}", "default") })
		s.Apply(account)
		s.Has(account, "{.automountServiceAccountToken}", "false")
	})
	t.Run("with an API group down, runs work and a namespace stays", func(t *testing.T) {
		s := e2e.SceneIn(t, first.Config, "down")
		s.Apply(s.Things(e2e.Sized), s.Thing("own", "size: 1"), s.Settings("a", "1"))
		service := s.One(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.broken.example.com},
  spec: {group: broken.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: default, name: none}}}`)
		s.Kube.Apply(service)
		s.Kube.Await(service, "{.status.conditions[0].status}", "False")
		s.Apply(s.Things(e2e.Sized), s.Thing("own", "size: 2"), s.Settings("a", "2"))

		// The release's own group goes down: that is not "its objects are gone".
		own := e2e.With(e2e.With(service, "metadata/name", "v1."+s.Group), "spec/group", s.Group)
		s.Kube.Apply(e2e.With(own, "metadata/labels", map[string]string{"kube-aggregator.kubernetes.io/automanaged": "false"}))
		s.Kube.Await(own, "{.status.conditions[0].status}", "False")
		s.AwaitGroup(false)
		s.Try(s.Things(e2e.Sized), s.Settings("a", "2")).Is(plan.Refused).Finds(plan.Error, code.Unreadable, "/own")
		s.Check(s.Kube.Core.Discovery().RESTClient().Delete().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices", own.GetName()).Do(t.Context()).Error())
		s.Kube.Await(s.Thing("own", ""), "{.spec.size}", "2")
		s.AwaitGroup(true)

		s.Delete(true).Is(plan.Done).Finds(plan.Warning, code.NamespaceKept, "broken.example.com")
		s.Exists(s.NamespaceNamed("down"))
	})
}

func TestOrphanOfAKindWhoseControllerIsAnotherReleases(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Operator(fixture.Options{}))
	app := s.Sibling("db")
	app.Apply(s.Widget("db", fixture.V1alpha1, 1))
	s.Kube.Await(s.Widget("db", fixture.V1alpha1, 1), "{.status.conditions[0].status}", "True")
	app.Options.Instances = dunnage.OrphanInstances
	app.Delete(false).Is(plan.Done).Finds(plan.Accepted, code.NoCleanUp)
	s.WantCleanedUp("db", false)
	s.Has(s.WorkloadOf("db"), "{.metadata.ownerReferences}{.metadata.deletionTimestamp}", "")
}

func TestASecondControllerOfAKindLeavesItsInstancesAlone(t *testing.T) {
	s := e2e.NewScene(t)
	theirs := e2e.With(s.Thing("theirs", "size: 1"), "metadata/finalizers", []string{"other.example.com/held"})
	s.Kube.Apply(s.Things(e2e.Sized), theirs)
	rbacObjects := s.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [{apiGroups: [$GROUP], resources: [things, things/status], verbs: [update]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS},
  subjects: [{kind: ServiceAccount, name: default, namespace: $NS}]}`)
	s.Try(s.Deployment("second", e2e.Crashes), rbacObjects).Is(plan.WentBack).Finds(plan.Warning, code.NoCleanUp, "/theirs")

	// With no kinds of its own, it may well be the only one.
	s.Apply(s.Deployment("second", e2e.AnyImage), rbacObjects)
	s.Delete(false).Is(plan.Refused).Finds(plan.Error, code.ForeignInstances, "stranded")

	own := e2e.With(e2e.With(s.Things(e2e.Sized), "metadata/name", "things.own."+s.Group), "spec/group", "own."+s.Group)
	s.Apply(s.Deployment("second", e2e.AnyImage), rbacObjects, own)
	s.Options.Instances = dunnage.DeleteInstances
	s.Delete(true).Is(plan.Done).Finds(plan.Warning, code.NoCleanUp, "/theirs")
	s.Exists(theirs)
}

func TestAPodThatCannotStopDoesNotHoldTheRunUp(t *testing.T) {
	s := e2e.NewScene(t)
	// The finalizer stands for a node that does not answer.
	old := e2e.With(e2e.With(s.Deployment("old", e2e.AnyImage), "spec/template/metadata/finalizers", []string{"example.com/node"}), "spec/template/spec/terminationGracePeriodSeconds", 0)
	s.Apply(old, s.Settings("a", "1"))
	s.Options.Timeout = 8 * time.Second
	s.Apply(s.Settings("a", "1")).Finds(plan.Warning, code.Finalizer, "has not stopped")
	s.Gone(old)
}

func TestAServiceGoesBeforeTheControllerOfItsFinalizer(t *testing.T) {
	s := e2e.NewScene(t)
	service := s.One(`{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $NS, finalizers: [example.com/balancer]}, spec: {ports: [{port: 80}]}}`)
	s.Apply(s.Deployment("balancer", e2e.AnyImage), service)
	s.Options.Timeout = 4 * time.Second
	s.Delete(false).Is(plan.Stopped).Finds(plan.Error, code.Finalizer, "example.com/balancer")
	s.Exists(s.Deployment("balancer", ""))
}
