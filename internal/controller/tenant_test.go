package controller_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

const asTenant = "serviceAccountName: tenant, "

// chart sets the source of a name to a packed chart whose ConfigMap "settings" has a template for its key.
func (s *scene) chart(name, template string) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	for path, text := range map[string]string{
		"app/Chart.yaml":              "{apiVersion: v2, name: app, version: 1.0.0}",
		"app/templates/settings.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata:\n  key: '" + template + "'\n",
	} {
		s.check(archive.WriteHeader(&tar.Header{Name: path, Mode: 0o644, Size: int64(len(text))}))
		_, err := archive.Write([]byte(text))
		s.check(err)
	}
	s.check(archive.Close())
	s.check(zipped.Close())
	s.kube.Apply(s.one(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s-source, namespace: $NS}, binaryData: {app.tgz: %q}}`, name, base64.StdEncoding.EncodeToString(packed.Bytes())))
}

func TestATenantsReleaseHasOnlyItsAccountsRights(t *testing.T) {
	s := newScene(t)
	elsewhere := s.settings("settings", "1")
	elsewhere.SetNamespace(sandboxtest.Namespace(t))
	r := s.install("app", asTenant, s.settings("settings", "1"))
	for _, beyond := range []object{elsewhere, s.things("v1", sized), s.binding("ClusterRoleBinding", "tenant", "ClusterRole", "cluster-admin")} {
		s.source("app", s.settings("settings", "2"), beyond)
		if s.await(r, v1.ReasonRefused, "forbidden", beyond.GetKind()); s.exists(beyond) {
			t.Errorf("it made the %s", beyond.GetKind())
		}
	}
	s.hasHistory("app", "install:succeeded")
	s.kube.Delete(r)

	for _, request := range s.drain() {
		discovery := strings.Count(request.path, "/") == 1 || request.path == "/apis/core.rukpak.io/v1alpha1"
		own := discovery || strings.Contains(request.path, "/releases") || strings.HasSuffix(request.path, "/events") || request.path == "/api/v1/namespaces/"+s.Namespace
		if request.user != "system:serviceaccount:"+s.Namespace+":tenant" && (request.user != "" || !own) {
			t.Errorf("not as the tenant: %v", request)
		}
	}
}

func TestAnAccountWithNoRightsGetsNoneOfTheControllers(t *testing.T) {
	s := newScene(t)
	r := s.create("app", "serviceAccountName: nobody", s.settings("settings", "1"))
	s.await(r, v1.ReasonError, s.Namespace+":nobody", "forbidden")
	s.kube.Apply(s.binding("RoleBinding", "nobody", "ClusterRole", "cluster-admin"))
	s.await(r, v1.ReasonSucceeded)
}

func TestAChartsValuesAndLookupsAreReadAsTheTenant(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.secret("values", "values.yaml", "{a: secret, b: secret}"), s.settings("near", "near"))
	s.chart("app", `{{ .Values.a }} {{ .Values.b }} {{ (lookup "v1" "ConfigMap" .Release.Namespace "near").data.key }}`)
	r := s.release("app", asTenant+"sources: [{configMap: {name: app-source}, chart: {valuesFrom: [{kind: Secret, name: values, key: values.yaml}], values: {b: inline}}}]")
	s.kube.Apply(r)
	s.await(r, v1.ReasonSucceeded)
	s.kube.Await(s.settings("settings", ""), value, "secret inline near")
	s.kube.Apply(s.secret("values", "values.yaml", "{a: changed}"))
	s.kube.Await(s.settings("settings", ""), value, "changed inline near")

	// The controller itself may read this one.
	s.chart("app", `{{ (lookup "v1" "Namespace" "" "dunnage-system").metadata.uid }}`)
	s.eventually(func() bool {
		live, err := s.kube.Get(r)
		return err == nil && strings.Contains(fmt.Sprint(live.Object["status"]), s.Namespace+`:tenant" cannot get resource "namespaces"`)
	}, "the look-up was not refused")
	s.kube.Await(s.settings("settings", ""), value, "changed inline near")

	s.patch(s.secret("values", "a", ""), "data: {values.yaml: null}")
	s.await(r, v1.ReasonSourceInvalid, "has no key values.yaml")
	events, err := s.kube.Core.CoreV1().Events(s.Namespace).List(t.Context(), metav1.ListOptions{})
	if s.check(err); strings.Contains(fmt.Sprint(events), "changed inline") {
		t.Error("an event has a value")
	}
}

func TestADependencyInAnotherNamespaceIsReadAsTheTenant(t *testing.T) {
	s := newScene(t)
	other := idleScene(t)
	base := other.create("base", "", other.settings("settings", "1"))
	other.patch(base, "metadata: {labels: {dunnage.dev/shard: "+s.Namespace+"}}")
	other.await(base, v1.ReasonSucceeded)

	// One that exists and one that does not look the same.
	for _, name := range []string{"absent", "base"} {
		r := s.create("app", fmt.Sprintf("%sdependsOn: [{name: %s, namespace: %s}]", asTenant, name, other.Namespace), s.settings("settings", "1"))
		s.await(r, v1.ReasonDependencyNotReady, name+" cannot be read", "forbidden")
	}
	binding := s.binding("RoleBinding", "tenant", "Role", "reader")
	binding.SetNamespace(other.Namespace)
	binding.SetName("guest")
	s.kube.Apply(other.role("reader", "{apiGroups: [dunnage.dev], resources: [releases], verbs: [get]}"), binding)
	s.await(s.release("app", ""), v1.ReasonSucceeded)
	other.kube.Delete(base) // The tenant cannot hold it.
}
