//go:build !nosandbox && unix

package rehearse

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"dunnage.dev/dunnage/internal/sandbox/plane"
)

func TestTheNearestVersionIsOneThatTheSandboxEmulates(t *testing.T) {
	versions := plane.Versions()
	cases := map[string]string{"v1.20.3-eks-1": versions[0], "v1.99.0": versions[len(versions)-1]}
	for _, v := range versions {
		cases["v"+v+".2+k3s1"] = v
	}
	for given, want := range cases {
		if got := nearestEmulated(version.MustParseMajorMinor(given)); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}
