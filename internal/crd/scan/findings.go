package scan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const (
	// maxTopics bounds the fields that are told apart. Where a schema kept unknown
	// fields, each object may have its own.
	maxTopics = 10000
	// maxFindings is how many fields get a finding each, for one code.
	maxFindings = 8
	// maxNamed is how many of the rest the last finding names.
	maxNamed = 20
	// furtherFields stands for the fields past maxTopics.
	furtherFields = "further fields"
)

// topic is one harm to one field.
type topic struct {
	code  plan.Code
	kind  crdschema.HarmKind
	field string
}

// topicOf reports false for a harm that is not worth reporting.
func topicOf(h crdschema.Harm) (topic, bool) {
	t := topic{code: code.DefaultChanges, kind: h.Kind, field: cmp.Or(h.Field, "the object as a whole")}
	status := crdschema.InStatus(h.Field)
	switch {
	case h.Kind == crdschema.Invalid:
		t.code = code.ObjectsInvalid
	case h.Kind == crdschema.Lost && status:
		t.code = code.StatusFieldLost
	case h.Kind == crdschema.Lost:
		t.code = code.FieldInUse
	case status:
		return t, false // A default in the status says nothing of what the user meant.
	}
	return t, true
}

// finding words the topic. Objects is a phrase such as "2 of 212 objects".
func (t topic) finding(crd, objects string) plan.Finding {
	f := plan.Finding{Severity: plan.Warning, Code: t.code, Ref: meta.CRDRef(crd), Field: t.field}
	var advice string
	switch t.kind {
	case crdschema.Lost:
		f.Summary = fmt.Sprintf("the new schema drops %s, which %s set", t.field, objects)
		advice = "Remove the field from them, or accept the loss"
	case crdschema.Invalid:
		f.Summary = fmt.Sprintf("the new schema rejects %s in %s", t.field, objects)
		advice = "Correct them, or accept that their next change may be refused"
	case crdschema.Defaulted:
		f.Summary = fmt.Sprintf("the new schema has a default for %s, which %s leave unset", t.field, objects)
		advice = "If the default does not suit them, set the field"
	case crdschema.DefaultDiffers:
		f.Summary = fmt.Sprintf("the default for %s changes, and %s may have their value from it alone", t.field, objects)
		advice = "To keep the value, set the field in them first"
	}
	switch t.code {
	case code.FieldInUse, code.ObjectsInvalid:
		f.Severity = plan.Error
		f = remedy.Offer(f, remedy.PermitNamed(advice+", after a backup", t.code, crd))
	case code.StatusFieldLost:
		f.Hint = "A controller writes the status anew; copy the field first if anything else reads it"
	default:
		f.Hint = advice
	}
	return f
}

// Harms gathers the objects of each topic.
type Harms map[topic]*tally.Objects

// Add notes the harms to one object.
func (l Harms) Add(ref bundle.Ref, harms []crdschema.Harm) {
	var overflowed []topic
	for _, h := range harms {
		t, worthReporting := topicOf(h)
		if !worthReporting {
			continue
		}
		if l[t] == nil && len(l) >= maxTopics {
			t.field = furtherFields
			if slices.Contains(overflowed, t) {
				continue // The object is counted once for all of its further fields.
			}
			overflowed = append(overflowed, t)
		}
		if l[t] == nil {
			l[t] = &tally.Objects{}
		}
		l[t].Add(ref, h.Detail)
	}
}

// Findings words what was added, for a CRD that has total objects.
func (l Harms) Findings(crd string, total int) plan.Findings {
	objects := func(t topic) string { return fmt.Sprintf("%d of %d objects", l[t].Count(), total) }
	all := slices.SortedFunc(maps.Keys(l), func(a, b topic) int {
		return cmp.Or(cmp.Compare(l[b].Count(), l[a].Count()), cmp.Compare(a.field, b.field), cmp.Compare(a.kind, b.kind))
	})
	var findings plan.Findings
	for _, c := range []plan.Code{code.FieldInUse, code.ObjectsInvalid, code.StatusFieldLost, code.DefaultChanges} {
		topics := slices.DeleteFunc(slices.Clone(all), func(t topic) bool { return t.code != c })
		for _, t := range topics[:min(len(topics), maxFindings)] {
			findings = append(findings, l[t].Finding(t.finding(crd, objects(t)))...)
		}
		if len(topics) > maxFindings {
			rest := topics[maxFindings:]
			f := rest[0].finding(crd, "")
			f.Summary = fmt.Sprintf("the same is true of more fields: %d in all", len(topics))
			f.Field, f.Digest = furtherFields, l.digest(rest)
			for _, t := range rest[:min(len(rest), maxNamed)] {
				f.Details = append(f.Details, t.field+": "+objects(t))
			}
			findings = append(findings, f)
		}
	}
	return findings
}

// notScanned reports what could not be judged.
func notScanned(crd string, judge *crdschema.Judge, unread []unreadVersion, objects int) plan.Findings {
	var findings plan.Findings
	add := func(summary, hint string) {
		findings = append(findings, plan.Finding{
			Severity: plan.Unchecked, Code: code.NotScanned, Ref: meta.CRDRef(crd), Summary: summary, Hint: hint,
		})
	}
	for _, failed := range unread {
		add(fmt.Sprintf("its objects cannot be listed through %s: %v", failed.version, failed.err),
			"Repair its conversion webhook, to have them checked")
	}
	if objects > 0 || len(judge.Versions()) == 0 {
		for _, gap := range judge.Gaps() {
			add(gap.Summary, gap.Hint)
		}
	}
	return findings
}

// digest identifies the fields and the objects of several topics.
func (l Harms) digest(topics []topic) string {
	sum := sha256.New()
	for _, t := range topics {
		fmt.Fprintln(sum, t.field, l[t].Digest())
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}
