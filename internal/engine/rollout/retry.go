package rollout

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
)

const (
	// requestTimeout is a little over the API server's own.
	requestTimeout = 70 * time.Second
	// serverLag is how long one of several API servers may take to learn of what another has stored.
	serverLag = 10 * time.Second
)

// retry calls try again after a transient error, and while a webhook is down. Only the end of the walk bounds it,
// since the run itself may be restarting that webhook.
func (st *step) retry(ctx context.Context, try func() error) error {
	return st.retryThroughLag(ctx, func(error) bool { return false }, try)
}

// retryThroughLag is retry that, for the first serverLag, also tries again after the errors that mayBeLag picks.
func (st *step) retryThroughLag(ctx context.Context, mayBeLag func(error) bool, try func() error) error {
	start := time.Now()
	return kube.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}.Poll(ctx, func() (bool, error) {
		err := try()
		if err == nil || errors.As(err, new(failure)) {
			return true, err
		}
		lagging := time.Since(start) < serverLag && mayBeLag(err)
		if !lagging && !kube.Transient(err) && !kube.WebhookDown(err) {
			return true, err
		}
		st.freeSlot()
		st.reportWaiting("the request failed and will be retried: "+err.Error(), "retry")
		return false, nil
	})
}

// fetch is retry for a call that returns a value.
func fetch[T any](ctx context.Context, st *step, try func() (T, error)) (result T, _ error) {
	err := st.retry(ctx, func() (err error) {
		result, err = try()
		return err
	})
	return result, err
}

// write makes a request that changes the cluster, with retries. Once it is sent, it finishes even if the walk stops.
// The item, which may be nil, is marked as written unless the request was certainly refused, or never sent.
func (st *step) write(ctx context.Context, item *tracked, request func(context.Context) error) error {
	mayBeLag := func(err error) bool {
		// A quota's controller takes a moment to notice a higher limit, or that a hook's predecessor has gone.
		// Admission reads limit ranges from a cache.
		missesEarlierStep := st.missesEarlierWrite(item, err) || st.awaitsValue(err) || st.deniedBeforeAdmissionChange(err)
		return kube.NotServed(err) || kube.ExceedsQuota(err) || kube.BreaksLimitRange(err) || missesEarlierStep
	}
	mayHaveWritten := false
	return st.retryThroughLag(ctx, mayBeLag, func() error {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		requestCtx, cancel := kube.FinishOnceSent(ctx, requestTimeout)
		defer cancel()
		err := request(requestCtx)
		switch {
		case !kube.Rejected(err):
			mayHaveWritten = true
			st.markWritten(item)
		case mayHaveWritten && ctx.Err() != nil:
			return context.Cause(ctx) // The caller must not conclude from this try that an earlier one had no effect.
		}
		return st.redactError(item, err)
	})
}

// redactError hides the values of a Secret, which the server or a webhook may quote when it refuses a write.
func (st *step) redactError(item *tracked, err error) error {
	if err == nil || item == nil || !meta.IsSecret(item.Ref) {
		return err
	}
	forms := []*unstructured.Unstructured{item.Live}
	if item.Desired != nil {
		forms = append(forms, item.Desired.Unstructured)
	}
	return redact.About(forms...).Unless(st.ShowSecrets).Error(err)
}

// missesEarlierWrite reports whether a write may have failed only because the server has yet to learn of
// what this run wrote before it: a CRD, a namespace, or that namespace's default ServiceAccount.
func (st *step) missesEarlierWrite(item *tracked, err error) bool {
	if item == nil || item.Desired == nil || kube.Denied(err) {
		return false
	}
	if apierrors.IsNotFound(err) || kube.MissingPrerequisite(err) {
		return true
	}
	provider := st.providerOf(item)
	hasNewSchema := provider != nil && provider.Action.Writes()
	breaksSchema := kube.BreaksSchema(err) || apierrors.IsInvalid(err)
	return hasNewSchema && breaksSchema
}

// get reads an item through the version that it is written through. It returns nil if the object or its whole kind has gone.
// If only that version is not served, it gives a server that lags time to catch up, and then fails.
func (st *step) get(ctx context.Context, item *tracked) (live *unstructured.Unstructured, _ error) {
	err := st.retryThroughLag(ctx, kube.NotServed, func() (err error) {
		live, err = st.cluster.Get(ctx, item.Resource(), item.Ref.Namespace, item.Ref.Name)
		return served.IgnoreGone(ctx, st.cluster, item.Resource(), err)
	})
	return live, err
}

