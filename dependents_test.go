package dunnage_test

import (
	"encoding/base64"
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
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

func (s *scene) secretWith(name, value string) object {
	return s.one(`{apiVersion: v1, kind: Secret, metadata: {name: %q, namespace: $NS}, stringData: {key: %q}}`, name, value)
}

// made creates an object as the controller of its owners would.
func (s *scene) made(o object, owners ...object) object {
	s.Helper()
	o = s.ownedBy(o, owners...)
	refs := o.GetOwnerReferences()
	refs[0].Controller = new(true)
	o.SetOwnerReferences(refs)
	s.kube.Apply(o)
	return o
}

// collected returns a function that waits until the garbage collector has dealt with the owner's dependents.
func (s *scene) collected(owner object) func() {
	canary := s.made(s.one(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: canary-%s, namespace: $NS}}`, owner.GetName()), owner)
	return func() { s.kube.AwaitGone(canary) }
}

// savedBy returns all that is in a run's backups, as JSON.
func (s *scene) savedBy(e ending) string {
	s.Helper()
	c, err := kube.New(s.config)
	s.check(err)
	var all []byte
	for _, location := range e.Backups {
		namespace, name, _ := strings.Cut(location, "/")
		saved, err := backup.Open(s.Context(), c, namespace, name)
		s.check(err)
		s.check(saved.Each(s.Context(), func(o object) error {
			data, err := o.MarshalJSON()
			all = append(all, data...)
			return err
		}))
	}
	return string(all)
}

// saves checks that each value is in a backup of the run, as it is or as a Secret has it.
func (e ending) saves(values ...string) ending {
	e.s.Helper()
	saved := e.s.savedBy(e)
	for _, value := range values {
		if !strings.Contains(saved, value) && !strings.Contains(saved, base64.StdEncoding.EncodeToString([]byte(value))) {
			e.s.Fatalf("%q is in no backup of %s", value, e)
		}
	}
	return e
}

// beforeRequest calls do once, just before the run's first write with this method to a path that ends so.
func (s *scene) beforeRequest(method, suffix string, do func()) {
	var once sync.Once
	s.onRequest(func(r *http.Request) error {
		if isWrite(r) && r.Method == method && strings.HasSuffix(r.URL.Path, suffix) {
			once.Do(do)
		}
		return nil
	})
}

// withDatabase installs a release with a custom resource, and returns that and the rest of the release.
func withDatabase(s *scene) (database object, rest objects) {
	database, rest = s.thing("db", "size: 1"), objects{s.things(coloured), s.settings("a", "1"), s.settings("b", "1")}
	s.apply(rest, database)
	return database, rest
}

func TestAVolumeGoesWithItsOwnerOnlyOnRequest(t *testing.T) {
	for name, remove := range map[string]func(*scene, objects) ending{
		"prune":  func(s *scene, rest objects) ending { return s.try(rest) },
		"delete": func(s *scene, _ objects) ending { return s.delete(false) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			database, rest := withDatabase(s)
			shard := s.made(s.settings("shard", "layout"), database)
			claim := s.made(s.claim("data"), shard)
			remove(s, rest).is(plan.Refused).finds(plan.Error, code.VolumeData, "/db", "/data", "--keep-volumes")

			s.allow(code.VolumeData, "PersistentVolumeClaim/data")
			e := remove(s, rest).is(plan.Done).finds(plan.Accepted, code.VolumeData).finds(plan.Warning, code.DependentsDeleted, "/shard").saves("layout")
			want := []plan.KindCount{{Kind: "ConfigMap", Count: 1}, {Kind: "PersistentVolumeClaim", Count: 1}}
			if got := e.step(plan.Delete, "Thing").Takes; !slices.Equal(got, want) {
				t.Errorf("the step takes %v, want %v", got, want)
			}
			s.kube.AwaitGone(claim)
		})
	}
}

func TestAKeptVolumeOutlivesItsOwnerWithItsSecrets(t *testing.T) {
	s := newScene(t)
	database, rest := withDatabase(s)
	claim, password := s.made(s.claim("data"), database), s.made(s.secretWith("password", "generated"), database)
	collected := s.collected(database)
	// An operator that still runs puts its owner reference back.
	s.beforeRequest(http.MethodDelete, "/things/db", func() { s.kube.Apply(claim) })

	s.options.KeepVolumes = true
	s.apply(rest).finds(plan.Warning, code.DependentsKept, "/data", "/password")
	collected()
	for _, kept := range []object{claim, password} {
		s.has(kept, "{.metadata.deletionTimestamp}{.metadata.ownerReferences[*].kind}", "")
	}
}

func TestARunThatStopsGivesAKeptVolumeBackToItsOwner(t *testing.T) {
	s := newScene(t)
	database, _ := withDatabase(s)
	claim := s.made(s.claim("data"), database)
	s.options.KeepVolumes = true
	s.failWith(apierrors.NewBadRequest("not today"), func(r *http.Request) bool {
		return r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "/things/db")
	})
	s.delete(false).is(plan.Stopped)
	s.has(claim, "{.metadata.ownerReferences[*].kind}", "Thing")
}

func TestWhatLosesNothingNeedsNoFlag(t *testing.T) {
	s := newScene(t)
	database, rest := withDatabase(s)
	server := s.made(s.deployment("server", anyImage), database)
	pod := s.made(s.one(`{apiVersion: v1, kind: Pod, metadata: {name: job, namespace: $NS}, spec: {containers: [{name: c, image: %s}]}}`, anyImage), database)
	s.made(s.claim("job-scratch"), pod)
	shared := s.made(s.claim("shared"), database, s.settings("a", "1"))

	if e := s.apply(rest); slices.ContainsFunc(e.findings(), func(f plan.Finding) bool { return f.Severity != plan.Unchecked }) {
		t.Errorf("want no finding: %s", e)
	}
	s.kube.AwaitGone(server)
	s.exists(shared)
}

func TestAVolumeThatAppearsAfterThePlanStopsTheRun(t *testing.T) {
	s := newScene(t)
	database, _ := withDatabase(s)
	first, late := s.made(s.claim("first"), database), s.claim("late")
	s.allow(code.VolumeData, "Thing/db")
	s.during(plan.Backup, func() { s.made(late, database) })
	s.delete(false).is(plan.Refused).finds(plan.Error, code.VolumeData, "/late")
	s.exists(database, first, late)
}

func TestAWriteJustBeforeADeleteIsBackedUp(t *testing.T) {
	s := newScene(t)
	database, rest := withDatabase(s)
	s.apply(rest, database, s.secretWith("own", "first"), s.settings("plain", "first"))
	dependent := s.made(s.secretWith("dependent", "first"), database)
	var ofDatabase, ofOthers sync.Once
	s.onRequest(func(r *http.Request) error {
		switch {
		case r.Method != http.MethodDelete:
		case strings.HasSuffix(r.URL.Path, "/things/db"):
			ofDatabase.Do(func() { s.kube.Apply(s.thing("db", "colour: late-colour")) })
			// No precondition covers a dependent, and no backup follows the last try.
			s.kube.Apply(with(dependent, "stringData/key", "late-dependent-"+s.live(dependent).GetResourceVersion()))
			dependent = with(s.live(dependent), "metadata/managedFields", nil)
			dependent.SetResourceVersion("")
		case strings.HasSuffix(r.URL.Path, "/own"), strings.HasSuffix(r.URL.Path, "/plain"):
			ofOthers.Do(func() { s.kube.Apply(s.secretWith("own", "late-secret"), s.settings("plain", "late-setting")) })
		}
		return nil
	})
	e := s.apply(rest).saves("late-colour", "late-secret", "late-setting")
	last, _, _ := unstructured.NestedString(dependent.Object, "data", "key")
	e.saves(last)
}

func TestAnObjectThatIsWrittenAllTheTimeIsDeletedWithItsLastValue(t *testing.T) {
	s := newScene(t)
	database, rest := withDatabase(s)
	writes := 0
	s.onRequest(func(r *http.Request) error {
		if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "/things/db") && writes < 6 {
			writes++
			s.kube.Apply(s.thing("db", fmt.Sprintf("colour: shade-%d", writes)))
		}
		return nil
	})
	s.apply(rest).saves("shade-6")
	s.gone(database)
}

func TestAnObjectThatTheBundleWantsOutlivesItsOwner(t *testing.T) {
	s := newScene(t)
	database, rest := withDatabase(s)
	wanted := s.made(s.settings("a", "1"), database)
	uid, collected := s.uid(wanted), s.collected(database)
	s.apply(rest).finds(plan.Warning, code.DependentsKept, "/a")
	collected()
	s.has(wanted, "{.metadata.uid}{.metadata.ownerReferences[*].kind}", string(uid))
}

func TestACRDThatGoesWithItsOwnerTakesNoCustomResourceUnasked(t *testing.T) {
	setUp := func(t *testing.T) (s *scene, theirs object, prune func() ending) {
		s = ownScene(t)
		owner := s.one(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: owner}}`)
		s.apply(owner, s.settings("a", "1"), s.settings("b", "1"))
		s.made(s.things(coloured), owner)
		theirs = s.thing("theirs", "colour: precious")
		s.kube.Apply(theirs)
		s.awaitKind("Thing")
		return s, theirs, func() ending { return s.try(s.settings("a", "1"), s.settings("b", "1")) }
	}
	t.Run("keep", func(t *testing.T) {
		s, theirs, prune := setUp(t)
		prune().is(plan.Refused).finds(plan.Error, code.ForeignInstances, "/theirs")
		s.options.Instances = dunnage.KeepInstances
		prune().is(plan.Done)
		s.has(s.things(""), "{.metadata.deletionTimestamp}{.metadata.ownerReferences[*].kind}", "")
		s.exists(theirs)
	})
	t.Run("delete", func(t *testing.T) {
		s, _, prune := setUp(t)
		s.options.Instances = dunnage.DeleteInstances
		prune().is(plan.Done).saves("precious")
		s.kube.AwaitGone(s.things(""))
	})
}

