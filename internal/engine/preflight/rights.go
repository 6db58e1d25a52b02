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
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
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
	items []*work.Item
	// onlyBack is set when only going back from a failure needs it.
	onlyBack bool
}

// Rights returns a function that reports each right that the tasks, the record or the lock need and
// the user lacks. Where it is likely to be called, the one question that settles it for an administrator is asked now.
func Rights(ctx context.Context, c *kube.Cluster, s *work.State, likely bool) func([]work.Task) error {
	isAdmin := kube.Ahead(likely, func() (bool, error) { return allowed(ctx, c, right{verb: "*", group: "*", resource: "*"}, "") })
	return func(tasks []work.Task) error {
		admin, err := isAdmin()
		if err != nil {
			return err
		}
		var lacking []plan.Finding
		if !admin {
			if lacking, err = missingRights(ctx, c, s, tasks); err != nil {
				return err
			}
		}
		if !admin || changesKeyPlaces(s) {
			lacking = append(lacking, missingKeys(ctx, c, s, tasks)...)
		}
		reportLacking(s, lacking)
		return nil
	}
}

// reportLacking does not refuse a preview, which another account may apply.
func reportLacking(s *work.State, lacking []plan.Finding) {
	var summaries []string
	for _, f := range lacking {
		summaries = append(summaries, f.Summary)
		if !s.Preview {
			s.Report(f)
		}
	}
	if s.Preview && len(lacking) > 0 {
		s.Report(plan.Finding{
			Severity: plan.Warning, Code: code.Forbidden, Summary: "this account could not carry the plan out",
			Details: summaries[:min(len(summaries), maxProblems)], Hint: "Apply it with one that may",
		})
	}
}

func missingRights(ctx context.Context, c *kube.Cluster, s *work.State, tasks []work.Task) ([]plan.Finding, error) {
	uses := usesOf(s, tasks)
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
		} else if r.namespace == s.Release.Namespace && (r.resource == "secrets" || r.resource == "leases") {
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

type uses map[right]*use

func (u uses) need(r right, item *work.Item, onlyBack bool, verbs ...string) {
	for _, r.verb = range verbs {
		if u[r] == nil || u[r].onlyBack && !onlyBack {
			u[r] = &use{onlyBack: onlyBack}
		}
		if item != nil && u[r].onlyBack == onlyBack {
			u[r].items = append(u[r].items, item)
		}
	}
}

func (u uses) on(item *work.Item, onlyBack bool, verbs ...string) {
	if item.Kind.Plural != "" { // A kind that is not registered yet has no name to ask about.
		u.need(right{group: item.Ref.Group, resource: item.Kind.Plural, namespace: item.Ref.Namespace}, item, onlyBack, verbs...)
	}
}

func (u uses) onResidents(objects []work.Resident, verbs ...string) {
	for _, o := range objects {
		u.need(right{group: o.Kind.Group, resource: o.Kind.Plural, namespace: o.GetNamespace()}, nil, false, verbs...)
	}
}

func (u uses) toMigrate(crd *meta.CRD) {
	u.need(right{group: crd.Spec.Group, resource: crd.Spec.Names.Plural}, nil, false, "list", "get", "patch")
	u.need(right{group: meta.Extensions, resource: meta.CRDs().Resource}, nil, false, "update", "patch")
	u.need(right{group: meta.Extensions, resource: meta.CRDs().Resource, subresource: "status"}, nil, false, "patch")
}

func usesOf(s *work.State, tasks []work.Task) uses {
	u := uses{}
	backsUp := slices.ContainsFunc(tasks, func(t work.Task) bool { return t.Action == plan.Backup || t.Action == plan.Migrate })
	recorded, home := !s.Unrecorded, s.Release.Namespace
	if s.NamespaceGoing {
		recorded, home = false, backup.FallbackNamespace
	}
	backsUpToCluster := backsUp && s.BackupDir == ""
	if recorded || backsUpToCluster {
		u.need(right{resource: "secrets", namespace: home}, nil, false, "get", "list", "create", "update", "delete")
	}
	if recorded || len(work.HeldCRDs(tasks)) > 0 {
		u.need(right{group: "coordination.k8s.io", resource: "leases", namespace: home}, nil, false, "get", "create", "update", "delete")
	}
	for _, kept := range s.Impact.Kept {
		if !s.GoingBack() {
			u.need(right{group: kept.Kind.Group, resource: kept.Kind.Plural, namespace: kept.Namespace}, nil, false, "get", "patch")
		}
	}
	for _, task := range tasks {
		switch job := task.Job.(type) {
		case work.Apply:
			switch u.on(job.Item, false, "patch"); {
			case task.Action == plan.Create:
				if u.on(job.Item, false, "create"); !s.NoRollback {
					u.on(job.Item, true, "delete")
				}
			case task.Action == plan.Recreate:
				u.on(job.Item, false, "create", "delete")
			case len(job.Item.Unions) > 0:
				u.on(job.Item, false, "update")
			}
		case work.RunHook:
			u.on(job.Item, false, "create", "patch", "delete")
		case work.Claim:
			u.on(job.Item, false, "patch")
		case work.Unclaim:
			u.on(job.Item, false, "patch")
		case work.Forget:
			u.on(job.Item, false, "patch")
		case work.Restore:
			u.on(job.Item, false, "update", "patch")
		case work.Reshape:
			if u.on(job.Item, false, "update", "patch"); job.Stage.Action == plan.Migrate {
				u.toMigrate(job.Stage.CRD)
			}
		case work.Repoint:
			for _, kind := range job.Kinds {
				if !s.GoingBack() {
					u.onResidents(kind.Required, "get", "patch")
				}
			}
		case work.Detach:
			u.toMigrate(job.Population.CRD)
		case work.Delete:
			u.on(job.Item, false, "delete")
		case work.DeleteResidents:
			u.onResidents(job.Objects, "get", "delete")
		case work.Unhook:
			u.onResidents([]work.Resident{job.Stray}, "update", "delete")
		case work.Orphan:
			u.onResidents(job.Objects, "get", "patch", "delete")
			for _, item := range job.Items {
				u.on(item, false, "patch", "delete")
			}
		}
	}
	return u
}
