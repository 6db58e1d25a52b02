package migrate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"dunnage.dev/dunnage/internal/object/meta"
)

// maxShapes bounds the translations that are remembered.
const maxShapes = 512

// shapeKey is equal for objects that have the same fields, owned in the same way.
type shapeKey [sha256.Size]byte

// shape caches the translation for one shapeKey. Its sets are nil until that is known.
type shape struct {
	mu   sync.Mutex
	sets []*fieldpath.Set
}

// translate returns, for each entry, the fields that it owns as the target
// version names them.
//
// Only the conversion webhook knows how the fields of two versions correspond.
// The server consults it to find conflicts, so a dry-run apply that changes a
// field in the target version is refused in the name of exactly the field managers
// that own it in any version. A field whose manager cannot be found out is given
// to nobody: then no apply prunes it, and the next that sets it owns it.
func (m *migration) translate(ctx context.Context, obj *unstructured.Unstructured, entries []entry) ([]*fieldpath.Set, error) {
	var root props
	version := meta.Version(m.crd, m.target)
	if version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
		root = *version.Schema.OpenAPIV3Schema
	}
	nodes := nodesOf(obj.Object, root)
	known := m.shapeOf(nodes, entries)
	known.mu.Lock()
	defer known.mu.Unlock()
	sets := known.sets
	if sets == nil {
		p := &prober{migration: m, obj: obj, entries: entries, status: version.Subresources != nil && version.Subresources.Status != nil}
		owners, err := p.owners(ctx, nodes)
		if err != nil {
			return nil, err
		}
		sets = assemble(nodes, owners, entries)
		// The answers are valid for other objects of this shape only if this object has not changed since it was read.
		live, err := m.get(ctx, obj)
		if err != nil {
			return nil, err
		}
		if live != nil && live.GetResourceVersion() == obj.GetResourceVersion() {
			known.sets = sets
		}
	}
	whole := make([]*fieldpath.Set, len(entries))
	for i, e := range entries {
		whole[i] = sets[i].Union(e.set.Difference(outsideMetadata(e.set)))
	}
	return whole, nil
}

func outsideMetadata(set *fieldpath.Set) *fieldpath.Set {
	return set.RecursiveDifference(fieldpath.NewSet(fieldpath.MakePathOrDie("metadata")))
}

func (m *migration) shapeOf(nodes []node, entries []entry) *shape {
	var text []byte
	for _, n := range nodes {
		text = fmt.Appendln(text, n.path)
	}
	for _, e := range entries {
		text = fmt.Appendln(text, e.APIVersion, e.Operation, e.Subresource, outsideMetadata(e.set))
	}
	key := shapeKey(sha256.Sum256(text))
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shapes[key] == nil {
		if len(m.shapes) == maxShapes {
			clear(m.shapes)
		}
		m.shapes[key] = &shape{}
	}
	return m.shapes[key]
}

// assemble turns the field managers of each node into a set for each entry, and adds
// the list items that a probe says nothing about.
func assemble(nodes []node, owners [][]int, entries []entry) []*fieldpath.Set {
	present := fieldpath.NewSet()
	for _, n := range nodes {
		present.Insert(n.path)
	}
	sets := make([]*fieldpath.Set, len(entries))
	for i, e := range entries {
		set := fieldpath.NewSet()
		for j, n := range nodes {
			if slices.Contains(owners[j], i) {
				set.Insert(n.path)
			}
		}
		// renamed has the items that the entry owned in a list which the target version does not have under that name.
		renamed := map[string]bool{}
		outsideMetadata(e.set).Difference(present).Iterate(func(path fieldpath.Path) {
			renamed[path[0].String()+path[len(path)-1].String()] = true
		})
		for _, n := range nodes {
			if n.item == 0 {
				continue
			}
			item := n.path[:n.item]
			// To apply a field of an item is to apply the item and its keys.
			applied := e.Operation == metav1.ManagedFieldsOperationApply && ownsBelow(set, item)
			inRenamedList := renamed[item[0].String()+item[n.item-1].String()] && !ownedByAny(entries, item)
			if applied || inRenamedList {
				set.Insert(n.path)
			}
		}
		sets[i] = set
	}
	return sets
}

func ownsBelow(set *fieldpath.Set, path fieldpath.Path) bool {
	for _, element := range path {
		set = set.WithPrefix(element)
	}
	return !set.Empty()
}

func ownedByAny(entries []entry, path fieldpath.Path) bool {
	return slices.ContainsFunc(entries, func(e entry) bool { return e.set.Has(path) })
}
