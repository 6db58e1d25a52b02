package rollout

import (
	"cmp"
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
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"

	"dunnage.dev/dunnage/internal/crd/change"
	"dunnage.dev/dunnage/internal/crd/fence"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

// liftTimeout is how long a run that has failed, or was interrupted, tries to lift its write fence.
const liftTimeout = 10 * time.Second

// errFenceLifted means that someone has applied the CRD while it was fenced, so that what was scanned may be out of date.
var errFenceLifted = errors.New("its write fence was lifted meanwhile")

// fenceCheck returns errFenceLifted if a CRD that was just read has lost the write fence that the step raised.
type fenceCheck func(live change.Live) error

func noFenceToCheck(change.Live) error { return nil }

// behindFence raises a write fence on a CRD, and calls act once no write that the fence refuses can still be stored.
// Before a write that relies on the fence, act must pass the CRD that it has read to the check. If someone has lifted the
// fence, all starts again. If act fails, the fence is lifted. If it succeeds, it has replaced the fence or wants it to stay.
func (st *step) behindFence(ctx context.Context, item *tracked, f fence.Fence, act func(fenceCheck) error) (err error) {
	if f.Empty() {
		return act(noFenceToCheck)
	}
	const tries = 5
	for range tries {
		err = st.raiseFenceAndAct(ctx, item, f, act)
		if !errors.Is(err, errFenceLifted) {
			break
		}
	}
	if err != nil {
		st.abandonFence(ctx, item)
	}
	return err
}

func (st *step) raiseFenceAndAct(ctx context.Context, item *tracked, f fence.Fence, act func(fenceCheck) error) error {
	raised, err := st.raiseFence(ctx, item, f)
	if err != nil {
		return err
	}
	st.backedUp = false // A backup from before the fence lacks the last writes.
	if !raised {
		return act(noFenceToCheck)
	}
	return act(func(live change.Live) error { return checkFenceSign(live, f.Sign()) })
}

func checkFenceSign(live change.Live, sign string) error {
	if fence.SignOf(live.Outline) != sign {
		return errFenceLifted
	}
	return nil
}

// raiseFence raises a fence, waits until it is in force, and reports whether it is. If the server refuses the fence,
// that is a finding and not an error: the scan that follows still finds all that was written before it.
func (st *step) raiseFence(ctx context.Context, item *tracked, f fence.Fence) (raised bool, _ error) {
	var crd *meta.CRD
	var unfenced []fence.Loss
	err := st.editorOf(item).Edit(ctx, func(live change.Live) error {
		if !meta.Established(live.CRD) {
			return nil
		}
		crd = live.CRD
		withExemptions, err := st.addExemptions(ctx, crd, f)
		if err != nil {
			return err
		}
		unfenced, err = st.writeFence(ctx, item, live, withExemptions)
		if apierrors.IsInvalid(err) {
			// The rules that exempt custom resources by name may be too long, or cost too much.
			unfenced, err = st.writeFence(ctx, item, live, f)
		}
		return err
	})
	switch {
	case kube.Inadmissible(err), kube.ForbiddenByRBAC(err):
		st.noteUnfenced(item, "", "cannot be fenced: "+err.Error())
		return false, nil
	case err != nil, crd == nil:
		return false, err
	}
	for _, field := range tally.First(fence.Fields(unfenced)) {
		st.noteUnfenced(item, field, fmt.Sprintf("writes of %s cannot be fenced", field))
	}
	if len(servedVersions(crd)) == 0 {
		return false, nil // Nobody can write a custom resource.
	}
	return true, st.awaitFence(ctx, item, crd, f.Sign())
}

func (st *step) noteUnfenced(item *tracked, field, summary string) {
	const hint = "What other clients write after the last scan may be lost. Have them stop meanwhile"
	f := item.Finding(plan.Unchecked, code.NotFenced, summary, hint)
	f.Field = field
	st.note(f)
}

// servedVersions has the storage version first, since reading through it is the least likely to need a conversion webhook.
func servedVersions(crd *meta.CRD) []string {
	var names []string
	for _, version := range crd.Spec.Versions {
		switch {
		case version.Served && version.Storage:
			names = slices.Insert(names, 0, version.Name)
		case version.Served:
			names = append(names, version.Name)
		}
	}
	return names
}

// addExemptions tells a fence what it needs in order to let through the updates that leave an old value as it is:
// whether the server ratchets validation, and which custom resources have such a value.
func (st *step) addExemptions(ctx context.Context, crd *meta.CRD, f fence.Fence) (_ fence.Fence, err error) {
	if len(f.Losses) == 0 && len(f.Remaining) == 0 {
		return f, nil
	}
	f.NoRatcheting, err = fetch(ctx, st, func() (bool, error) { return lacksRatcheting(ctx, st.cluster) })
	if err != nil {
		return f, err
	}
	f.Losses = slices.Clone(f.Losses)
	for _, version := range servedVersions(crd) {
		needsUsers := func(loss fence.Loss) bool { return loss.Version == version && f.NeedsUsers(loss) }
		if !slices.ContainsFunc(f.Losses, needsUsers) {
			continue
		}
		err := st.cluster.Each(ctx, kube.Resource(crd, version), "", func(object *unstructured.Unstructured) error {
			for i, loss := range f.Losses {
				if needsUsers(loss) && loss.UsedBy(object.Object) {
					f.Losses[i].Users = append(loss.Users, object.GetName())
				}
			}
			st.markProgress()
			return nil
		})
		// Nobody can update a custom resource through a version whose conversion webhook is down.
		if err != nil && !kube.WebhookDown(err) {
			return f, fmt.Errorf("list %s: %w", version, err)
		}
	}
	return f, nil
}

// lacksRatcheting reports whether the server is older than Kubernetes 1.30, and so validates the unchanged fields of an update too.
func lacksRatcheting(ctx context.Context, c *kube.Cluster) (bool, error) {
	data, err := c.Core.Discovery().RESTClient().Get().AbsPath("/version").Do(ctx).Raw()
	if err != nil {
		return false, err
	}
	var info version.Info
	if err := json.Unmarshal(data, &info); err != nil {
		return false, fmt.Errorf("read the server's version: %w", err)
	}
	server, _ := utilversion.ParseGeneric(info.GitVersion) // A version that cannot be read is taken for a recent one.
	return server != nil && server.Major() == 1 && server.Minor() < 30, nil
}

// writeFence adds a fence to a CRD that was just read. It returns the losses that the fence cannot refuse.
func (st *step) writeFence(ctx context.Context, item *tracked, live change.Live, f fence.Fence) ([]fence.Loss, error) {
	fenced, unfenced := f.Raise(live.CRD)
	_, err := st.setVersions(ctx, item, live.CRD, fenced)
	return unfenced, err
}

// setVersions gives a CRD that was just read the versions of another. A run with no release leaves their fields to the installer.
func (st *step) setVersions(ctx context.Context, item *tracked, live metav1.Object, from *meta.CRD) (*unstructured.Unstructured, error) {
	editor := st.editorOf(item)
	written, err := editor.SetVersions(ctx, live.GetResourceVersion(), from)
	if err == nil && !st.Recorded && fields.PatchedByUs(written) {
		err = editor.ReturnFields(ctx)
	}
	return written, err
}

// liftFence takes the fence, if there is one, out of a CRD that was just read, and returns the CRD as it is then.
func (st *step) liftFence(ctx context.Context, item *tracked, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if fence.SignOf(live) == "" {
		return live, nil
	}
	whole, err := st.editorOf(item).Get(ctx)
	if err != nil || whole.CRD == nil {
		return nil, cmp.Or(err, change.ErrGone)
	}
	lifted, err := st.setVersions(ctx, item, live, whole.CRD) // If the two reads differ, this is a conflict.
	if err != nil || !fields.Applied(lifted) {
		return lifted, err
	}
	// The release's apply entry owned spec.versions before the fence's patch did, and gets it back.
	return st.upgradeManagedFields(ctx, item, lifted)
}

// liftOwnFence lifts a fence that this run, or an earlier run of its release, has raised.
func (st *step) liftOwnFence(ctx context.Context, item *tracked) error {
	return kube.RetryOnConflict(ctx, func() error {
		live, err := st.outlineOf(ctx, item)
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

// abandonFence lifts the fence after a failure, even if the walk has been stopped.
// A run that has lost its lock leaves that to the run that has the lock now.
func (st *step) abandonFence(ctx context.Context, item *tracked) {
	if errors.Is(context.Cause(ctx), lock.ErrLost) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), liftTimeout)
	defer cancel()
	if err := st.liftOwnFence(ctx, item); err != nil {
		firstLine, _, _ := strings.Cut(err.Error(), "\n")
		summary := "may still have its write fence: " + firstLine
		st.note(item.Finding(plan.Warning, code.FenceStays, summary, "Run again, or apply the CRD's manifest again"))
	}
}

// abandonFences is for a "crds apply --phase widen" that has failed. No installer is expected to follow it,
// so even the CRDs that it has finished with do not keep their fences.
func (w *walk) abandonFences(ctx context.Context) {
	for _, st := range w.steps {
		job, upgradesCRD := st.Job.(model.UpgradeCRD)
		if upgradesCRD && st.finished() && job.Item.Upgrade.IsLast(job.Stage) && !job.Item.Upgrade.Fence.Empty() {
			st.abandonFence(ctx, w.objectOf(job.Item))
		}
	}
}
