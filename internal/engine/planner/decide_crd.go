package planner

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const fenceLiftedNote = "the write fence of an earlier run is lifted"

// decideCRDs decides about the desired CRDs side by side, since comparing two large schemas takes long.
func decideCRDs(d *model.Decisions) {
	crds := slices.DeleteFunc(slices.Clone(d.Items), func(item *model.Item) bool { return item.Desired == nil || item.FinalCRD == nil })
	findings := inParallel(crds, func(item *model.Item) plan.Findings {
		own := *d
		own.Findings = nil
		decideCRD(&own, item)
		leaveMetadataToOperator(&own, item)
		return own.Findings
	})
	report(d, slices.Concat(findings...)...)
}

// decideCRD decides about a desired CRD.
func decideCRD(d *model.Decisions, item *model.Item) {
	item.Body = withoutFence(item)
	switch {
	case item.Original != nil && !mayRevertCRD(d, item):
		// The item then leaves the release like any other CRD that the bundle lacks.
		item.Desired, item.Decision = nil, model.Decision{Action: plan.None}
	case item.ReadErr != nil:
		decideUnreadable(d, item)
	case item.Meta == nil:
		decideAbsent(item)
	case item.Meta.GetDeletionTimestamp() != nil:
		report(d, terminatingFinding(item))
	case item.UpToDate() && hasOwnClaim(d, item):
		// There is nothing to write.
	case !d.OwnsCRDs:
		decideInstallersCRD(d, item)
	default:
		decideLiveCRD(d, item)
	}
}

// liveCRD is a CRD that exists in the cluster.
type liveCRD struct {
	*meta.CRD
	// managed is set if Dunnage manages the CRD, for this release or another. Otherwise another tool does.
	managed bool
}

// decideLiveCRD settles whether the cluster keeps its copy of a CRD, or gets the bundle's.
// One copy covers another if it accepts every object that the other does.
func decideLiveCRD(d *model.Decisions, item *model.Item) {
	live := liveCRD{CRD: d.CRDs[item.Ref.Name]}
	live.managed = meta.Managed(live.CRD) || len(meta.Claims(live.CRD)) > 0 || item.OwnedBy(d.Release, live.CRD)
	item.Body, item.FinalCRD = fields.OmitUnowned(item.Body, item.Live, false), fields.KeepInjectedCA(item.FinalCRD, live.CRD)
	shared := isShared(d, item)
	switch {
	case item.Desired.Seed:
		decideSeedCRD(d, item, live)
	case live.managed && shared:
		decideSharedCRD(d, item, live)
	case live.managed, d.Adopt && !shared:
		changeCRD(d, item, live)
	default:
		decideUnmanagedCRD(d, item, live)
	}
}

// decideSeedCRD decides about a CRD that its controller also writes. The bundle's copy replaces the live one only if it is strictly wider.
func decideSeedCRD(d *model.Decisions, item *model.Item, live liveCRD) {
	if crdschema.Covers(item.FinalCRD, live.CRD) && !crdschema.Covers(live.CRD, item.FinalCRD) {
		changeCRD(d, item, live)
		return
	}
	leaveCRD(d, item, live)
}

// decideSharedCRD decides about a CRD that another release claims too. The wider copy wins, so that neither release loses a field.
func decideSharedCRD(d *model.Decisions, item *model.Item, live liveCRD) {
	liveCovers, bundleCovers := crdschema.Covers(live.CRD, item.FinalCRD), crdschema.Covers(item.FinalCRD, live.CRD)
	switch {
	case liveCovers && bundleCovers && hasConversionService(d, live.CRD):
		// Of two equal copies, that of the release with the conversion webhook wins. Only it knows the webhook's address and CA.
		changeCRD(d, item, live)
	case liveCovers:
		leaveCRD(d, item, live)
	case bundleCovers:
		changeCRD(d, item, live)
	case d.MustFinish:
		leaveCRD(d, item, live)
	default:
		summary := fmt.Sprintf("the release %s claims it too, and neither copy covers the other", joinReleases(otherClaims(d, item)))
		f := item.Finding(plan.Error, code.CRDConflict, summary, "Give both releases a copy that has the fields and versions of both")
		f.Details = describeDiff(crdschema.Compare(live.CRD, item.FinalCRD))
		report(d, f)
	}
}

// decideUnmanagedCRD decides about a CRD that another tool manages, and that the run may not adopt.
func decideUnmanagedCRD(d *model.Decisions, item *model.Item, live liveCRD) {
	if crdschema.Covers(live.CRD, item.FinalCRD) {
		leaveCRD(d, item, live)
		report(d, item.Offering(plan.Warning, code.UsedAsIs, "another tool manages it; it covers the bundle's copy, and is used as it is",
			remedy.Set("To manage it here", remedy.Adopt, "")))
		return
	}
	f := item.Offering(plan.Error, code.NotOurs, "another tool manages it, and it does not cover the bundle's copy",
		remedy.Do("Upgrade it with that tool"), remedy.Set("Or take it over", remedy.Adopt, ""))
	f.Details = describeDiff(crdschema.Compare(live.CRD, item.FinalCRD))
	report(d, f)
}

