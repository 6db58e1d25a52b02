package console

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

// account creates a ServiceAccount that has a ClusterRole in some namespaces, or in all if none is given. It returns its token.
func (s *scene) account(name, role string, namespaces ...string) string {
	s.kube.Apply(sandboxtest.Ref("v1", "ServiceAccount", s.Namespace, name))
	const binding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: $NS-%s, namespace: "%s"},
 roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: ServiceAccount, name: %[2]s, namespace: $NS}]}`
	for _, namespace := range namespaces {
		s.kube.Apply(s.objects(fmt.Sprintf(binding, "RoleBinding", name, namespace, role))...)
	}
	if len(namespaces) == 0 {
		s.kube.Apply(s.objects(fmt.Sprintf(binding, "ClusterRoleBinding", name, "", role))...)
		namespaces = []string{""}
	}
	issued, err := s.kube.Core.CoreV1().ServiceAccounts(s.Namespace).CreateToken(s.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	s.check(err)
	client := kubernetes.NewForConfigOrDie(s.as(issued.Status.Token))
	sandboxtest.Eventually(s, func() error { // The console would remember a refusal from before the binding took effect.
		_, err := client.CoreV1().Pods(namespaces[len(namespaces)-1]).List(s.Context(), metav1.ListOptions{Limit: 1})
		return err
	})
	return issued.Status.Token
}

func (s *scene) as(token string) *rest.Config {
	config := rest.AnonymousClientConfig(s.config)
	config.BearerToken = token
	return config
}

// shopFront has a Secret and a custom resource, which the role view may not read. Its Service's labels are copied to EndpointSlices.
const shopFront = noteCRD + `
---
{apiVersion: $GROUP/v1, kind: Note, metadata: {name: private}, spec: {mood: calm}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: correct-horse}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: green}}
---
{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {selector: {app: front}, ports: [{port: 80}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: front}, spec: {selector: {matchLabels: {app: front}},
 template: {metadata: {labels: {app: front}}, spec: {containers: [{name: front, image: example.com/front, envFrom: [{configMapRef: {name: settings}}]}]}}}}
`

// installAs installs objects as another release than the scene's own.
func (s *scene) installAs(namespace, name, yaml string) {
	s.Helper()
	other := *s
	other.release = plan.Release{Namespace: namespace, Name: name}
	other.install(bundleOf(s.objects(yaml)...))
}

func configMapNamed(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}"
}

func TestATeamInABrowser(t *testing.T) {
	t.Parallel()
	newTab := startChromium(t)
	for name, test := range map[string]func(*browser){
		"a viewer of the cluster": viewerOfTheCluster, "a viewer of two namespaces": viewerOfTwoNamespaces,
		"two visitors": twoVisitors, "the graph between releases": graphBetweenReleases, "the doctor": doctorsFindings,
	} {
		t.Run(name, func(t *testing.T) { test(newTab(t)) })
	}
}

func viewerOfTheCluster(b *browser) {
	b.install(bundleOf(b.objects(shopFront)...))
	b.serve(b.as(b.account("viewer", "view")), Options{})
	const row = `[id="release-$NS/shop"]`

	b.open("/")
	b.shows(row, "unknown", "3 of 3 ready", "of those that you may read", "Needs permission to read Secrets in $NS")
	b.shows("main", "found from the labels", "!orbidden", "!shows only")
	b.screenshot("viewer-releases")
	b.follow(`a[href="/releases/$NS/shop"]`)
	b.shows("#objects", "$NS/settings", "Deployment", "Service", "!login", "!private", "!Endpoint")
	b.shows("#from-labels", "permission to read Secrets in the namespace $NS")
	b.kube.Apply(withReady(b.note("private", "calm"), "False", "out of the viewer's sight"))
	b.shows("h1", "unknown", "!ready")
	b.screenshot("viewer-release")

	held := sandboxtest.Ref("v1", "ConfigMap", b.Namespace, "settings")
	held.SetFinalizers([]string{"example.com/hold"})
	b.kube.Apply(held)
	b.check(b.kube.Core.CoreV1().ConfigMaps(b.Namespace).Delete(b.Context(), "settings", metav1.DeleteOptions{}))
	b.shows("h1", "terminating")

	for _, tab := range []string{"/history", "/removal"} {
		b.open("/releases/$NS/shop" + tab)
		b.shows("#failure", "More permission is needed", "permission to read Secrets in the namespace $NS")
	}
	b.open("/apis?q=$GROUP")
	b.shows("main", "You need permission to list notes.$GROUP", "Not known", "which release provides a kind", "!orbidden")
	b.open("/apis/Note.$GROUP")
	b.shows("main", "you need permission to list notes.$GROUP")
	b.open("/apis/Note.$GROUP/schema")
	b.shows("#schema", "How it feels.")
	b.open("/objects/Deployment.apps/$NS/front")
	b.shows("#dependents", "ReplicaSet")
	b.shows("main", "$NS/shop", "permission to read Secrets", "!orbidden")
	b.open("/doctor")
	b.shows("#unchecked", "could not check the CRDs", "you need permission to list customresourcedefinitions")
}

func viewerOfTwoNamespaces(b *browser) {
	second, closed := sandboxtest.Namespace(b), sandboxtest.Namespace(b)
	b.installAs(b.Namespace, "first", configMapNamed("a"))
	b.installAs(second, "second", configMapNamed("b"))
	b.installAs(closed, "closed", configMapNamed("c"))
	b.serve(b.as(b.account("viewer", "view", b.Namespace, second)), Options{})
	choose := func(namespace string) {
		b.holds(`(document.querySelector("#only input").focus(), true)`)
		b.do(chromedp.KeyEvent(namespace + "\r"))
	}

	b.open("/releases")
	b.shows("main", "shows only $NS", "first", "!second", "!closed")
	choose(" " + strings.ToUpper(second))
	b.shows("#releases", "second", "!first")
	b.open("/apis/ConfigMap") // The choice is remembered.
	b.shows("#instances", second, "!$NS")
	b.open("/releases/$NS/first") // A link to another namespace works all the same.
	b.shows("#objects", "$NS/a")
	b.open("/releases")
	choose(closed)
	b.shows("main", "No object that you may read in the namespace "+closed)
	for path, want := range map[string]int{"/releases/" + closed + "/closed": http.StatusForbidden, "/releases?in=a/b": http.StatusBadRequest} {
		if status, body := b.get(apiPrefix + path); status != want {
			b.Errorf("%s: status %d, want %d: %s", path, status, want, body)
		}
	}
}

// A team often has the role view everywhere, and more in its own namespace.
func TestRecordsAndLabelsAreListedTogether(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	other := sandboxtest.Namespace(t)
	s.installAs(s.Namespace, "own", configMapNamed("a"))
	s.installAs(other, "theirs", configMapNamed("b"))
	s.account("member", "view")
	s.serve(s.as(s.account("member", "edit", s.Namespace)), Options{})
	awaitJSON(s, "/releases", func(v view.Releases) bool {
		rows := map[string][]view.ReleaseRow{}
		for _, row := range v.Releases {
			rows[row.Release.Namespace] = append(rows[row.Release.Namespace], row)
		}
		own, theirs := rows[s.Namespace], rows[other]
		return v.OnlyNamespace == "" && len(own) == 1 && own[0].Revision.Number == 1 && len(theirs) == 1 && theirs[0].FromLabels
	})
}

func graphBetweenReleases(b *browser) {
	b.installAs(b.Namespace, "kinds", noteCRD)
	b.installAs(b.Namespace, "config", configMapNamed("settings"))
	b.open("/releases")
	b.follow(`a[href="/graph"]`)
	b.shows("svg.graph", "kinds", "config")

	objects := strings.Split(shopFront, "\n---\n")
	b.installAs(b.Namespace, "shop", objects[1]+"\n---\n"+objects[5])
	box := func(name string) string { return `document.querySelector('.box[href="/releases/$NS/` + name + `"]')` }
	for _, needed := range []string{"kinds", "config"} {
		b.holds("document.querySelector(`.line[data-from=${" + box(needed) + ".id}][data-to=${" + box("shop") + ".id}]`)")
	}
	b.follow(`.box[href="/releases/$NS/shop"]`)
	b.shows("h1", "shop")

	// A viewer sees the needs that their objects show.
	const byMount = `"on":{"namespace":"$NS","name":"config"}`
	const byKind = `"on":{"namespace":"$NS","name":"kinds"}`
	b.await(apiPrefix+"/graph", byMount, byKind, "it defines the kind of Note")
	b.serve(b.as(b.account("viewer", "view", b.Namespace)), Options{})
	b.await(apiPrefix+"/graph", byMount, "!"+byKind)
	b.open("/graph")
	b.shows("#needs", "$NS/config", "uses its ConfigMap")
}

func doctorsFindings(b *browser) {
	crd := b.objects(noteCRD)[0]
	b.kube.Apply(crd, b.note("old", "calm"))
	const served = "  - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}\n"
	b.kube.Apply(b.objects(strings.Replace(noteCRD, "storage: true", "storage: false", 1) + served)...)
	var examinations atomic.Int32
	b.serve(sandboxtest.Intercept(b.config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.URL.Path == "/api/v1/limitranges" {
			examinations.Add(1)
		}
		return next.RoundTrip(r)
	}), Options{ConnectionFlags: []string{"--context", "my cluster"}})

	b.open("/apis/Pod")
	b.follow(`a[href="/doctor"]`)
	// Other tests' CRDs are in this cluster too, so the finding may not be on the first page.
	isOurs := func(f view.Trouble) bool { return f.Ref.Name == crd.GetName() && f.Code == code.OldStoredVersion }
	first := awaitJSON(b.scene, "/doctor", func(d view.Diagnosis) bool { return slices.ContainsFunc(d.Findings, isOurs) })
	b.open(fmt.Sprint("/doctor?page=", 1+slices.IndexFunc(first.Findings, isOurs)/view.PageSize))
	b.shows("#findings", string(code.OldStoredVersion), "dunnage crds migrate notes.$GROUP --context 'my cluster'")

	before := examinations.Load()
	b.kube.Apply(b.note("new", "calm"))
	again := awaitJSON(b.scene, "/doctor", func(view.Diagnosis) bool { return true })
	wasCached := again.Examined.Equal(first.Examined) && examinations.Load() == before
	isDue := time.Since(first.Examined) >= time.Minute
	if !wasCached && !isDue {
		b.Errorf("the cluster was examined at %s, and again at %s", first.Examined, again.Examined)
	}
}
