package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// right is a verb on a resource in a namespace, or in all if that is empty.
type right struct{ verb, group, resource, subresource, namespace string }

func (r right) subject() string {
	name := strings.TrimSuffix(r.resource+"."+r.group, ".")
	if r.subresource != "" {
		name += "/" + r.subresource
	}
	if r.namespace != "" {
		return name + " in namespace " + r.namespace
	}
	return name
}

// use is what a right is needed for. With no items, it is needed on any name.
type use struct {
	items []*model.Item
	// onlyBack is set when only going back from a failure needs it.
	onlyBack bool
}

// Permissions returns a function that gives a finding for each permission that a plan needs and the user
// lacks. Where it is likely to be called, the one question that settles it for an administrator is asked now.
func Permissions(ctx context.Context, c *kube.Cluster, likely bool) func(*model.Decisions, *model.Plan) (plan.Findings, error) {
	isAdmin := kube.Ahead(likely, func() (bool, error) { return allowed(ctx, c, right{verb: "*", group: "*", resource: "*"}, "") })
	return func(decisions *model.Decisions, p *model.Plan) (lacking plan.Findings, _ error) {
		admin, err := isAdmin()
		if err != nil {
			return nil, err
		}
		if !admin {
			if lacking, err = missingRights(ctx, c, p); err != nil {
				return nil, err
			}
		}
		if !admin || changesKeyPlaces(decisions) {
			lacking = append(lacking, missingKeys(ctx, c, decisions, p)...)
		}
		if p.Preview && len(lacking) > 0 {
			return plan.Findings{asWarning(lacking)}, nil
		}
		return lacking, nil
	}
}

// asWarning sums missing permissions up for a preview, which another account may apply.
func asWarning(lacking plan.Findings) plan.Finding {
	f := plan.Finding{
		Severity: plan.Warning, Code: code.Forbidden, Summary: "this account could not carry the plan out", Hint: "Apply it with one that may",
	}
	for _, missing := range lacking[:min(len(lacking), maxProblems)] {
		f.Details = append(f.Details, missing.Summary)
	}
	return f
}

func missingRights(ctx context.Context, c *kube.Cluster, p *model.Plan) ([]plan.Finding, error) {
	uses := usesOf(p.Permissions(backup.FallbackNamespace))
	rights := slices.SortedFunc(maps.Keys(uses), func(a, b right) int {
		return cmp.Or(strings.Compare(a.subject(), b.subject()), strings.Compare(a.verb, b.verb))
	})
	granted, err := kube.Map(ctx, rights, func(r right) (bool, error) {
		ok, err := allowed(ctx, c, r, "")
		if ok || err != nil {
			return ok, err
		}
		// A role may grant it name by name.
		for _, item := range uses[r].items {
			if ok, err = allowed(ctx, c, r, item.Ref.Name); !ok {
				break
			}
		}
		return ok, err
	})
	if err != nil {
		return nil, err
	}
	type gap struct {
		subject  string
		onlyBack bool
	}
	verbs, first := map[gap][]string{}, map[gap]right{}
	for i, r := range rights {
		if g := (gap{r.subject(), uses[r].onlyBack}); !granted[i] {
			verbs[g], first[g] = append(verbs[g], r.verb), cmp.Or(first[g], r)
		}
	}
	var lacking []plan.Finding
	for _, r := range rights {
		g := gap{r.subject(), uses[r].onlyBack}
		if first[g] != r {
			continue
		}
		f := plan.Finding{Severity: plan.Error, Code: code.Forbidden, Summary: fmt.Sprintf("you may not %s %s", strings.Join(verbs[g], ", "), g.subject), Hint: "Use an account that may"}
		if items := uses[r].items; len(items) > 0 {
			f.Ref, f.Origin = items[0].Ref, items[0].Origin()
		} else if r.namespace == p.Release.Namespace && (r.resource == "secrets" || r.resource == "leases") {
			f.Summary += ", which the release's record and lock need"
		}
		if g.onlyBack {
			f.Severity, f.Summary = plan.Warning, f.Summary+", so a run that fails could not go back"
		}
		lacking = append(lacking, f)
	}
	return lacking, nil
}

func allowed(ctx context.Context, c *kube.Cluster, r right, name string) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
		Verb: r.verb, Group: r.group, Resource: r.resource, Subresource: r.subresource, Namespace: r.namespace, Name: name}}}
	answer, err := kube.Fetch(ctx, func() (*authorizationv1.SelfSubjectAccessReview, error) {
		return c.Core.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	})
	if err != nil {
		return false, fmt.Errorf("check rights: %w", err)
	}
	return answer.Status.Allowed, nil
}

// usesOf joins the permissions of all steps, so that each verb on a resource is asked about once.
func usesOf(permissions []model.Permission) map[right]*use {
	uses := map[right]*use{}
	for _, p := range permissions {
		onlyBack := p.Need == model.ToRollBack
		for _, verb := range p.Verbs {
			r := right{verb: verb, group: p.Group, resource: p.Resource, subresource: p.Subresource, namespace: p.Namespace}
			known := uses[r]
			becomesRequired := known != nil && known.onlyBack && !onlyBack
			if known == nil || becomesRequired {
				uses[r] = &use{onlyBack: onlyBack}
			}
			if p.Item != nil && uses[r].onlyBack == onlyBack {
				uses[r].items = append(uses[r].items, p.Item)
			}
		}
	}
	return uses
}