func TestANamespaceThatGoesWithItsOwnerTakesNoVolumeUnasked(t *testing.T) {
	s := ownScene(t)
	owner := s.one(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: tenant}}`)
	s.apply(owner)
	tenant, claim := s.made(s.namespace("tenant"), owner), with(s.claim("data"), "metadata/namespace", "tenant")
	s.kube.Apply(claim)
	s.delete(false).is(plan.Refused).finds(plan.Error, code.VolumeData, "tenant/data")
	s.options.KeepVolumes = true
	s.delete(false).is(plan.Done)
	s.has(tenant, "{.metadata.deletionTimestamp}{.metadata.ownerReferences[*].kind}", "")
}

func TestWhatAnOperatorMayDeleteIsBackedUpAndLookedFor(t *testing.T) {
	s := newScene(t)
	database, rest := withDatabase(s)
	// The operator is another release's: its finalizer and the CRD that it registered have the same field manager.
	s.kube.Apply(with(s.thing("db", "size: 1"), "metadata/finalizers", []string{"example.com/uninstall"}))
	registered := with(with(s.things(coloured), "metadata/name", "parts."+s.Group), "spec/names", map[string]any{"kind": "Part", "plural": "parts"})
	theirs := with(s.thing("theirs", "colour: precious"), "kind", "Part")
	s.kube.Apply(registered, theirs)
	s.awaitKind("Part")
	s.plan(rest).finds(plan.Warning, code.AtRisk, "/theirs")

	var cleanUp sync.WaitGroup
	s.beforeRequest(http.MethodDelete, "/things/db", func() {
		cleanUp.Go(func() {
			sandboxtest.Eventually(t, func() error {
				if s.live(database).GetDeletionTimestamp() == nil {
					return errors.New("it is not being deleted yet")
				}
				return nil
			})
			s.kube.Delete(registered)
			s.kube.Apply(database)
		})
	})
	e := s.apply(rest).saves("precious").finds(plan.Warning, code.AtRisk, "has deleted 1 object", "/theirs", "backup restore")
	cleanUp.Wait()
	s.restore(e, backup.Options{WithCRDs: true})
	s.has(theirs, "{.spec.colour}", "precious")
}

func TestVolumesThatCannotBeListedRefuseAPrune(t *testing.T) {
	s := newScene(t)
	_, rest := withDatabase(s)
	s.limit(`{apiGroups: [""], resources: [configmaps], verbs: ["*"]}`)
	s.try(rest).is(plan.Refused).finds(plan.Error, code.VolumesUnchecked, "PersistentVolumeClaim", "--allow volumes-unchecked=")
	s.allow(code.VolumesUnchecked, s.Namespace)
	s.apply(rest).finds(plan.Unchecked, code.DependentsUnchecked)
}

func TestAConfigMapGoesWithoutItsDependentsIfVolumesCannotBeListed(t *testing.T) {
	s := newScene(t)
	owner, rest, claim := s.settings("owner", "1"), s.settings("rest", "1"), s.claim("data")
	s.apply(owner, rest)
	s.kube.Apply(s.ownedBy(claim, owner))
	s.limit(`{apiGroups: [""], resources: [configmaps], verbs: ["*"]}`)
	s.apply(rest).finds(plan.Warning, code.DependentsKept, "volumes cannot be listed")
	s.gone(owner)
	s.has(claim, "{.metadata.ownerReferences}{.metadata.deletionTimestamp}", "")
}

func TestARunThatDestroysNothingSearchesNothing(t *testing.T) {
	s := newScene(t)
	all := func(value string) objects {
		return objects{s.things(coloured), s.thing("db", "colour: "+value), s.settings("a", value), s.secretWith("key", value), s.claim("data")}
	}
	s.apply(all("first"))
	s.drain()
	e, err := s.client.Apply(s.Context(), s.release, s.load(all("second")), s.options)
	s.check(err)
	requests := s.drain()
	searched := slices.ContainsFunc(requests, func(line string) bool { return strings.HasSuffix(line, "/services") })
	// The one backup is for the value of the Secret.
	if patches := strings.Count(strings.Join(requests, "\n"), "PATCH "); searched || len(e.Backups) != 1 || patches != 3 {
		t.Errorf("backups %v, requests:\n%s", e.Backups, strings.Join(requests, "\n"))
	}
}

func TestWhatOthersPutIntoANamespaceIsBackedUpBeforeItGoes(t *testing.T) {
	s := ownScene(t)
	s.apply(s.settings("a", "1"))
	account := s.one(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: $NS}}`)
	s.kube.Await(account, "{.metadata.name}", "default")
	// Unlike a server-side apply, this patch leaves no trace in managedFields.
	_, err := s.kube.Core.CoreV1().ServiceAccounts(s.Namespace).Patch(s.Context(), "default", types.MergePatchType,
		[]byte(`{"metadata":{"annotations":{"example.com/role":"auditor"}}}`), metav1.PatchOptions{})
	s.check(err)
	s.kube.Apply(
		s.one(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: theirs, namespace: $NS}, spec: {holderIdentity: their-replica}}`))
	s.delete(false).is(plan.Done).saves("auditor", "their-replica")
	s.gone(s.namespace(s.Namespace))
}
