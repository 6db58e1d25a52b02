package blob

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
)

// SetDeletedNamespaces names the namespaces that the run deletes. No key is put into one, and a copy that is there does not count.
func (b Bucket) SetDeletedNamespaces(namespaces []string) {
	b.ring.mu.Lock()
	defer b.ring.mu.Unlock()
	b.ring.beingDeleted = namespaces
}

func (b Bucket) isBeingDeleted(namespace string) bool {
	b.ring.mu.Lock()
	defer b.ring.mu.Unlock()
	return slices.Contains(b.ring.beingDeleted, namespace)
}

func (b Bucket) outlastsRun(copies *keyCopies) bool {
	return slices.ContainsFunc(copies.storedIn, func(place string) bool { return !b.isBeingDeleted(place) })
}

// tryPlaces asks in a dry run whether any place that outlasts the run would take a copy of a key.
func (b Bucket) tryPlaces(ctx context.Context, key record.Key, value []byte, copies *keyCopies) error {
	failures := map[string]error{}
	for _, place := range copies.absentFrom {
		if b.isBeingDeleted(place) {
			continue
		}
		err := b.createKey(ctx, place, key, value, metav1.DryRunAll)
		if err == nil {
			return nil
		}
		failures[place] = err
	}
	return b.storeInKeysNamespace(ctx, key, value, copies, failures, metav1.DryRunAll)
}

// storeInKeysNamespace is the last resort for a key. It creates KeysNamespace if need be.
// failures has the error of each place that was tried before.
func (b Bucket) storeInKeysNamespace(
	ctx context.Context, key record.Key, value []byte, copies *keyCopies, failures map[string]error, dryRun ...string,
) error {
	// A refusal says that the user needs another place. Any other failure is passed on.
	for _, place := range slices.Sorted(maps.Keys(failures)) {
		if !refused(failures[place]) {
			return failures[place]
		}
	}
	if slices.Contains(copies.forbiddenIn, KeysNamespace) || b.isBeingDeleted(KeysNamespace) {
		return b.noPlace(key, failures)
	}
	// The server checks permissions first, so only a user who may create the Secret is told that its namespace is missing.
	err := b.createKey(ctx, KeysNamespace, key, value, dryRun...)
	if apierrors.IsNotFound(err) {
		err = b.createKeysNamespace(ctx, dryRun)
		if err == nil && len(dryRun) == 0 {
			err = b.createKey(ctx, KeysNamespace, key, value)
		}
	}
	if err != nil && refused(err) {
		return b.noPlace(key, failures)
	}
	return err
}

func (b Bucket) createKeysNamespace(ctx context.Context, dryRun []string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: KeysNamespace}}
	_, err := kube.Fetch(ctx, func() (*corev1.Namespace, error) {
		return b.Cluster.Core.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: FieldManager, DryRun: dryRun})
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create namespace %s: %w", KeysNamespace, err)
	}
	return nil
}

// noPlace explains why no place has taken a key.
func (b Bucket) noPlace(key record.Key, failures map[string]error) error {
	denied := fmt.Errorf("%w: you may not get and create Secrets in namespace %s", ErrNoPlaceForKey, record.AdminKey)
	switch {
	case key == record.AdminKey:
		return denied
	case b.isBeingDeleted(string(key)):
		return fmt.Errorf("%w, and this run deletes namespace %s", denied, key)
	case apierrors.IsNotFound(failures[string(key)]):
		return fmt.Errorf("%w, and namespace %s does not exist", denied, key)
	}
	return fmt.Errorf("%w or %s", denied, key)
}

// RemoveOrphanedKeys is for a record whose namespace is being deleted. As far as this user may, it deletes the record's keys, and
// those of the namespace's backups that are known to be gone. If the user may not list Secrets in all namespaces,
// it deletes the keys named in likely, and searches only their namespaces and KeysNamespace.
func (b Bucket) RemoveOrphanedKeys(ctx context.Context, likely []record.Key) error {
	keys := meta.StorePartLabel + "=" + meta.PartKey + "," + meta.StoreNamespaceLabel + "=" + b.Namespace
	removeIn := func(namespace string) error {
		selection := kube.Selection{Resource: meta.Core("secrets"), Namespace: namespace, Labels: keys}
		var failures []error
		err := b.Cluster.ListMetadata(ctx, selection, func(key *metav1.PartialObjectMetadata) error {
			if !b.isOrphaned(ctx, key) {
				return nil
			}
			if err := b.in(key.Namespace).Remove(ctx, key.Name, metav1.Preconditions{UID: &key.UID}); !refused(err) {
				failures = append(failures, err)
			}
			return nil
		})
		return errors.Join(err, errors.Join(failures...))
	}
	if err := removeIn(metav1.NamespaceAll); !apierrors.IsForbidden(err) {
		return err
	}
	var failures []error
	for _, key := range likely {
		failures = append(failures, b.removeKey(ctx, key))
	}
	for _, place := range append([]record.Key{KeysNamespace}, likely...) {
		if err := removeIn(string(place)); !refused(err) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// isOrphaned reports whether a key belongs to this record, or to a backup that is gone. Other releases delete their own keys.
func (b Bucket) isOrphaned(ctx context.Context, key *metav1.PartialObjectMetadata) bool {
	owner := key.Labels[meta.StoreOwnerLabel]
	if meta.StoreUse(key.Labels[meta.StoreLabel]) != meta.StoreBackup {
		return meta.StoreUse(key.Labels[meta.StoreLabel]) == b.Use && owner == b.Owner
	}
	head, err := NewBucket(b.Cluster, b.Namespace, meta.StoreBackup, owner).Head(ctx)
	return head == nil && err == nil
}
