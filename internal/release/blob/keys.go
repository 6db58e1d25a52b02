package blob

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
)

const (
	// KeysNamespace is for accounts that may not use the Secrets of kube-system. It is created when a key has no other place.
	// Platforms on which tenants create their own namespaces reserve its prefix.
	KeysNamespace = "kube-dunnage-keys"
	// KeysHint says what to do about ErrNoPlaceForKey.
	KeysHint = "Use an administrator's account, or have one create the namespace " + KeysNamespace +
		" and let this account get, create and delete Secrets in it"

	keyField = "key"
	keyType  = "dunnage.dev/key"
	keySize  = 32
)

// keyring is what a bucket has learnt of its encryption keys. It is safe for concurrent use.
type keyring struct {
	mu   sync.Mutex
	keys map[record.Key]*keyCopies
	// beingDeleted has the namespaces that the run deletes.
	beingDeleted []string
}

// keyCopies is what is known of the copies of one key. A place is a namespace that may have a copy: see placesOf.
type keyCopies struct {
	mu       sync.Mutex
	lookedUp bool
	// values has the copies that could be read, or else the one that is yet to be stored. They differ only if someone has
	// replaced or deleted a copy. The first is from the most trusted place, and is the one that encrypts.
	values [][]byte
	// storedIn lists the places that are known to have a copy.
	storedIn []string
	// absentFrom lists the places that are known to have no copy.
	absentFrom []string
	// forbiddenIn lists the places whose Secrets this user may not read.
	forbiddenIn []string
}

// placesOf returns the namespaces that keep a copy of a key, the most trusted first. The copy in the key's own namespace
// serves those who have permissions there. The others outlast that namespace, and whatever its users do to the copy.
func placesOf(key record.Key) []string {
	places := []string{metav1.NamespaceSystem, KeysNamespace}
	if !slices.Contains(places, string(key)) {
		places = append(places, string(key))
	}
	return places
}

func (b Bucket) keyName(key record.Key) string {
	return fmt.Sprintf("dunnage.%s-key.%s.%s.%s", b.Use, key, b.Namespace, b.Owner)
}

// in returns the bucket's view of the Secrets of another namespace.
func (b Bucket) in(namespace string) Bucket {
	b.Namespace = namespace
	return b
}

// ForgetKeys makes the bucket read its keys anew.
func (b Bucket) ForgetKeys() {
	b.ring.mu.Lock()
	defer b.ring.mu.Unlock()
	clear(b.ring.keys)
}

// withKey calls fn with the copies of a key, which are read once.
func (b Bucket) withKey(ctx context.Context, key record.Key, fn func(*keyCopies) error) error {
	b.ring.mu.Lock()
	if b.ring.keys[key] == nil {
		b.ring.keys[key] = &keyCopies{}
	}
	copies := b.ring.keys[key]
	b.ring.mu.Unlock()

	copies.mu.Lock()
	defer copies.mu.Unlock()
	if !copies.lookedUp {
		if err := b.lookUp(ctx, key, copies); err != nil {
			return err
		}
	}
	return fn(copies)
}

func (b Bucket) lookUp(ctx context.Context, key record.Key, copies *keyCopies) error {
	type answer struct {
		secret    *corev1.Secret
		forbidden bool
	}
	places := placesOf(key)
	answers, err := kube.Map(ctx, places, func(place string) (answer, error) {
		secret, err := b.in(place).read(ctx, b.keyName(key))
		if apierrors.IsForbidden(err) {
			return answer{forbidden: true}, nil
		}
		return answer{secret: secret}, err
	})
	if err != nil {
		return err
	}
	for i, found := range answers {
		switch {
		case found.forbidden:
			copies.forbiddenIn = append(copies.forbiddenIn, places[i])
		case found.secret == nil:
			copies.absentFrom = append(copies.absentFrom, places[i])
		default:
			copies.values = append(copies.values, found.secret.Data[keyField])
			copies.storedIn = append(copies.storedIn, places[i])
		}
	}
	copies.lookedUp = true
	return nil
}

// ReadKeys reads several keys in parallel, so that using them takes no further request.
func (b Bucket) ReadKeys(ctx context.Context, keys []record.Key) error {
	return kube.ForEach(ctx, keys, func(key record.Key) error {
		return b.withKey(ctx, key, func(*keyCopies) error { return nil })
	})
}

