package read

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

func TestNoWriteLeavesTheReader(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s reached the server", r.Method) }))
	defer server.Close()
	r, _, err := New(t.Context(), &rest.Config{Host: server.URL}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	pods, pod := r.cluster.Dynamic.Resource(meta.Core("pods")), &unstructured.Unstructured{}
	pod.SetName("a")
	_, create := pods.Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	_, update := pods.Update(t.Context(), pod, metav1.UpdateOptions{})
	_, patch := r.cluster.CRDs.Patch(t.Context(), "a", types.MergePatchType, nil, metav1.PatchOptions{})
	exec := r.cluster.Core.CoreV1().RESTClient().Get().Resource("pods").Name("a").SubResource("exec").SetHeader("Upgrade", "websocket").Do(t.Context()).Error()
	for i, err := range []error{create, update, patch, exec, r.cluster.Metadata.Resource(meta.Core("pods")).Delete(t.Context(), "a", metav1.DeleteOptions{})} {
		if err == nil || !strings.Contains(err.Error(), "only reads") {
			t.Errorf("request %d: %v", i, err)
		}
	}
}

func TestTopicOf(t *testing.T) {
	for address, want := range map[string]string{
		"/api/v1/namespaces":                                        "namespaces|||",
		"/api/v1/namespaces/a":                                      "namespaces|||metadata.name=a",
		"/api/v1/namespaces/api/secrets/v1":                         "secrets|api||metadata.name=v1",
		"/apis/apps/v1/jobs?labelSelector=a%3Db":                    "jobs.apps||a=b|",
		"/k8s/c-1/apis/a.io/v2/namespaces/a/bs":                     "bs.a.io|a||",
		"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/a": "customresourcedefinitions.apiextensions.k8s.io|||",
		"/apis": "", "/api/v1": "", "/apis/apps/v1": "", "/openapi/v3/apis/apps/v1": "",
	} {
		parsed, _ := url.Parse(address)
		got := ""
		if topic, ok := topicOf(parsed); ok {
			got = strings.Join([]string{topic.Resource.GroupResource().String(), topic.Namespace, topic.Labels, topic.Fields}, "|")
		}
		if got != want {
			t.Errorf("%s: %q, want %q", address, got, want)
		}
	}
}

func TestARefusalIsKnownByItsCauseAndNotByItsWords(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer server.Close()
	r, _, err := New(t.Context(), &rest.Config{Host: server.URL}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	_, get := r.cluster.Core.CoreV1().Pods("shop").Get(t.Context(), "pods", metav1.GetOptions{})
	_, list := r.cluster.Metadata.Resource(meta.CRDs()).List(t.Context(), metav1.ListOptions{})
	for want, err := range map[string]error{
		"you need permission to get pods in the namespace shop":                      get,
		"you need permission to list customresourcedefinitions.apiextensions.k8s.io": list,
	} {
		if !kube.ForbiddenByRBAC(err) || err.Error() != want {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	byPolicy := apierrors.NewForbidden(meta.Core("pods").GroupResource(), "web", errors.New("you need permission to use this registry"))
	if kube.ForbiddenByRBAC(byPolicy) {
		t.Error("a policy's denial is taken for a missing permission")
	}
}
