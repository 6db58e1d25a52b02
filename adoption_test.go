package dunnage_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// helmRecord stores a revision of the Helm release that has the scene's name, and returns its Secret.
func (s *scene) helmRecord(revision int, status string, all ...object) object {
	s.Helper()
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	s.check(json.NewEncoder(zip).Encode(map[string]any{"version": revision, "manifest": string(fixture.YAML(all...))}))
	s.check(zip.Close())
	secret := s.one(`{apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.app.v%[1]d, namespace: $NS,
  labels: {owner: helm, name: app, version: "%[1]d", status: %[2]s}}, stringData: {release: %[3]q}}`, revision, status, base64.StdEncoding.EncodeToString(packed.Bytes()))
	s.kube.Apply(secret)
	return secret
}

// helmInstall creates objects as Helm 3 does, which makes it the owner of their defaults too. It returns Helm's record.
func (s *scene) helmInstall(all ...object) object {
	s.Helper()
	client := dynamic.NewForConfigOrDie(s.config)
	for _, o := range all {
		kind := o.GroupVersionKind()
		resource := schema.GroupVersionResource{Group: kind.Group, Version: kind.Version, Resource: strings.ToLower(kind.Kind) + "s"}
		o = annotated(o, "meta.helm.sh/release-name", s.release.Name, "meta.helm.sh/release-namespace", s.Namespace)
		_, err := client.Resource(resource).Namespace(o.GetNamespace()).Create(s.Context(), o, metav1.CreateOptions{FieldManager: "helm"})
		s.check(err)
	}
	s.options.Adopt = true
	return s.helmRecord(1, "deployed", all...)
}

func TestAdoptionKeepsWhatTheServerAndControllersFilledIn(t *testing.T) {
	s := newScene(t)
	all := append(s.yaml(`{apiVersion: v1, kind: Service, metadata: {name: app, namespace: $NS}, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: $NS}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: $NS}, spec: {selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: "example.com/db:1", ports: [{containerPort: 80}]}]}}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [],
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}}`), s.deployment("app", anyImage))
	s.helmInstall(all...)
	s.kube.Await(all[3], "{.rules[0].verbs[0]}", "get")
	s.scale("app", 3)
	snapshot := func() (text string) {
		for _, o := range all {
			live := s.live(o)
			text += fmt.Sprintln(live.GetUID(), live.GetFinalizers(), live.Object["spec"], live.Object["rules"])
		}
		return text
	}
	before := snapshot()
	s.options.NoWait = true
	if s.apply(all); snapshot() != before {
		t.Errorf("got\n%swant\n%s", snapshot(), before)
	}
}

func TestDataThatAnAdoptionReplacesIsBackedUp(t *testing.T) {
	for name, c := range map[string]struct {
		data    string
		backups int
	}{
		"the same":        {`password: precious, key: k`, 0},
		"a key is added":  {`password: precious, key: k, more: m`, 0},
		"a value changes": {`password: drawn, key: k`, 1},
		"a key goes":      {`key: k`, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			const secret = `{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: $NS}, stringData: {%s}}`
			theirs := annotated(s.one(secret, `password: precious, key: k`), "kubectl.kubernetes.io/last-applied-configuration", `{"stringData":{"password":"precious"}}`)
			s.kube.Delete(s.helmInstall(theirs))
			e := s.apply(s.one(secret, c.data))
			if shown, _ := json.Marshal(e.Result); len(e.Backups) != c.backups || strings.Contains(string(shown), "precious") {
				t.Errorf("want %d backups and no value, got %s", c.backups, shown)
			}
		})
	}
}

func TestAKilledAdoptionKeepsAnAutoscalersCount(t *testing.T) {
	s := newScene(t)
	app := s.deployment("app", anyImage)
	s.helmInstall(app)
	s.scale("app", 3)
	s.killAt("/deployments/", app)
	s.apply(app)
	s.has(app, "{.spec.replicas}", "3")
}

func TestAFailedAdoptionGivesBackTheHooksThatItReplaced(t *testing.T) {
	s := newScene(t)
	login := hook(s.settings("login", "theirs"), "pre-install,pre-upgrade", "0", "before-hook-creation")
	s.kube.Apply(login)
	s.helmInstall(s.settings("a", "1"))
	s.try(with(login, "data/key", "ours"), s.settings("a", "1"), s.job("bad", crashes)).is(plan.WentBack)
	s.has(login, "{.data.key}{.metadata.labels}", "theirs")
}

func TestWhatAStoppedRunAdoptedIsGivenBackAndNotDeleted(t *testing.T) {
	for name, next := range map[string]func(*scene) ending{
		"apply":  func(s *scene) ending { return s.try(s.settings("a", "1")) },
		"delete": func(s *scene) ending { return s.delete(true) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(s.settings("a", "1"))
			s.kube.Apply(s.settings("b", "theirs"), s.things(sized))
			s.options.Adopt, s.options.NoRollback = true, true
			last := hook(s.job("bad", crashes), "post-upgrade", "0", "before-hook-creation")
			s.try(s.settings("a", "1"), s.settings("b", "ours"), s.things(coloured), last).is(plan.Stopped)
			next(s).is(plan.Done)
			s.has(s.settings("b", ""), "{.data.key}", "theirs")
			s.has(s.things(""), specProperties, `{"size":{"type":"integer"}}`)
			s.unmarked(s.settings("b", ""), s.things(""))
		})
	}
}

