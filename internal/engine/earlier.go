package engine

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// earlierForms reads what the release applied before, for the objects whose managedFields no longer tell, because
// others have written to them. For most runs there is no such object, and it makes no request.
func (r *Release) earlierForms(
	ctx context.Context, desired *model.Desired, observed *model.Observed,
) (map[bundle.Ref]model.EarlierForms, error) {
	forms := map[bundle.Ref]model.EarlierForms{}
	for _, item := range desired.Items {
		if needsEarlierForms(desired, item, observed.Objects[item.Ref].Live) {
			forms[item.Ref] = model.EarlierForms{}
		}
	}
	if len(forms) == 0 {
		return forms, nil
	}
	recorded, _, err := r.storedObjects(ctx, desired.Record, func(entry record.Entry) record.Content {
		if _, needed := forms[entry.Ref]; needed {
			return entry.Content
		}
		return record.Content{}
	})
	if err != nil {
		return nil, ignoreWithheld(err)
	}
	for ref, object := range recorded {
		forms[ref] = model.EarlierForms{Recorded: asSent(object)}
	}
	if desired.Record.Latest().State == plan.Succeeded {
		return forms, nil
	}
	return forms, ignoreWithheld(r.addFormsSinceLastGood(ctx, desired, forms))
}

// addFormsSinceLastGood serves the run after one that did not finish. A live object may then be that of any bundle since the last success.
func (r *Release) addFormsSinceLastGood(ctx context.Context, desired *model.Desired, forms map[bundle.Ref]model.EarlierForms) error {
	rec := desired.Record
	good := rec.LastGood(rec.Next())
	for _, revision := range rec.Revisions {
		if good != nil && revision.Number < good.Number {
			continue
		}
		b, _, err := r.readableBundle(ctx, &revision)
		if err != nil {
			return err
		}
		for _, object := range b.Objects {
			ref := desired.Place(object.Ref())
			earlier, needed := forms[ref]
			switch {
			case !needed:
				continue
			case revision.State == plan.Succeeded:
				earlier.LastGood = asSent(object.Unstructured)
			default:
				earlier.Tried = append(earlier.Tried, asSent(object.Unstructured))
			}
			forms[ref] = earlier
		}
	}
	return nil
}

func needsEarlierForms(desired *model.Desired, item *model.DesiredItem, live *unstructured.Unstructured) bool {
	if live == nil || item.Desired == nil || item.Entry == nil || item.IsHook() || meta.IsCRD(item.Ref) {
		return false
	}
	mayDiffer := item.Entry.Content.Digest != item.Desired.Digest || desired.Record.Latest().State != plan.Succeeded
	if !mayDiffer {
		return false
	}
	return len(fields.Editors(live)) > 0 || fields.MayBeExtended(live)
}

// asSent returns a stored object with the fields that its apply had.
func asSent(stored *unstructured.Unstructured) *unstructured.Unstructured {
	object := fields.Clean(stored)
	if meta.IsSecret(bundle.Object{Unstructured: object}.Ref()) {
		_ = fields.MoveStringData(object) // It was checked before it was stored.
	}
	return object
}

// ignoreWithheld lets a user who may not read the record's encryption key plan without the earlier forms.
func ignoreWithheld(err error) error {
	if errors.Is(err, blob.ErrWithheld) {
		return nil
	}
	return err
}
