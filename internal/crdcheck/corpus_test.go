package crdcheck

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// corpus returns the CRDs in a folder of the corpus, but for those in templates.
func corpus(t *testing.T, folder string) []CRD {
	t.Helper()
	root := os.Getenv("DUNNAGE_CORPUS")
	if root == "" {
		t.Skip("DUNNAGE_CORPUS is not set")
	}
	var crds []CRD
	err := filepath.WalkDir(filepath.Join(root, folder), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		if dir := filepath.Base(filepath.Dir(path)); dir == "templates" || dir == "patches" {
			return nil
		}
		data, err := os.ReadFile(path)
		if err != nil || !bytes.Contains(data, []byte("\nkind: CustomResourceDefinition")) {
			return err
		}
		for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data)); ; {
			obj := &unstructured.Unstructured{}
			if err := decoder.Decode(&obj.Object); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if obj.GetKind() == "CustomResourceDefinition" {
				crd, err := Parse(obj)
				if err != nil {
					return err
				}
				crds = append(crds, crd)
			}
		}
	})
	if err != nil || len(crds) == 0 {
		t.Fatalf("%d CRDs in %s: %v", len(crds), folder, err)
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
