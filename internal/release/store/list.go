package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/plan"
)

// List returns the releases of a namespace, or of all if it is empty, in order. It reads the head Secrets
// alone. A release whose head is damaged is listed with its Damage. A record in a newer format
// is an error, and does not hide the others: they are returned together with the error.
func List(ctx context.Context, c *kube.Cluster, namespace string) ([]plan.Summary, error) {
	var (
		summaries []plan.Summary
		refused   []error
	)
	err := blob.EachHead(ctx, c, namespace, meta.StoreRecord, func(head *corev1.Secret) {
		// The namespace comes from the Secret and not from its data, so that nobody can forge a release in another namespace.
		release := plan.Release{Namespace: head.Namespace, Name: head.Labels[meta.StoreOwnerLabel]}
		s := New(c, release)
		if head.Name != s.bucket.HeadName() {
			return // It is a copy that someone has made, which no run reads.
		}
		summary, err := s.summarize(ctx, head)
		if err != nil {
			refused = append(refused, fmt.Errorf("read the record in Secret %s/%s: %w", head.Namespace, head.Name, err))
			return
		}
		if summary.Revision.Charts == nil {
			summary.Revision.Charts = provenance.ChartsFromLocations(summary.Revision.Sources)
		}
		summaries = append(summaries, summary)
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(summaries, ByRelease)
	return summaries, errors.Join(refused...)
}

func (s *Store) summarize(ctx context.Context, head *corev1.Secret) (plan.Summary, error) {
	flaws, err := flawsOf(head)
	if err != nil {
		return plan.Summary{}, err
	}
	stored, summaryErr := summaryOf(head)
	summary := plan.Summary{Release: s.release, Revision: stored.Revision, Stack: stored.Stack, Damage: flaws}
	if _, chunked := head.Data[blobKey]; chunked && summaryErr == nil {
		return summary, nil // A record that is stored in chunks is not checked, since that would take more requests.
	}
	rec, err := s.decode(ctx, head)
	if blob.Damaged(err) {
		rec, summary.Damage = outlineOf(s.release, head), append(summary.Damage, err.Error())
	} else if err != nil {
		return plan.Summary{}, err
	}
	if summaryErr != nil {
		summary.Revision = rec.Latest().Revision
	}
	return summary, nil
}

// WithChunks returns the releases that have a chunk of a record in a namespace, or in any if it is empty. They may have no head.
func WithChunks(ctx context.Context, c *kube.Cluster, namespace string) (sets.Set[plan.Release], error) {
	labels := meta.StoreLabel + "=" + string(meta.StoreRecord) + "," + meta.StorePartLabel + "=" + meta.PartChunk
	releases := sets.New[plan.Release]()
	selection := kube.Selection{Resource: meta.Core("secrets"), Namespace: namespace, Labels: labels}
	err := c.ListMetadata(ctx, selection, func(chunk *metav1.PartialObjectMetadata) error {
		if name := chunk.Labels[meta.StoreOwnerLabel]; CheckName(name) == nil {
			releases.Insert(plan.Release{Namespace: chunk.Namespace, Name: name})
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list records: %w", err)
	}
	return releases, nil
}

// ByRelease orders summaries by namespace, and then by name.
func ByRelease(a, b plan.Summary) int {
	return cmp.Or(cmp.Compare(a.Release.Namespace, b.Release.Namespace), cmp.Compare(a.Release.Name, b.Release.Name))
}
