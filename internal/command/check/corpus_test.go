package check_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func inCorpus(t *testing.T) {
	t.Helper()
	dir := os.Getenv("DUNNAGE_CORPUS")
	if dir == "" {
		t.Skip("DUNNAGE_CORPUS is not set")
	}
	t.Chdir(dir)
}

func TestPublishedBundlesRaiseNoAlarmAndEqualThemselves(t *testing.T) {
	inCorpus(t)
	for _, line := range []string{
		"olm-v0.20.0/bundle", "olm-v0.46.0/bundle", "flux-crds/v2.7.0", "gateway-api/v1.2.1", "kube-prometheus/manifests",
		"flux-operator-standin/bundle", "olm-bundle-webhook-operator/bundle", "olm-bundle-node-healthcheck/v0.12.0",
		"kubebuilder/duplicate-crds/project-v4/config/default", "node-feature-discovery/v0.19.0",
		"cert-manager/v1.21.1 cert-manager/values-v1.21.1.yaml", "traefik/chart traefik/values-dashboard.yaml",
	} {
		words := strings.Fields(line)
		s := subject(t, load(t, words[0], words[1:]...), "")
		findings, err := s.Findings(t.Context())
		must(t, err)
		comparison, err := s.Against(t.Context(), s, nil)
		must(t, err)
		if findings = append(findings, comparison.Findings...); len(findings) > 0 || len(comparison.CRDs) == 0 {
			t.Errorf("%s: %d CRDs, %+v", line, len(comparison.CRDs), findings)
		}
	}
}

func TestPublishedFaultsAreFound(t *testing.T) {
	inCorpus(t)
	for _, test := range []struct {
		next, old, with, want string
		errors                int
	}{
		{"kubebuilder/duplicate-crds/project-v4/dist", "", "",
			`^error duplicate-conflict \S+install.yaml:206 .*install.yaml:1 .* webhook-service there, project-v4-webhook-service here`, 3},
		{"flux-operator-standin/bundle-lists-runtime-crds", "", "", `^warning owned-not-shipped .*OLM itself would refuse.*GitRepository`, 0},
		{"gateway-api/v1.2.1", "gateway-api/v0.6.2", "gateway-api/samples/v0.6.2", `^error stored-version-removed .* referencegrants\S+ removes v1alpha2`, 1},
		{"pravega/chart", "", "", `^warning helm-crds .*zookeeperclusters.*plain Helm cannot`, 0},
		{"pravega-legacy/chart", "", "", `^error removed-api .*apiextensions.k8s.io/v1beta1`, 3},
	} {
		lines := run(t, "", test.next, test.old, test.with)
		errors := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.HasPrefix(line, "error") })
		if !slices.ContainsFunc(lines, regexp.MustCompile(test.want).MatchString) || len(errors) != test.errors {
			t.Errorf("%s:\n%s", test.next, strings.Join(lines, "\n"))
		}
	}
}