func TestHelmsRecordGoesOnceAllOfItIsTaken(t *testing.T) {
	s := newScene(t)
	all := objects{s.things(sized), s.settings("a", "1"), s.settings("cleared", "1")}
	record := s.helmInstall(all...)
	s.kube.Delete(all[2])
	s.options.Scope = dunnage.OnlyCRDs
	s.apply(all)
	s.exists(record)
	s.options.Scope = dunnage.SkipCRDs
	s.apply(all)
	s.gone(record)
}

func installAndUpgradeHooks(s *scene) objects {
	return objects{hook(s.settings("install", "1"), "pre-install", "0", "before-hook-creation"), hook(s.settings("upgrade", "1"), "pre-upgrade", "0", "before-hook-creation")}
}

func TestAHelmReleaseThatWasUninstalledIsInstalledAnew(t *testing.T) {
	s := newScene(t)
	s.helmRecord(1, "uninstalled", s.settings("a", "1"))
	s.options.Adopt = true
	if ran := s.ran(func() ending { return s.try(s.settings("a", "1"), installAndUpgradeHooks(s)) }); ran != "install" {
		t.Errorf("the hooks %q ran", ran)
	}
}

func TestATakeoverIsFinishedOnceHelmsRecordHasBeenTouched(t *testing.T) {
	t.Run("a part of it cannot be deleted", func(t *testing.T) {
		s := newScene(t)
		a := s.settings("a", "1")
		first, second := s.helmInstall(a), s.helmRecord(2, "deployed", a)
		s.onRequest(func(r *http.Request) error {
			if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, first.GetName()) {
				return errors.New("refused")
			}
			return nil
		})
		s.try(a).is(plan.Stopped)
		s.onRequest(nil)
		s.apply(a)
		s.gone(first, second)
	})
	t.Run("the run is killed when it has gone", func(t *testing.T) {
		s := newScene(t)
		a := s.settings("a", "1")
		record := s.helmInstall(a)
		var dead atomic.Bool
		s.onRequest(func(r *http.Request) error {
			if isWrite(r) && dead.Swap(dead.Load() || strings.HasSuffix(r.URL.Path, record.GetName())) {
				return errors.New("killed")
			}
			return nil
		})
		s.try(a, installAndUpgradeHooks(s)).is(plan.Stopped)
		s.onRequest(nil)
		s.expireLease()
		s.gone(record)
		if ran := s.ran(func() ending { return s.try(a, installAndUpgradeHooks(s)) }); ran != "upgrade" {
			t.Errorf("the hooks %q ran", ran)
		}
	})
}

func TestAnAdoptionThatIsKilledBetweenTwoWritesIsGivenBack(t *testing.T) {
	for name, c := range map[string]struct {
		path   string
		writes int32
	}{
		"its fields have moved":       {"/configmaps/a", 1},
		"the CRD's fields have moved": {"/things.", 1},
		"the CRD has no claim yet":    {"/things.", 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.helmInstall(s.things(sized), s.settings("a", "1"))
			var writes atomic.Int32
			s.onRequest(func(r *http.Request) error {
				if writes.Load() > c.writes || isWrite(r) && strings.Contains(r.URL.Path, c.path) && writes.Add(1) > c.writes {
					return errors.New("killed")
				}
				return nil
			})
			s.try(s.things(coloured), s.settings("a", "1")).is(plan.Stopped)
			s.onRequest(nil)
			s.expireLease()
			s.rollback(0).is(plan.Done)
			s.unmarked(s.things(""), s.settings("a", ""))
			s.has(s.things(""), specProperties, `{"size":{"type":"integer"}}`)
		})
	}
}

func TestAHelmReleaseKeepsItsRecordForTheItemsOfAList(t *testing.T) {
	s := newScene(t)
	a := s.settings("a", "1")
	s.helmInstall(a)
	record := s.helmRecord(2, "deployed", a, with(s.one(`{apiVersion: v1, kind: ConfigMapList}`), "items", objects{s.settings("b", "1")}))
	other := s.sibling("other")
	other.options.Adopt = true
	other.apply(a).finds(plan.Warning, code.HelmRelease, "keeps its record")
	s.exists(record)
}

func TestThePlanOfAnAdoptionIsExactForAnObjectThatKeepsChanging(t *testing.T) {
	s := newScene(t)
	app := s.deployment("app", anyImage)
	s.helmInstall(app)
	s.onRequest(func(r *http.Request) error {
		if r.Method == http.MethodPut {
			return s.kube.TryApply(s.one(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app, namespace: $NS, annotations: {seen: again}}}`))
		}
		return nil
	})
	for _, change := range s.plan(app).step(plan.Adopt, "Deployment").Changes {
		if !strings.HasPrefix(change.Field, "metadata.") {
			t.Errorf("the plan shows %+v", change)
		}
	}
}

func TestKindsWhoseUpdatesMustNameAVersionAreAdopted(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.things(sized), s.thing("probe", "size: 1"))
	all := objects{s.guard(anyImage, s.Group, "nothings")[2], s.thing("a", "size: 1"),
		s.one(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a, namespace: $NS}, spec: {minAvailable: 1}}`)}
	s.helmInstall(all...)
	s.plan(all).step(plan.Adopt, "ValidatingWebhookConfiguration")

	// Each is written between the plan's read and its dry run.
	for _, o := range all {
		var written atomic.Bool
		s.onRequest(func(r *http.Request) error {
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, strings.ToLower(o.GetKind())) && !written.Swap(true) {
				s.kube.Apply(annotated(sandboxtest.Ref(o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()), "example.com/seen", "yes"))
			}
			return nil
		})
		if e := s.plan(all); e.Plan.Findings.Refused() || !written.Load() {
			t.Fatalf("%s: %s", o.GetKind(), e)
		}
	}
	s.onRequest(nil)
	s.apply(all)
}
