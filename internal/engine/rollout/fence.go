package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

// liftTime is how long a run that has failed, or was interrupted, tries to lift its fence.
const liftTime = 10 * time.Second

// errFenceLifted means that someone has applied the CRD while it was fenced, so that what was scanned may be out of date.
var errFenceLifted = errors.New("its write fence was lifted meanwhile")

// fenced raises a fence, and calls act once no write that it refuses can still be stored. Before act rests on that, it passes
// the CRD that it has read to check. If act fails the fence is lifted. Otherwise act has replaced the fence, or wants it to stay.
func (st *step) fenced(ctx context.Context, item *tracked, f fence.Fence, act func(check func(*unstructured.Unstructured) error) error) error {
	if f.Empty() {
		return act(func(*unstructured.Unstructured) error { return nil })
	}
	const tries = 5
	var err error
	for range tries {
		var stands bool
		stands, err = st.raiseFence(ctx, item, f)
		if err == nil {
			st.backedUp = false // A backup from before the fence lacks the last writes.
			err = act(func(live *unstructured.Unstructured) error {
				if stands && fence.SignOf(live) != f.Sign() {
					return errFenceLifted
				}
				return nil
			})
		}
		if !errors.Is(err, errFenceLifted) {
			break
		}
	}
	if err != nil {
		st.abandonFence(ctx, item)
	}
	return err
}

// raiseFence reports whether the fence stands. A CRD that the server will not let it fence is reported, and is not an error:
// the scan that follows still finds all that was written before it.
func (st *step) raiseFence(ctx context.Context, item *tracked, f fence.Fence) (stands bool, err error) {
	var crd *meta.CRD
	var open []fence.Loss
	err = onConflict(ctx, func() error {
		live, parsed, err := st.freeCRD(ctx, item)
		if err != nil || !meta.Established(parsed) {
			return err
		}
		crd = parsed
		exempting, err := st.withExemptions(ctx, crd, f)
		if err != nil {
			return err
		}
		open, err = st.writeFence(ctx, item, live, crd, exempting)
		if apierrors.IsInvalid(err) {
			// The rules that exempt custom resources by name may be too long, or cost too much.
			open, err = st.writeFence(ctx, item, live, crd, f)
		}
		return err
	})
	switch {
	case kube.Inadmissible(err), kube.Unauthorised(err):
		st.noteUnfenced(item, "", "cannot be fenced: "+err.Error())
		return false, nil
	case err != nil, crd == nil:
		return false, err
	}
	for _, field := range tally.First(fence.Fields(open)) {
		st.noteUnfenced(item, field, fmt.Sprintf("writes of %s cannot be fenced", field))
	}
	if len(servedVersions(crd)) == 0 {
		return false, nil // Nobody can write.
	}
	return true, st.awaitFence(ctx, item, crd, f.Sign())
}

func (st *step) noteUnfenced(item *tracked, field, summary string) {
	f := item.Finding(plan.Unchecked, code.NotFenced, summary, "What others write after the last scan may be lost. Have them stop meanwhile")
	f.Field = field
	st.note(f)
}

// servedVersions has the storage version first, since reading through it is the least likely to need a conversion webhook.
func servedVersions(crd *meta.CRD) []string {
	var names []string
	for _, v := range crd.Spec.Versions {
		if v.Served && v.Storage {
			names = slices.Insert(names, 0, v.Name)
		} else if v.Served {
			names = append(names, v.Name)
		}
	}
	return names
}

