package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

// ledger is the record while one walk is under way.
type ledger struct {
	*model.Decisions
	rec *record.Record
	// intended has the entry of each item that the walk may write, and contents the stored form of each digest.
	intended map[*model.Item]record.Entry
	contents map[string]record.Content
}

// intend stores the bundle and records all that the walk may create, before it
// creates anything. Whatever moment the run is killed at, the next one then knows every object.
func (r *Release) intend(ctx context.Context, d *model.Decisions) (*ledger, error) {
	l := &ledger{Decisions: d, intended: map[*model.Item]record.Entry{}, contents: maps.Clone(r.stored),
		rec: &record.Record{Release: r.name, Kinds: d.RuntimeKinds(), Controller: d.Controller}}
	l.rec.LeftClaims = d.LeftClaims
	if d.Record != nil {
		if !r.controllerGone {
			l.rec.Controller = cmp.Or(d.Controller, d.Record.Controller)
		}
		l.rec.Revisions, l.rec.HistoryLost = slices.Clone(d.Record.Revisions), d.Record.HistoryLost
		for _, entry := range d.Record.Inventory {
			l.contents[entry.Content.Digest] = entry.Content
		}
	}
	// What is lost is stored again.
	maps.DeleteFunc(l.contents, func(_ string, content record.Content) bool { return !r.store.Has(content) })
	if latest := l.rec.Latest(); latest != nil && latest.State == plan.Pending {
		latest.State, latest.Message = plan.Interrupted, "its run was killed"
	}
	revision := record.Revision{Digest: d.Digest, BackTo: d.RollbackTo, Revision: plan.Revision{
		Number: d.Record.Next(), Operation: d.Operation, State: plan.Pending, Time: time.Now().UTC().Truncate(time.Second),
		Sources: inputs.WithoutValueDigests(d.Bundle.Sources),
	}}
	revision.Partial = d.Scoped() && (d.RollbackTo == 0 && d.Operation == plan.OpRollback ||
		!slices.ContainsFunc(d.Contents, func(o model.Stored) bool { return !meta.IsCRD(o.Ref()) }) && (d.Uninstalls || !d.Record.Installed()))
	if d.RollbackTo != 0 {
		revision.Partial = revision.Partial || d.Record.Find(d.RollbackTo).Partial
		revision.Message = fmt.Sprintf("back to revision %d", d.RollbackTo)
	}
	if d.Scoped() && d.Damage.LastBundle {
		// A rollback to it would prune what it lacks.
		revision.Incomplete, revision.Damage = true, "it lacks objects outside its scope, which a damaged record had lost"
	}
	originals := l.originals()
	staged, err := l.stageObjects(ctx, r, originals)
	if err != nil {
		return nil, err
	}
	if !d.EndsRelease {
		manifest, err := l.stageManifest(ctx, r.store, &revision)
		if err != nil {
			return nil, err
		}
		staged = append(staged, manifest...)
	}
	if err := staged.Put(ctx); err != nil {
		return nil, err
	}
	for _, item := range d.Items {
		if item.Action.Writes() && (item.Desired != nil || len(d.HookForms(item)) > 0) || originals[item] != nil {
			l.intended[item] = l.intent(item, revision.Number, originals[item])
			l.rec.Inventory = append(l.rec.Inventory, l.intended[item])
		} else if item.Entry != nil {
			l.rec.Inventory = append(l.rec.Inventory, *item.Entry)
		}
	}
	l.rec.Revisions = append(l.rec.Revisions, revision)
	l.trim()
	r.store.Mark(l.rec)
	return l, r.store.Save(ctx, l.rec)
}

// originals returns the objects that exist and are new to the record, so that going back can return them.
func (l *ledger) originals() map[*model.Item]*unstructured.Unstructured {
	originals := map[*model.Item]*unstructured.Unstructured{}
	for _, item := range l.Items {
		unrecorded := item.Entry == nil || item.Action == plan.Adopt
		madeForRecord := item == l.ReleaseNamespace() && item.Action != plan.Adopt
		replaced := item.Action == plan.Create || item.IsHook() && (item.Action == plan.None || item.RunsOnce())
		if unrecorded && item.Live != nil && item.Desired != nil && !item.UsedAsIs && !replaced && !madeForRecord {
			original := item.Live.DeepCopy()
			unstructured.RemoveNestedField(original.Object, "metadata", "annotations", lock.Annotation) // A killed run's hold is not to come back.
			if item.Body == nil || item.Body.Object["status"] == nil {
				delete(original.Object, "status")
			}
			originals[item] = original
		}
	}
	return originals
}

// displaces reports whether an update is the first since the last success to take fields from others.
func displaces(item *model.Item) bool {
	return item.Action == plan.Update && item.Live != nil && !meta.IsCRD(item.Ref) &&
		(item.Entry == nil || item.Entry.Found.Digest == "") && fields.Contests(item.Body, item.Live)
}

