package controller_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/controller"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func (s *scene) home() object { return sandboxtest.Ref("v1", "Namespace", "", s.Namespace) }

func (s *scene) clusterRole(name string) object {
	return s.one(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-%s}}`, name)
}

// gatekeeper returns a fail-closed webhook for the scene's API group and, after it, its backend.
func (s *scene) gatekeeper() []object {
	return []object{
		s.one(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [{
  name: check.$GROUP, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: keeper, namespace: $NS}},
  rules: [{apiGroups: [$GROUP], apiVersions: ["*"], resources: [unserved], operations: [CREATE]}]}]}`),
		s.one(`{apiVersion: v1, kind: Service, metadata: {name: keeper, namespace: $NS}, spec: {selector: {app: keeper}, ports: [{port: 443}]}}`),
		s.deployment("keeper", anyImage),
	}
}

// notices returns the text of the notices about the scene's namespace.
func (s *scene) notices() (text string) {
	list, err := s.kube.Core.CoreV1().ConfigMaps(controller.DefaultNamespace).List(s.Context(),
		metav1.ListOptions{LabelSelector: v1.RemainsLabel + "=" + s.Namespace})
	s.check(err)
	for _, notice := range list.Items {
		text += notice.Data["notice"]
	}
	return text
}

func (s *scene) noticesSay(phrases ...string) {
	s.Helper()
	text := s.notices()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			s.Errorf("want %q in the notices:\n%s", phrase, text)
		}
	}
}

func TestADeletedNamespaceTakesWhatLiesOutsideItThoughTheControllerWasDown(t *testing.T) {
	t.Parallel()
	s := idleScene(t)
	stop := s.start(controller.Options{})
	elsewhere := sandboxtest.Namespace(t)
	login, keeper, crd := s.secret("login", "password", "only-copy"), s.gatekeeper(), s.things("v1", sized)
	login.SetNamespace(elsewhere)
	outside := []object{keeper[0], crd, login, s.clusterRole("reader")}
	s.install("app", "deletion: {crds: true}", append(append(keeper[1:], s.thing("v1", "own", "size: 1")), outside...)...)
	registered := s.gatekeeper()[0] // As an operator does at its start.
	registered.SetName(s.Namespace + "-registered")
	s.kube.Apply(registered)
	outside = append(outside, registered)
	stop()
	s.remove(s.home())
	s.eventually(func() bool { return !s.recorded("app") }, "the record is still there")

	s.start(controller.Options{})
	s.kube.AwaitGone(s.home())
	for _, o := range outside {
		if s.exists(o) {
			t.Errorf("%s %s is left", o.GetKind(), o.GetName())
		}
	}
	if text := s.notices(); text != "" {
		t.Errorf("there is a notice:\n%s", text)
	}
	admin, err := kube.New(sandboxtest.Config(t))
	s.check(err)
	backups, err := backup.List(t.Context(), admin, controller.DefaultNamespace)
	if s.check(err); !slices.ContainsFunc(backups, func(b plan.BackupInfo) bool { return b.Release == s.named("app") }) {
		t.Errorf("there is no backup among %v", backups)
	}
}

func TestADeadWebhookGoesEvenIfTheRestOfTheRemovalIsRefused(t *testing.T) {
	s := newScene(t)
	keeper, crd, theirs := s.gatekeeper(), s.things("v1", sized), s.thing("v1", "theirs", "size: 1")
	theirs.SetNamespace(sandboxtest.Namespace(t))
	s.install("app", "deletion: {crds: true}", append(keeper, crd)...)
	s.kube.Apply(theirs)
	s.remove(s.home())
	s.kube.AwaitGone(keeper[0])
	if s.kube.AwaitGone(s.home()); !s.exists(theirs) {
		t.Error("another team's custom resource was lost")
	}
	s.noticesSay("foreign-instances",
		"# This may delete data: kubectl delete --ignore-not-found customresourcedefinition.apiextensions.k8s.io -- "+crd.GetName())
}

