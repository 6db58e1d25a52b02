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

// Effect is what a change to a CRD asks of those who install it.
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
		switch {
		case effect == Forbidden:
			forbidden = append(forbidden, c.Text)
		case stored && meta.Version(to, c.Version) == nil:
			effect, gone = Migrates, append(gone, c.Version)
		case c.Version == "" && (c.Field == "spec.versions" || c.Field == "spec.conversion" && meta.Converter(to) == nil) && crdschema.Rewrites(from, to):
			effect = Migrates
		}
		result.Changes = append(result.Changes, Change{effect, c.Version, c.Field, c.Text})
	}
	// Among equals, what becomes of a whole version comes before its fields.
	depth := func(c Change) int { return min(len(c.Version), len(c.Field), 1) }
	slices.SortStableFunc(result.Changes, func(a, b Change) int { return cmp.Or(b.Effect.rank()-a.Effect.rank(), depth(a)-depth(b)) })
	if len(result.Changes) > 0 {
		result.Effect = result.Changes[0].Effect
	}
	if len(forbidden) > 0 {
		f := d.Finding(plan.Error, code.CRDImmutable, "the server does not let this change once a CRD is established", "Undo the change, or give the new kind another name")
		f.Details = forbidden
		return result, plan.Findings{f}
	}
	if len(gone) > 0 {
		versions := strings.Join(gone, " and ")
		f := about(d.Want.Object, "spec.versions", plan.Error, code.StoredVersionRemoved,
			fmt.Sprintf("removes %s, which objects are stored in; the API server refuses that until they are migrated", versions),
			fmt.Sprintf("dunnage apply and dunnage crds apply migrate them; Helm, kubectl and Flux do not. Keep %s in the CRD, or accept it: --allow %s=%s", versions, code.StoredVersionRemoved, to.Name))
		return result, plan.Findings{f}
	}
	return result, nil
}

// risky reports whether stored objects have to be looked at.
func (c CRDChange) risky() bool { return c.Effect == Narrows || c.Effect == Migrates }

func (d *definition) needsRewrite() string {
	return "needs stored objects rewritten in " + meta.StorageVersion(d.Target) + ", which dunnage apply does and Helm, kubectl and Flux do not"
}

// at gives findings about a CRD its place in the bundle.
func (d *definition) at(findings plan.Findings) plan.Findings {
	for i := range findings {
		findings[i].Origin = d.Origin()
	}
	return findings
}
