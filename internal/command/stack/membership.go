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
//
// An ID that is found again is a guess, since another team's copy of the file looks like an edit of it. And two stacks may both
// list a release. So a mark also says who has run the release: see mark.runBy.
type membership struct {
	id string
	// runBy is what the mark of a release has while only this stack has run it.
	runBy string
	// marks has what the record of each release that could be listed says. recorded has the stack ID of those that count in this run.
	marks    map[plan.Release]mark
	recorded map[plan.Release]string
	// doubtful are the releases that the stack lacks of an unnamed one which resembles it, but is not taken for it.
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
	ms := membership{id: s.Name, marks: map[plan.Release]mark{}, recorded: map[plan.Release]string{}}
	for _, summary := range summaries {
		release := summary.Release
		found := parseMark(summary.Stack, release.Namespace)
		ms.marks[release] = found
		if found.namespace == "" || slices.Contains(s.DefaultNamespaces, release.Namespace) || s.has(release) {
			ms.recorded[release] = found.id
		}
	}
	guessed, doubtful := unnamedID(s, ms.recorded)
	if s.Name == "" {
		ms.id, ms.doubtful, ms.runBy = guessed, doubtful, fingerprint(s.Place)
		return ms
	}
	// The run that first gives a stack a name is the last that can tell which releases had left it.
	for release, id := range ms.recorded {
		if id == guessed && !s.has(release) {
			ms.doubtful = append(ms.doubtful, release)
		}
	}
	ms.doubtful = distinct(ms.doubtful)
	return ms
}

func (s *Stack) has(id plan.Release) bool {
	return slices.ContainsFunc(s.Releases, func(r *Release) bool { return r.Release == id })
}

func (ms membership) markOf(r *Release) mark {
	next, last := mark{id: ms.id, runBy: ms.runBy}, ms.marks[r.Release]
	if r.InDefaultNamespace {
		next.namespace = r.Namespace
	}
	getsName := next.isNamed() && !last.isNamed()
	sameStack := last.id == next.id || !next.isNamed() // An unnamed file gets a new ID if it is rewritten.
	sameRunner := sameStack && last.runBy == next.runBy
	if last.id != "" && !getsName && !sameRunner {
		next.runBy = anyone
	}
	return next
}

// isOnlyOurs reports whether a release is known to be in no other stack.
func (ms membership) isOnlyOurs(release plan.Release) bool {
	return ms.runBy != anyone && ms.marks[release].runBy == ms.runBy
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
	next := ms.markOf(m.Release)
	if ms.marks[m.id()] == next {
		return nil
	}
	err := m.engine.SetStack(ctx, next.String())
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
			Summary: fmt.Sprintf("was installed from a %s that may be another stack, so it stays", s.File),
			Hint:    "If it has left this stack, remove it with 'dunnage delete'",
		})
	}
	members := membersOf(p.membership.left(s))
	if p.options.Prune {
		p.Findings = append(p.Findings, unprovenPrunes(s, p, members)...)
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
	summary := fmt.Sprintf("is one of %s that would be pruned, which is most of the stack", tally.Of(len(pruned), "release"))
	for _, m := range pruned {
		findings = append(findings, p.refusePrune(m, summary, "Check the file and the environment")...)
	}
	return findings
}

// unprovenPrunes refuses to prune a release that may belong to another stack. One that the file disables is named by the file.
func unprovenPrunes(s *Stack, p *Plan, pruned []*member) (findings plan.Findings) {
	summary, advice := "would be pruned, and another stack has run it too", "Check that no other stack has it"
	if s.Name == "" {
		summary = fmt.Sprintf("would be pruned, and may belong to another %s, since the stack has no name", s.File)
		advice += ". For later prunes, give the stack a name, in its file or with --name"
	}
	for _, m := range pruned {
		if !s.has(m.id()) && !p.membership.isOnlyOurs(m.id()) {
			findings = append(findings, p.refusePrune(m, summary, advice)...)
		}
	}
	return findings
}

// refusePrune returns no finding for a release whose prune is in question already.
func (p *Plan) refusePrune(m *member, summary, advice string) plan.Findings {
	f := plan.Finding{Severity: plan.Error, Code: code.SuspiciousPrune, Ref: releaseRef(m.id()), Summary: summary}
	switch {
	case slices.ContainsFunc(p.Findings, func(other plan.Finding) bool { return other.Code == f.Code && other.Ref == f.Ref }):
		return nil
	case p.options.Allows(f.Code, f.Ref):
		return plan.Findings{remedy.Accepted(f)}
	case p.forgets:
		return plan.Findings{remedy.Advise(f, advice+". Then use 'dunnage forget' for this release")}
	}
	return plan.Findings{remedy.Offer(f, remedy.Do(advice), remedy.PermitNamed("To delete it", f.Code, m.id().String()))}
}