// getSame is get for the object with this UID. It returns nil if another object has taken the name.
func (st *step) getSame(ctx context.Context, item *tracked, uid types.UID) (*unstructured.Unstructured, error) {
	live, err := st.get(ctx, item)
	if live == nil || live.GetUID() != uid {
		return nil, err
	}
	return live, nil
}

// servedVersion returns the given version of a kind, or another if this run has made its CRD stop serving that one.
func (st *step) servedVersion(ctx context.Context, kind catalog.Kind, version string) (string, error) {
	if crd := st.objects[meta.CRDRef(kind.CRDName())]; crd == nil || crd.Upgrade == nil {
		return version, nil
	}
	resource, err := served.Resource(ctx, st.cluster, kind.At(version))
	return resource.Version, err
}

// applyOptions are the preconditions of a server-side apply, and whether it may take fields from other field managers.
type applyOptions struct {
	uid             types.UID
	resourceVersion string
	unforced        bool
}

// request returns what an apply of an item's body sends, and how.
func (o applyOptions) request(item *tracked, body *unstructured.Unstructured) (*unstructured.Unstructured, kube.Write) {
	guarded := fields.ShallowCopy(body)
	guarded.SetNamespace(item.Ref.Namespace)
	guarded.SetUID(o.uid)
	guarded.SetResourceVersion(o.resourceVersion)
	return guarded, kube.Write{Manager: cmp.Or(item.Installer, meta.Manager), Unforced: o.unforced}
}

// sendApply makes a server-side apply, and keeps the server's answer as the item's result.
func (st *step) sendApply(ctx context.Context, item *tracked, body *unstructured.Unstructured, options applyOptions) error {
	if meta.IsCRD(item.Ref) {
		_, err := st.sendCRD(ctx, item, body, options)
		return err
	}
	guarded, how := options.request(item, body)
	return st.write(ctx, item, func(ctx context.Context) error {
		written, err := st.cluster.Apply(ctx, item.Resource(), guarded, how)
		if err == nil {
			item.Result.Object = written
		}
		return err
	})
}

// sendUpdate makes an update, with the object's resourceVersion as its precondition.
func (st *step) sendUpdate(
	ctx context.Context, item *tracked, object *unstructured.Unstructured,
) (written *unstructured.Unstructured, _ error) {
	err := st.write(ctx, item, func(ctx context.Context) (err error) {
		written, err = st.cluster.Replace(ctx, item.Resource(), object, kube.Write{Manager: meta.Manager})
		return err
	})
	return written, err
}

// patchMetadata patches an object's metadata, unless the object has changed since it was read.
func (st *step) patchMetadata(
	ctx context.Context, item *tracked, read metav1.Object, patch kube.MetadataPatch, manager string,
) (written *unstructured.Unstructured, _ error) {
	err := st.write(ctx, item, func(ctx context.Context) (err error) {
		written, err = st.cluster.PatchMetadata(ctx, item.Resource(), read, patch, kube.Write{Manager: manager})
		return err
	})
	return written, err
}

// editLive reads an object that a list has found, and calls edit with it as it is now, and again after each conflict.
// It does nothing if the object has gone. The kind that edit gets has a version that is served.
func (st *step) editLive(
	ctx context.Context, object catalog.Object, edit func(context.Context, catalog.Kind, *unstructured.Unstructured) error,
) error {
	defer st.markProgress()
	return kube.RetryOnConflict(ctx, func() error {
		return st.write(ctx, nil, func(ctx context.Context) error {
			kind := object.Kind
			live, err := served.Get(ctx, st.cluster, kind.Resource(), object.GetNamespace(), object.GetName())
			if live == nil || live.GetUID() != object.GetUID() {
				return err
			}
			if version := live.GroupVersionKind().Version; version != kind.Resource().Version {
				kind.Versions = []string{version}
			}
			return served.IgnoreGone(ctx, st.cluster, kind.Resource(), edit(ctx, kind, live))
		})
	})
}