// CheckKey returns ErrNoPlaceForKey unless this user can read a key or could store a new one, in a namespace that
// outlasts the run. It writes nothing.
func (b Bucket) CheckKey(ctx context.Context, key record.Key) error {
	value, err := b.encryptionKey(ctx, key)
	if err != nil {
		return err
	}
	return b.withKey(ctx, key, func(copies *keyCopies) error {
		if len(copies.storedIn) == 0 || b.outlastsRun(copies) {
			return nil
		}
		return b.tryPlaces(ctx, key, value, copies)
	})
}

// encryptionKey returns the value that encrypts. If there is none it generates one, which StoreKeys then has to store.
func (b Bucket) encryptionKey(ctx context.Context, key record.Key) (value []byte, _ error) {
	err := b.withKey(ctx, key, func(copies *keyCopies) error {
		if len(copies.values) == 0 {
			generated := make([]byte, keySize)
			_, _ = rand.Read(generated) // It never fails.
			if err := b.tryPlaces(ctx, key, generated, copies); err != nil {
				return err
			}
			copies.values = [][]byte{generated}
		}
		value = copies.values[0]
		return nil
	})
	return value, err
}

// refused reports whether a place is closed to this user: the namespace is missing, or RBAC or admission forbids the write.
func refused(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || kube.Inadmissible(err)
}

func (b Bucket) createKey(ctx context.Context, place string, key record.Key, value []byte, dryRun ...string) error {
	secret := &corev1.Secret{
		ObjectMeta: b.objectMeta(b.keyName(key), meta.PartKey),
		Type:       keyType,
		Immutable:  new(true),
		Data:       map[string][]byte{keyField: value},
	}
	secret.Labels[meta.StoreNamespaceLabel] = b.Namespace
	err := kube.Retry(ctx, func() error {
		_, err := b.in(place).Secrets().Create(ctx, secret, metav1.CreateOptions{FieldManager: FieldManager, DryRun: dryRun})
		return err
	})
	if apierrors.IsAlreadyExists(err) {
		// The Secret is this run's own if the response to an earlier attempt was lost.
		existing, readErr := b.in(place).read(ctx, secret.Name)
		if readErr == nil && existing != nil && bytes.Equal(existing.Data[keyField], value) {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("write Secret %s/%s: %w", place, secret.Name, err)
	}
	return nil
}

// StoreKeys gives each place that lacks it a copy of each key, as far as this user may. It fails if a key is then stored
// nowhere, or only in a namespace that the run deletes.
// Call it after the chunks are written and before the head is: the chunks of a killed run then lead to every key that it has left.
func (b Bucket) StoreKeys(ctx context.Context, keys []record.Key) error {
	return kube.ForEach(ctx, keys, func(key record.Key) error {
		return b.withKey(ctx, key, func(copies *keyCopies) error {
			if len(copies.values) == 0 {
				return nil // The key is lost, or is not for this user to read.
			}
			failures := map[string]error{}
			copies.absentFrom = slices.DeleteFunc(copies.absentFrom, func(place string) bool {
				if b.isBeingDeleted(place) {
					return false
				}
				err := b.createKey(ctx, place, key, copies.values[0])
				if err == nil {
					copies.storedIn = append(copies.storedIn, place)
					return true
				}
				failures[place] = err
				// The key's own namespace is tried again at the next call, since the run may create it meanwhile.
				return refused(err) && place != string(key)
			})
			if b.outlastsRun(copies) {
				return nil
			}
			if err := b.storeInKeysNamespace(ctx, key, copies.values[0], copies, failures); err != nil {
				return err
			}
			copies.storedIn = append(copies.storedIn, KeysNamespace)
			return nil
		})
	})
}

// removeKey deletes those copies of a key that this user may. A copy that stays decrypts nothing once its chunks have gone.
func (b Bucket) removeKey(ctx context.Context, key record.Key) error {
	b.ring.mu.Lock()
	delete(b.ring.keys, key)
	b.ring.mu.Unlock()
	var failures []error
	for _, place := range placesOf(key) {
		if err := b.in(place).Remove(ctx, b.keyName(key), metav1.Preconditions{}); !refused(err) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}
