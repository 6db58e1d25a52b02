package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

// membership says which releases belong to a stack. Each release's record has the ID of the stack that last ran it.
//
// The ID is the stack's name. A stack with no name must not be taken for another whose file has the same name, so its ID is the
// name of its file and a hash of its first releases. It finds that ID again in the records of the releases that it still has.
//
// One file may be installed twice, with -n staging and with -n prod. So the mark of a release that names no namespace ends in
// "@NAMESPACE", and only a run for that namespace counts it as its own.
type membership struct {
	id string
	// marks has what the record of each release that could be listed says. recorded has the stack ID of those that count in this run.
	marks, recorded map[plan.Release]string
	// doubtful are the releases that an unnamed stack lacks of another which resembles it, but too little to be taken for it.
	doubtful []plan.Release
}

func (c *Cluster) readMembership(ctx context.Context, s *Stack) (membership, error) {
	summaries, err := c.listReleases(ctx, s)
	if err != nil {
		return membership{}, fmt.Errorf("list the releases: %w", err)
	}
	return membershipOf(s, summaries), nil
}

func membershipOf(s *Stack, summaries []plan.Summary) membership {
	ms := membership{id: s.Name, marks: map[plan.Release]string{}, recorded: map[plan.Release]string{}}
	for _, summary := range summaries {
		release := summary.Release
		ms.marks[release] = summary.Stack
		id, inDefaultNamespace := strings.CutSuffix(summary.Stack, "@"+release.Namespace)
		if !inDefaultNamespace || slices.Contains(s.DefaultNamespaces, release.Namespace) || s.has(release) {
			ms.recorded[release] = id
		}
	}
	if ms.id == "" {
		ms.id, ms.doubtful = unnamedID(s, ms.recorded)
	}
	return ms
}

func (s *Stack) has(id plan.Release) bool {
	return slices.ContainsFunc(s.Releases, func(r *Release) bool { return r.Release == id })
}

func (ms membership) markOf(r *Release) string {
	if r.InDefaultNamespace {
		return ms.id + "@" + r.Namespace
	}
	return ms.id
}

// listReleases lists the releases of all namespaces or, for a user who may not, those of the stack's namespaces.
func (c *Cluster) listReleases(ctx context.Context, s *Stack) ([]plan.Summary, error) {
	summaries, err := store.List(ctx, c.kube, metav1.NamespaceAll)
	if !apierrors.IsForbidden(err) {
		return summaries, ignoreUnreadable(summaries, err)
	}
	namespaces := sets.New[string]()
	for _, release := range s.Releases {
		namespaces.Insert(release.Namespace)
	}
	lists, err := kube.Map(ctx, sets.List(namespaces), func(namespace string) ([]plan.Summary, error) {
		summaries, err := store.List(ctx, c.kube, namespace)
		if apierrors.IsForbidden(err) {
			return nil, nil // A selector may leave the releases of that namespace out.
		}
		return summaries, ignoreUnreadable(summaries, err)
	})
	return slices.Concat(lists...), err
}

// ignoreUnreadable drops the error for a record that a newer Dunnage wrote. If that release is the stack's, its own plan fails.
func ignoreUnreadable(summaries []plan.Summary, err error) error {
	if len(summaries) > 0 {
		return nil
	}
	return err
}

// unnamedID returns the ID that most of a stack's releases have from a file of this name, or else a new one. Two teams'
// helmfile.yaml may both list cert-manager, so an ID is passed over if each side has as many releases of its own as they share.
func unnamedID(s *Stack, recorded map[plan.Release]string) (id string, doubtful []plan.Release) {
	prefix := s.File + "#"
	shared, lacking := map[string]int{}, map[string][]plan.Release{}
	for release, candidate := range recorded {
		switch {
		case !strings.HasPrefix(candidate, prefix):
		case s.has(release):
			shared[candidate]++
		default:
			lacking[candidate] = append(lacking[candidate], release)
		}
	}
	for _, candidate := range slices.Sorted(maps.Keys(shared)) {
		added := slices.DeleteFunc(enabled(s.Releases), func(r *Release) bool { return recorded[r.Release] == candidate })
		switch {
		case min(len(added), len(lacking[candidate])) >= shared[candidate]:
			doubtful = append(doubtful, lacking[candidate]...)
		case shared[candidate] > shared[id]:
			id = candidate
		}
	}
	if id != "" {
		return id, nil
	}
	var names []string
	for _, release := range enabled(s.Releases) {
		names = append(names, release.String())
	}
	slices.Sort(names)
	return fmt.Sprintf("%s%.8s", prefix, record.Sum([]byte(strings.Join(names, " ")))), distinct(doubtful)
}

