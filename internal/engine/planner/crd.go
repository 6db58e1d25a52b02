package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// otherClaims returns the other releases that claim a CRD and still exist.
func otherClaims(d *model.Decisions, item *model.Item) []plan.Release {
	return slices.DeleteFunc(meta.Claims(item.Meta), func(other plan.Release) bool { return d.Is(other) || !lists(d, other, item.Ref) })
}

// isShared reports whether another release that still exists claims a CRD. The item may be nil.
func isShared(d *model.Decisions, crd *model.Item) bool {
	return crd != nil && crd.Meta != nil && len(otherClaims(d, crd)) > 0
}

func names(releases []plan.Release) string {
	texts := make([]string, len(releases))
	for i, release := range releases {
		texts[i] = release.String()
	}
	return strings.Join(texts, ", ")
}

func claimed(d *model.Decisions, item *model.Item) bool {
	return slices.Contains(meta.Claims(item.Meta), d.Release)
}

// decideCRD settles whose copy of a CRD the cluster gets.
func decideCRD(d *model.Decisions, item *model.Item) {
	item.Body = withoutFence(item)
	if item.Original != nil && !restorable(d, item) {
		item.Desired, item.Decision = nil, model.Decision{Action: plan.None}
		return
	}
	switch {
	case !readable(d, item):
		return
	case item.Meta == nil:
		decideAbsent(item)
		return
	case item.Meta.GetDeletionTimestamp() != nil:
		report(d, terminating(item))
		return
	case item.UpToDate() && claimed(d, item):
		return
	case !d.OwnsCRDs:
		decideForeignCRD(d, item)
		return
	}

	live, others := d.CRDs[item.Ref.Name], otherClaims(d, item)
	item.Body, item.Target = fields.Yield(item.Body, item.Live, false), fields.KeepInjectedCA(item.Target, live)
	managed := meta.Managed(live) || len(meta.Claims(live)) > 0 || item.OwnedBy(d.Release, live)
	if !item.Desired.Seed && len(others) == 0 && (managed || d.Adopt) {
		change(d, item, live, managed)
		return
	}
	switch covered, covers := crdschema.Covers(live, item.Target), crdschema.Covers(item.Target, live); {
	case item.Desired.Seed && (covered || !covers):
		leave(d, item, live, managed)
	case item.Desired.Seed:
		change(d, item, live, managed)
	case !managed && covered:
		leave(d, item, live, managed)
		report(d, item.Offering(plan.Warning, code.UsedAsIs, "another tool manages it; it covers the bundle's copy, and is used as it is",
			remedy.Set("To manage it here", remedy.Adopt, "")))
	case !managed:
		f := item.Offering(plan.Error, code.NotOurs, "another tool manages it, and it does not cover the bundle's copy",
			remedy.Do("Upgrade it with that tool"), remedy.Set("Or take it over", remedy.Adopt, ""))
		f.Details = describe(crdschema.Compare(live, item.Target))
		report(d, f)
	case covered && !(covers && convertsHere(d, live)):
		leave(d, item, live, managed)
	case covers:
		change(d, item, live, managed)
	case d.MustFinish:
		leave(d, item, live, managed)
	default:
		f := item.Finding(plan.Error, code.CRDConflict, fmt.Sprintf("the release %s claims it too, and neither copy covers the other", names(others)),
			"Give both releases a copy that has the fields and versions of both")
		f.Details = describe(crdschema.Compare(live, item.Target))
		report(d, f)
	}
}

// withoutFence returns the CRD to apply. One that was adopted or exported while it had a write fence must not bring that back.
func withoutFence(item *model.Item) *unstructured.Unstructured {
	if fence.SignOf(item.Desired.Unstructured) == "" {
		return item.Desired.Unstructured
	}
	body := withoutSpec(item.Desired.Unstructured)
	body.Object["spec"], _ = runtime.DefaultUnstructuredConverter.ToUnstructured(&item.Target.Spec) // It was parsed from that form.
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

const liftsFence = "the write fence of an earlier run is lifted"

// restorable reports whether an adopted CRD is still this release's alone to give back.
func restorable(d *model.Decisions, item *model.Item) bool {
	return item.Meta != nil && item.OwnedBy(d.Release, item.Meta) && len(otherClaims(d, item)) == 0
}

// convertsHere reports whether this release's Service converts a CRD. Among
// equal copies, that release's wins: it alone knows the webhook's address and CA.
func convertsHere(d *model.Decisions, crd *meta.CRD) bool {
	service, ok := meta.ConverterService(crd)
	return ok && d.ByRef[service] != nil
}

func leave(d *model.Decisions, item *model.Item, live *meta.CRD, managed bool) {
	item.Target, item.Differs, item.UsedAsIs = live, true, !managed
	if managed && !claimed(d, item) {
		item.Action, item.Notes = plan.Claim, []string{"it exists, and stays as it is"}
	}
	if managed && fence.SignOf(item.Live) != "" {
		item.Action, item.Notes = plan.Claim, append(item.Notes, liftsFence)
	}
}

func change(d *model.Decisions, item *model.Item, live *meta.CRD, managed bool) {
	diff := crdschema.Compare(live, item.Target)
	item.Changes = fields.Diff(withoutSpec(item.Live), fields.Predict(withoutSpec(fields.Gathered(item.Live, !managed || item.Adopts())), withoutSpec(item.Body)))
	switch {
	case !managed:
		item.Action = plan.Adopt
	case !diff.Empty() || len(item.Changes) > 0 || fields.Patched(live) || cutOff(d, item), fence.SignOf(item.Live) != "":
		item.Action = plan.Update
	case !claimed(d, item) && d.OwnsCRDs:
		item.Action = plan.Claim
	}
	if forbidden := diff.Forbidden(); len(forbidden) > 0 {
		f := item.Finding(plan.Error, code.CRDImmutable, "the server does not let this change once a CRD is established",
			"Give the new kind another name. Or back the instances up, delete the CRD, and install it anew")
		f.Details = describe(crdschema.Diff{Changes: forbidden})
		report(d, f)
		return
	}
	if item.Action == plan.Update || item.Action == plan.Adopt {
		setRoute(d, item, live, diff)
	}
}

// cutOff reports whether a run that was to write an item has not got to its end. The last
// apply may be missing then, which changes no value but lets go of the fields that are defaults.
func cutOff(d *model.Decisions, item *model.Item) bool {
	latest := d.Record.Latest()
	return latest != nil && (latest.State == plan.Pending || latest.State == plan.Interrupted) && item.Entry != nil && item.Entry.Fields == ""
}

func withoutSpec(crd *unstructured.Unstructured) *unstructured.Unstructured {
	content := maps.Clone(crd.Object)
	delete(content, "spec")
	return &unstructured.Unstructured{Object: content}
}

// describe lists a CRD's changes, those that narrow first, and counts the cosmetic ones.
func describe(diff crdschema.Diff) []string {
	var narrowing, widening, cosmetic []string
	for _, c := range diff.Changes {
		text := c.Text
		if c.Version != "" && c.Field != "" {
			text += " (" + c.Version + ")"
		}
		switch c.Effect {
		case crdschema.Cosmetic:
			cosmetic = append(cosmetic, text)
		case crdschema.Widens:
			widening = append(widening, text)
		default:
			narrowing = append(narrowing, text)
		}
	}
	if len(cosmetic) > 3 {
		cosmetic = []string{fmt.Sprintf("%d changes to descriptions, columns and the like", len(cosmetic))}
	}
	return append(tally.Lines(slices.Concat(narrowing, widening)), cosmetic...)
}
