package source_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/source"
)

func inCorpus(t *testing.T) {
	dir := os.Getenv("DUNNAGE_CORPUS")
	if dir == "" {
		t.Skip("DUNNAGE_CORPUS is not set")
	}
	t.Chdir(dir)
}

// printed returns the objects that a program prints.
func printed(t *testing.T, program string, args ...string) *bundle.Bundle {
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("the count is right; %s is not on PATH to compare with", program)
	}
	out, err := exec.CommandContext(t.Context(), program, args...).Output()
	must(t, err)
	var b bundle.Bundle
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(out), 4096); ; {
		var object map[string]any
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return &b
		} else if must(t, err); object != nil {
			b.Objects = append(b.Objects, bundle.Object{Unstructured: &unstructured.Unstructured{Object: object}})
		}
	}
}

func sameObjects(t *testing.T, got, want *bundle.Bundle) {
	t.Helper()
	ours, theirs := slices.Sorted(strings.Lines(content(t, got))), slices.Sorted(strings.Lines(content(t, want)))
	equal(t, len(ours), len(theirs))
	for i := range min(len(ours), len(theirs)) {
		if ours[i] != theirs[i] {
			t.Fatalf("got  %.3000s\nwant %.3000s", ours[i], theirs[i])
		}
	}
}

func TestCorpusChartsRenderAsInHelm(t *testing.T) {
	inCorpus(t)
	for _, c := range []struct {
		chart, values string
		objects       int
	}{
		{"pravega-legacy/chart", "", 40}, {"pravega/chart", "", 49}, {"traefik/chart", "traefik/values-dashboard.yaml", 32},
		{"cert-manager/v1.12.0", "cert-manager/values-v1.12.0.yaml", 49}, {"cert-manager/v1.21.1", "cert-manager/values-v1.21.1.yaml", 50},
		{"node-feature-discovery/v0.15.4", "", 17}, {"node-feature-discovery/v0.19.0", "", 21},
	} {
		t.Run(c.chart, func(t *testing.T) {
			options := source.Options{Release: "test", Namespace: "test", KubeVersion: "1.34.0", Chart: source.ChartOptions{ValueFiles: strings.Fields(c.values)}}
			args := []string{"template", "test", c.chart, "-n", "test", "--include-crds", "--skip-tests", "--kube-version", "1.34.0"}
			if c.values != "" {
				args = append(args, "-f", c.values)
			}
			b, said := attempt(t, options, c.chart)
			if b == nil {
				t.Fatal(said)
			}
			equal(t, len(b.Objects), c.objects)
			again, _ := attempt(t, after(b, 1, options), c.chart)
			sameObjects(t, again, b)
			sameObjects(t, b, printed(t, "helm", args...))
		})
	}
}

func TestCorpusKustomizationsBuildAsInKustomize(t *testing.T) {
	inCorpus(t)
	for dir, objects := range map[string]int{
		"system-upgrade-controller/v0.6.2": 5, "system-upgrade-controller/v0.20.1": 10, "kubebuilder/duplicate-crds/project-v4/config/default": 17,
		"kubebuilder/v4.15.0/project-v4/config/default": 33, "kubebuilder/v4.15.0/project-v4-multigroup/config/default": 65,
	} {
		t.Run(dir, func(t *testing.T) {
			b := load(t, source.Options{}, dir)
			equal(t, len(b.Objects), objects)
			sameObjects(t, b, printed(t, "kustomize", "build", dir))
		})
	}
	t.Log(refused(t, "no such file", source.Options{}, "kubebuilder/duplicate-crds/project-v4-multigroup/config/default"))
}

func TestCorpusPlainAndOLMBundlesLoad(t *testing.T) {
	inCorpus(t)
	for dir, objects := range map[string]int{
		"olm-v0.20.0/bundle": 22, "olm-v0.46.0/bundle": 29, "kube-prometheus/manifests": 124, "kubebuilder/duplicate-crds/project-v4/dist": 20,
		"flux-operator-standin/bundle": 5, "olm-bundle-node-healthcheck/v0.9.0": 13, "olm-bundle-node-healthcheck/v0.12.0": 13,
	} {
		t.Run(dir, func(t *testing.T) { equal(t, len(load(t, source.Options{}, dir).Objects), objects) })
	}
	equal(t, len(load(t, source.Options{}, "flux-operator-standin/bundle-lists-runtime-crds").RuntimeKinds), 3)
}

// OLM's converter was run with no source of certificates, and hashes the names of roles.
func TestCorpusOperatorRendersAsInOLM(t *testing.T) {
	inCorpus(t)
	essence := func(dir string) *bundle.Bundle {
		b := load(t, source.Options{Namespace: "webhook-system"}, "olm-bundle-webhook-operator/"+dir)
		b.Objects = slices.DeleteFunc(b.Objects, func(o bundle.Object) bool { return o.GetKind() == "Secret" })
		for _, o := range b.Objects {
			strip(o.Object, "status", "creationTimestamp", "caBundle", "volumes", "volumeMounts", "dunnage.dev/certificate", "cert-manager.io/inject-ca-from")
			if strings.HasPrefix(o.GetKind(), "ClusterRole") {
				o.SetName("")
				unstructured.RemoveNestedField(o.Object, "roleRef", "name")
			} else if strings.HasSuffix(o.GetKind(), "WebhookConfiguration") {
				o.SetNamespace("")
			}
		}
		return b
	}
	sameObjects(t, essence("bundle"), essence("olmv1-rendered"))
}

func strip(value any, keys ...string) {
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			if strip(item, keys...); slices.Contains(keys, key) {
				delete(v, key)
			}
		}
	case []any:
		for _, item := range v {
			strip(item, keys...)
		}
	}
}
