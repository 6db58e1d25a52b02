package capture

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// FromCluster returns the CRDs of these API groups and of the groups below
// them. It only reads. A group with no CRD is an error.
func FromCluster(ctx context.Context, c *kube.Cluster, groups []string) ([]bundle.Object, error) {
	var all, names []string
	err := c.ListMetadata(ctx, kube.Selection{Resource: meta.CRDs()}, func(crd *metav1.PartialObjectMetadata) error {
		all = append(all, crd.Name)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list CRDs: %w", err)
	}
	for _, group := range groups {
		found := len(names)
		for _, name := range all {
			if strings.HasSuffix(name, "."+group) {
				names = append(names, name)
			}
		}
		if len(names) == found && slices.Contains(all, group) {
			return nil, fmt.Errorf("%s is a CRD; name its API group, %s", group, schema.ParseGroupResource(group).Group)
		} else if len(names) == found {
			return nil, fmt.Errorf("the cluster has no CRD in the API group %q", group)
		}
	}
	crds, err := readCRDs(ctx, c, names)
	if err != nil {
		return nil, err
	}
	return seeds(crds), nil
}

// readCRDs reads each CRD once, in the order of their names.
func readCRDs(ctx context.Context, c *kube.Cluster, names []string) ([]*unstructured.Unstructured, error) {
	return kube.Map(ctx, slices.Compact(slices.Sorted(slices.Values(names))), func(name string) (*unstructured.Unstructured, error) {
		crd, err := c.Get(ctx, meta.CRDs(), "", name)
		if crd == nil && err == nil {
			err = fmt.Errorf("the CRD %s was deleted while it was being read", name)
		}
		return crd, err
	})
}

// unserved describes the first CRD that is not served, and says whether it never will be.
func unserved(crds []*unstructured.Unstructured) (problem string, final bool) {
	for _, crd := range crds {
		if v := health.Of(crd, false); v.Health != plan.Ready {
			return fmt.Sprintf("the server does not serve the CRD %s: %s", crd.GetName(), v.Message), v.Health == plan.Failing
		}
	}
	return "", false
}

func seeds(crds []*unstructured.Unstructured) []bundle.Object {
	objects := make([]bundle.Object, len(crds))
	for i, crd := range crds {
		objects[i].Unstructured = seed(crd)
	}
	return objects
}

// seed returns a CRD without the fields that are specific to one installation, and marked as a seed. The result shares
// its spec with live, and changes it.
func seed(live *unstructured.Unstructured) *unstructured.Unstructured {
	crd := &unstructured.Unstructured{Object: map[string]any{"spec": live.Object["spec"]}}
	crd.SetGroupVersionKind(live.GroupVersionKind())
	crd.SetName(live.GetName())
	labels, annotations := live.GetLabels(), map[string]string{}
	maps.Copy(annotations, live.GetAnnotations())
	maps.DeleteFunc(labels, marksInstaller)
	maps.DeleteFunc(annotations, marksInstaller)
	annotations[meta.PolicyKey] = meta.SeedPolicy
	crd.SetAnnotations(annotations)
	if len(labels) > 0 {
		crd.SetLabels(labels)
	}
	unstructured.RemoveNestedField(crd.Object, "spec", "conversion", "webhook", "clientConfig", "caBundle")
	if strategy, _, _ := unstructured.NestedString(crd.Object, "spec", "conversion", "strategy"); strategy == "None" {
		unstructured.RemoveNestedField(crd.Object, "spec", "conversion")
	}
	return crd
}

// marksInstaller reports whether a label or annotation is the bookkeeping of whatever applied the CRD.
func marksInstaller(key, value string) bool {
	switch key {
	case corev1.LastAppliedConfigAnnotation, "objectset.rio.cattle.io/applied", "argocd.argoproj.io/tracking-id", "olm.managed":
		return true
	case "app.kubernetes.io/managed-by":
		return value == "Helm"
	}
	prefix, _, _ := strings.Cut(key, "/")
	return meta.IsClaim(key) || slices.Contains([]string{
		"dunnage.dev", "meta.helm.sh", "helm.toolkit.fluxcd.io", "kustomize.toolkit.fluxcd.io", "kapp.k14s.io",
		"operators.coreos.com", "operatorframework.io",
	}, prefix)
}
