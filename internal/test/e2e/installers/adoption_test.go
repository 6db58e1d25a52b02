package installers_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestAdoptionKeepsWhatTheServerAndControllersFilledIn(t *testing.T) {
	s := e2e.NewScene(t)
	all := append(s.YAML(`{apiVersion: v1, kind: Service, metadata: {name: app, namespace: $NS}, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: $NS}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: $NS}, spec: {selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: "example.com/db:1", ports: [{containerPort: 80}]}]}}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [],
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}}`), s.Deployment("app", e2e.AnyImage))
	s.HelmInstall(all...)
	s.Kube.Await(all[3], "{.rules[0].verbs[0]}", "get")
	s.Scale("app", 3)
	snapshot := func() (text string) {
		for _, o := range all {
			live := s.Live(o)
			text += fmt.Sprintln(live.GetUID(), live.GetFinalizers(), live.Object["spec"], live.Object["rules"])
		}
		return text
	}
	before := snapshot()
	s.Options.NoWait = true
	if s.Apply(all); snapshot() != before {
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
			s := e2e.NewScene(t)
			const secret = `{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: $NS}, stringData: {%s}}`
			theirs := e2e.Annotated(s.One(secret, `password: precious, key: k`), "kubectl.kubernetes.io/last-applied-configuration", `{"stringData":{"password":"precious"}}`)
			s.Kube.Delete(s.HelmInstall(theirs))
			e := s.Apply(s.One(secret, c.data))
			if shown, _ := json.Marshal(e.Result); len(e.Backups) != c.backups || strings.Contains(string(shown), "precious") {
				t.Errorf("want %d backups and no value, got %s", c.backups, shown)
			}
		})
	}
}

func TestAKilledAdoptionKeepsAnAutoscalersCount(t *testing.T) {
	s := e2e.NewScene(t)
	app := s.Deployment("app", e2e.AnyImage)
	s.HelmInstall(app)
	s.Scale("app", 3)
	s.KillAt("/deployments/", app)
	s.Apply(app)
	s.Has(app, "{.spec.replicas}", "3")
}

func TestAFailedAdoptionGivesBackTheHooksThatItReplaced(t *testing.T) {
	s := e2e.NewScene(t)
	login := e2e.Hook(s.Settings("login", "theirs"), "pre-install,pre-upgrade", "0", "before-hook-creation")
	s.Kube.Apply(login)
	s.HelmInstall(s.Settings("a", "1"))
	s.Try(e2e.With(login, "data/key", "ours"), s.Settings("a", "1"), s.Job("bad", e2e.Crashes)).Is(plan.WentBack)
	s.Has(login, "{.data.key}{.metadata.labels}", "theirs")
}

func TestWhatAStoppedRunAdoptedIsGivenBackAndNotDeleted(t *testing.T) {
	for name, next := range map[string]func(*e2e.Scene) e2e.Ending{
		"apply":  func(s *e2e.Scene) e2e.Ending { return s.Try(s.Settings("a", "1")) },
		"delete": func(s *e2e.Scene) e2e.Ending { return s.Delete(true) },
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(s.Settings("a", "1"))
			s.Kube.Apply(s.Settings("b", "theirs"), s.Things(e2e.Sized))
			s.Options.Adopt, s.Options.NoRollback = true, true
			last := e2e.Hook(s.Job("bad", e2e.Crashes), "post-upgrade", "0", "before-hook-creation")
			s.Try(s.Settings("a", "1"), s.Settings("b", "ours"), s.Things(e2e.Coloured), last).Is(plan.Stopped)
			next(s).Is(plan.Done)
			s.Has(s.Settings("b", ""), "{.data.key}", "theirs")
			s.Has(s.Things(""), e2e.SpecProperties, `{"size":{"type":"integer"}}`)
			s.Unmarked(s.Settings("b", ""), s.Things(""))
		})
	}
}

func TestHelmsRecordGoesOnceAllOfItIsTaken(t *testing.T) {
	s := e2e.NewScene(t)
	all := e2e.Objects{s.Things(e2e.Sized), s.Settings("a", "1"), s.Settings("cleared", "1")}
	record := s.HelmInstall(all...)
	s.Kube.Delete(all[2])
	s.Options.Scope = dunnage.OnlyCRDs
	s.Apply(all)
	s.Exists(record)
	s.Options.Scope = dunnage.SkipCRDs
	s.Apply(all)
	s.Gone(record)
}

func installAndUpgradeHooks(s *e2e.Scene) e2e.Objects {
	return e2e.Objects{e2e.Hook(s.Settings("install", "1"), "pre-install", "0", "before-hook-creation"), e2e.Hook(s.Settings("upgrade", "1"), "pre-upgrade", "0", "before-hook-creation")}
}

