package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Effect says what a change to a CRD means for its stored custom resources.
type Effect string

// The effects. From Cosmetic to Forbidden, each is worse than the one before.
const (
	Added     Effect = "added"
	Removed   Effect = "removed"
	Unchanged Effect = "unchanged"
	Cosmetic  Effect = "cosmetic"
	Widens    Effect = "widens"
	Narrows   Effect = "narrows"
	Migrates  Effect = "needs-migration"
	Forbidden Effect = "forbidden"
)

func (e Effect) rank() int {
	return slices.Index([]Effect{Unchanged, Cosmetic, Widens, Narrows, Migrates, Forbidden}, e)
}

// CRDChange is what becomes of one CRD.
type CRDChange struct {
	Name string `json:"name"`
	// Effect is the worst among Changes.
	Effect Effect `json:"effect"`
	// Changes has the worst first.
	Changes []Change `json:"changes,omitempty"`
	// Objects is how many objects were judged. It is nil where none had to be, or could be.
	Objects *int `json:"objects,omitempty"`
}

// Change is one difference between two forms of a CRD.
type Change struct {
	Effect  Effect `json:"effect"`
	Version string `json:"version,omitempty"`
	Field   string `json:"field,omitempty"`
	Text    string `json:"text"`
	// WholeVersion is set if the change adds or removes Version itself. Text then names the version.
	WholeVersion bool `json:"-"`
}

// Comparison is what a bundle's CRDs do to an older bundle's, or to a cluster's.
type Comparison struct {
	CRDs     []CRDChange   `json:"crds"`
	Findings plan.Findings `json:"findings"`
}

// compare classifies the changes from one CRD to d, and reports those that the API server refuses.
func compare(from, to *meta.CRD, d *definition) (CRDChange, plan.Findings) {
	result := CRDChange{Name: to.Name, Effect: Unchanged}
	var gone, forbidden []string
	for _, c := range crdschema.Compare(from, to).Changes {
		effect := Effect(c.Effect.String())
		stored := c.Version == meta.StorageVersion(from) || slices.Contains(from.Status.StoredVersions, c.Version)
		movesStorage := c.Version == "" && c.Field == "spec.versions"
		dropsWebhook := c.Version == "" && c.Field == "spec.conversion" && meta.ConversionWebhook(to) == nil
		mayNeedRewrite := movesStorage || dropsWebhook
		switch {
		case effect == Forbidden:
			forbidden = append(forbidden, c.Text)
		case stored && meta.Version(to, c.Version) == nil:
			effect, gone = Migrates, append(gone, c.Version)
		case mayNeedRewrite && crdschema.Rewrites(from, to):
			effect = Migrates
		}
		inBoth := meta.Version(from, c.Version) != nil && meta.Version(to, c.Version) != nil
		result.Changes = append(result.Changes, Change{
			Effect: effect, Version: c.Version, Field: c.Field, Text: c.Text,
			WholeVersion: c.Version != "" && c.Field == "" && !inBoth,
		})
	}
	// Among changes with the same effect, those to the CRD or to a whole version come before those to a field.
	depth := func(c Change) int { return min(len(c.Version), len(c.Field), 1) }
	slices.SortStableFunc(result.Changes, func(a, b Change) int { return cmp.Or(b.Effect.rank()-a.Effect.rank(), depth(a)-depth(b)) })
	if len(result.Changes) > 0 {
		result.Effect = result.Changes[0].Effect
	}
	if len(forbidden) > 0 {
		f := d.Finding(plan.Error, code.CRDImmutable, "the server does not let this change once a CRD is established",
			"Undo the change, or give the new kind another name")
		f.Details = forbidden
		return result, plan.Findings{f}
	}
	if len(gone) > 0 {
		versions := strings.Join(gone, " and ")
		f := about(d.Desired.Object, "spec.versions", plan.Error, code.StoredVersionRemoved,
			fmt.Sprintf("removes %s, which objects are stored in; the API server refuses that until they are migrated", versions),
			fmt.Sprintf("dunnage apply and dunnage crds apply migrate them; Helm, kubectl and Flux do not. "+
				"Keep %s in the CRD, or accept it: --allow %s=%s", versions, code.StoredVersionRemoved, to.Name))
		return result, plan.Findings{f}
	}
	return result, nil
}

// risky reports whether the change could affect stored custom resources, so that they have to be checked.
func (c CRDChange) risky() bool { return c.Effect == Narrows || c.Effect == Migrates }

func (d *definition) needsRewrite() string {
	return "needs stored objects rewritten in " + meta.StorageVersion(d.CRD) +
		", which dunnage apply does and Helm, kubectl and Flux do not"
}

// at sets the origin of findings to the CRD's file and line.
func (d *definition) at(findings plan.Findings) plan.Findings {
	for i := range findings {
		findings[i].Origin = d.Origin()
	}
	return findings
}
