// Package catalog says which kinds a cluster serves, as data.
package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is one type of object, and how to reach it.
type Kind struct {
	schema.GroupKind
	Plural     string
	Namespaced bool
	// Aliases are the singular and the short names, where the kind comes from discovery.
	Aliases []string
	// Versions are those that are served, the best one to read through first.
	Versions []string
	// Stored is false for a kind that is computed on request, such as metrics.
	Stored bool
}

// At returns the kind's resource at one version.
func (k Kind) At(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.Group, Version: version, Resource: k.Plural}
}

// Resource returns the kind's resource at its first version.
func (k Kind) Resource() schema.GroupVersionResource {
	if len(k.Versions) == 0 {
		return k.At("")
	}
	return k.At(k.Versions[0])
}

// Serves reports whether the version is served.
func (k Kind) Serves(version string) bool { return slices.Contains(k.Versions, version) }

// CRDName returns the name that the kind's CRD has, if it has one.
func (k Kind) CRDName() string { return k.Plural + "." + k.Group }

// OfCRD returns the kind that a CRD defines. Its storage version comes first,
// since a read through that one asks for the fewest conversions.
func OfCRD(crd *apiextensionsv1.CustomResourceDefinition) Kind {
	k := Kind{
		GroupKind:  schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind},
		Plural:     crd.Spec.Names.Plural,
		Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
		Stored:     true,
	}
	for _, v := range crd.Spec.Versions {
		switch {
		case v.Served && v.Storage:
			k.Versions = slices.Insert(k.Versions, 0, v.Name)
		case v.Served:
			k.Versions = append(k.Versions, v.Name)
		}
	}
	return k
}

// Defined is OfCRD for a CRD of any API version that has not been parsed. It reads no schema, and so is quick for a large one.
func Defined(crd *unstructured.Unstructured) Kind {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(crd.Object, path...)
		return value
	}
	k := Kind{
		GroupKind:  schema.GroupKind{Group: text("spec", "group"), Kind: text("spec", "names", "kind")},
		Plural:     text("spec", "names", "plural"),
		Namespaced: text("spec", "scope") == string(apiextensionsv1.NamespaceScoped),
		Stored:     true,
	}
	field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := field.([]any)
	for _, item := range versions {
		if version, _ := item.(map[string]any); version["served"] == true {
			k.Versions = append(k.Versions, fmt.Sprint(version["name"]))
		}
	}
	return k
}

// Catalog is the kinds of one cluster.
type Catalog struct {
	Kinds map[schema.GroupKind]Kind
	// Down has the error of each of the groups that did not answer. Their kinds are unknown, not absent.
	Down map[string]error
	// Version is the server's version. It is read only if the server lacks aggregated discovery, and so may be too old.
	Version string
}

// New builds a catalog from the results of discovery.
func New(groups []*metav1.APIGroup, lists []*metav1.APIResourceList, failed map[schema.GroupVersion]error) *Catalog {
	c := &Catalog{Kinds: map[schema.GroupKind]Kind{}, Down: map[string]error{}}
	for gv, err := range failed {
		c.Down[gv.Group] = err
	}
	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		for _, version := range group.Versions {
			for _, resource := range byVersion[version.GroupVersion] {
				c.add(group.Name, version.Version, resource)
			}
		}
	}
	return c
}

func (c *Catalog) add(group, version string, resource metav1.APIResource) {
	if strings.Contains(resource.Name, "/") {
		return // A subresource.
	}
	groupKind := schema.GroupKind{Group: group, Kind: resource.Kind}
	stored := slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "delete")
	kind, known := c.Kinds[groupKind]
	// Two resources may have one kind, as OpenShift's processedtemplates and templates do. The one that is stored wins.
	replacesComputed := stored && !kind.Stored && kind.Plural != resource.Name
	if !known || replacesComputed {
		kind = Kind{
			GroupKind: groupKind, Plural: resource.Name, Namespaced: resource.Namespaced, Stored: stored,
			Aliases: append([]string{resource.SingularName}, resource.ShortNames...),
		}
	}
	if kind.Plural == resource.Name {
		kind.Versions = append(kind.Versions, version)
	}
	c.Kinds[groupKind] = kind
}

// Stored returns the kinds whose objects can be listed and deleted, in a fixed order.
func (c *Catalog) Stored() []Kind {
	kinds := slices.DeleteFunc(slices.Collect(maps.Values(c.Kinds)), func(k Kind) bool { return !k.Stored })
	slices.SortFunc(kinds, func(a, b Kind) int { return strings.Compare(a.String(), b.String()) })
	return kinds
}
