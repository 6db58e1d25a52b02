package gate

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
)

// savedCopy is what the gate remembers of an object in one of its backups.
type savedCopy struct {
	version, resourceVersion string
	content                  impact.Content
}

func copyOf(object *unstructured.Unstructured) savedCopy {
	return savedCopy{object.GroupVersionKind().Version, object.GetResourceVersion(), impact.ContentOf(object)}
}

// deferredCopy is a copy of an object that is only in memory, and goes into a backup when the gate closes.
type deferredCopy struct {
	kind   catalog.Kind
	object *unstructured.Unstructured
}

// copies knows the latest backed-up copy of each object. It is safe for concurrent use.
type copies struct {
	mu       sync.Mutex
	saved    map[types.UID]savedCopy
	deferred map[types.UID]deferredCopy
}

func newCopies() *copies {
	return &copies{saved: map[types.UID]savedCopy{}, deferred: map[types.UID]deferredCopy{}}
}

func (c *copies) add(saved map[types.UID]savedCopy) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.saved, saved)
}

func (c *copies) get(uid types.UID) (savedCopy, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	saved, found := c.saved[uid]
	return saved, found
}

func (c *copies) has(uid types.UID) bool {
	_, found := c.get(uid)
	return found
}

// hasResourceVersion reports whether the latest copy is of this very resourceVersion.
func (c *copies) hasResourceVersion(object impact.Object) bool {
	saved, found := c.get(object.UID)
	return found && saved.resourceVersion == object.ResourceVersion
}

// resourceOf returns the resource in the version of an object's copy, or in its kind's preferred version if there is no copy.
func (c *copies) resourceOf(object impact.Object) schema.GroupVersionResource {
	if saved, found := c.get(object.UID); found {
		return object.Kind.At(saved.version)
	}
	return object.Kind.Resource()
}

// needsCopy reports whether destroying an object would lose something that is in no backup.
func (c *copies) needsCopy(live *unstructured.Unstructured, rule impact.Backup) bool {
	saved, found := c.get(live.GetUID())
	switch {
	case found:
		return saved.resourceVersion != live.GetResourceVersion() && saved.content != impact.ContentOf(live)
	case rule == impact.IfEdited:
		return fields.Edited(live)
	case rule == impact.IfCustomized:
		return fields.Customized(live)
	}
	return rule == impact.Always
}

// deferCopy keeps a copy in memory until the gate closes. It replaces an earlier one of the same object.
func (c *copies) deferCopy(kind catalog.Kind, object *unstructured.Unstructured) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deferred[object.GetUID()] = deferredCopy{kind, object}
}

func (c *copies) takeDeferred() []deferredCopy {
	c.mu.Lock()
	defer c.mu.Unlock()
	deferred := slices.Collect(maps.Values(c.deferred))
	clear(c.deferred)
	return deferred
}
