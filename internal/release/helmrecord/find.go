package helmrecord

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/plan"
)

// fluxNamespace is where Flux usually keeps the record. It is searched for a user who may not search all namespaces.
const fluxNamespace = "flux-system"

// Record is Helm's record of one release. The zero value means that there is none.
type Record struct {
	// Kind is Secret or ConfigMap, and Revisions has one such object for each revision.
	Kind      catalog.Kind
	Revisions []*metav1.PartialObjectMetadata
	// Latest is the content of the highest revision.
	Latest Release
	// Hidden is set if no record was found, and the user may not list the Secrets of the release's namespace.
	Hidden bool
}

// Find looks for a release's record in Secrets, and then in the ConfigMaps of its namespace. Flux keeps the Secrets
// in the namespace of its HelmRelease, or in spec.storageNamespace, so those of all namespaces are searched.
func Find(ctx context.Context, c *kube.Cluster, release plan.Release) (Record, error) {
	selector, ok := Selector(release.Name)
	if !ok || release.Namespace == "" {
		return Record{}, nil
	}
	s := search{c: c, release: release, selector: selector}
	secrets, hidden := storage("Secret", "secrets"), false
	found, err := s.in(ctx, secrets, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		found, err = s.in(ctx, secrets, release.Namespace)
		hidden = apierrors.IsForbidden(err)
		if isAbsent(found, err) {
			found, err = s.in(ctx, secrets, fluxNamespace)
		}
	}
	if isAbsent(found, err) {
		found, err = s.in(ctx, storage("ConfigMap", "configmaps"), release.Namespace)
	}
	if isAbsent(found, err) {
		return Record{Hidden: hidden}, nil
	}
	if err != nil {
		return Record{}, fmt.Errorf("look for the Helm release %s: %w", release, err)
	}
	return found, nil
}

func isAbsent(found Record, err error) bool {
	if err != nil {
		return apierrors.IsForbidden(err)
	}
	return len(found.Revisions) == 0
}

func storage(kind, plural string) catalog.Kind {
	k := catalog.Kind{Plural: plural, Namespaced: true, Versions: []string{"v1"}}
	k.Kind = kind
	return k
}

type search struct {
	c        *kube.Cluster
	release  plan.Release
	selector string
}

// in searches the Secrets, or the ConfigMaps, of a namespace. A record in the release's own namespace wins.
func (s search) in(ctx context.Context, kind catalog.Kind, namespace string) (Record, error) {
	byNamespace := map[string][]*metav1.PartialObjectMetadata{}
	selection := kube.Selection{Resource: kind.Resource(), Namespace: namespace, Labels: s.selector}
	err := s.c.ListMetadata(ctx, selection, func(revision *metav1.PartialObjectMetadata) error {
		byNamespace[revision.Namespace] = append(byNamespace[revision.Namespace], revision)
		return nil
	})
	if err != nil {
		return Record{}, err
	}
	own, err := s.open(ctx, kind, byNamespace[s.release.Namespace])
	if err != nil || len(own.Revisions) > 0 {
		return own, err
	}
	delete(byNamespace, s.release.Namespace)
	others, err := kube.Map(ctx, slices.Sorted(maps.Keys(byNamespace)), func(namespace string) (Record, error) {
		return s.open(ctx, kind, byNamespace[namespace])
	})
	others = slices.DeleteFunc(others, func(r Record) bool { return len(r.Revisions) == 0 })
	switch {
	case err != nil || len(others) == 0:
		return Record{}, err
	case len(others) > 1:
		return Record{}, fmt.Errorf("the namespaces %s and %s both have a record of it; delete the one that is out of date",
			others[0].Namespace(), others[1].Namespace())
	}
	return others[0], nil
}

// open returns no record for an uninstalled release, or for a release of the same name that is installed in another namespace.
func (s search) open(ctx context.Context, kind catalog.Kind, revisions []*metav1.PartialObjectMetadata) (Record, error) {
	latest, _, installed := Choose(revisions)
	if !installed {
		return Record{}, nil
	}
	object, err := s.c.Get(ctx, kind.Resource(), latest.Namespace, latest.Name)
	if err != nil || object == nil {
		return Record{}, err
	}
	content, err := Decode(object)
	if err != nil && latest.Namespace == s.release.Namespace {
		return Record{}, err
	}
	// A damaged record in another namespace names no namespace, and so is taken to belong to a different release.
	if cmp.Or(content.Namespace, latest.Namespace) != s.release.Namespace {
		return Record{}, nil
	}
	return Record{Kind: kind, Revisions: revisions, Latest: content}, nil
}

// Namespace returns where the record is kept.
func (r Record) Namespace() string { return r.Revisions[0].Namespace }

// Values returns the values that "helm upgrade --reuse-values" would start from.
func (r Record) Values(ctx context.Context, c *kube.Cluster) (map[string]any, error) {
	latest, current, _ := Choose(r.Revisions)
	if current == latest {
		return r.Latest.Values, nil
	}
	object, err := c.Get(ctx, r.Kind.Resource(), current.Namespace, current.Name)
	if err != nil {
		return nil, fmt.Errorf("read Helm's record: %w", err)
	}
	if object == nil {
		return nil, fmt.Errorf("read Helm's record: %s %s/%s has just been deleted", r.Kind.Kind, current.Namespace, current.Name)
	}
	content, err := Decode(object)
	return content.Values, err
}

// Choose returns the highest revision, and the one whose values Helm reuses: the last that is deployed or, if none is,
// the highest. A release is not installed if "helm uninstall --keep-history" has left only its history.
func Choose[T metav1.Object](revisions []T) (latest, current T, installed bool) {
	if len(revisions) == 0 {
		return latest, current, false
	}
	sorted := slices.SortedFunc(slices.Values(revisions), func(a, b T) int { return numberOf(a) - numberOf(b) })
	latest = sorted[len(sorted)-1]
	current = latest
	for _, revision := range sorted {
		if revision.GetLabels()["status"] == "deployed" {
			current = revision
		}
	}
	return latest, current, latest.GetLabels()["status"] != "uninstalled"
}

func numberOf(revision metav1.Object) int {
	number, _ := strconv.Atoi(revision.GetLabels()["version"]) // Helm writes a number.
	return number
}
