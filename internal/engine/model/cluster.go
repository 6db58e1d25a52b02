package model

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// Cluster is what the planner must know before it looks at any of the release's objects.
type Cluster struct {
	// Catalog has the kinds that are served now.
	Catalog *catalog.Catalog
	// Namespace is the release's namespace, or nil if it does not exist. It is read only for a release with no record.
	Namespace metav1.Object
	// NamespaceRead is set if that read was made and succeeded, so that nil means absent.
	NamespaceRead bool
	// HelmNamesake, if set, is a Helm release of the same name, which the run may take over.
	HelmNamesake *HelmRelease
	// Expected is what plans that run before this one will have changed.
	Expected Expected
}

// HelmRelease is Helm's record of a release, and the objects of its latest revision.
type HelmRelease struct {
	Secrets []catalog.Object
	Objects []bundle.Ref
}
