// Package target tells a loader about the release and the cluster that it renders for.
package target

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Target is a release in a cluster. It reads the cluster only when asked, and each thing once.
type Target struct {
	Release, Namespace string
	// Config is nil where there is no cluster.
	Config *rest.Config
	// KubeVersion, if set, is used in place of the cluster's version.
	KubeVersion string
	// Previous is the zero value for a release that does not exist.
	Previous bundle.Previous
	// Connection, if set, is shared with the targets of other releases. Upcoming, if set, is what those will install.
	Connection *Connection
	Upcoming   Upcoming

	cluster   *kube.Cluster
	apis      APIs
	resources map[schema.GroupVersionKind]metav1.APIResource
	down      map[schema.GroupVersion]error
	lookups   map[[4]string]*unstructured.Unstructured
	live      map[bundle.Ref]*unstructured.Unstructured
	// earlier is nil until EarlierSecrets has read them.
	earlier []*bundle.Bundle
	// secretLabels has the labels of each Secret in the namespace, by name. It is nil unless ListSecrets could list them.
	secretLabels map[string]map[string]string
}

// APIs contains "group/version" and "group/version/Kind", as Helm's capabilities do.
type APIs = sets.Set[string]

// Defined returns the APIs that the CRDs among the objects serve.
func Defined(objects ...bundle.Object) APIs {
	apis := APIs{}
	for _, o := range objects {
		if !meta.IsCRD(o.Ref()) {
			continue
		}
		kind := catalog.Defined(o.Unstructured)
		for _, version := range kind.Versions {
			apis.Insert(kind.Group+"/"+version, kind.Group+"/"+version+"/"+kind.Kind)
		}
	}
	return apis
}

func (t *Target) connect() error {
	if t.cluster != nil {
		return nil
	}
	if t.Connection == nil {
		cluster, err := kube.New(t.Config)
		if err != nil {
			return err
		}
		t.Connection = Over(cluster, t.Config)
	}
	t.cluster, t.live = t.Connection.cluster, map[bundle.Ref]*unstructured.Unstructured{}
	return nil
}

// Version returns the version of Kubernetes, or "" where it is unknown.
func (t *Target) Version(ctx context.Context) (string, error) {
	if t.KubeVersion != "" || t.Config == nil {
		return t.KubeVersion, nil
	}
	if err := t.connect(); err != nil {
		return "", err
	}
	return t.Connection.serverVersion(ctx)
}

// APIs returns what the cluster serves, or nil where there is none.
func (t *Target) APIs(ctx context.Context) (APIs, error) {
	if t.apis != nil || t.Config == nil {
		return t.apis, nil
	}
	if err := t.connect(); err != nil {
		return nil, err
	}
	found, err := t.Connection.discover(ctx)
	if err != nil {
		return nil, err
	}
	t.apis, t.resources, t.down = found.apis.Clone(), found.resources, found.down
	t.assumeDownGroups()
	return t.apis, nil
}

// assumeDownGroups counts an API group whose discovery fails as served. Otherwise a chart
// would leave its objects out and they would be pruned.
func (t *Target) assumeDownGroups() {
	for gv := range t.down {
		t.apis.Insert(gv.String())
	}
	if t.Previous.Bundle == nil {
		return
	}
	for _, o := range t.Previous.Bundle.Objects {
		if t.down[o.GroupVersionKind().GroupVersion()] != nil {
			t.apis.Insert(o.GetAPIVersion() + "/" + o.GetKind())
		}
	}
}

// Lookup is Helm's function of that name: an object or, without a name, a
// list. It is empty for what does not exist, and where there is no cluster.
func (t *Target) Lookup(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
	wanted := bundle.Ref{Group: schema.FromAPIVersionAndKind(apiVersion, kind).Group, Kind: kind, Namespace: namespace, Name: name}
	if apis, err := t.APIs(ctx); apis == nil {
		return t.withUpcoming(wanted, map[string]any{}), err
	}
	key := [4]string{apiVersion, kind, namespace, name}
	if t.lookups[key] == nil {
		found, err := t.read(ctx, schema.FromAPIVersionAndKind(apiVersion, kind), namespace, name)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("look up %s for the chart: %w", wanted, err)
		}
		if err != nil || found == nil {
			found = &unstructured.Unstructured{Object: map[string]any{}}
		}
		if t.lookups == nil {
			t.lookups = map[[4]string]*unstructured.Unstructured{}
		}
		t.lookups[key] = found
	}
	return t.withUpcoming(wanted, t.lookups[key].DeepCopy().Object), nil // A template may change it.
}

// LookedUp reports whether Lookup has read the cluster.
func (t *Target) LookedUp() bool { return len(t.lookups) > 0 }

// read gets an object or, without a name, a list. It returns nil for an object that is absent and for a kind that is not served.
func (t *Target) read(ctx context.Context, gvk schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	resource, served := t.resources[gvk]
	if !served {
		return nil, t.down[gvk.GroupVersion()]
	}
	if !resource.Namespaced {
		namespace = ""
	}
	gvr := gvk.GroupVersion().WithResource(resource.Name)
	if name != "" {
		object, err := t.cluster.Get(ctx, gvr, namespace, name)
		return object, kube.IgnoreNotServed(err) // The CRD was deleted after discovery, and its custom resources with it.
	}
	// Helm's lookup gives templates the server's whole answer, with the list's own kind and metadata.
	list, err := t.cluster.Dynamic.Resource(gvr).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return &unstructured.Unstructured{Object: list.UnstructuredContent()}, nil
}

// HasKind reports whether any version of a group serves a kind.
func HasKind(apis APIs, kind schema.GroupKind) bool {
	return slices.ContainsFunc(apis.UnsortedList(), OfKind(kind))
}

// OfKind returns a test for the APIs that are a version of a kind.
func OfKind(kind schema.GroupKind) func(api string) bool {
	group, name := kind.Group+"/", "/"+kind.Kind
	return func(api string) bool { return strings.HasPrefix(api, group) && strings.HasSuffix(api, name) }
}
