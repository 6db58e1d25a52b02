package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

// recordDraft is the record while one walk is under way. It is saved twice: with the intent before the walk, and with the outcome after.
type recordDraft struct {
	*model.Decisions
	record *record.Record
	// intended has the inventory entry of each item that the walk may write.
	intended map[*model.Item]record.Entry
	// contents has the location of each stored object, by digest.
	contents map[string]record.Content
}

// writeIntent stores the bundle, and records all that the walk may create, before the walk creates anything.
// At whatever moment the run is killed, the next one then knows every object.
func (r *Release) writeIntent(ctx context.Context, p *prepared) (*recordDraft, error) {
	draft := r.newDraft(p)
	revision := pendingRevision(p.Decisions)
	originals := draft.originals()
	staged, err := draft.stageObjects(ctx, r, originals)
	if err != nil {
		return nil, err
	}
	if !p.EndsRelease {
		manifest, err := draft.stageManifest(ctx, r.store, &revision)
		if err != nil {
			return nil, err
		}
		staged = append(staged, manifest...)
	}
	if err := staged.Put(ctx); err != nil {
		return nil, err
	}

	rec := draft.record
	for _, item := range p.Items {
		hasBody := item.Desired != nil || len(p.HookForms(item)) > 0
		applied := item.Action.Writes() && hasBody
		if applied || originals[item] != nil {
			draft.intended[item] = draft.intendedEntry(item, revision.Number, originals[item])
			rec.Inventory = append(rec.Inventory, draft.intended[item])
		} else if item.Entry != nil {
			rec.Inventory = append(rec.Inventory, *item.Entry)
		}
	}
	rec.Revisions = append(rec.Revisions, revision)
	draft.markRunningWorkloads(false)
	draft.trimHistory()
	r.store.MarkDamage(rec)
	return draft, r.store.Save(ctx, rec)
}

// newDraft returns a record with the history so far, and an empty inventory.
func (r *Release) newDraft(p *prepared) *recordDraft {
	rec := &record.Record{Release: r.name, Kinds: p.RuntimeKinds(), Controller: p.Controller}
	rec.RetainedPVCs = p.RetainedPVCs
	contents := maps.Clone(r.stored)
	if p.Record != nil {
		if !p.controllerGone {
			rec.Controller = cmp.Or(p.Controller, p.Record.Controller)
		}
		rec.Stack = p.Record.Stack
		rec.Revisions, rec.HistoryLost = slices.Clone(p.Record.Revisions), p.Record.HistoryLost
		for _, entry := range p.Record.Inventory {
			contents[entry.Content.Digest] = entry.Content
		}
	}
	// An object whose Secret has been lost is stored again.
	maps.DeleteFunc(contents, func(_ string, content record.Content) bool { return !r.store.Has(content) })
	if latest := rec.Latest(); latest != nil && latest.State == plan.Pending {
		latest.State, latest.Message = plan.Interrupted, "its run was killed"
	}
	return &recordDraft{Decisions: p.Decisions, record: rec, intended: map[*model.Item]record.Entry{}, contents: contents}
}

// pendingRevision returns the revision that the run adds, as yet without its manifest.
func pendingRevision(d *model.Decisions) record.Revision {
	revision := record.Revision{Digest: d.Digest, BackTo: d.RollbackTo, Revision: plan.Revision{
		Number: d.Record.Next(), Operation: d.Operation, State: plan.Pending, Time: time.Now().UTC().Truncate(time.Second),
		Sources: inputs.WithoutValueDigests(d.Bundle.Sources), Charts: provenance.ChartsOf(d.Bundle),
	}}
	revision.Partial = leavesUninstalled(d)
	if d.RollbackTo != 0 {
		revision.Partial = revision.Partial || d.Record.Find(d.RollbackTo).Partial
		revision.Message = fmt.Sprintf("back to revision %d", d.RollbackTo)
	}
	if d.Scoped() && d.Damage.LastBundle {
		// A rollback to this revision would prune the objects that it lacks.
		revision.Incomplete, revision.Damage = true, "it lacks objects outside its scope, which a damaged record had lost"
	}
	return revision
}

// leavesUninstalled reports whether a scoped run leaves a release that does not count as installed,
// as a first install with --only crds does.
func leavesUninstalled(d *model.Decisions) bool {
	if !d.Scoped() {
		return false
	}
	if d.Operation == plan.OpRollback && d.RollbackTo == 0 {
		return true
	}
	if slices.ContainsFunc(d.Contents, func(object model.Stored) bool { return !meta.IsCRD(object.Ref()) }) {
		return false
	}
	return d.Uninstalls || !d.Record.Installed()
}

// originals returns the live objects that the run adopts, so that a rollback can return them to how they were.
func (d *recordDraft) originals() map[*model.Item]*unstructured.Unstructured {
	originals := map[*model.Item]*unstructured.Unstructured{}
	for _, item := range d.Items {
		if !d.needsOriginal(item) {
			continue
		}
		original := item.Live.DeepCopy()
		// A rollback must not bring back the CRD lock of a run that was killed.
		unstructured.RemoveNestedField(original.Object, "metadata", "annotations", meta.LockKey)
		if item.Body == nil || item.Body.Object["status"] == nil {
			delete(original.Object, "status")
		}
		originals[item] = original
	}
	return originals
}