func (l *ledger) stageObjects(ctx context.Context, r *Release, originals map[*model.Item]*unstructured.Unstructured) (store.Staged, error) {
	var placed []bundle.Ref
	for _, item := range l.Items {
		placed = append(placed, item.Ref)
		if item.Desired != nil && item.Kind.Plural == "" {
			r.store.SetProtected(false) // The kind is not registered yet, and may turn out to be cluster-scoped.
		}
	}
	keyOf := r.keyFunc(l.Catalog, placed)
	var objects []*unstructured.Unstructured
	add := func(object *unstructured.Unstructured, digest string) {
		content, stored := l.contents[digest]
		if !stored || content.Pack.Key() != keyOf(object) {
			objects = append(objects, object)
		}
	}
	for _, stored := range l.Contents {
		add(stored.Unstructured, stored.Digest)
	}
	for _, item := range l.Items {
		if original := originals[item]; original != nil {
			add(original, record.Digest(original))
		}
		if displaces(item) {
			add(item.Live, record.Digest(item.Live))
		}
	}
	contents, staged, err := r.store.StageObjects(ctx, objects, keyOf)
	maps.Copy(l.contents, contents)
	return staged, err
}

func (l *ledger) stageManifest(ctx context.Context, to *store.Store, revision *record.Revision) (staged store.Staged, err error) {
	manifest := store.Manifest{RuntimeKinds: l.Bundle.RuntimeKinds, RequiredKinds: l.Bundle.RequiredKinds, Notes: l.Bundle.Notes, Memo: l.Bundle.Memo}
	if l.Uninstalls {
		manifest.RuntimeKinds, manifest.Memo = l.Previous.RuntimeKinds, l.Previous.Memo
	}
	digests := map[string]bool{}
	for _, stored := range l.Contents {
		content := l.contents[stored.Digest]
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
func (l *ledger) entryOf(item *model.Item, revision int) record.Entry {
	entry := record.Entry{Since: revision}
	if item.Entry != nil {
		entry = *item.Entry
	}
	entry.Ref, entry.Version, entry.Resource, entry.Hook = item.Ref, item.Version, item.Kind.Plural, item.IsHook()
	if item.Desired != nil {
		entry.Content = l.contents[item.Desired.Digest]
	}
	return entry
}

func (l *ledger) intent(item *model.Item, revision int, original *unstructured.Unstructured) record.Entry {
	entry := l.entryOf(item, revision)
	switch entry.Fields = ""; {
	case item.Action != plan.Update && item.Action != plan.Claim && item.Action != plan.None:
		entry.UID = "" // The label tells whether the write took place.
	case item.Meta != nil:
		entry.UID = item.Meta.GetUID()
	}
	if item.Entry == nil {
		entry.Replicas = item.Replicas // Or the run after a kill would take the count for a new one, and enforce it.
	}
	if displaces(item) {
		entry.Found = l.contents[record.Digest(item.Live)]
	}
	if original != nil {
		entry.Original, entry.Since = l.contents[record.Digest(original)], revision
	}
	return entry
}

// settle records what the walk did, and how it ended.
func (l *ledger) settle(results model.Results, state plan.RevisionState, message string) {
	latest := l.rec.Latest()
	if latest.State = state; message != "" {
		latest.Message = message
	}
	if state == plan.Succeeded {
		l.rec.HistoryLost = false
	}
	l.rec.Inventory = nil
	for _, item := range l.Items {
		if entry, ok := l.settled(item, results[item.Ref], state == plan.Succeeded); ok {
			if state == plan.Succeeded && !item.LeftAlone {
				entry.Found, entry.Spared = record.Content{}, false
			}
			l.rec.Inventory = append(l.rec.Inventory, entry)
		}
	}
	l.trim()
}

func (l *ledger) settled(item *model.Item, result model.Result, succeeded bool) (record.Entry, bool) {
	entry, intended := l.intended[item]
	var live metav1.Object
	unmanaged := item.UsedAsIs || result.FoundUnmanaged
	switch {
	case result.Gone, unmanaged && (succeeded || item.Entry == nil), item.LeavesRecord && succeeded:
		return entry, false
	case intended && result.Done && result.Object != nil:
		live = result.Object
		if kind := result.Registered; kind != nil {
			entry.Resource = kind.Plural
			if !kind.Namespaced {
				entry.Ref.Namespace = ""
			}
		}
		if result.Existed && item.Entry == nil {
			entry.Since = 0
		}
	case intended && result.Touched:
		if result.Object != nil {
			entry.UID = result.Object.GetUID()
		}
		return entry, true
	case item.Action == plan.None && item.Desired != nil && !item.IsHook() && item.Meta != nil:
		if live = item.Meta; !intended {
			entry = l.entryOf(item, 0)
		}
	case item.LeftAlone && item == l.ReleaseNamespace() && item.Entry.UID == "" && item.Meta != nil && item.OwnedBy(l.Release, item.Meta):
		live, entry = item.Meta, *item.Entry // A killed run made it for the record, and no bundle would ever settle it.
	case item.LeftAlone && item.Entry.Spared && item.Meta == nil && item.ReadErr == nil:
		return entry, false // Someone has deleted it, which no run would otherwise notice.
	case item.Entry != nil:
		return *item.Entry, true
	default:
		return entry, false
	}
	entry.UID, entry.Fields, entry.Replicas = live.GetUID(), "", item.Replicas
	if !item.Differs && !result.FoundDifferent {
		entry.Fields = fields.Hash(live, meta.IsCRD(item.Ref))
	}
	return entry, true
}

// trim bounds the history, and keeps the last revision that succeeded however old it is.
func (l *ledger) trim() {
	good := l.rec.LastGood(l.rec.Next())
	keep, oldest := 0, l.rec.Next()-record.MaxRevisions
	if good != nil {
		keep = good.Number
	}
	l.rec.Revisions = slices.DeleteFunc(l.rec.Revisions, func(r record.Revision) bool { return r.Number < oldest && r.Number != keep })
}