// join notes in a member's record that it belongs to the stack. A failure is only a warning, since the next run tries again.
func (ms membership) join(ctx context.Context, m *member) plan.Findings {
	mark := ms.markOf(m.Release)
	if ms.marks[m.id()] == mark {
		return nil
	}
	err := m.engine.SetStack(ctx, mark)
	if err == nil || errors.Is(err, lock.ErrLocked) { // The run that has the lock is likely to be this stack's too.
		return nil
	}
	return plan.Findings{{
		Severity: plan.Warning, Code: code.LeftStack, Ref: releaseRef(m.id()),
		Summary: "could not be marked as a release of the stack, so it would not be noticed if it left the file: " + err.Error(),
		Hint:    "Run the stack again",
	}}
}

// left returns the releases that belong to the stack, and that the file no longer has or has disabled.
func (ms membership) left(s *Stack) (releases []*Release) {
	inFile := map[plan.Release]*Release{}
	for _, release := range s.Releases {
		inFile[release.Release] = release
	}
	for _, id := range distinct(slices.Collect(maps.Keys(ms.recorded))) {
		release := cmp.Or(inFile[id], &Release{Release: id, Disabled: true})
		if ms.recorded[id] == ms.id && release.Disabled {
			releases = append(releases, release)
		}
	}
	return releases
}

// departed returns the releases that have left the file if the run prunes them. Otherwise it reports them in the plan.
func (c *Cluster) departed(ctx context.Context, s *Stack, p *Plan) ([]*member, error) {
	if len(p.options.Selectors) > 0 {
		return nil, nil
	}
	for _, release := range p.membership.doubtful {
		p.Findings = append(p.Findings, plan.Finding{
			Severity: plan.Warning, Code: code.LeftStack, Ref: releaseRef(release),
			Summary: fmt.Sprintf("was installed from a %s that differs too much from this one to count as the same stack, so it stays", s.File),
			Hint:    "If it has left this stack, remove it with 'dunnage delete'",
		})
	}
	members := membersOf(p.membership.left(s))
	if p.options.Prune {
		return members, c.open(ctx, members)
	}
	for _, m := range members {
		f := plan.Finding{
			Severity: plan.Warning, Code: code.LeftStack, Ref: releaseRef(m.id()), Origin: m.Origin,
			Summary: "is installed, and the stack no longer has it",
		}
		p.Findings = append(p.Findings, remedy.Offer(f, remedy.Set("To delete it", remedy.Prune, "")))
	}
	return nil, nil
}

// suspiciousPrune refuses to prune most of a stack, which a wrong file or environment explains better than a wish does.
func suspiciousPrune(p *Plan, pruned, staying []*member) (findings plan.Findings) {
	// A wrong file brings releases of its own, which are no part of the stack yet.
	kept := slices.DeleteFunc(slices.Clone(staying), func(m *member) bool { return p.membership.recorded[m.id()] != p.membership.id })
	if len(pruned) <= max(len(kept), 1) {
		return nil
	}
	for _, m := range pruned {
		ref := releaseRef(m.id())
		f := plan.Finding{
			Severity: plan.Error, Code: code.SuspiciousPrune, Ref: ref,
			Summary: fmt.Sprintf("is one of %s that would be pruned, which is most of the stack", tally.Of(len(pruned), "release")),
		}
		f = remedy.Offer(f, remedy.Do("Check the file and the environment"), remedy.PermitNamed("Or delete it", f.Code, m.id().String()))
		if p.options.Allows(f.Code, ref) {
			f = remedy.Accepted(f)
		}
		findings = append(findings, f)
	}
	return findings
}
