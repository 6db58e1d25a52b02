package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	endpoints "k8s.io/apiserver/pkg/endpoints/discovery"
)

const (
	// discoveryPoll is the first pause between reads of discovery, which cannot be watched.
	discoveryPoll = 25 * time.Millisecond
	// handlerLag is a fixed wait, because nothing shows when the handler of custom resources has dropped its old copy of a CRD.
	// It can be short: the handler learns of the change from the same informer as discovery does.
	handlerLag = 100 * time.Millisecond
	// crdPageSize is how many CRDs one list request asks for.
	crdPageSize = 50
)

// Resource returns the resource through which a version of a CRD is served.
func Resource(crd *apiextensionsv1.CustomResourceDefinition, version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: crd.Spec.Group, Version: version, Resource: crd.Spec.Names.Plural}
}

// CRD reads one CustomResourceDefinition.
func (c *Cluster) CRD(ctx context.Context, name string) (*apiextensionsv1.CustomResourceDefinition, error) {
	return Fetch(ctx, func() (*apiextensionsv1.CustomResourceDefinition, error) {
		return c.CRDs.Get(ctx, name, metav1.GetOptions{})
	})
}

// EachCRD calls fn for every CRD, a few at a time: one CRD can take a megabyte. fn may keep or change what it is given.
func (c *Cluster) EachCRD(ctx context.Context, fn func(*apiextensionsv1.CustomResourceDefinition) error) error {
	request := func(options metav1.ListOptions) ([]apiextensionsv1.CustomResourceDefinition, string, error) {
		options.Limit = crdPageSize
		page, err := c.CRDs.List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return page.Items, page.Continue, nil
	}
	// A pointer into the page would keep the whole page in memory.
	return Pages(ctx, Selection{}, request, eachItem(func(crd *apiextensionsv1.CustomResourceDefinition) error { return fn(new(*crd)) }))
}

// AwaitCRD waits until the server serves a CRD as it was written, which happens a little after the write returns.
func (c *Cluster) AwaitCRD(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) error {
	err := c.awaitInForce(ctx, crd)
	// A new CRD has no old handler. A server that reports the generation has made a write of its own since it learnt of it.
	if err != nil || crd.Generation == 1 || observedGeneration(crd) > 0 {
		return err
	}
	return Sleep(ctx, handlerLag)
}

// AwaitStorage is AwaitCRD before a migration, where a write through the old handler would be stored in the old version unnoticed.
// So it gives every server the time.
func (c *Cluster) AwaitStorage(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) error {
	if err := c.awaitInForce(ctx, crd); err != nil {
		return err
	}
	return Sleep(ctx, handlerLag)
}

func (c *Cluster) awaitInForce(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) error {
	return Backoff{First: discoveryPoll, Max: time.Second}.Poll(ctx, func() (bool, error) {
		inForce, err := c.InForce(ctx, crd)
		if err != nil {
			return false, fmt.Errorf("wait for CRD %s to be served: %w", crd.Name, err)
		}
		return inForce, nil
	})
}

// InForce reports whether the API server that answers, which may be one of several, serves a CRD as it was written.
func (c *Cluster) InForce(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) (bool, error) {
	storage, err := apihelpers.GetCRDStorageVersion(crd)
	if err != nil {
		return false, err
	}
	var hash string // Discovery has none for a storage version that is not served.
	if apihelpers.HasServedCRDVersion(crd, storage) {
		hash = endpoints.StorageVersionHash(crd.Spec.Group, storage, crd.Spec.Names.Kind)
	}
	current, err := Map(ctx, crd.Spec.Versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) (bool, error) {
		resources, err := c.Resources(ctx, Resource(crd, version.Name).GroupVersion())
		i := slices.IndexFunc(resources, func(r metav1.APIResource) bool { return r.Name == crd.Spec.Names.Plural })
		discovered := i >= 0
		oldStorage := discovered && resources[i].StorageVersionHash != hash
		return discovered == version.Served && !oldStorage, err
	})
	if err != nil || slices.Contains(current, false) {
		return false, err
	}
	if Noticed(crd) {
		return true, nil
	}
	now, err := c.CRD(ctx, crd.Name)
	if apierrors.IsNotFound(err) {
		return false, fmt.Errorf("the CRD was deleted: %w", err)
	}
	return err == nil && observedGeneration(now) >= crd.Generation, err
}

// Noticed reports whether the API server's controllers have seen a CRD's present spec. It is
// also true where the server does not tell: those before 1.36 report no observed generation.
func Noticed(crd *apiextensionsv1.CustomResourceDefinition) bool {
	observed := observedGeneration(crd)
	return observed == 0 || observed >= crd.Generation
}

func observedGeneration(crd *apiextensionsv1.CustomResourceDefinition) int64 {
	observed := crd.Status.ObservedGeneration
	for _, condition := range crd.Status.Conditions {
		observed = max(observed, condition.ObservedGeneration)
	}
	return observed
}