func (d *recordDraft) needsOriginal(item *model.Item) bool {
	if item.Live == nil || item.Desired == nil || item.UsedAsIs {
		return false
	}
	newToRecord := item.Entry == nil || item.Action == plan.Adopt
	createdForRecord := item == d.ReleaseNamespace() && item.Action != plan.Adopt
	notUpdated := item.Action == plan.None || item.RunsOnce()
	disposableHook := item.IsHook() && notUpdated
	return newToRecord && !createdForRecord && !disposableHook && item.Action != plan.Create
}

// takesFields reports whether an update is the first since the last success to take fields from other field managers.
// The live object is then stored, so that a rollback can give those fields back.
func takesFields(item *model.Item) bool {
	alreadyStored := item.Entry != nil && item.Entry.BeforeFailedRun.Digest != ""
	updates := item.Action == plan.Update && item.Live != nil && !meta.IsCRD(item.Ref)
	return updates && !alreadyStored && fields.SetsFieldsOfOthers(item.Body, item.Live)
}

// stageObjects prepares the Secrets for the objects that the store does not have yet, or has under another encryption key.
func (d *recordDraft) stageObjects(
	ctx context.Context, r *Release, originals map[*model.Item]*unstructured.Unstructured,
) (store.Staged, error) {
	var placed []bundle.Ref
	for _, item := range d.Items {
		placed = append(placed, item.Ref)
		if item.Desired != nil && item.Kind.Plural == "" {
			r.store.SetProtected(false) // The kind is not registered yet, and may turn out to be cluster-scoped.
		}
	}
	keyOf := r.keyFunc(d.Catalog, placed)
	var objects []*unstructured.Unstructured
	add := func(object *unstructured.Unstructured, digest string) {
		content, stored := d.contents[digest]
		if !stored || content.Pack.Key() != keyOf(object) {
			objects = append(objects, object)
		}
	}
	for _, stored := range d.Contents {
		add(stored.Unstructured, stored.Digest)
	}
	for _, item := range d.Items {
		if original := originals[item]; original != nil {
			add(original, record.Digest(original))
		}
		if takesFields(item) {
			add(item.Live, record.Digest(item.Live))
		}
	}
	contents, staged, err := r.store.StageObjects(ctx, objects, keyOf)
	maps.Copy(d.contents, contents)
	return staged, err
}

// stageManifest prepares the Secret that lists the revision's objects, and fills in the revision's references to it.
func (d *recordDraft) stageManifest(ctx context.Context, to *store.Store, revision *record.Revision) (staged store.Staged, err error) {
	manifest := store.Manifest{
		RuntimeKinds: d.Bundle.RuntimeKinds, RequiredKinds: d.Bundle.RequiredKinds, Notes: d.Bundle.Notes, Memo: d.Bundle.Memo,
		Details: string(d.Bundle.Details),
	}
	if d.Uninstalls {
		manifest.RuntimeKinds, manifest.Memo, manifest.Details = d.Previous.RuntimeKinds, d.Previous.Memo, string(d.Previous.Details)
	}
	digests := map[string]bool{}
	for _, stored := range d.Contents {
		content := d.contents[stored.Digest]
		manifest.Objects = append(manifest.Objects, store.Item{Content: content, Origin: stored.Origin})
		if !digests[stored.Digest] || stored.GetName() == "" {
			digests[stored.Digest] = true
			revision.Objects++
		}
	}
	revision.Packs = manifest.Packs()
	revision.Manifest, staged, err = to.StageManifest(ctx, manifest)
	return staged, err
}

// entryOf returns an item's entry with what the bundle says of it now.
func (d *recordDraft) entryOf(item *model.Item, revision int) record.Entry {
	entry := record.Entry{Since: revision}
	if item.Entry != nil {
		entry = *item.Entry
	}
	entry.Ref, entry.Version, entry.Resource, entry.Hook = item.Ref, item.Version, item.Kind.Plural, item.IsHook()
	if item.Desired != nil {
		entry.Content = d.contents[item.Desired.Digest]
	}
	return entry
}

// intendedEntry returns the entry that the next run finds if this one is killed during the walk.
func (d *recordDraft) intendedEntry(item *model.Item, revision int, original *unstructured.Unstructured) record.Entry {
	entry := d.entryOf(item, revision)
	entry.FieldsHash = "" // The next run then compares the object in full.
	switch {
	case item.Action != plan.Update && item.Action != plan.Claim && item.Action != plan.None:
		entry.UID = "" // The UID is not known yet. The release's label on the object tells whether the write took place.
	case item.Meta != nil:
		entry.UID = item.Meta.GetUID()
	}
	if item.Entry == nil {
		entry.Replicas = item.Replicas // Otherwise the next run would take the count for a new one, and enforce it.
	}
	if takesFields(item) {
		entry.BeforeFailedRun = d.contents[record.Digest(item.Live)]
	}
	if original != nil {
		entry.Original, entry.Since = d.contents[record.Digest(original)], revision
	}
	return entry
}

// markRunningWorkloads notes which workloads have replicas before the run's hooks. A hook may scale one to zero and then fail,
// and the rollback must not keep that zero as if an autoscaler had set it.
func (d *recordDraft) markRunningWorkloads(succeeded bool) {
	runsHooks := slices.ContainsFunc(d.Items, func(item *model.Item) bool { return item.Action == plan.RunHook })
	for i := range d.record.Inventory {
		entry := &d.record.Inventory[i]
		item := d.ByRef[entry.Ref]
		switch {
		case succeeded:
			entry.RanBeforeHooks = false
		case runsHooks && item != nil && item.Live != nil:
			count := fields.Replicas(item.Live, ".spec.replicas")
			hasReplicas := count != nil && *count > 0
			entry.RanBeforeHooks = entry.RanBeforeHooks || hasReplicas
		}
	}
}