func TestAHelmReleaseThatWasUninstalledIsInstalledAnew(t *testing.T) {
	s := e2e.NewScene(t)
	s.HelmRecord(1, "uninstalled", s.Settings("a", "1"))
	s.Options.Adopt = true
	if ran := s.Ran(func() e2e.Ending { return s.Try(s.Settings("a", "1"), installAndUpgradeHooks(s)) }); ran != "install" {
		t.Errorf("the hooks %q ran", ran)
	}
}

func TestATakeoverIsFinishedOnceHelmsRecordHasBeenTouched(t *testing.T) {
	t.Run("a part of it cannot be deleted", func(t *testing.T) {
		s := e2e.NewScene(t)
		a := s.Settings("a", "1")
		first, second := s.HelmInstall(a), s.HelmRecord(2, "deployed", a)
		s.OnRequest(func(r *http.Request) error {
			if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, first.GetName()) {
				return errors.New("refused")
			}
			return nil
		})
		s.Try(a).Is(plan.Stopped)
		s.OnRequest(nil)
		s.Apply(a)
		s.Gone(first, second)
	})
	t.Run("the run is killed when it has gone", func(t *testing.T) {
		s := e2e.NewScene(t)
		a := s.Settings("a", "1")
		record := s.HelmInstall(a)
		var dead atomic.Bool
		s.OnRequest(func(r *http.Request) error {
			if e2e.IsWrite(r) && dead.Swap(dead.Load() || strings.HasSuffix(r.URL.Path, record.GetName())) {
				return errors.New("killed")
			}
			return nil
		})
		s.Try(a, installAndUpgradeHooks(s)).Is(plan.Stopped)
		s.OnRequest(nil)
		s.ExpireLease()
		s.Gone(record)
		if ran := s.Ran(func() e2e.Ending { return s.Try(a, installAndUpgradeHooks(s)) }); ran != "upgrade" {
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
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.HelmInstall(s.Things(e2e.Sized), s.Settings("a", "1"))
			var writes atomic.Int32
			s.OnRequest(func(r *http.Request) error {
				if writes.Load() > c.writes || e2e.IsWrite(r) && strings.Contains(r.URL.Path, c.path) && writes.Add(1) > c.writes {
					return errors.New("killed")
				}
				return nil
			})
			s.Try(s.Things(e2e.Coloured), s.Settings("a", "1")).Is(plan.Stopped)
			s.OnRequest(nil)
			s.ExpireLease()
			s.Rollback(0).Is(plan.Done)
			s.Unmarked(s.Things(""), s.Settings("a", ""))
			s.Has(s.Things(""), e2e.SpecProperties, `{"size":{"type":"integer"}}`)
		})
	}
}

func TestAHelmReleaseKeepsItsRecordForTheItemsOfAList(t *testing.T) {
	s := e2e.NewScene(t)
	a := s.Settings("a", "1")
	s.HelmInstall(a)
	record := s.HelmRecord(2, "deployed", a, e2e.With(s.One(`{apiVersion: v1, kind: ConfigMapList}`), "items", e2e.Objects{s.Settings("b", "1")}))
	other := s.Sibling("other")
	other.Options.Adopt = true
	other.Apply(a).Finds(plan.Warning, code.HelmRelease, "keeps its record")
	s.Exists(record)
}

func TestThePlanOfAnAdoptionIsExactForAnObjectThatKeepsChanging(t *testing.T) {
	s := e2e.NewScene(t)
	app := s.Deployment("app", e2e.AnyImage)
	s.HelmInstall(app)
	s.OnRequest(func(r *http.Request) error {
		if r.Method == http.MethodPut {
			return s.Kube.TryApply(s.One(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app, namespace: $NS, annotations: {seen: again}}}`))
		}
		return nil
	})
	for _, change := range s.Plan(app).Step(plan.Adopt, "Deployment").Changes {
		if !strings.HasPrefix(change.Field, "metadata.") {
			t.Errorf("the plan shows %+v", change)
		}
	}
}

func TestKindsWhoseUpdatesMustNameAVersionAreAdopted(t *testing.T) {
	s := e2e.NewScene(t)
	s.Kube.Apply(s.Things(e2e.Sized), s.Thing("probe", "size: 1"))
	all := e2e.Objects{s.Guard(e2e.AnyImage, s.Group, "nothings")[2], s.Thing("a", "size: 1"),
		s.One(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a, namespace: $NS}, spec: {minAvailable: 1}}`)}
	s.HelmInstall(all...)
	s.Plan(all).Step(plan.Adopt, "ValidatingWebhookConfiguration")

	// Each is written between the plan's read and its dry run.
	for _, o := range all {
		var written atomic.Bool
		s.OnRequest(func(r *http.Request) error {
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, strings.ToLower(o.GetKind())) && !written.Swap(true) {
				s.Kube.Apply(e2e.Annotated(sandboxtest.Ref(o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()), "example.com/seen", "yes"))
			}
			return nil
		})
		if e := s.Plan(all); e.Plan.Findings.Refused() || !written.Load() {
			t.Fatalf("%s: %s", o.GetKind(), e)
		}
	}
	s.OnRequest(nil)
	s.Apply(all)
}