func TestWhatADeletedNamespaceLeavesIsNamedAndCanBeRemovedByTheSameRelease(t *testing.T) {
	s := newScene(t)
	binding, role := s.binding("ClusterRoleBinding", "revoked", "ClusterRole", "cluster-admin"), s.clusterRole("revoked")
	s.kube.Apply(binding)
	s.install("revoked", "serviceAccountName: revoked", role)
	s.kube.Delete(binding)
	for _, policy := range []string{"Keep", "Forget"} {
		name := strings.ToLower(policy)
		s.install(name, "deletion: {policy: "+policy+"}", s.clusterRole(name))
	}
	s.kube.Delete(s.home())
	for name, labelled := range map[string]bool{"revoked": true, "keep": true, "forget": false} {
		live, err := s.kube.Get(s.clusterRole(name))
		if s.check(err); (len(live.GetLabels()) > 0) != labelled {
			t.Errorf("%s has the labels %v", name, live.GetLabels())
		}
		s.noticesSay(fmt.Sprintf("\nkubectl delete --ignore-not-found clusterrole.rbac.authorization.k8s.io -- %s-%s\n", s.Namespace, name))
	}
	s.eventually(func() bool {
		events, err := s.kube.Core.CoreV1().Events("").List(t.Context(),
			metav1.ListOptions{FieldSelector: "reason=" + v1.ReasonObjectsRemain + ",involvedObject.name=" + s.Namespace})
		return err == nil && len(events.Items) > 0
	}, "there is no Event")

	s.kube.Apply(s.home())
	if s.kube.Delete(s.install("revoked", "", role)); s.exists(role) {
		t.Error("the role is left")
	}
}

func TestADeletedNamespaceFinishesWithAnOperatorAndItsConversionWebhook(t *testing.T) {
	s := newScene(t)
	operator := s.Operator(fixture.Options{Version: 2})
	s.install("app", "", operator...)
	s.kube.Delete(s.home())
	for _, o := range operator {
		if isCRD := o.GetKind() == "CustomResourceDefinition"; s.exists(o) != isCRD {
			t.Errorf("%s %s: only the CRDs are to stay; the notices are:\n%s", o.GetKind(), o.GetName(), s.notices())
		}
	}
	s.kube.Await(operator[0], "{.spec.conversion.strategy}", "None")
}

func TestADeletedNamespaceTakesItsKeysAndWhatNeedsNoBackup(t *testing.T) {
	s := newScene(t)
	elsewhere := sandboxtest.Namespace(t)
	own, theirs := s.binding("RoleBinding", "team", "ClusterRole", "admin"), s.binding("RoleBinding", "team", "ClusterRole", "admin")
	login, settings, byAdmin := s.secret("login", "password", "only-copy"), s.settings("plain", "1"), s.secret("other", "password", "second")
	for _, o := range []object{theirs, login, settings, byAdmin} {
		o.SetNamespace(elsewhere)
	}
	s.kube.Apply(own, theirs)
	s.install("tenant", "serviceAccountName: team", login, settings)
	s.install("admin", "", byAdmin)
	keys := func() int {
		ofNamespace := metav1.ListOptions{LabelSelector: meta.StoreNamespaceLabel + "=" + s.Namespace}
		list, err := s.kube.Core.CoreV1().Secrets("").List(t.Context(), ofNamespace)
		s.check(err)
		return len(list.Items)
	}
	if keys() < 3 {
		t.Fatalf("there are only %d keys", keys())
	}
	s.kube.Delete(s.home())
	if !s.exists(login) || s.exists(settings) || s.exists(byAdmin) || keys() > 0 {
		t.Errorf("only the tenant's Secret is to stay; there are %d keys, and the notices are:\n%s", keys(), s.notices())
	}
	s.noticesSay("secret -n " + elsewhere + " -- login")
}
