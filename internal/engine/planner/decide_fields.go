package planner

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// This file settles the fields of a live object that the release shares with others: platforms, operators, autoscalers and the server.

// decideFields turns the body of an update or adoption into what is applied over the live object.
func decideFields(d *model.Decisions, item *model.Item) {
	earlier := earlierFormsOf(d, item)
	item.Body = fields.KeepExtensions(item.Body, item.Live, earlier.All())
	decideDroppedFields(d, item, earlier)

	live := fields.WithUpgradedManagedFields(item.Live, item.Action == plan.Adopt)
	item.Body = fields.ResetDerived(item.Body, live)
	if kept := fields.KeptByServer(item.Body, live); len(kept) > 0 && item.Action == plan.Update {
		warnOfKeptFields(d, item, "the server keeps them while the Service exists", kept,
			"To be rid of them, delete the Service and apply again. It then gets new addresses")
	}
	if meta.IsCustomResource(item.Ref) {
		item.Body = fields.KeepNormalised(item.Body, item.Live, earlier.All())
	}

	// A replica count that an autoscaler or a person has set stays, unless the bundle's own count has changed.
	keepScale := item.Entry == nil || ptr.Equal(item.Entry.Replicas, item.Replicas)
	item.Body = fields.OmitUnowned(item.Body, item.Live, keepScale)
	if keepScale {
		keepScaleToZero(d, item)
	}
}

// keepScaleToZero leaves the replica count out of the body, if the live object has been scaled to zero through /scale.
func keepScaleToZero(d *model.Decisions, item *model.Item) {
	crd := d.Definition(item)
	version := meta.Version(crd, item.Version)
	hasScale := version != nil && version.Subresources != nil && version.Subresources.Scale != nil
	mayBeScaled := hasScale || crd == nil
	stoppedByHook := item.Entry != nil && item.Entry.RanBeforeHooks
	if mayBeScaled && item.Live != nil && !stoppedByHook {
		item.Body = fields.OmitScaleToZero(item.Body, item.Live, scalePath(crd, item.Version))
	}
}

func earlierFormsOf(d *model.Decisions, item *model.Item) model.EarlierForms {
	earlier := d.Earlier[item.Ref]
	if earlier.Recorded == nil && item.Entry != nil && item.Entry.Content.Digest == item.Desired.Digest {
		earlier.Recorded = item.Desired.Unstructured
	}
	return earlier
}

// decideDroppedFields decides about the fields that have left the bundle, and that other field managers own.
// The run takes back, and so removes, those that are still the bundle's. It warns of the rest.
func decideDroppedFields(d *model.Decisions, item *model.Item, earlier model.EarlierForms) {
	forms := []*unstructured.Unstructured{earlier.LastGood}
	// If a run that failed has set fields that were another manager's already, those return to that manager.
	if item.Entry != nil && item.Entry.BeforeFailedRun.Digest == "" {
		forms = append(forms, earlier.Recorded)
	}
	var seen, kept []string
	for _, form := range forms {
		if form == nil || form == item.Desired.Unstructured {
			continue
		}
		for _, field := range fields.FindDropped(item.Body, item.Live, form) {
			switch {
			case slices.Contains(seen, field.Field()):
			case field.Reclaimable:
				item.Reclaims = append(item.Reclaims, field)
			default:
				kept = append(kept, fmt.Sprintf("%s (%s)", field.Field(), strings.Join(field.Managers, ", ")))
			}
			seen = append(seen, field.Field())
		}
	}
	if len(kept) > 0 {
		warnOfKeptFields(d, item, "other field managers have set them too", kept,
			"Take them out of what those managers apply, or remove them with kubectl edit")
	}
	// Every later stage predicts the apply from the live object, which by then has these field managers.
	if entries, changed := fields.Reclaim(item.Live, item.Live, item.Reclaims); changed {
		item.Live = fields.ShallowCopy(item.Live)
		item.Live.SetManagedFields(entries)
	}
}

func warnOfKeptFields(d *model.Decisions, item *model.Item, cause string, kept []string, hint string) {
	f := item.Finding(plan.Warning, code.FieldKept, "these fields have left the bundle and cannot be removed, because "+cause, hint)
	f.Details = tally.Lines(kept)
	report(d, f)
}

// leaveMetadataToOperator cancels the write of a CRD that would only put back labels and annotations which its operator
// has replaced. The operator does that at each start. A run that makes a revision anyway still writes them.
func leaveMetadataToOperator(d *model.Decisions, item *model.Item) {
	writes := item.Action == plan.Claim || item.Action == plan.Update
	if !writes || !d.Recorded || d.Revises() || item.Live == nil || !wasCreated(item) || wasReplaced(item) {
		return
	}
	changesSpec := item.Upgrade != nil && !item.Upgrade.Diff.Empty()
	if changesSpec || hasFence(item.Live) || fields.PatchedByUs(item.Live) || !operatorReplacedMetadata(d, item) {
		return
	}
	item.Decision = model.Decision{Action: plan.None, Body: item.Body, FinalCRD: item.FinalCRD, Differs: true}
}

// operatorReplacedMetadata reports whether all that a CRD's metadata lacks or has otherwise is the work of a controller.
func operatorReplacedMetadata(d *model.Decisions, item *model.Item) bool {
	byControllers := fields.ControllersMetadata(item.Live)
	if hasOwnClaim(d, item) {
		isEdit := func(change fields.Change) bool { return !slices.Contains(byControllers, change.Field) }
		return len(item.Changes) > 0 && !slices.ContainsFunc(item.Changes, isEdit)
	}
	// A removal leaves no field manager. A controller that replaces the annotations sets its own, or replaces the labels too.
	looksReplaced := len(byControllers) > 0 || !meta.Managed(item.Live)
	byController := looksReplaced && !fields.EditedByHand(item.Live)
	return byController || item.Desired.Seed
}
