package approval_test

import (
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/approval"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// losing returns a plan that accepts the loss of a field in the objects with these numbers, from first to before end.
func losing(field string, first, end int, more ...int) *plan.Plan {
	for i := first; i < end; i++ {
		more = append(more, i)
	}
	var refs []bundle.Ref
	for _, i := range more {
		refs = append(refs, bundle.Ref{Kind: "Thing", Name: fmt.Sprintf("%03d", i)})
	}
	f := plan.Finding{Severity: plan.Accepted, Code: code.FieldInUse, Field: field, Summary: fmt.Sprint("any words ", first, end)}
	return &plan.Plan{Findings: plan.Findings{tally.About(f, refs)}}
}

// changing returns a plan that changes the data of a ConfigMap.
func changing(before, after string) *plan.Plan {
	const configMap = `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, uid: b}, data: {%s}}`
	changes := fields.Diff(fixture.Objects(fmt.Sprintf(configMap, before))[0], fixture.Objects(fmt.Sprintf(configMap, after))[0])
	return &plan.Plan{Steps: []plan.Step{{ID: "a", Action: plan.Update, Changes: fields.Show(changes, nil)}}}
}

func deletingAll(digest string) *plan.Plan {
	return &plan.Plan{Steps: []plan.Step{{ID: "others", Action: plan.Delete, Count: 25, Digest: digest}}}
}

func withoutDryRun(p *plan.Plan) *plan.Plan {
	p.Findings = plan.Findings{{Severity: plan.Unchecked, Code: code.NotValidated}}
	return p
}

// granting returns a plan that binds a role with one sensitive rule.
func granting(verbs, resource string, names ...string) *plan.Plan {
	return &plan.Plan{Summary: &plan.Effects{Permissions: []plan.Grant{{
		Subjects: []bundle.Ref{{Kind: "User", Name: "a"}}, Roles: []bundle.Ref{{Kind: "ClusterRole", Name: "outside"}},
		Rules: []plan.Rule{{Verbs: strings.Fields(verbs), Resources: []string{resource}, Names: names, Risk: plan.RiskSensitive}},
	}}}}
}

func TestWhatAnApprovalCovers(t *testing.T) {
	long := strings.Repeat("x", 300)
	var forty []string
	for i := range 40 {
		forty = append(forty, fmt.Sprintf("k%02d: a", i))
	}
	many := strings.Join(forty, ", ")
	for name, test := range map[string]struct {
		approved, now *plan.Plan
		want          bool
	}{
		"nothing was approved":                {nil, losing("spec.a", 0, 1), false},
		"the same objects":                    {losing("spec.a", 0, 25), losing("spec.a", 0, 24, 24), true},
		"fewer, all of them named":            {losing("spec.a", 0, 25), losing("spec.a", 2, 5), true},
		"more, beyond those that are named":   {losing("spec.a", 0, 25), losing("spec.a", 0, 125), false},
		"others, beyond those that are named": {losing("spec.a", 0, 25), losing("spec.a", 0, 24, 99), false},
		"another field":                       {losing("spec.a", 0, 2), losing("spec.b", 0, 2), false},
		"as many deletions, of others":        {deletingAll("one"), deletingAll("another"), false},
		"another new value, drawn at random":  {changing("k: "+long+"a", "k: "+long+"b"), changing("k: "+long+"a", "k: c"+long), true},
		"another old value, where it is cut":  {changing("k: a"+long+"a", "k: b"), changing("k: a"+long+"z", "k: b"), false},
		"a field with a longer name":          {withoutDryRun(changing("k: a", "k: b")), changing("k: a, k2: c", "k: b"), false},
		"fewer permissions":                   {granting("get list", "secrets"), granting("get", "secrets", "a"), true},
		"a name that was hidden":              {granting("get", "secrets", "(hidden)"), granting("get", "secrets", "a"), true},
		"every Secret, for one":               {granting("get", "secrets", "a"), granting("get", "secrets"), false},
		"another permission, as sensitive":    {granting("get", "secrets"), granting("create", "pods/exec"), false},
		"another field, after many":           {changing(many+", y: a", ""), changing(many+", z: a", ""), false},
	} {
		if got := approval.Covers(test.approved, test.now); got != test.want {
			t.Errorf("%s: covered is %t, want %t", name, got, test.want)
		}
	}
}
