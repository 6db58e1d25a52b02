package sandbox_test

import (
	"go/build"
	"path/filepath"
	"strings"
	"testing"
)

// linksPlane reports whether a package of this module, or one that it imports
// from the module, imports Kubernetes' own code or etcd.
func linksPlane(t *testing.T, context build.Context, dir string) bool {
	t.Helper()
	pkg, err := context.ImportDir(dir, 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		inner, ours := strings.CutPrefix(path, "dunnage.dev/dunnage/")
		if strings.HasPrefix(path, "k8s.io/kubernetes/") || strings.HasPrefix(path, "go.etcd.io/") || ours && linksPlane(t, context, filepath.Join("..", "..", inner)) {
			return true
		}
	}
	return false
}

func TestBuildTagLeavesThePlaneOut(t *testing.T) {
	for _, test := range []struct {
		system, tag string
		want        bool
	}{{"linux", "", true}, {"linux", "nosandbox", false}, {"windows", "", false}} {
		context := build.Default
		context.GOOS, context.BuildTags = test.system, strings.Fields(test.tag)
		if got := linksPlane(t, context, "."); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}
