package removal_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/command/restore"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// made creates an object as the controller of its owners would.
func made(s *e2e.Scene, o e2e.Object, owners ...e2e.Object) e2e.Object {
	s.Helper()
	o = s.OwnedBy(o, owners...)
	refs := o.GetOwnerReferences()
	refs[0].Controller = new(true)
	o.SetOwnerReferences(refs)
	s.Kube.Apply(o)
	return o
}

// watchCollection returns a function that waits until the garbage collector has dealt with the owner's dependents.
func watchCollection(s *e2e.Scene, owner e2e.Object) func() {
	canary := made(s, s.One(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: canary-%s, namespace: $NS}}`, owner.GetName()), owner)
	return func() { s.Kube.AwaitGone(canary) }
}

// beforeRequest calls do once, just before the run's first write with this method to a path that ends so.
func beforeRequest(s *e2e.Scene, method, suffix string, do func()) {
	var once sync.Once
	s.OnRequest(func(r *http.Request) error {
		if e2e.IsWrite(r) && r.Method == method && strings.HasSuffix(r.URL.Path, suffix) {
			once.Do(do)
		}
		return nil
	})
}

// withDatabase installs a release with a custom resource, and returns that and the rest of the release.
func withDatabase(s *e2e.Scene) (database e2e.Object, rest e2e.Objects) {
	database, rest = s.Thing("db", "size: 1"), e2e.Objects{s.Things(e2e.Coloured), s.Settings("a", "1"), s.Settings("b", "1")}
	s.Apply(rest, database)
	return database, rest
}

func TestAVolumeGoesWithItsOwnerOnlyOnRequest(t *testing.T) {
	for name, remove := range map[string]func(*e2e.Scene, e2e.Objects) e2e.Ending{
		"prune":  func(s *e2e.Scene, rest e2e.Objects) e2e.Ending { return s.Try(rest) },
		"delete": func(s *e2e.Scene, _ e2e.Objects) e2e.Ending { return s.Delete(false) },
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			database, rest := withDatabase(s)
			shard := made(s, s.Settings("shard", "layout"), database)
			claim := made(s, claim(s, "data"), shard)
			remove(s, rest).Is(plan.Refused).Finds(plan.Error, code.VolumeData, "/db", "/data", "--keep-volumes")

			s.Allow(code.VolumeData, "PersistentVolumeClaim/data")
			e := remove(s, rest).Is(plan.Done).Finds(plan.Accepted, code.VolumeData).Finds(plan.Warning, code.DependentsDeleted, "/shard").Saves("layout")
			want := []plan.KindCount{{Kind: "ConfigMap", Count: 1}, {Kind: "PersistentVolumeClaim", Count: 1}}
			if got := e.Step(plan.Delete, "Thing").Takes; !slices.Equal(got, want) {
				t.Errorf("the step takes %v, want %v", got, want)
			}
			s.Kube.AwaitGone(claim)
		})
	}
}

func TestAKeptVolumeOutlivesItsOwnerWithItsSecrets(t *testing.T) {
	s := e2e.NewScene(t)
	database, rest := withDatabase(s)
	claim, password := made(s, claim(s, "data"), database), made(s, s.SecretWith("password", "generated"), database)
	collected := watchCollection(s, database)
	// An operator that still runs puts its owner reference back.
	beforeRequest(s, http.MethodDelete, "/things/db", func() { s.Kube.Apply(claim) })

	s.Options.KeepVolumes = true
	s.Apply(rest).Finds(plan.Warning, code.DependentsKept, "/data", "/password")
	collected()
	for _, kept := range []e2e.Object{claim, password} {
		s.Has(kept, "{.metadata.deletionTimestamp}{.metadata.ownerReferences[*].kind}", "")
	}
}

func TestARunThatStopsGivesAKeptVolumeBackToItsOwner(t *testing.T) {
	s := e2e.NewScene(t)
	database, _ := withDatabase(s)
	claim := made(s, claim(s, "data"), database)
	s.Options.KeepVolumes = true
	s.FailWith(apierrors.NewBadRequest("not today"), func(r *http.Request) bool {
		return r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "/things/db")
	})
	s.Delete(false).Is(plan.Stopped)
	s.Has(claim, "{.metadata.ownerReferences[*].kind}", "Thing")
}

func TestWhatLosesNothingNeedsNoFlag(t *testing.T) {
	s := e2e.NewScene(t)
	database, rest := withDatabase(s)
	server := made(s, s.Deployment("server", e2e.AnyImage), database)
	pod := made(s, s.One(`{apiVersion: v1, kind: Pod, metadata: {name: job, namespace: $NS}, spec: {containers: [{name: c, image: %s}]}}`, e2e.AnyImage), database)
	made(s, claim(s, "job-scratch"), pod)
	shared := made(s, claim(s, "shared"), database, s.Settings("a", "1"))

	if e := s.Apply(rest); slices.ContainsFunc(e.AllFindings(), func(f plan.Finding) bool { return f.Severity != plan.Unchecked }) {
		t.Errorf("want no finding: %s", e)
	}
	s.Kube.AwaitGone(server)
	s.Exists(shared)
}

func TestAVolumeThatAppearsAfterThePlanStopsTheRun(t *testing.T) {
	s := e2e.NewScene(t)
	database, _ := withDatabase(s)
	first, late := made(s, claim(s, "first"), database), claim(s, "late")
	s.Allow(code.VolumeData, "Thing/db")
	s.During(plan.Backup, func() { made(s, late, database) })
	s.Delete(false).Is(plan.Refused).Finds(plan.Error, code.VolumeData, "/late")
	s.Exists(database, first, late)
}

func TestAWriteJustBeforeADeleteIsBackedUp(t *testing.T) {
	s := e2e.NewScene(t)
	database, rest := withDatabase(s)
	s.Apply(rest, database, s.SecretWith("own", "first"), s.Settings("plain", "first"))
	dependent := made(s, s.SecretWith("dependent", "first"), database)
	var ofDatabase, ofOthers sync.Once
	s.OnRequest(func(r *http.Request) error {
		switch {
		case r.Method != http.MethodDelete:
		case strings.HasSuffix(r.URL.Path, "/things/db"):
			ofDatabase.Do(func() { s.Kube.Apply(s.Thing("db", "colour: late-colour")) })
			// No precondition covers a dependent, and no backup follows the last try.
			s.Kube.Apply(e2e.With(dependent, "stringData/key", "late-dependent-"+s.Live(dependent).GetResourceVersion()))
			dependent = e2e.With(s.Live(dependent), "metadata/managedFields", nil)
			dependent.SetResourceVersion("")
		case strings.HasSuffix(r.URL.Path, "/own"), strings.HasSuffix(r.URL.Path, "/plain"):
			ofOthers.Do(func() { s.Kube.Apply(s.SecretWith("own", "late-secret"), s.Settings("plain", "late-setting")) })
		}
		return nil
	})
	e := s.Apply(rest).Saves("late-colour", "late-secret", "late-setting")
	last, _, _ := unstructured.NestedString(dependent.Object, "data", "key")
	e.Saves(last)
}

func TestAnObjectThatIsWrittenAllTheTimeIsDeletedWithItsLastValue(t *testing.T) {
	s := e2e.NewScene(t)
	database, rest := withDatabase(s)
	writes := 0
	s.OnRequest(func(r *http.Request) error {
		if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "/things/db") && writes < 6 {
			writes++
			s.Kube.Apply(s.Thing("db", fmt.Sprintf("colour: shade-%d", writes)))
		}
		return nil
	})
	s.Apply(rest).Saves("shade-6")
	s.Gone(database)
}

func TestAnObjectThatTheBundleWantsOutlivesItsOwner(t *testing.T) {
	s := e2e.NewScene(t)
	database, rest := withDatabase(s)
	wanted := made(s, s.Settings("a", "1"), database)
	uid, collected := s.UID(wanted), watchCollection(s, database)
	s.Apply(rest).Finds(plan.Warning, code.DependentsKept, "/a")
	collected()
	s.Has(wanted, "{.metadata.uid}{.metadata.ownerReferences[*].kind}", string(uid))
}

func TestACRDThatGoesWithItsOwnerTakesNoCustomResourceUnasked(t *testing.T) {
	setUp := func(t *testing.T) (s *e2e.Scene, theirs e2e.Object, prune func() e2e.Ending) {
		s = e2e.NewIsolatedScene(t)
		owner := s.One(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: owner}}`)
		s.Apply(owner, s.Settings("a", "1"), s.Settings("b", "1"))
		made(s, s.Things(e2e.Coloured), owner)
		theirs = s.Thing("theirs", "colour: precious")
		s.Kube.Apply(theirs)
		s.AwaitKind("Thing")
		return s, theirs, func() e2e.Ending { return s.Try(s.Settings("a", "1"), s.Settings("b", "1")) }
	}
	t.Run("keep", func(t *testing.T) {
		s, theirs, prune := setUp(t)
		prune().Is(plan.Refused).Finds(plan.Error, code.ForeignInstances, "/theirs")
		s.Options.Instances = dunnage.KeepInstances
		prune().Is(plan.Done)
		s.Has(s.Things(""), "{.metadata.deletionTimestamp}{.metadata.ownerReferences[*].kind}", "")
		s.Exists(theirs)
	})
	t.Run("delete", func(t *testing.T) {
		s, _, prune := setUp(t)
		s.Options.Instances = dunnage.DeleteInstances
		prune().Is(plan.Done).Saves("precious")
		s.Kube.AwaitGone(s.Things(""))
	})
}

