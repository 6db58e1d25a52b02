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
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// otherClaims returns the other releases that claim a CRD and still exist.
func otherClaims(s *work.State, item *work.Item) []plan.Release {
	return slices.DeleteFunc(meta.Claims(item.Meta), func(other plan.Release) bool { return s.Is(other) || !lists(s, other, item.Ref) })
}

// Shared reports whether another release that still exists claims an item.
func Shared(s *work.State, item *work.Item) bool { return len(otherClaims(s, item)) > 0 }

func names(releases []plan.Release) string {
	texts := make([]string, len(releases))
	for i, release := range releases {
		texts[i] = release.String()
	}
	return strings.Join(texts, ", ")
}

func claimed(s *work.State, item *work.Item) bool {
	return slices.Contains(meta.Claims(item.Meta), s.Release)
}

// decideCRD settles whose copy of a CRD the cluster gets.
func decideCRD(s *work.State, item *work.Item) {
	item.Body = withoutFence(item)
	if item.Original != nil && !restorable(s, item) {
		item.Want, item.Decision = nil, work.Decision{Action: plan.None}
		return
	}
	switch {
	case !readable(s, item):
		return
	case item.Meta == nil:
		decideAbsent(item)
		return
	case item.Meta.GetDeletionTimestamp() != nil:
		s.Report(terminating(item))
		return
	case item.Settled() && claimed(s, item):
		return
	case s.Foreign():
		decideForeignCRD(s, item)
		return
	}

	live, others := s.CRDs[item.Ref.Name], otherClaims(s, item)
	item.Body, item.Target = fields.Yield(item.Body, item.Live, false), fields.KeepInjectedCA(item.Target, live)
	managed := meta.Managed(live) || len(meta.Claims(live)) > 0 || item.OwnedBy(s.Release, live)
	if !item.Want.Seed && len(others) == 0 && (managed || s.Adopt) {
		change(s, item, live, managed)
		return
	}
	switch covered, covers := crdschema.Covers(live, item.Target), crdschema.Covers(item.Target, live); {
	case item.Want.Seed && (covered || !covers):
		leave(s, item, live, managed)
	case item.Want.Seed:
		change(s, item, live, managed)
	case !managed && covered:
		leave(s, item, live, managed)
		s.Report(item.Offering(plan.Warning, code.UsedAsIs, "another tool manages it; it covers the bundle's copy, and is used as it is",
			remedy.Set("To manage it here", remedy.Adopt, "")))
	case !managed:
		f := item.Offering(plan.Error, code.NotOurs, "another tool manages it, and it does not cover the bundle's copy",
			remedy.Do("Upgrade it with that tool"), remedy.Set("Or take it over", remedy.Adopt, ""))
		f.Details = describe(crdschema.Compare(live, item.Target))
		s.Report(f)
	case covered && !(covers && convertsHere(s, live)):
		leave(s, item, live, managed)
	case covers:
		change(s, item, live, managed)
	case s.GoingBack():
		leave(s, item, live, managed)
	default:
		f := item.Finding(plan.Error, code.CRDConflict, fmt.Sprintf("the release %s claims it too, and neither copy covers the other", names(others)),
			"Give both releases a copy that has the fields and versions of both")
		f.Details = describe(crdschema.Compare(live, item.Target))
		s.Report(f)
	}
}

// withoutFence returns the CRD to apply. One that was adopted or exported while it had a write fence must not bring that back.
func withoutFence(item *work.Item) *unstructured.Unstructured {
	if fence.SignOf(item.Want.Unstructured) == "" {
		return item.Want.Unstructured
	}
	body := withoutSpec(item.Want.Unstructured)
	body.Object["spec"], _ = runtime.DefaultUnstructuredConverter.ToUnstructured(&item.Target.Spec) // It was parsed from that form.
	return body
}

// FenceSetter names a run in the messages of its write fences. It is the same for the run that finishes a killed one.
func FenceSetter(s *work.State) string {
	switch {
	case s.Foreign():
		return "dunnage crds apply"
	case s.Unrecorded:
		return "dunnage delete --source"
	}
	return "the release " + s.Release.String()
}

const liftsFence = "the write fence of an earlier run is lifted"

// restorable reports whether an adopted CRD is still this release's alone to give back.
func restorable(s *work.State, item *work.Item) bool {
	return item.Meta != nil && item.OwnedBy(s.Release, item.Meta) && len(otherClaims(s, item)) == 0
}

// convertsHere reports whether this release's Service converts a CRD. Among
// equal copies, that release's wins: it alone knows the webhook's address and CA.
func convertsHere(s *work.State, crd *meta.CRD) bool {
	service, ok := meta.ConverterService(crd)
	return ok && s.ByRef[service] != nil
}

func leave(s *work.State, item *work.Item, live *meta.CRD, managed bool) {
	item.Target, item.Differs, item.Borrowed = live, true, !managed
	if managed && !claimed(s, item) {
		item.Action, item.Notes = plan.Claim, []string{"it exists, and stays as it is"}
	}
	if managed && fence.SignOf(item.Live) != "" {
		item.Action, item.Notes = plan.Claim, append(item.Notes, liftsFence)
	}
}

func change(s *work.State, item *work.Item, live *meta.CRD, managed bool) {
	diff := crdschema.Compare(live, item.Target)
	item.Changes = fields.Diff(withoutSpec(item.Live), fields.Predict(withoutSpec(fields.Gathered(item.Live, !managed || s.Adopts(item))), withoutSpec(item.Body)))
	switch {
	case !managed:
		item.Action = plan.Adopt
	case !diff.Empty() || len(item.Changes) > 0 || fields.Patched(live) || cutOff(s, item), fence.SignOf(item.Live) != "":
		item.Action = plan.Update
	case !claimed(s, item) && !s.Foreign():
		item.Action = plan.Claim
	}
	if forbidden := diff.Forbidden(); len(forbidden) > 0 {
		f := item.Finding(plan.Error, code.CRDImmutable, "the server does not let this change once a CRD is established",
			"Give the new kind another name. Or back the instances up, delete the CRD, and install it anew")
		f.Details = describe(crdschema.Diff{Changes: forbidden})
		s.Report(f)
		return
	}
	if item.Action == plan.Update || item.Action == plan.Adopt {
		setRoute(s, item, live, diff)
	}
}

// cutOff reports whether a run that was to write an item has not got to its end. The last
// apply may be missing then, which changes no value but lets go of the fields that are defaults.
func cutOff(s *work.State, item *work.Item) bool {
	latest := s.Record.Latest()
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
	return append(bounded(slices.Concat(narrowing, widening)), cosmetic...)
}
