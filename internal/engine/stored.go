package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
)

// wholeBundle reads a revision's bundle, and fails if any of it is lost. For a nil revision it returns an empty bundle.
func (r *Release) wholeBundle(ctx context.Context, revision *record.Revision) (*bundle.Bundle, error) {
	b, whole, err := r.readableBundle(ctx, revision)
	if err == nil && !whole {
		cause := revision.Damage
		if damage := r.damage(); cause == "" && len(damage) > 0 {
			cause = damage[0]
		}
		return nil, fmt.Errorf("revision %d of release %s cannot be read: %s. Apply the source of that revision instead",
			revision.Number, r.name, cause)
	}
	return b, err
}

// readableBundle reads as much of a revision's bundle as can be read, and reports whether that is all of it.
func (r *Release) readableBundle(ctx context.Context, revision *record.Revision) (_ *bundle.Bundle, whole bool, _ error) {
	if revision == nil {
		return &bundle.Bundle{}, true, nil
	}
	manifest, err := r.store.Manifest(ctx, revision.Manifest)
	if blob.Damaged(err) {
		return &bundle.Bundle{Sources: revision.Sources}, false, nil
	} else if err != nil {
		return nil, false, err
	}
	contents := make([]record.Content, len(manifest.Objects))
	for i, item := range manifest.Objects {
		contents[i] = item.Content
	}
	objects, err := r.store.Objects(ctx, contents)
	if err != nil && !blob.Damaged(err) {
		return nil, false, err
	}
	b := &bundle.Bundle{
		Sources: revision.Sources, RuntimeKinds: manifest.RuntimeKinds, RequiredKinds: manifest.RequiredKinds,
		Notes: manifest.Notes, Memo: manifest.Memo, Details: []byte(manifest.Details),
	}
	for i, object := range objects {
		if object != nil {
			r.stored[contents[i].Digest] = contents[i]
			b.Objects = append(b.Objects, bundle.Object{Unstructured: object, Origin: manifest.Objects[i].Origin})
		}
	}
	return b, !revision.Incomplete && !slices.Contains(objects, nil), nil
}

// storedObjects reads, for each inventory entry, the stored object that pick selects, if any. It also names those that are lost.
func (r *Release) storedObjects(ctx context.Context, rec *record.Record, pick func(record.Entry) record.Content) (
	byRef map[bundle.Ref]*unstructured.Unstructured, lost map[bundle.Ref]bool, _ error,
) {
	var refs []bundle.Ref
	var contents []record.Content
	for _, entry := range rec.Inventory {
		if content := pick(entry); content.Digest != "" {
			refs, contents = append(refs, entry.Ref), append(contents, content)
		}
	}
	objects, err := r.store.Objects(ctx, contents)
	if err != nil && !blob.Damaged(err) {
		return nil, nil, err
	}
	byRef, lost = map[bundle.Ref]*unstructured.Unstructured{}, map[bundle.Ref]bool{}
	for i, object := range objects {
		if object == nil {
			lost[refs[i]] = true
		} else {
			byRef[refs[i]] = object
		}
	}
	return byRef, lost, nil
}

// Previous returns what the release last applied, or nil if it does not exist. If the record has lost some
// of those objects, the bundle has none, and only its memo: a caller that applied the rest would prune the lost ones.
func (r *Release) Previous(ctx context.Context) (*bundle.Previous, error) {
	rec, err := r.store.Examine(ctx)
	if err != nil || rec == nil {
		return nil, err
	}
	b, whole, err := r.readableBundle(ctx, rec.LastStored())
	if err != nil {
		return nil, err
	}
	if !whole {
		b.Objects = nil
	}
	previous := &bundle.Previous{Bundle: b, Earlier: bundleHistory{release: r, rec: rec}}
	if rec.Installed() {
		previous.Revision = rec.Latest().Number
	}
	return previous, nil
}

// Desired returns the objects that the release last applied, as far as they can be read. It reads no live object.
func (r *Release) Desired(ctx context.Context, served *catalog.Catalog) (*model.Desired, error) {
	rec, err := r.load(ctx, func() (*catalog.Catalog, error) { return served, nil }, nil)
	if err != nil {
		return nil, err
	}
	request, err := r.lastApplied(ctx, rec)
	if err != nil {
		return nil, err
	}
	return planner.Resolve(request, model.Cluster{Catalog: served}), nil
}

// lastApplied returns the request to inspect the release as its last bundle has it.
func (r *Release) lastApplied(ctx context.Context, rec *record.Record) (model.Request, error) {
	if rec == nil {
		return model.Request{}, ErrNotFound
	}
	b, whole, err := r.readableBundle(ctx, rec.LastStored())
	if errors.Is(err, blob.ErrWithheld) {
		// The user may not read the encryption key, but the inventory is enough for a status.
		b, err = &bundle.Bundle{Sources: rec.LastStored().Sources}, nil
	}
	request := model.Request{Release: r.name, Bundle: b, Record: rec, Damage: model.Damage{Causes: r.damage(), LastBundle: !whole}}
	request.Capabilities = model.CapabilitiesOf(request, model.Mode{NoHooks: true, NoRollback: true})
	return request, err
}