// leaveCRD keeps the live copy of a CRD. If Dunnage manages it, the run still claims it, and lifts a write fence that was left on it.
func leaveCRD(d *model.Decisions, item *model.Item, live liveCRD) {
	item.FinalCRD, item.Differs, item.UsedAsIs = live.CRD, true, !live.managed
	if !live.managed {
		return
	}
	if !hasOwnClaim(d, item) {
		item.Action, item.Notes = plan.Claim, []string{"it exists, and stays as it is"}
	}
	if hasFence(item.Live) {
		item.Action, item.Notes = plan.Claim, append(item.Notes, fenceLiftedNote)
	}
}

// changeCRD plans the writes, if any are needed, that turn a live CRD into the item's target.
func changeCRD(d *model.Decisions, item *model.Item, live liveCRD) {
	omitPlaceholderCA(item, live.CRD)
	// The diff describes the spec, and the item's changes describe the rest.
	diff := crdschema.Compare(live.CRD, item.FinalCRD)
	adopts := !live.managed || item.Adopts()
	applied := fields.WithAnnotations(withoutSpec(item.Body), meta.ClaimsAndLock(item.Live))
	predicted := fields.Predict(withoutSpec(fields.WithUpgradedManagedFields(item.Live, adopts)), applied)
	item.Changes = fields.Diff(withoutSpec(item.Live), predicted)

	differs := !diff.Empty() || len(item.Changes) > 0
	leftUnfinished := fields.PatchedByUs(live.CRD) || hasFence(item.Live) || lastApplyMayBeMissing(d, item)
	switch {
	case !live.managed:
		item.Action = plan.Adopt
	case differs || leftUnfinished:
		item.Action = plan.Update
	case d.OwnsCRDs && !hasOwnClaim(d, item):
		item.Action = plan.Claim
	}
	if forbidden := diff.Forbidden(); len(forbidden) > 0 {
		f := item.Finding(plan.Error, code.CRDImmutable, "the server does not let this change once a CRD is established",
			"Give the new kind another name. Or back up the custom resources, delete the CRD, and install it anew")
		f.Details = describeDiff(crdschema.Diff{Changes: forbidden})
		report(d, f)
		return
	}
	if item.Action == plan.Update || item.Action == plan.Adopt {
		planUpgrade(d, item, live.CRD, diff)
	}
}

// omitPlaceholderCA leaves out a caBundle such as "Cg==", which only waits for an injector. The API server
// takes one in a new CRD, but not in an established CRD that has none, as when that gains its conversion webhook.
func omitPlaceholderCA(item *model.Item, live *meta.CRD) {
	desired, current := meta.ConversionWebhook(item.FinalCRD), meta.ConversionWebhook(live)
	isPlaceholder := desired != nil && len(desired.CABundle) > 0 && !meta.UsableCA(desired.CABundle)
	liveHasCA := current != nil && len(current.CABundle) > 0
	if !isPlaceholder || liveHasCA {
		return
	}
	item.FinalCRD, item.Body = item.FinalCRD.DeepCopy(), item.Body.DeepCopy()
	meta.ConversionWebhook(item.FinalCRD).CABundle = nil
	unstructured.RemoveNestedField(item.Body.Object, "spec", "conversion", "webhook", "clientConfig", "caBundle")
}

// lastApplyMayBeMissing reports whether a run that was to write a CRD stopped early. A CRD's upgrade
// ends with an apply that changes no value, but gives up the ownership of the fields that are defaults.
func lastApplyMayBeMissing(d *model.Decisions, item *model.Item) bool {
	latest := d.Record.Latest()
	if latest == nil || item.Entry == nil {
		return false
	}
	stoppedEarly := latest.State == plan.Pending || latest.State == plan.Interrupted
	return stoppedEarly && item.Entry.FieldsHash == ""
}

// mayRevertCRD reports whether an adopted CRD is still this release's alone, so that it may return to its earlier form.
func mayRevertCRD(d *model.Decisions, item *model.Item) bool {
	return item.Meta != nil && item.OwnedBy(d.Release, item.Meta) && !isShared(d, item)
}

// hasConversionService reports whether the Service behind a CRD's conversion webhook is one of the release's objects.
func hasConversionService(d *model.Decisions, crd *meta.CRD) bool {
	service, ok := meta.ConversionService(crd)
	return ok && d.ByRef[service] != nil
}

func hasFence(crd *unstructured.Unstructured) bool { return fence.SignOf(crd) != "" }

// withoutFence returns the CRD to apply. One that was adopted or exported while it had a write fence must not bring the fence back.
func withoutFence(item *model.Item) *unstructured.Unstructured {
	if !hasFence(item.Desired.Unstructured) {
		return item.Desired.Unstructured
	}
	body := withoutSpec(item.Desired.Unstructured)
	spec := &crdschema.Storable(item.FinalCRD).Spec
	body.Object["spec"], _ = runtime.DefaultUnstructuredConverter.ToUnstructured(spec) // It was parsed from that form.
	return body
}

// fenceSetter names a run in the messages of its write fences.
func fenceSetter(d *model.Decisions) string {
	switch {
	case !d.OwnsCRDs:
		return "dunnage crds apply"
	case !d.Recorded:
		return "dunnage delete --source"
	}
	return "the release " + d.Release.String()
}

func withoutSpec(crd *unstructured.Unstructured) *unstructured.Unstructured {
	rest := maps.Clone(crd.Object)
	delete(rest, "spec")
	return &unstructured.Unstructured{Object: rest}
}
