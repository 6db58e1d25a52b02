package migrate

import (
	"context"
	"errors"
	"hash/maphash"
	"reflect"
	"strings"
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

// errEntriesKeepChanging makes the rewrite of an object start again.
var errEntriesKeepChanging = errors.New("its managedFields change faster than they can be moved")

// sweep is the writing part of a migration.
type sweep struct {
	*migration
	refused tally.Objects
	// changed has the objects that their write has changed, although the check had predicted that it would not.
	changed tally.Objects

	mu          sync.Mutex
	done, total int
	// left has a hash of each object's UID and resourceVersion as the migration left it.
	// It is the only memory that grows with the number of objects.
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
	for _, warning := range m.changes(&s.changed, s.total) {
		if m.opts.OnFinding != nil {
			m.opts.OnFinding(warning)
		}
	}
	if err := m.failure(m.denials(&s.refused, s.total), err, false); err != nil {
		return s.done, err
	}
	if s.done < s.total {
		s.total = s.done // The remaining objects were deleted meanwhile.
		s.advance(0)
	}
	return s.done, nil
}

func (s *sweep) first(ctx context.Context, obj *unstructured.Unstructured) error {
	if s.needs(obj) {
		var err error
		obj, err = s.write(ctx, obj)
		if obj == nil {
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
		lagged, err := s.awaitAgreement(ctx)
		if lagged {
			clear(s.left) // Any of the migration's own writes may have gone to the server that lagged.
		}
		if err == nil {
			err = s.secondPass(ctx)
		}
		outdated := s.outdated.Swap(false)
		if lagged || outdated {
			s.annotate(ctx, nil) // The objects before the checkpoint may be in the old version too.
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

func (s *sweep) secondPass(ctx context.Context) error {
	found, err := s.hasAny(ctx, s.needsSecondWrite)
	if !found {
		return err
	}
	return s.each(ctx, s.second, nil)
}

func (s *sweep) needsSecondWrite(obj metav1.Object) bool {
	nothingToRetire := s.retiring != nil && !s.hasStaleEntries(obj)
	return !nothingToRetire && !s.asLeft(obj)
}

func (s *sweep) second(ctx context.Context, obj *unstructured.Unstructured) (err error) {
	if !s.needsSecondWrite(obj) {
		return nil
	}
	if s.severalServers {
		var outdated bool
		obj, outdated, err = s.touch(ctx, obj)
		if obj == nil || err != nil {
			return err
		}
		s.outdated.CompareAndSwap(false, outdated)
	}
	obj, err = s.write(ctx, obj)
	if obj != nil {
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
	written, done, err := s.rewriteAsRead(ctx, obj)
	if err == nil && !done {
		written, err = s.rewrite(ctx, written)
	}
	if kube.Inadmissible(err) || writer.IsLoss(err) {
		s.refused.Add(s.ref(obj), err.Error())
		return nil, nil
	}
	return written, err
}

// rewriteAsRead is the first try at an object, and the write that costs the server least: a merge patch that the
// resourceVersion guards. Unless that is the end of it, it returns the object as rewrite must take it.
func (s *sweep) rewriteAsRead(ctx context.Context, obj *unstructured.Unstructured) (_ *unstructured.Unstructured, done bool, _ error) {
	var change kube.MetadataPatch
	if s.hasStaleEntries(obj) {
		entries, err := s.movedEntries(ctx, obj)
		if err != nil {
			return nil, false, err
		}
		change.ManagedFields = new(writer.ManagedFields(entries))
	}
	patch, err := writer.MetadataPatch(change, metav1.Preconditions{ResourceVersion: new(obj.GetResourceVersion())})
	if err != nil {
		return nil, false, err
	}
	written, err := s.writer.Patch(ctx, obj, patch)
	if apierrors.IsConflict(err) {
		live, err := s.get(ctx, obj)
		return live, live == nil, err
	}
	if written == nil || err != nil {
		return nil, true, err
	}
	// No other write has come between, so what differs is the server's doing.
	if s.predictor.inUse() {
		differing := changedFields(obj, written)
		if len(differing) > 0 && s.predictor.expectsNoChange(ctx, obj) {
			s.changed.Add(s.ref(obj), strings.Join(differing, ", "))
		}
	}
	return written, !s.hasStaleEntries(written), nil
}

// rewrite stores one object anew, until its managedFields are as they should be. It returns nil if the object has been
// deleted. If the first write fills in a default, the server makes the migration that field's manager, and a second write
// has to remove that entry.
func (m *migration) rewrite(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	err := kube.RetryOnConflict(ctx, func() (err error) {
		obj, err = m.tryRewrite(ctx, obj)
		if errors.Is(err, errEntriesKeepChanging) {
			obj, err = m.tryRewrite(ctx, obj) // A second write is common, so it comes with no pause.
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return obj, nil
}

// tryRewrite makes one write. Beside a conflict, it returns the object as the next try must take it.
func (m *migration) tryRewrite(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	patch, err := m.rewritePatch(ctx, obj)
	if err != nil {
		return obj, err
	}
	written, err := m.writer.Patch(ctx, obj, patch)
	if err == nil {
		if written != nil && m.hasStaleEntries(written) {
			return written, kube.AsConflict(errEntriesKeepChanging)
		}
		return written, nil
	}
	// The server reports a failed test in a JSON patch as it does an invalid object.
	testMayHaveFailed := patch.Type == types.JSONPatchType && apierrors.IsInvalid(err)
	if !apierrors.IsConflict(err) && !testMayHaveFailed {
		return obj, err
	}
	live, readErr := m.get(ctx, obj)
	if live == nil {
		return nil, readErr
	}
	if testMayHaveFailed && reflect.DeepEqual(live.GetManagedFields(), obj.GetManagedFields()) {
		return obj, err // The test has passed, so the object itself is invalid.
	}
	return live, kube.AsConflict(errEntriesKeepChanging)
}

// rewritePatch guards the write by the managedFields alone, not by the
// resourceVersion, so that it gets through to an object that is written all the time.
func (m *migration) rewritePatch(ctx context.Context, obj *unstructured.Unstructured) (writer.Patch, error) {
	if !m.hasStaleEntries(obj) {
		return writer.Unchanged(), nil
	}
	entries, err := m.movedEntries(ctx, obj)
	if err != nil {
		return writer.Patch{}, err
	}
	seen, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "metadata", "managedFields")
	return writer.JSONPatch(
		writer.Operation{Op: "test", Path: "/metadata/managedFields", Value: seen},
		writer.Operation{Op: "replace", Path: "/metadata/managedFields", Value: writer.ManagedFields(entries)},
	)
}