// withExemptions tells a fence what it needs to let through the updates that leave an old value as it is.
func (st *step) withExemptions(ctx context.Context, crd *meta.CRD, f fence.Fence) (fence.Fence, error) {
	if len(f.Losses) == 0 && len(f.Remaining) == 0 {
		return f, nil
	}
	err := st.persist(ctx, nil, func() (err error) {
		f.NoRatcheting, err = lacksRatcheting(ctx, st.c)
		return err
	})
	if err != nil {
		return f, err
	}
	f.Losses = slices.Clone(f.Losses)
	for _, version := range servedVersions(crd) {
		needsUsers := func(loss fence.Loss) bool { return loss.Version == version && f.NeedsUsers(loss) }
		if !slices.ContainsFunc(f.Losses, needsUsers) {
			continue
		}
		err := st.c.Each(ctx, kube.Resource(crd, version), "", func(object *unstructured.Unstructured) error {
			for i, loss := range f.Losses {
				if needsUsers(loss) && loss.UsedBy(object.Object) {
					f.Losses[i].Users = append(loss.Users, object.GetName())
				}
			}
			st.advance()
			return nil
		})
		// Nobody can update a custom resource through a version whose conversion webhook is down.
		if err != nil && !kube.WebhookDown(err) {
			return f, fmt.Errorf("list %s: %w", version, err)
		}
	}
	return f, nil
}

func (st *step) writeFence(ctx context.Context, item *tracked, live metav1.Object, crd *meta.CRD, f fence.Fence) ([]fence.Loss, error) {
	fenced, open := f.Raise(crd)
	_, err := st.setVersions(ctx, item, live, fenced)
	return open, err
}

// setVersions gives a live CRD the versions of another. It is a patch, since whoever may install a CRD may patch it.
func (st *step) setVersions(ctx context.Context, item *tracked, live metav1.Object, crd *meta.CRD) (*unstructured.Unstructured, error) {
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"resourceVersion": live.GetResourceVersion()},
		"spec":     map[string]any{"versions": crd.Spec.Versions},
	})
	if err != nil {
		return nil, err
	}
	var written *unstructured.Unstructured
	err = st.write(ctx, item, func(ctx context.Context) (err error) {
		options := metav1.PatchOptions{FieldManager: meta.Manager}
		written, err = st.c.Dynamic.Resource(meta.CRDs()).Patch(ctx, item.Ref.Name, types.MergePatchType, patch, options)
		return err
	})
	if err == nil && !st.Recorded && fields.Patched(written) {
		err = st.handBack(ctx, item)
	}
	return written, err
}

// liftFence takes the fence, if there is one, out of a CRD that was just read, and returns the CRD as it is then.
func (st *step) liftFence(ctx context.Context, item *tracked, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if fence.SignOf(live) == "" {
		return live, nil
	}
	crd, err := crdschema.Parse(live)
	if err != nil {
		return nil, err
	}
	lifted, err := st.setVersions(ctx, item, live, crd)
	if err != nil || !fields.Applied(lifted) {
		return lifted, err
	}
	// The release's apply owned the versions before the fence did.
	return st.fold(ctx, item, lifted)
}

// liftOwnFence lifts a fence that this run, or an earlier run of its release, has set.
func (st *step) liftOwnFence(ctx context.Context, item *tracked) error {
	return onConflict(ctx, func() error {
		live, err := st.get(ctx, item)
		if err != nil || !st.ownsFence(live) {
			return err
		}
		_, err = st.liftFence(ctx, item, live)
		return err
	})
}

func (st *step) ownsFence(live *unstructured.Unstructured) bool {
	return fence.SetBy(fence.SignOf(live), st.FenceSetter)
}

// abandonFence lifts the fence after a failure, although the walk may have been stopped. A run that has lost its lock
// leaves that to the run that has the lock now.
func (st *step) abandonFence(ctx context.Context, item *tracked) {
	if errors.Is(context.Cause(ctx), lock.ErrLost) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), liftTime)
	defer cancel()
	if err := st.liftOwnFence(ctx, item); err != nil {
		summary, _, _ := strings.Cut("may still have its write fence: "+err.Error(), "\n")
		st.note(item.Finding(plan.Warning, code.FenceStays, summary, "Run again, or apply the CRD's manifest again"))
	}
}

// abandonFences serves a first phase that has failed. No installer is expected to follow it, so the CRDs that it has
// finished with do not keep their fences either.
func (w *walk) abandonFences(ctx context.Context) {
	for _, st := range w.steps {
		job, reshapes := st.Job.(model.UpgradeCRD)
		if reshapes && st.finished() && job.Item.Upgrade.IsLast(job.Stage) && !job.Item.Upgrade.Fence.Empty() {
			st.abandonFence(ctx, w.objectOf(job.Item))
		}
	}
}
