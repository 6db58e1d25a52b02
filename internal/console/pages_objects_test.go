package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestObjectsInABrowser(t *testing.T) {
	t.Parallel()
	inBrowser(t, map[string]func(*browser){
		"a failed build": failedBuild, "published statuses": publishedStatuses,
		"what needs a source": neededSource, "a kind without its group": bareKind,
	})
}

// openCRD defines a kind that takes any spec and status.
func (s *scene) openCRD(kind, group string) *unstructured.Unstructured {
	return s.objects(strings.NewReplacer("KIND", kind, "PLURAL", strings.ToLower(kind)+"s", "WHERE", group).Replace(`
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: PLURAL.WHERE},
 spec: {group: WHERE, scope: Namespaced, names: {kind: KIND, plural: PLURAL},
  versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
   schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`))[0]
}

// showsAsFailing follows an object of the release from a search of its kind to the release's page.
func (b *browser) showsAsFailing(kind, name, cause string) {
	b.Helper()
	b.open("/apis/" + kind + "?namespace=$NS")
	b.types("q", "failing")
	b.holds(`location.search.includes("q=failing") && !document.querySelector("[aria-busy]")`)
	b.shows(`[id="row-$NS/`+name+`"]`, "failing", cause)
	b.shows("#instances", "!progressing", "!ready")
	b.screenshot("list-" + name)
	b.follow(`#instances a[href$="/` + name + `"]`)
	b.shows("h1", "failing")
	b.shows("#message", cause, "!generation")
	b.screenshot("object-" + name)
	b.follow("a.release")
	b.shows("h1", "failing")
	b.shows(`[id="object-/objects/`+kind+`/$NS/`+name+`"]`, "failing", cause, "!generation")
}

// installThenReport installs objects without their statuses, and then writes those as a controller would.
func (s *scene) installThenReport(crds, objects []*unstructured.Unstructured) {
	s.Helper()
	specs := slices.Clone(crds)
	for _, object := range objects {
		spec := object.DeepCopy()
		delete(spec.Object, "status")
		specs = append(specs, spec)
	}
	if result, err := s.client.Apply(s.Context(), s.release, bundleOf(specs...), dunnage.Options{NoWait: true}); err != nil {
		s.Fatalf("%v: %+v", err, result.Plan)
	}
	for _, object := range objects {
		status, err := json.Marshal(map[string]any{"status": object.Object["status"]})
		s.check(err)
		s.patchStatus(object, status)
	}
}

func (s *scene) patchStatus(object *unstructured.Unstructured, patch []byte) {
	s.Helper()
	resource := object.GroupVersionKind().GroupVersion().WithResource(strings.ToLower(object.GetKind()) + "s")
	_, err := dynamic.NewForConfigOrDie(s.config).Resource(resource).Namespace(s.Namespace).
		Patch(s.Context(), object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	s.check(err)
}

func failedBuild(b *browser) {
	b.installThenReport([]*unstructured.Unstructured{b.openCRD("Kustomization", b.Group)}, b.objects(`
{apiVersion: $GROUP/v1, kind: Kustomization, metadata: {name: broken}, spec: {path: ./apps}, status: {observedGeneration: -1, conditions: [
 {type: Reconciling, status: "True", reason: ProgressingWithRetry, observedGeneration: 1, message: Building manifests},
 {type: Ready, status: "False", reason: BuildFailed, observedGeneration: 1, message: "kustomize build failed: apps/web.yaml: no such file"}]}}
---
{apiVersion: $GROUP/v1, kind: Kustomization, metadata: {name: fine}, spec: {path: ./base}, status: {observedGeneration: 1, conditions: [
 {type: Ready, status: "True", reason: ReconciliationSucceeded, observedGeneration: 1, message: Applied}]}}`))
	b.showsAsFailing("Kustomization.$GROUP", "broken", "apps/web.yaml: no such file")
}

// publishedStatuses shows the statuses that Flux's own controllers wrote for objects that had failed.
func publishedStatuses(b *browser) {
	corpus := os.Getenv("DUNNAGE_CORPUS")
	if corpus == "" {
		b.Skip("DUNNAGE_CORPUS is not set")
	}
	data, err := os.ReadFile(filepath.Join(corpus, "health", "statuses.jsonl"))
	b.check(err)
	var crds, objects []*unstructured.Unstructured
	for line := range bytes.Lines(data) {
		var published struct {
			APIVersion, Kind, Expected string
			Spec, Status               map[string]any
		}
		b.check(json.Unmarshal(line, &published))
		group, _, _ := strings.Cut(published.APIVersion, "/")
		isWanted := slices.Contains([]string{"Kustomization", "GitRepository", "HelmChart"}, published.Kind) && published.Expected == "Degraded"
		isRepeated := slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == published.Kind })
		if !isWanted || isRepeated {
			continue
		}
		object := sandboxtest.Ref(group+"/v1", published.Kind, b.Namespace, strings.ToLower(published.Kind))
		object.Object["spec"], object.Object["status"] = published.Spec, published.Status
		crds, objects = append(crds, b.openCRD(published.Kind, group)), append(objects, object)
	}
	if len(objects) != 3 {
		b.Fatalf("the corpus has %d of the 3 kinds", len(objects))
	}
	b.installThenReport(crds, objects)
	for _, object := range objects {
		conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		ready := conditions[slices.IndexFunc(conditions, func(c any) bool { return c.(map[string]any)["type"] == "Ready" })]
		cause := fmt.Sprintf("%.30s", ready.(map[string]any)["message"])
		b.showsAsFailing(object.GroupVersionKind().GroupKind().String(), object.GetName(), cause)
	}
}

