package reconciler

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// blockedPause is the longest that a removal which is blocked goes without a look, since its namespace may be waiting for it.
const blockedPause = time.Minute

// remove carries out the deletion policy, and then lets the object go.
func (p *pass) remove(ctx context.Context) (v verdict, done bool) {
	if v, blocked := p.tryRemove(ctx); blocked {
		v.Reason, v.next = v1.ReasonDeletionBlocked, earlier(v.next, time.Now().Add(blockedPause))
		p.watchBlockers(ctx, v.State)
		return v, ctx.Err() == nil
	}
	p.stopWatching()
	p.due = time.Time{}
	if err := client.IgnoreNotFound(p.setFinalizer(ctx, false)); err != nil {
		p.retryAfter(ctx, err)
	}
	return v, false
}

func (p *pass) tryRemove(ctx context.Context) (v verdict, blocked bool) {
	// In this order, so that a record which is missing was not taken by the namespace.
	err := p.readRecord(ctx)
	going, namespaceErr := p.namespaceIsGoing(ctx)
	if namespaceErr != nil {
		return p.trouble("", fmt.Errorf("read the namespace: %w", namespaceErr)), true
	}
	if going {
		return p.removeRemains(ctx)
	}
	ownerUnknown := p.rec != nil && p.rec.HistoryLost && p.rec.Controller == nil
	switch {
	case p.Deletion.Policy == v1.KeepRelease:
		if p.ours() && p.rec.Latest().State != plan.Pending {
			p.rec.Controller = nil
			_ = p.store.Save(ctx, p.rec) // If it stays, the next run finds that the object has gone.
		}
		return v, false
	case err != nil:
		v = p.trouble("", err)
		if v.Message += ". To leave the release installed, set " + p.keepPolicy(); apierrors.IsForbidden(err) {
			v.Message += "; to remove it, give the account its rights back"
		}
		return v, true
	case ownerUnknown && p.Deletion.Policy != v1.ForgetRelease:
		return p.trouble("", errors.New("the release's record is damaged, and does not say whether this object installed it. "+
			"Remove the release with dunnage delete, or leave it installed with "+p.keepPolicy())), true
	case !p.ours() && !ownerUnknown:
		return v, false // Nothing is installed, or this object has never had the release.
	case p.Suspended:
		return verdict{State: State{Stalled: true, Message: "the release is suspended. Resume it, or leave it installed with " + p.keepPolicy()}, next: p.atInterval()}, true
	}
	if v, held := p.hold(ctx); held && p.Deletion.Policy != v1.ForgetRelease {
		return v, true
	}
	attempt := record.Sum([]byte(versionOf(p.object)))
	// After a restart only a run can say what is to be watched.
	if v, waits := p.backingOff(attempt); waits && p.causes&blockerChanged == 0 && p.last.Reason != "" {
		return v, true
	}
	options := p.removalOptions()
	r := p.follow(ctx, &options, v1.ReasonDeleting, attempt)
	var result *plan.Result
	if p.Deletion.Policy == v1.ForgetRelease {
		result, err = p.library.Forget(ctx, p.Release, dunnage.ForgetOptions{Options: options})
	} else {
		result, err = p.library.Delete(ctx, p.Release, dunnage.DeleteOptions{Options: options, CRDs: p.Deletion.CRDs})
	}
	r.end(ctx, result)
	if err == nil {
		return v, false
	}
	if going, _ := p.namespaceIsGoing(ctx); going { // It has taken the record or the lock from under the run.
		return p.removeRemains(ctx)
	}
	if errors.Is(err, dunnage.ErrNotFound) {
		return v, false
	}
	return p.failed(ctx, r, result, err, nil), true
}

func (p *pass) removalOptions() dunnage.Options {
	options := p.Options
	options.Adopt, options.NoWait, options.Instances = false, false, InstancesOf(p.Deletion.Instances)
	return options
}

// InstancesOf returns the library's name for a choice.
func InstancesOf(choice v1.Instances) dunnage.Instances {
	return dunnage.Instances(strings.ToLower(string(choice)))
}

func (p *pass) keepPolicy() string { return p.SettingsPath + "deletion.policy: Keep" }