func TestANamespaceThatGoesWithItsOwnerTakesNoVolumeUnasked(t *testing.T) {
	s := e2e.NewIsolatedScene(t)
	owner := s.One(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: tenant}}`)
	s.Apply(owner)
	tenant, claim := made(s, s.NamespaceNamed("tenant"), owner), e2e.With(claim(s, "data"), "metadata/namespace", "tenant")
	s.Kube.Apply(claim)
	s.Delete(false).Is(plan.Refused).Finds(plan.Error, code.VolumeData, "tenant/data")
	s.Options.KeepVolumes = true
	s.Delete(false).Is(plan.Done)
	s.Has(tenant, "{.metadata.deletionTimestamp}{.metadata.ownerReferences[*].kind}", "")
}

func TestWhatAnOperatorMayDeleteIsBackedUpAndLookedFor(t *testing.T) {
	s := e2e.NewScene(t)
	database, rest := withDatabase(s)
	// The operator is another release's: its finalizer and the CRD that it registered have the same field manager.
	s.Kube.Apply(e2e.With(s.Thing("db", "size: 1"), "metadata/finalizers", []string{"example.com/uninstall"}))
	registered := e2e.With(e2e.With(s.Things(e2e.Coloured), "metadata/name", "parts."+s.Group), "spec/names", map[string]any{"kind": "Part", "plural": "parts"})
	theirs := e2e.With(s.Thing("theirs", "colour: precious"), "kind", "Part")
	s.Kube.Apply(registered, theirs)
	s.AwaitKind("Part")
	s.Plan(rest).Finds(plan.Warning, code.AtRisk, "/theirs")

	var cleanUp sync.WaitGroup
	beforeRequest(s, http.MethodDelete, "/things/db", func() {
		cleanUp.Go(func() {
			sandboxtest.Eventually(t, func() error {
				if s.Live(database).GetDeletionTimestamp() == nil {
					return errors.New("it is not being deleted yet")
				}
				return nil
			})
			s.Kube.Delete(registered)
			s.Kube.Apply(database)
		})
	})
	e := s.Apply(rest).Saves("precious").Finds(plan.Warning, code.AtRisk, "has deleted 1 object", "/theirs", "backup restore")
	cleanUp.Wait()
	s.Restore(e, restore.Options{WithCRDs: true})
	s.Has(theirs, "{.spec.colour}", "precious")
}

func TestVolumesThatCannotBeListedRefuseAPrune(t *testing.T) {
	s := e2e.NewScene(t)
	_, rest := withDatabase(s)
	s.Limit(`{apiGroups: [""], resources: [configmaps], verbs: ["*"]}`)
	s.Try(rest).Is(plan.Refused).Finds(plan.Error, code.VolumesUnchecked, "PersistentVolumeClaim", "--allow volumes-unchecked=")
	s.Allow(code.VolumesUnchecked, s.Namespace)
	s.Apply(rest).Finds(plan.Unchecked, code.DependentsUnchecked)
}

func TestAConfigMapGoesWithoutItsDependentsIfVolumesCannotBeListed(t *testing.T) {
	s := e2e.NewScene(t)
	owner, rest, claim := s.Settings("owner", "1"), s.Settings("rest", "1"), claim(s, "data")
	s.Apply(owner, rest)
	s.Kube.Apply(s.OwnedBy(claim, owner))
	s.Limit(`{apiGroups: [""], resources: [configmaps], verbs: ["*"]}`)
	s.Apply(rest).Finds(plan.Warning, code.DependentsKept, "volumes cannot be listed")
	s.Gone(owner)
	s.Has(claim, "{.metadata.ownerReferences}{.metadata.deletionTimestamp}", "")
}

func TestARunThatDestroysNothingSearchesNothing(t *testing.T) {
	s := e2e.NewScene(t)
	all := func(value string) e2e.Objects {
		return e2e.Objects{s.Things(e2e.Coloured), s.Thing("db", "colour: "+value), s.Settings("a", value), s.SecretWith("key", value), claim(s, "data")}
	}
	s.Apply(all("first"))
	s.Drain()
	e, err := s.Client.Apply(s.Context(), s.Release, s.Load(all("second")), s.Options)
	s.Check(err)
	requests := s.Drain()
	searched := slices.ContainsFunc(requests, func(line string) bool { return strings.HasSuffix(line, "/services") })
	// The one backup is for the value of the Secret.
	if patches := strings.Count(strings.Join(requests, "\n"), "PATCH "); searched || len(e.Backups) != 1 || patches != 3 {
		t.Errorf("backups %v, requests:\n%s", e.Backups, strings.Join(requests, "\n"))
	}
}

func TestWhatOthersPutIntoANamespaceIsBackedUpBeforeItGoes(t *testing.T) {
	s := e2e.NewIsolatedScene(t)
	s.Apply(s.Settings("a", "1"))
	account := s.One(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: $NS}}`)
	s.Kube.Await(account, "{.metadata.name}", "default")
	// Unlike a server-side apply, this patch leaves no trace in managedFields.
	_, err := s.Kube.Core.CoreV1().ServiceAccounts(s.Namespace).Patch(s.Context(), "default", types.MergePatchType,
		[]byte(`{"metadata":{"annotations":{"example.com/role":"auditor"}}}`), metav1.PatchOptions{})
	s.Check(err)
	s.Kube.Apply(
		s.One(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: theirs, namespace: $NS}, spec: {holderIdentity: their-replica}}`))
	s.Delete(false).Is(plan.Done).Saves("auditor", "their-replica")
	s.Gone(s.NamespaceNamed(s.Namespace))
}
