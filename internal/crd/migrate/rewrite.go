package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"hash/maphash"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
)

// maxAttempts bounds the writes to an object whose managers keep changing.
const maxAttempts = 30

// sweep is the writing part of a migration.
type sweep struct {
	*migration
	refused tally.Objects

	mu          sync.Mutex
	done, total int
	// left holds a hash of each object's UID and resourceVersion as we left it:
	// the only memory that grows with the number of objects.
	left map[uint64]struct{}
	seed maphash.Seed
	// outdated is set when a pass has found an object back in an old version.
	outdated atomic.Bool
}

// rewriteAll goes over the objects twice at least. The second pass writes only those
// that were created or changed during the first: a request that was under way
// when the storage version moved still writes the old one.
func (m *migration) rewriteAll(ctx context.Context, total int) (int, error) {
	s := &sweep{migration: m, total: total, left: map[uint64]struct{}{}, seed: maphash.MakeSeed()}
	s.advance(0)
	err := m.each(ctx, s.first, func(last metav1.Object) {
		if m.retiring == nil && s.refused.Count() == 0 {
			m.saveCheckpoint(ctx, last)
		}
	})
	if err == nil && s.refused.Count() == 0 {
		err = s.recheck(ctx)
	}
	if err := m.failure(m.denials(&s.refused, s.total), err, false); err != nil {
		return s.done, err
	}
	if s.done < s.total {
		s.total = s.done // The others were deleted meanwhile.
		s.advance(0)
	}
	return s.done, nil
}

func (s *sweep) first(ctx context.Context, obj *unstructured.Unstructured) error {
	if s.needs(obj) {
		var err error
		if obj, err = s.write(ctx, obj); obj == nil {
			return err
		}
		s.advance(1)
	}
	s.leave(obj)
	return nil
}

// recheck makes the second pass, and more of them while an API server is seen to lag.
func (s *sweep) recheck(ctx context.Context) error {
	var deadline time.Time
	for {
		lagged, err := s.awaitQuiet(ctx)
		if lagged {
			clear(s.left) // Any of our own writes may have gone to that server.
		}
		if err == nil {
			err = s.each(ctx, s.second, nil)
		}
		outdated := s.outdated.Swap(false)
		if lagged || outdated {
			s.annotate(ctx, nil) // What lies before the checkpoint is not safe either.
		}
		switch {
		case err != nil || !outdated || s.refused.Count() > 0:
			return err
		case deadline.IsZero():
			deadline = time.Now().Add(servingTimeout)
		case time.Now().After(deadline):
			return s.errLagging()
		}
		s.advance(0)
	}
}

func (s *sweep) second(ctx context.Context, obj *unstructured.Unstructured) (err error) {
	if s.asLeft(obj) || s.retiring != nil && !s.untidy(obj) {
		return nil
	}
	if s.several {
		var outdated bool
		if obj, outdated, err = s.touch(ctx, obj); obj == nil || err != nil {
			return err
		}
		s.outdated.CompareAndSwap(false, outdated)
	}
	if obj, err = s.write(ctx, obj); obj != nil {
		s.leave(obj)
	}
	return err
}

func (s *sweep) leave(obj metav1.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.left[s.hash(obj)] = struct{}{}
}

func (s *sweep) asLeft(obj metav1.Object) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.left[s.hash(obj)]
	return ok
}

func (s *sweep) hash(obj metav1.Object) uint64 {
	return maphash.String(s.seed, string(obj.GetUID())+"/"+obj.GetResourceVersion())
}

func (s *sweep) advance(by int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.done += by
	s.total = max(s.total, s.done)
	if s.opts.OnProgress != nil {
		s.opts.OnProgress(s.done, s.total)
	}
}

// write returns the object as rewritten, or nil if it is gone or was refused.
func (s *sweep) write(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	written, err := s.rewrite(ctx, obj)
	if kube.Inadmissible(err) || writer.IsLoss(err) {
		s.refused.Add(s.ref(obj), err.Error())
		return nil, nil
	}
	return written, err
}

// rewrite stores one object anew, until its managedFields are as they should
// be. That takes a second write where the first fills in a default, because the
// server makes the writer its owner.
func (m *migration) rewrite(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	for range maxAttempts {
		patch, err := m.rewritePatch(ctx, obj)
		if err != nil {
			return nil, err
		}
		written, err := m.writer.Patch(ctx, obj, patch)
		if err == nil && (written == nil || !m.untidy(written)) {
			return written, nil
		}
		if err != nil {
			// The server reports a failed test in a patch as it does an invalid object.
			testFailed := patch.Type == types.JSONPatchType && apierrors.IsInvalid(err)
			if !apierrors.IsConflict(err) && !testFailed {
				return nil, err
			}
			live, readErr := m.get(ctx, obj)
			if live == nil {
				return nil, readErr
			}
			if apierrors.IsInvalid(err) && reflect.DeepEqual(live.GetManagedFields(), obj.GetManagedFields()) {
				return nil, err
			}
			written = live
		}
		obj = written
	}
	return nil, errors.New("its managedFields change faster than they can be moved")
}

// rewritePatch guards the write by the managedFields alone, not by the
// resourceVersion, so that it gets through to an object that is written all the time.
func (m *migration) rewritePatch(ctx context.Context, obj *unstructured.Unstructured) (writer.Patch, error) {
	if !m.untidy(obj) {
		return writer.Unchanged(), nil
	}
	entries, err := m.movedEntries(ctx, obj)
	if err != nil {
		return writer.Patch{}, err
	}
	seen, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "metadata", "managedFields")
	patch, err := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/managedFields", "value": seen},
		{"op": "replace", "path": "/metadata/managedFields", "value": writer.ManagedFields(entries)},
	})
	return writer.Patch{Type: types.JSONPatchType, Data: patch}, err
}
