package console

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/finding/code"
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

// secretsUser is a second release, which needs the first.
const secretsUser = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: client}, spec: {replicas: 0, selector: {matchLabels: {app: client}},
 template: {metadata: {labels: {app: client}},
  spec: {containers: [{name: c, image: example.com/client, args: [hunter2-hunter2], envFrom: [{secretRef: {name: login}}]}]}}}}`

// storeInvalidLogin stores a custom resource, and then gives its CRD a rule that rejects it and quotes its fields.
func (s *scene) storeInvalidLogin(key, password string) {
	const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: logins.$GROUP},
 spec: {group: $GROUP, scope: Namespaced, names: {kind: Login, plural: logins}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, x-kubernetes-validations: [%s],
   properties: {word: {type: string, maxLength: 40}, password: {type: string, maxLength: 40}}}}}}}]}}`
	const rule = `{rule: "size(self.password) > 30", messageExpression: "'neither ' + self.word + ' nor ' + self.password + ' will do'"}`
	s.kube.Apply(s.objects(fmt.Sprintf(crd, ""))...)
	s.kube.Apply(s.objects(fmt.Sprintf(`{apiVersion: $GROUP/v1, kind: Login, metadata: {name: weak, namespace: $NS},
 spec: {word: %s, password: %s}}`, key, password))...)
	s.kube.Apply(s.objects(fmt.Sprintf(crd, rule))...)
}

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
	s.installAs(s.Namespace, "client", secretsUser)
	s.storeInvalidLogin("hunter2-hunter2", "tr0ub4dor-3")
	forbidden = append(forbidden, "!tr0ub4dor-3")
	// Other tests' CRDs are in this cluster too, so the finding may not be on the first page.
	isOurs := func(f view.Trouble) bool { return f.Ref.Name == "logins."+s.Group && f.Code == code.InvalidObjects }
	diagnosis := awaitJSON(s, "/doctor", func(d view.Diagnosis) bool { return slices.ContainsFunc(d.Findings, isOurs) })
	doctorsPage := fmt.Sprint("/doctor?whole&page=", 1+slices.IndexFunc(diagnosis.Findings, isOurs)/view.PageSize)

	pages := map[string][]string{
		"/releases": {"$NS"}, "/releases/$NS/shop": {"login"}, "/releases/$NS/shop/removal?crds=true": {"shop"}, "/apis": {"Note"},
		"/releases/$NS/shop/history":             {"data.password", "(hidden)", "-  plain: visible-1", "plain: visible-2"},
		"/releases/$NS/shop/history?from=0&to=1": {"login"},
		"/apis/Secret?namespace=$NS":             {"login"}, "/apis/Secret/schema": {"stringData"},
		"/objects/Secret/$NS/login":         {"password: (hidden)", "(hidden) is weak"},
		"/objects/ConfigMap/$NS/manifests":  {"visible-2", "stringData: (hidden)", "-k (hidden)"},
		"/objects/notes.$GROUP/$NS/wrapper": {"password: (hidden)"},
		"/objects/notes.$GROUP/$NS/loud":    {"Quoted", "(hidden)"},
		"/graph?whole":                      {"client", "uses its Secret"},
		doctorsPage:                         {"neither (hidden) nor (hidden) will do"},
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

// Whoever may read Events sees why a first install has failed, whether or not its user asked to see secrets.
func TestTheEventOfAFailedInstallHasNoSecret(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.release.Namespace += "-new"
	const denial = `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "BadRequest", "code": 400,
 "message": "admission webhook \"strength.example.com\" denied the request: admin is too weak"}`
	client, err := dunnage.New(sandboxtest.Intercept(s.config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		writesLogin := r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/secrets/login") && !r.URL.Query().Has("dryRun")
		if !writesLogin {
			return next.RoundTrip(r)
		}
		return &http.Response{StatusCode: http.StatusBadRequest, Request: r,
			Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(denial))}, nil
	}))
	s.check(err)
	login := s.objects("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: admin}}")
	result, err := client.Apply(t.Context(), s.release, bundleOf(login...), dunnage.Options{ShowSecrets: true})
	if err == nil || !strings.Contains(fmt.Sprint(result.Findings), "admin is too weak") {
		t.Fatalf("%v: %+v", err, result.Findings)
	}
	s.await(apiPrefix+"/releases/$NS-new/shop", "Its first install failed", "Secret $NS-new/login failed", "!admin")
}
