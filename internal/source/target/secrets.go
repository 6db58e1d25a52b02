package target

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
)

// ListSecrets notes which Secrets the release's namespace has. In a first install, this one request
// saves the list in LocalHelmRelease, and a get in Live for each Secret that does not exist yet.
func (t *Target) ListSecrets(ctx context.Context) error {
	if t.Config == nil || t.secretLabels != nil {
		return nil
	}
	if err := t.connect(); err != nil {
		return err
	}
	found := map[string]map[string]string{}
	selection := kube.Selection{Resource: meta.Core("secrets"), Namespace: t.Namespace}
	err := t.cluster.ListMetadata(ctx, selection, func(secret *metav1.PartialObjectMetadata) error {
		found[secret.Name] = secret.Labels
		return nil
	})
	if apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("list the Secrets of the namespace %s: %w", t.Namespace, err)
	}
	t.secretLabels = found
	return nil
}

// EarlierSecrets returns the bundles before the last one, newest first, with only their Secrets and their memos.
func (t *Target) EarlierSecrets(ctx context.Context) ([]*bundle.Bundle, error) {
	if t.earlier != nil || t.Previous.Earlier == nil {
		return t.earlier, nil
	}
	earlier := []*bundle.Bundle{}
	for b, err := range t.Previous.Earlier.Bundles(ctx) {
		if err != nil {
			return nil, fmt.Errorf("read an earlier revision for its generated values: %w", err)
		}
		secrets := slices.DeleteFunc(provenance.Unpatched(b, t.Namespace), func(o bundle.Object) bool { return !meta.IsSecret(o.Ref()) })
		earlier = append(earlier, &bundle.Bundle{Objects: secrets, Memo: b.Memo})
	}
	t.earlier = earlier
	return earlier, nil
}

// Live returns an object as the cluster has it, or nil if there is none. It is nil too
// if the user may not read it: the planner then refuses the run, and names the permission.
func (t *Target) Live(ctx context.Context, version string, ref bundle.Ref) (live *unstructured.Unstructured, err error) {
	if ref.Namespace == "" {
		ref.Namespace = t.Namespace
	}
	_, listed := t.secretLabels[ref.Name]
	knownToBeAbsent := meta.IsSecret(ref) && ref.Namespace == t.Namespace && t.secretLabels != nil && !listed
	if t.Config == nil || ref.Name == "" || knownToBeAbsent {
		return nil, nil
	}
	if live, read := t.live[ref]; read {
		return live, nil
	}
	live, err = t.readLive(ctx, ref.GroupKind().WithVersion(version), ref)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("read %s: %w", ref, err)
	}
	t.live[ref] = live
	return live, nil
}

func (t *Target) readLive(ctx context.Context, gvk schema.GroupVersionKind, ref bundle.Ref) (*unstructured.Unstructured, error) {
	if err := t.connect(); err != nil {
		return nil, err
	}
	if meta.IsSecret(ref) { // This needs no discovery.
		return t.cluster.Get(ctx, meta.Core("secrets"), ref.Namespace, ref.Name)
	}
	if _, err := t.APIs(ctx); err != nil {
		return nil, err
	}
	return t.read(ctx, gvk, ref.Namespace, ref.Name)
}
