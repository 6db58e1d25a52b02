package schema

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// corpusObjects returns the objects of the files in a folder of the corpus that
// hold a text, but for templates and patches.
func corpusObjects(t *testing.T, folder, text string) []*unstructured.Unstructured {
	t.Helper()
	root := os.Getenv("DUNNAGE_CORPUS")
	if root == "" {
		t.Skip("DUNNAGE_CORPUS is not set")
	}
	var objects []*unstructured.Unstructured
	err := filepath.WalkDir(filepath.Join(root, folder), func(path string, _ fs.DirEntry, err error) error {
		isTemplate := strings.Contains(strings.TrimPrefix(path, root), "/templates/")
		if err != nil || filepath.Ext(path) != ".yaml" || isTemplate || filepath.Base(filepath.Dir(path)) == "patches" {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil || !bytes.Contains(data, []byte(text)) {
			return err
		}
		for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data)); ; {
			obj := &unstructured.Unstructured{}
			if err := decoder.Decode(&obj.Object); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			objects = append(objects, obj)
		}
	})
	if err != nil || len(objects) == 0 {
		t.Fatalf("%d objects in %s: %v", len(objects), folder, err)
	}
	return objects
}

func corpus(t *testing.T, folder string) []CRD {
	t.Helper()
	var crds []CRD
	for _, obj := range corpusObjects(t, folder, "\nkind: CustomResourceDefinition") {
		if obj.GetKind() == "CustomResourceDefinition" {
			crd, err := Parse(obj)
			if err != nil {
				t.Fatal(err)
			}
			crds = append(crds, crd)
		}
	}
	return crds
}

func TestCorpusCRDsAreValidAndEqualToThemselves(t *testing.T) {
	for _, crd := range corpus(t, ".") {
		if diff := Compare(crd, crd.DeepCopy()); !diff.Empty() || !Covers(crd, crd) {
			t.Errorf("%s differs from itself, or does not cover itself: %v", crd.Name, diff)
		}
		if problems := mustRefusals(t, crd, nil); len(problems) > 0 {
			t.Errorf("%s: %v", crd.Name, problems)
		}
	}
}

func TestCorpusUpgradesBridgeBothWays(t *testing.T) {
	for _, pair := range [][2]string{
		{"olm-v0.20.0", "olm-v0.46.0"},
		{"flux-crds/v2.3.0", "flux-crds/v2.7.0"},
		{"gateway-api/v0.6.2", "gateway-api/v1.0.0"},
		{"gateway-api/v0.6.2", "gateway-api/v1.1.0"},
		{"gateway-api/v0.6.2", "gateway-api/v1.2.1"},
		{"gateway-api/v1.0.0-experimental-grpcroute", "gateway-api/v1.1.0"},
		{"gateway-api/v1.0.0-experimental-grpcroute", "gateway-api/v1.2.1"},
		{"gateway-api/v1.1.0", "gateway-api/v1.2.1"},
		{"node-feature-discovery/v0.15.4", "node-feature-discovery/v0.19.0"},
		{"olm-bundle-node-healthcheck/v0.9.0", "olm-bundle-node-healthcheck/v0.12.0"},
	} {
		t.Run(pair[0]+" "+pair[1], func(t *testing.T) {
			newer, bridged := corpus(t, pair[1]), 0
			for _, a := range corpus(t, pair[0]) {
				for _, b := range newer {
					if a.Name == b.Name {
						checkBridge(t, a, b)
						checkBridge(t, b, a)
						bridged++
					}
				}
			}
			if bridged == 0 {
				t.Error("the two have no CRD in common")
			}
		})
	}
}

func checkBridge(t *testing.T, from, to CRD) {
	t.Helper()
	bridge := mustBridge(t, from, to)
	for _, name := range versionsWhere(bridge, serves) {
		if rootOf(bridge, name).open() {
			t.Errorf("%s: the bridge gives up the schema of %s", to.Name, name)
		}
		for _, side := range []CRD{from, to} {
			if field, drops := dropped(rootOf(side, name), rootOf(bridge, name), ""); drops {
				t.Errorf("%s: the bridge drops %s from %s", to.Name, field, name)
			}
		}
	}
	if !Covers(bridge, to) {
		t.Errorf("%s: the bridge does not cover its target: %v", to.Name, texts(Compare(to, bridge), Narrows))
	}
}

func TestCorpusSamplesSurviveUpgradeAndDowngrade(t *testing.T) {
	for _, c := range [][3]string{
		{"flux-crds/samples", "flux-crds/v2.3.0", "flux-crds/v2.7.0"},
		{"gateway-api/samples/v0.6.2", "gateway-api/v0.6.2", "gateway-api/v1.2.1"},
		{"olm-v0.20.0/bundle", "olm-v0.20.0", "olm-v0.46.0"},
		{"node-feature-discovery/samples", "node-feature-discovery/v0.15.4", "node-feature-discovery/v0.19.0"},
		{"olm-bundle-node-healthcheck/samples", "olm-bundle-node-healthcheck/v0.9.0", "olm-bundle-node-healthcheck/v0.12.0"},
	} {
		older, newer, judged := corpus(t, c[1]), corpus(t, c[2]), 0
		for _, obj := range corpusObjects(t, c[0], "kind:") {
			defines := func(crd CRD) bool { return crd.Spec.Names.Kind == obj.GetKind() }
			i, k := slices.IndexFunc(older, defines), slices.IndexFunc(newer, defines)
			if i < 0 {
				continue
			}
			content, err := overTheWire(obj)
			if err != nil {
				t.Fatal(err)
			}
			obj.Object = content
			for _, change := range [][2]CRD{{older[i], newer[k]}, {newer[k], older[i]}} {
				_, _ = mustEndpoint(t, change[0], storageOf(change[0])).decode(content, true)
				got := verdict(t, mustJudge(t, change[0], change[1], JudgeOptions{}), writtenThrough(obj.GroupVersionKind().Version, obj))
				if strings.Contains(got, "lost spec") || strings.Contains(got, "invalid") || strings.Contains(got, "gap") {
					t.Errorf("%s %s: %s", obj.GetKind(), obj.GetName(), got)
				}
			}
			judged++
		}
		if judged == 0 {
			t.Errorf("no samples in %s", c[0])
		}
	}
}
