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

// lateCopy is an object that is in no backup yet.
type lateCopy struct {
	kind   catalog.Kind
	object *unstructured.Unstructured
}

// copies knows the latest copy of each object. It is safe for concurrent use.
type copies struct {
	mu    sync.Mutex
	saved map[types.UID]savedCopy
	late  map[types.UID]lateCopy
}

func newCopies() *copies {
	return &copies{saved: map[types.UID]savedCopy{}, late: map[types.UID]lateCopy{}}
}

func (c *copies) add(saved map[types.UID]savedCopy) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.saved, saved)
}

func (c *copies) get(uid types.UID) (savedCopy, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	saved, has := c.saved[uid]
	return saved, has
}

func (c *copies) hasAny(uid types.UID) bool {
	_, has := c.get(uid)
	return has
}

// hasVersion reports whether the latest copy is of this very resourceVersion.
func (c *copies) hasVersion(object impact.Object) bool {
	saved, has := c.get(object.UID)
	return has && saved.resourceVersion == object.ResourceVersion
}

// resourceOf returns the resource through which an object reads as its copy does.
func (c *copies) resourceOf(object impact.Object) schema.GroupVersionResource {
	if saved, has := c.get(object.UID); has {
		return object.Kind.At(saved.version)
	}
	return object.Kind.Resource()
}

// lacks reports whether destroying an object would lose something that is in no backup.
func (c *copies) lacks(live *unstructured.Unstructured, rule impact.Backup) bool {
	saved, has := c.get(live.GetUID())
	switch {
	case has:
		return saved.resourceVersion != live.GetResourceVersion() && saved.content != impact.ContentOf(live)
	case rule == impact.IfEdited:
		return fields.Edited(live)
	}
	return rule == impact.Always
}

// holdLate keeps a copy in memory until the gate closes. It replaces an earlier one of the same object.
func (c *copies) holdLate(kind catalog.Kind, object *unstructured.Unstructured) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.late[object.GetUID()] = lateCopy{kind, object}
}

func (c *copies) takeLate() []lateCopy {
	c.mu.Lock()
	defer c.mu.Unlock()
	late := slices.Collect(maps.Values(c.late))
	clear(c.late)
	return late
}
