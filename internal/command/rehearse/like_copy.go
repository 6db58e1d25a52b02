package rehearse

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

// copier makes the sandbox like the original.
type copier struct {
	*rehearsal
	step *verdict.Step
	// crds are the CRDs that have been copied, as the original has them. filled says whose custom resources have been
	// copied too.
	crds   map[string]*meta.CRD
	filled map[string]bool
	// namespaces are those that have been looked for: nil for one that is absent or Forbidden.
	namespaces      map[string]metav1.Object
	customResources int
}

// copyOriginal writes the CRDs and their objects first, while no webhook or
// controller can change them, and then installs the release around them.
func (r *rehearsal) copyOriginal(ctx context.Context, step *verdict.Step) error {
	c := &copier{rehearsal: r, step: step, crds: map[string]*meta.CRD{}, filled: map[string]bool{}, namespaces: map[string]metav1.Object{}}
	if latest := r.original.latest; latest.State != plan.Succeeded {
		c.unchecked(bundle.Ref{}, fmt.Sprintf("revision %d of the release has not succeeded, and the copy is as if it had", latest.Number),
			"Finish that run, or roll it back, and rehearse again.")
	}
	ofRelease := c.kindsOfRelease()
	if err := c.pullAhead(ctx, ofRelease); err != nil {
		return err
	}
	if err := c.copyKinds(ctx, ofRelease); err != nil {
		return err
	}
	// The bundle is loaded only now, since what a chart renders depends on the kinds that it finds. Its warnings are
	// dropped here, because the upgrade step reports them.
	var loading verdict.Step
	next, err := r.load(ctx, &loading, r.Bundle, nil)
	if err != nil {
		step.Findings = append(step.Findings, loading.Findings...)
		return err
	}
	kinds, err := c.kindsOfBundle(ctx, next)
	if err != nil {
		return err
	}
	if err := c.copyKinds(ctx, kinds); err != nil {
		return err
	}
	for _, do := range []func(context.Context, *bundle.Bundle) error{c.copyNamespaces, c.copyClaimants, c.install, c.compareVersions} {
		if err := do(ctx, next); err != nil {
			return err
		}
	}
	step.Summary = fmt.Sprintf("the release, %s and %s", tally.Of(len(c.crds), "CRD"), tally.Of(c.customResources, "custom resource"))
	return nil
}

// unchecked reports a way in which the copy differs from the original.
func (c *copier) unchecked(ref bundle.Ref, summary, hint string) {
	c.step.Findings = append(c.step.Findings, plan.Finding{
		Severity: plan.Unchecked, Code: code.UnlikeCluster, Ref: ref, Summary: summary, Hint: hint,
	})
}

// kindsOfRelease returns the kinds to copy. Of a kind that the release only uses, the CRD is copied without its custom
// resources, since no run of the release can affect them.
func (c *copier) kindsOfRelease() (kinds []backup.Kind) {
	for _, api := range c.original.apis {
		if api.Presence == plan.Unavailable && api.Kind != "" {
			c.unchecked(bundle.Ref{}, fmt.Sprintf("the kind %s is not copied, since its API group does not answer: %s", api.Kind, api.Message),
				"Repair the APIService of that group.")
		} else if api.Presence == plan.Installed {
			provided := api.Provider == plan.ByBundle || api.Provider == plan.ByController
			kinds = append(kinds, backup.Kind{CRD: api.Resource + "." + api.Group, All: provided})
		}
	}
	return kinds
}

func (c *copier) kindsOfBundle(ctx context.Context, b *bundle.Bundle) (kinds []backup.Kind, _ error) {
	served, err := c.original.Catalog(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's kinds: %w", err)
	}
	add := func(kind schema.GroupKind, all bool) {
		if k, ok := served.Kinds[kind]; ok && !meta.BuiltIn(kind.Group) {
			kinds = append(kinds, backup.Kind{CRD: k.CRDName(), All: all})
		}
	}
	for _, object := range b.Objects {
		add(object.Ref().GroupKind(), false)
		if meta.IsCRD(object.Ref()) {
			kinds = append(kinds, backup.Kind{CRD: object.GetName(), All: true})
		}
	}
	for _, kind := range b.RuntimeKinds {
		add(kind, true)
	}
	return kinds, nil
}

func (c *copier) copyNamespaces(ctx context.Context, next *bundle.Bundle) error {
	names := []string{c.Release.Namespace}
	for _, object := range slices.Concat(c.original.bundle.Objects, next.Objects) {
		names = append(names, object.GetNamespace())
		if meta.IsNamespace(object.Ref()) {
			names = append(names, object.GetName())
		}
	}
	for _, name := range names {
		if err := c.copyNamespace(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// copyNamespace copies a namespace with its labels, which webhooks and Pod security admission select by. A namespace
// that is Forbidden is assumed to exist, and is created with no labels.
func (c *copier) copyNamespace(ctx context.Context, name string) error {
	if _, done := c.namespaces[name]; done || name == "" {
		return nil
	}
	c.namespaces[name] = nil
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	switch live, err := c.original.Get(ctx, meta.Core("namespaces"), "", name); {
	case live != nil:
		c.namespaces[name], namespace.Labels = live, live.GetLabels()
	case !apierrors.IsForbidden(err):
		return err
	}
	_, err := c.cluster.Core.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: otherUserManager})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// copyClaimants creates a record for each other release that shares a CRD. Without one, that release's mark on the CRD
// would count as stale.
func (c *copier) copyClaimants(ctx context.Context, _ *bundle.Bundle) error {
	claimed := map[plan.Release][]record.Entry{}
	for _, name := range slices.Sorted(maps.Keys(c.crds)) {
		for _, other := range meta.Claims(c.crds[name]) {
			claimed[other] = append(claimed[other], record.Entry{Ref: meta.CRDRef(name), Version: "v1", Since: 1})
		}
	}
	delete(claimed, c.Release)
	for other, entries := range claimed {
		// As in a real run, a release whose record cannot be read is assumed to exist.
		if rec, err := store.New(c.original.Cluster, other).Load(ctx); err == nil && rec == nil {
			continue
		}
		if err := c.cluster.EnsureNamespace(ctx, other.Namespace); err != nil {
			return err
		}
		first := record.Revision{Revision: plan.Revision{Number: 1, Operation: plan.OpInstall, State: plan.Succeeded}}
		copied := &record.Record{Release: other, Revisions: []record.Revision{first}, Inventory: entries}
		if err := store.New(c.cluster, other).Save(ctx, copied); err != nil {
			return err
		}
	}
	return nil
}

// install installs the release's last bundle in the sandbox. It runs no hooks, since they have already run in the
// original.
func (c *copier) install(ctx context.Context, next *bundle.Bundle) error {
	b, err := c.oldBundle(next)
	if err != nil {
		return err
	}
	options := c.options(dunnage.RefuseIfHurt)
	options.Adopt, options.NoHooks, options.Allow = true, true, nil
	result, err := c.client.Apply(ctx, c.Release, b, options)
	if err != nil {
		return c.note(c.step, result, err)
	}
	c.noteInstalled(b)
	return nil
}

func (c *copier) compareVersions(ctx context.Context, _ *bundle.Bundle) error {
	own, err := serverVersion(ctx, c.cluster)
	if err == nil && !own.EqualTo(c.original.version) {
		c.step.Findings = append(c.step.Findings, plan.Finding{
			Severity: plan.Warning, Code: code.UnlikeCluster,
			Summary: fmt.Sprintf("the cluster runs Kubernetes %s, and the sandbox emulates %s", c.original.version, own),
		})
	}
	return err
}
