package console

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/source"
)

// manyNotes makes the Notes note-00000 and so on. The last alone is cross.
func (s *scene) manyNotes(n int) {
	s.kube.Apply(s.objects(noteCRD)[0], s.note(fmt.Sprintf("note-%05d", n-1), "Cross"))
	c, err := kube.New(s.config)
	s.check(err)
	numbers := make([]int, n-1)
	for i := range numbers {
		numbers[i] = i
	}
	notes := c.Dynamic.Resource(schema.GroupVersionResource{Group: s.Group, Version: "v1", Resource: "notes"}).Namespace(s.Namespace)
	s.check(kube.ForEach(s.Context(), numbers, func(i int) error {
		_, err := notes.Create(s.Context(), withReady(s.note(fmt.Sprintf("note-%05d", i), "calm"), "True", "all is well"), metav1.CreateOptions{})
		return err
	}))
}

func TestPagesAndSearchCoverEveryInstance(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const n = kube.PageSize + 20
	s.manyNotes(n)
	var names []string
	for page, more := 1, true; more; page++ {
		v := awaitJSON(s, fmt.Sprint("/apis/notes.$GROUP?page=", page), func(v view.ObjectList) bool { return v.Total != nil && *v.Total == n })
		for _, row := range v.Rows {
			names = append(names, row.Ref.Name)
		}
		more = v.More
	}
	if len(slices.Compact(names)) != n || !slices.IsSorted(names) {
		t.Errorf("the pages have %v", names)
	}
	for query, want := range map[string]int{"q=cROSS": 1, "q=calm+0051": 10, "q=ready": n - 1, "namespace=default": 0, "namespace=$NS&q=note-": n} {
		awaitJSON(s, "/apis/Note.$GROUP?"+query, func(v view.ObjectList) bool { return v.Total != nil && *v.Total == want })
	}
	s.await("/apis/Note.$GROUP?page=2", "51–100 of 520", "Mood", `href="/apis/Note.$GROUP?page=3"`)
	s.await("/apis/Note.$GROUP?page=99", "Past the last page")
	s.await(apiPrefix+"/apis/Note.$GROUP/schema", `"type":"list of object"`, `"default 4"`, `"required":true,"description":"How it feels.","rules":["maximum length 40"]`)
}

const csv = `
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata: {name: notes.v1, namespace: $NS}
spec:
  installModes: [{type: AllNamespaces, supported: true}]
  install: {strategy: deployment, spec: {}}
  customresourcedefinitions:
    owned:
    - {name: notes.$GROUP, kind: Note, version: v1, displayName: Sticky note, description: Yellow and square.}
    - {name: pads.$GROUP, kind: Pad, version: v1, displayName: Writing pad}
`

func TestNamesComeFromAClusterServiceVersionInTheCluster(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.kube.Apply(s.objects(noteCRD)...)
	s.await("/apis?q=$GROUP", "A Note is for &lt;b&gt;tests")
	s.kube.Apply(s.objects(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: clusterserviceversions.operators.coreos.com},
spec: {group: operators.coreos.com, scope: Namespaced, names: {kind: ClusterServiceVersion, plural: clusterserviceversions},
 versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---` + csv)...)
	s.await("/apis?q=$GROUP+sticky", "Sticky note", "Yellow and square.")
	s.await("/apis/Note.$GROUP", "Sticky note", "Yellow and square.")
}

func TestNamesComeFromAnOLMBundle(t *testing.T) {
	t.Parallel()
	s, dir := newScene(t), t.TempDir()
	s.check(os.CopyFS(dir, fstest.MapFS{
		"manifests/csv.yaml": {Data: []byte(s.expand(csv))},
		"manifests/crd.yaml": {Data: []byte(s.expand(noteCRD))},
		"metadata/annotations.yaml": {Data: []byte("annotations: {operators.operatorframework.io.bundle.mediatype.v1: registry+v1, " +
			"operators.operatorframework.io.bundle.package.v1: notes}")},
	}))
	b, findings, err := source.Load(t.Context(), []string{dir}, source.Options{Namespace: s.Namespace})
	if b == nil {
		t.Fatal(findings, err)
	}
	s.install(b)
	s.await("/apis?release=$NS/shop", "Sticky note", "Yellow and square.", "Writing pad", "not installed")
}

// BenchmarkLargeKind asks a console that has just started, with no connection or cache, for a page of HTML.
func BenchmarkLargeKind(b *testing.B) {
	s := newScene(b)
	s.manyNotes(20_000)
	for _, c := range []struct{ name, query, want string }{
		{"first-page", "", "1–50 of 20,000"},
		{"search-of-all", "?q=cross", "note-19999"},
	} {
		b.Run(c.name, func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				began, config := time.Now(), *s.config
				config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } // client-go then shares no connection.
				s.serve(&config, Options{})
				if _, body := s.get("/apis/Note.$GROUP" + c.query); !strings.Contains(body, c.want) {
					b.Fatal(body)
				}
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/page")
			b.ReportMetric(slowest.Seconds(), "s/slowest")
		})
	}
}
