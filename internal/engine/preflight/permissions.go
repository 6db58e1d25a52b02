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

// access is a verb on a resource in a namespace, or in all if that is empty.
type access struct{ verb, group, resource, subresource, namespace string }

func (a access) subject() string {
	name := strings.TrimSuffix(a.resource+"."+a.group, ".")
	if a.subresource != "" {
		name += "/" + a.subresource
	}
	if a.namespace != "" {
		return name + " in namespace " + a.namespace
	}
	return name
}

// use is what a permission is needed for. With no items, it is needed on any name.
type use struct {
	items []*model.Item
	// onlyToRollBack is set when only an automatic rollback needs it.
	onlyToRollBack bool
}

// PrefetchPermissions returns a function that gives a finding for each permission that a plan needs and the user
// lacks. Where it is likely to be called, the one question that settles it for an administrator is asked now.
func PrefetchPermissions(ctx context.Context, c *kube.Cluster, likely bool) func(*model.Decisions, *model.Plan) (plan.Findings, error) {
	isAdmin := kube.Prefetch(likely, func() (bool, error) { return allowed(ctx, c, access{verb: "*", group: "*", resource: "*"}, "") })
	return func(decisions *model.Decisions, p *model.Plan) (missing plan.Findings, _ error) {
		admin, err := isAdmin()
		if err != nil {
			return nil, err
		}
		if !admin {
			missing, err = missingPermissions(ctx, c, p.Release, p.Permissions(backup.FallbackNamespace))
			if err != nil {
				return nil, err
			}
		}
		if !admin || changesKeyPlaces(decisions) {
			missing = append(missing, missingKeys(ctx, c, decisions, p)...)
		}
		if p.Preview && len(missing) > 0 {
			return plan.Findings{asWarning(missing)}, nil
		}
		return missing, nil
	}
}

// asWarning sums missing permissions up for a preview, which another account may apply.
func asWarning(missing plan.Findings) plan.Finding {
	f := plan.Finding{
		Severity: plan.Warning, Code: code.Forbidden, Summary: "this account could not carry the plan out", Hint: "Apply it with one that may",
	}
	for _, one := range missing[:min(len(missing), maxProblems)] {
		f.Details = append(f.Details, one.Summary)
	}
	return f
}

// MissingPermissions gives a finding for each of the permissions that the user lacks, for work that belongs to no release.
func MissingPermissions(ctx context.Context, c *kube.Cluster, needed []model.Permission) (plan.Findings, error) {
	return missingPermissions(ctx, c, plan.Release{}, needed)
}

func missingPermissions(ctx context.Context, c *kube.Cluster, release plan.Release, needed []model.Permission) ([]plan.Finding, error) {
	uses := usesOf(needed)
	accesses := slices.SortedFunc(maps.Keys(uses), func(a, b access) int {
		return cmp.Or(strings.Compare(a.subject(), b.subject()), strings.Compare(a.verb, b.verb))
	})
	granted, err := kube.Map(ctx, accesses, func(a access) (bool, error) { return allowedForEach(ctx, c, a, uses[a].items) })
	if err != nil {
		return nil, err
	}
	// The missing verbs on one resource make one finding, or two if some are needed only for a rollback.
	type gap struct {
		subject        string
		onlyToRollBack bool
	}
	var firstOfGap []access
	verbs := map[gap][]string{}
	for i, a := range accesses {
		if granted[i] {
			continue
		}
		g := gap{a.subject(), uses[a].onlyToRollBack}
		if verbs[g] == nil {
			firstOfGap = append(firstOfGap, a)
		}
		verbs[g] = append(verbs[g], a.verb)
	}
	var missing []plan.Finding
	for _, a := range firstOfGap {
		missing = append(missing, forbiddenFinding(release, a, verbs[gap{a.subject(), uses[a].onlyToRollBack}], uses[a]))
	}
	return missing, nil
}

// forbiddenFinding returns the finding for some missing verbs on one resource.
func forbiddenFinding(release plan.Release, a access, verbs []string, needed *use) plan.Finding {
	f := plan.Finding{
		Severity: plan.Error, Code: code.Forbidden,
		Summary: fmt.Sprintf("you may not %s %s", strings.Join(verbs, ", "), a.subject()), Hint: "Use an account that may",
	}
	storesRelease := a.resource == "secrets" || a.resource == "leases"
	if len(needed.items) > 0 {
		f.Ref, f.Origin = needed.items[0].Ref, needed.items[0].Origin()
	} else if storesRelease && release.Name != "" && a.namespace == release.Namespace {
		f.Summary += ", which the release's record and lock need"
	}
	if needed.onlyToRollBack {
		f.Severity, f.Summary = plan.Warning, f.Summary+", so a run that fails could not roll back"
	}
	return f
}

// allowedForEach reports whether the user may act on any name, or else on each of the items: a Role may grant access by resourceNames.
func allowedForEach(ctx context.Context, c *kube.Cluster, a access, items []*model.Item) (bool, error) {
	onAnyName, err := allowed(ctx, c, a, "")
	if onAnyName || err != nil {
		return onAnyName, err
	}
	for _, item := range items {
		if ok, err := allowed(ctx, c, a, item.Ref.Name); !ok {
			return false, err
		}
	}
	return len(items) > 0, nil
}

func allowed(ctx context.Context, c *kube.Cluster, a access, name string) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: a.verb, Group: a.group, Resource: a.resource, Subresource: a.subresource, Namespace: a.namespace, Name: name,
	}
	answer, err := kube.Fetch(ctx, func() (*authorizationv1.SelfSubjectAccessReview, error) {
		return c.Core.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	})
	if err != nil {
		return false, fmt.Errorf("check permissions: %w", err)
	}
	return answer.Status.Allowed, nil
}

// usesOf joins the permissions of all steps, so that each verb on a resource is asked about once.
func usesOf(permissions []model.Permission) map[access]*use {
	uses := map[access]*use{}
	for _, p := range permissions {
		onlyToRollBack := p.Need == model.ToRollBack
		for _, verb := range p.Verbs {
			a := access{verb: verb, group: p.Group, resource: p.Resource, subresource: p.Subresource, namespace: p.Namespace}
			known := uses[a]
			becomesRequired := known != nil && known.onlyToRollBack && !onlyToRollBack
			if known == nil || becomesRequired {
				uses[a] = &use{onlyToRollBack: onlyToRollBack}
			}
			if p.Item != nil && uses[a].onlyToRollBack == onlyToRollBack {
				uses[a].items = append(uses[a].items, p.Item)
			}
		}
	}
	return uses
}