func neededSource(b *browser) {
	elsewhere := sandboxtest.Namespace(b)
	b.kube.Apply(b.openCRD("Source", b.Group), b.openCRD("Chart", b.Group))
	b.kube.Apply(b.objects(`{apiVersion: $GROUP/v1, kind: Source, metadata: {name: repo, namespace: $NS}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: values, namespace: $NS}}
---
{apiVersion: $GROUP/v1, kind: Chart, metadata: {name: near, namespace: $NS},
 spec: {chart: {sourceRef: {kind: Source, name: repo}}, valuesFrom: [{kind: ConfigMap, name: values}, {kind: Secret, name: absent}]}}
---
{apiVersion: $GROUP/v1, kind: Chart, metadata: {name: namesake, namespace: ` + elsewhere + `}, spec: {sourceRef: {kind: Source, name: repo}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: $NS}, spec: {replicas: 0, selector: {matchLabels: {app: web}},
 template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: example.com/web, envFrom: [{configMapRef: {name: values}}]}]}}}}`)...)
	b.open("/objects/Source.$GROUP/$NS/repo")
	b.shows("#needed-by", "$NS/near", "spec.chart.sourceRef", "!namesake")
	b.kube.Apply(b.objects(`{apiVersion: $GROUP/v1, kind: Chart, metadata: {name: far, namespace: ` + elsewhere + `},
 spec: {sourceRef: {kind: Source, name: repo, namespace: $NS}}}`)...)
	b.shows("#needed-by", elsewhere+"/far")
	b.screenshot("needed-by")
	b.follow(`#needed-by a[href$="/near"]`)
	b.shows("#needs", "$NS/repo", "$NS/values", "$NS/absent", "spec.valuesFrom")
	b.follow(`#needs a[href$="/values"]`)
	b.shows("#needed-by", "$NS/near", "$NS/web", "!ReplicaSet")
}

func bareKind(b *browser) {
	b.kube.Apply(b.openCRD("Parcel", b.Group))
	b.kube.Apply(b.objects("{apiVersion: $GROUP/v1, kind: Parcel, metadata: {name: first, namespace: $NS}}")...)
	b.open("/apis/Parcel")
	b.shows("main", "first", "!Not installed")
	b.kube.Apply(b.openCRD("Parcel", "other."+b.Group))
	b.shows("#failure", "Which kind?", "Parcel.$GROUP", "Parcel.other.$GROUP")
	b.screenshot("which-kind")
	b.follow(`#failure a[href="/apis/Parcel.$GROUP"]`)
	b.shows("#instances", "first")
}
