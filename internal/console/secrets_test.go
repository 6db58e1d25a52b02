package console

import (
	"encoding/base64"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

const withSecrets = `
apiVersion: v1
kind: Secret
metadata:
  name: login
  annotations: {example.com/copy: VALUE, kubectl.kubernetes.io/last-applied-configuration: '{"password":"VALUE"}'}
stringData: {password: VALUE}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: manifests
  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"old":"VALUE"}'}
data:
  plain: visible-NUMBER
  args: -k VALUE
  all.yaml: "kind: Service\n---\napiVersion: v1\nkind: Secret\nstringData: {password: VALUE}\n"
---
apiVersion: $GROUP/v1
kind: Note
metadata: {name: wrapper}
spec:
  mood: calm
  secretRef: {name: login}
  resources: [{apiVersion: v1, kind: Secret, stringData: {password: VALUE}}]
`

func TestNoPageWritesOrHasASecretsValue(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	var writes atomic.Int32
	s.serve(sandboxtest.Intercept(s.config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodGet {
			writes.Add(1)
		}
		return next.RoundTrip(r)
	}), Options{})
	var forbidden []string
	for _, n := range []string{"1", "2"} {
		value := "hunter2-hunter" + n
		b := bundleOf(s.objects(noteCRD + "---" + strings.NewReplacer("VALUE", value, "NUMBER", n).Replace(withSecrets))...)
		b.Notes, b.Memo = "Log in with "+value, []byte(`{"chart/shop":{"password":"`+value+`"}}`)
		s.install(b)
		forbidden = append(forbidden, "!"+value, "!"+base64.StdEncoding.EncodeToString([]byte(value)))
	}
	secret, err := s.kube.Get(s.objects("{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: $NS}}")[0])
	s.check(err)
	s.kube.Apply(s.objects(`{apiVersion: v1, kind: Event, metadata: {name: told, namespace: $NS}, reason: Told, message: hunter2-hunter2 is weak,
involvedObject: {kind: Secret, namespace: $NS, name: login, uid: "` + string(secret.GetUID()) + `"}}`)...)
	const quoted = `could not send {"kind":"Secret","stringData":{"password":"hunter2-hunter2"}} in time`
	s.kube.Apply(withReady(s.note("loud", "calm"), "False", quoted))
	loud, err := s.kube.Get(s.note("loud", "calm"))
	s.check(err)
	s.kube.Apply(s.objects(`{apiVersion: v1, kind: Event, metadata: {name: quoted, namespace: $NS}, reason: Quoted, message: '` + quoted + `',
involvedObject: {kind: Note, namespace: $NS, name: loud, uid: "` + string(loud.GetUID()) + `"}}`)...)

	pages := map[string][]string{
		"/releases": {"$NS"}, "/releases/$NS/shop": {"login"}, "/releases/$NS/shop/removal?crds=true": {"shop"}, "/apis": {"Note"},
		"/releases/$NS/shop/history":             {"data.password", "(hidden)", "-  plain: visible-1", "plain: visible-2"},
		"/releases/$NS/shop/history?from=0&to=1": {"login"},
		"/apis/Secret?namespace=$NS":             {"login"}, "/apis/Secret/schema": {"stringData"},
		"/objects/Secret/$NS/login":         {"password: (hidden)", "(hidden) is weak"},
		"/objects/ConfigMap/$NS/manifests":  {"visible-2", "stringData: (hidden)", "-k (hidden)"},
		"/objects/notes.$GROUP/$NS/wrapper": {"password: (hidden)"},
		"/objects/notes.$GROUP/$NS/loud":    {"Quoted", "(hidden)"},
		"/apis/notes.$GROUP":                {"loud", "(hidden)"},
	}
	for _, kind := range []string{"Event", "Event.events.k8s.io"} {
		pages["/apis/"+kind+"?namespace=$NS"] = []string{"Told", "Quoted", "(hidden)"}
		pages["/objects/"+kind+"/$NS/told"], pages["/objects/"+kind+"/$NS/quoted"] = []string{"Told"}, []string{"Quoted"}
	}
	secrets, err := s.kube.Core.CoreV1().Secrets(s.Namespace).List(t.Context(), metav1.ListOptions{})
	s.check(err)
	for _, stored := range secrets.Items {
		path := "/objects/Secret/$NS/" + stored.Name
		for _, value := range stored.Data {
			if len(value) > 8 {
				pages[path] = append(pages[path], "(hidden)", "!"+base64.StdEncoding.EncodeToString(value))
			}
		}
	}
	for path, texts := range pages {
		for _, prefix := range []string{"", apiPrefix} {
			s.await(prefix+path, texts...)
			status, body := s.get(prefix + path)
			if err := s.match(prefix+path, body, forbidden); err != nil || status != http.StatusOK {
				t.Errorf("%s: status %d: %v", path, status, err)
			}
		}
	}
	for _, kind := range []string{"Secret", "Event", "Event.events.k8s.io", "notes.$GROUP"} {
		awaitJSON(s, "/apis/"+kind+"?namespace=$NS&q=hunter", func(v view.ObjectList) bool { return v.Total != nil && *v.Total == 0 })
	}
	s.await(apiPrefix+"/objects/Note.$GROUP/$NS/wrapper", "named in spec.secretRef")
	if n := writes.Load(); n > 0 {
		t.Errorf("%d requests were not reads", n)
	}
}
