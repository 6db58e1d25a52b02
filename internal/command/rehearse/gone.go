package rehearse

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const pollTime = 200 * time.Millisecond

// checkGone looks through the whole cluster for what is left of the release.
// An object may stay if the delete said that it would.
func (r *rehearsal) checkGone(ctx context.Context, step *verdict.Step) error {
	announced := map[bundle.Ref]bool{}
	for _, f := range step.Findings {
		if slices.Contains([]plan.Code{code.CRDKept, code.NamespaceKept, code.ObjectKept, code.VolumeData}, f.Code) {
			for _, ref := range append([]bundle.Ref{f.Ref}, f.Affected...) {
				announced[ref] = true
			}
		}
	}
	var left []bundle.Ref
	err := await(ctx, r.Timeout, func() (done bool, err error) {
		var terminating bool
		left, terminating, err = r.remains(ctx)
		return err != nil || !terminating, err
	})
	if err != nil {
		return err
	}
	all := len(left)
	left = slices.DeleteFunc(left, func(ref bundle.Ref) bool { return announced[ref] })
	switch {
	case len(left) > 0:
		step.Summary += "; " + tally.Of(len(left), "object") + " left"
		step.Findings = append(step.Findings, plan.Finding{
			Severity: plan.Error, Code: code.LeftBehind,
			Summary:  "the delete left " + tally.Of(len(left), "object") + " of the release, and did not say so",
			Affected: tally.First(left),
			Hint:     "Look for a finalizer, or for a controller that creates them again.",
		})
	case all > 0:
		step.Summary += "; " + tally.Of(all, "object") + " kept on purpose"
	default:
		step.Summary += "; nothing left"
	}
	return nil
}

// remains returns the release's objects that still exist, and whether any of them is terminating.
func (r *rehearsal) remains(ctx context.Context) (left []bundle.Ref, terminating bool, err error) {
	kinds, err := r.cluster.Catalog(ctx)
	if err != nil {
		return nil, false, err
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(kube.Width)
	for _, kind := range kinds.Stored() {
		group.Go(func() error {
			err := r.cluster.ListMetadata(ctx, kube.Selection{Resource: kind.Resource()}, func(o *metav1.PartialObjectMetadata) error {
				ref := bundle.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: o.Namespace, Name: o.Name}
				if r.made[ref] || r.marked(ref, o) {
					mu.Lock()
					defer mu.Unlock()
					left, terminating = append(left, ref), terminating || o.DeletionTimestamp != nil
				}
				return nil
			})
			if apierrors.IsNotFound(err) {
				return nil // Discovery still listed a kind whose CRD has just gone.
			}
			return err
		})
	}
	err = group.Wait()
	slices.SortFunc(left, bundle.Ref.Compare)
	return left, terminating, err
}

// marked reports whether an object's labels say that it belongs to the release, or is a part of its record.
func (r *rehearsal) marked(ref bundle.Ref, o metav1.Object) bool {
	if use := o.GetLabels()[meta.StoreLabel]; use != "" {
		isBeside := func(release plan.Release) bool { return release.Namespace == ref.Namespace }
		return use != string(meta.StoreBackup) && slices.ContainsFunc(r.releases.UnsortedList(), isBeside)
	}
	// Controllers copy labels to the objects that they create, and those objects are garbage collected.
	if len(o.GetOwnerReferences()) > 0 || meta.Is(ref, "", "Endpoints") {
		return false
	}
	owner, _ := meta.ReleaseOf(o)
	// A real operator may also copy them to an object that has no owner, and is then its own.
	copied := r.operated && !fields.Applied(o)
	labelled := r.releases.Has(owner) && !copied
	return labelled || r.releases.HasAny(meta.Claims(o)...)
}
