package e2e

import (
	"context"
	"flag"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// Main is the whole TestMain of a package that uses scenes.
func Main(m *testing.M) {
	// These tests mostly wait for the cluster, so more of them than there are processors run at once. The command line overrides it.
	if err := flag.Set("test.parallel", strconv.Itoa(max(5, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	sandboxtest.Main(m)
}

// deleteCRDs keeps the shared sandbox small: every run that deletes something lists all of its kinds.
// It leaves a CRD whose deletion could not finish, since a few of those occupy all of the server's workers for deleted CRDs.
func (s *Scene) deleteCRDs() {
	ctx, c := context.WithoutCancel(s.Context()), s.AsAdministrator()
	_ = c.ListMetadata(ctx, kube.Selection{Resource: meta.CRDs()}, func(listed *metav1.PartialObjectMetadata) error {
		if !strings.HasSuffix(listed.Name, "."+s.Group) {
			return nil
		}
		if crd, err := c.CRD(ctx, listed.Name); err == nil && deletesAtOnce(ctx, c, crd) {
			_ = c.CRDs.Delete(ctx, crd.Name, metav1.DeleteOptions{}) // A CRD that stays only slows the other tests down.
		}
		return nil
	})
}

func deletesAtOnce(ctx context.Context, c *kube.Cluster, crd *meta.CRD) bool {
	if meta.ConversionWebhook(crd) != nil {
		return false
	}
	objects, err := search.CustomResources(ctx, c, crd)
	return err == nil && !slices.ContainsFunc(objects, func(o catalog.Object) bool { return len(o.GetFinalizers()) > 0 })
}
