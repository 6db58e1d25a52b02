package dunnage_test

import (
	"context"
	"flag"
	"runtime"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for the cluster, so more of them than there are processors run at once. The command line overrides it.
	if err := flag.Set("test.parallel", strconv.Itoa(max(5, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	sandboxtest.Main(m)
}

// deleteCRDs keeps the shared sandbox small: every run that deletes something lists all of its kinds.
func (s *scene) deleteCRDs() {
	ctx, c := context.WithoutCancel(s.Context()), s.asAdministrator()
	_ = c.ListMetadata(ctx, cluster.Selection{Resource: meta.CRDs()}, func(crd *metav1.PartialObjectMetadata) error {
		if strings.HasSuffix(crd.Name, "."+s.Group) {
			_ = c.CRDs.Delete(ctx, crd.Name, metav1.DeleteOptions{}) // One that stays only slows the other tests down.
		}
		return nil
	})
}
