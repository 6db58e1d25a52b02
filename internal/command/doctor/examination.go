package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/command/doctor/trace"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// examination is what the checks share. No check changes it.
type examination struct {
	cluster *kube.Cluster
	now     time.Time
	// kinds is discovery, with the groups that do not answer.
	kinds *catalog.Catalog
	// crds has the CRDs by the kind that they define, without their schemas. It is empty if crdsErr is set.
	crds    map[schema.GroupKind]*meta.CRD
	crdsErr error
	// tracer is shown the objects by checkStuck. Its workloads are read once, for every check that asks.
	tracer *trace.Tracer

	// counts has the number of objects of each kind that was listed, and unlisted the error of each that was not.
	// Both are filled by the pass, so only a check's conclude may read them. They have the kinds of CRDs that serve no version.
	counts   map[schema.GroupKind]int
	unlisted map[schema.GroupKind]error
}

func newExamination(ctx context.Context, cluster *kube.Cluster, opts Options) (*examination, error) {
	kinds, err := cluster.Catalog(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's kinds: %w", err)
	}
	e := &examination{
		cluster: cluster, now: cmp.Or(opts.Now, time.Now()), kinds: kinds,
		counts: map[schema.GroupKind]int{}, unlisted: map[schema.GroupKind]error{},
	}
	e.crds, e.crdsErr = listCRDs(ctx, cluster)
	e.tracer = trace.New(cluster, e.now, kinds, e.crds)
	return e, nil
}

// listCRDs drops the schemas, which are nearly all of a CRD's size. A check that needs one gets that CRD again.
func listCRDs(ctx context.Context, cluster *kube.Cluster) (map[schema.GroupKind]*meta.CRD, error) {
	crds := map[schema.GroupKind]*meta.CRD{}
	err := cluster.EachCRD(ctx, func(crd *meta.CRD) error {
		for i := range crd.Spec.Versions {
			crd.Spec.Versions[i].Schema = nil
		}
		delete(crd.Annotations, corev1.LastAppliedConfigAnnotation)
		kind := catalog.OfCRD(crd).GroupKind
		// Of two CRDs that ask for the same kind, the server establishes only one.
		if crds[kind] == nil || meta.Established(crd) {
			crds[kind] = crd
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return crds, nil
}

// sortedCRDs returns the CRDs in the order of their names.
func (e *examination) sortedCRDs() []*meta.CRD {
	return slices.SortedFunc(maps.Values(e.crds), func(a, b *meta.CRD) int { return cmp.Compare(a.Name, b.Name) })
}

// kind returns how to reach a kind. That of a CRD is read through its storage version, which needs the fewest conversions.
func (e *examination) kind(groupKind schema.GroupKind) (catalog.Kind, bool) {
	if crd, ok := e.crds[groupKind]; ok {
		return catalog.OfCRD(crd), meta.Established(crd)
	}
	kind, ok := e.kinds.Kinds[groupKind]
	return kind, ok
}
