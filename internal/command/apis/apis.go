// Package apis says which kinds a release or a cluster has, what provides each,
// and how many objects there are of it. It only reads.
package apis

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
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// survey is what has been read of a cluster: the kinds that it serves, and their CRDs.
type survey struct {
	c     *kube.Cluster
	kinds *catalog.Catalog
	// crds has the metadata of each CRD by name. It is empty for a user who may not list them.
	crds map[string]metav1.Object
	// namespace, if set, is the only one whose releases are read.
	namespace string
	// unread says why releases could not be read. One of them may provide a kind that seems to have no provider.
	unread []string
}

func newSurvey(ctx context.Context, c *kube.Cluster) (s *survey, err error) {
	s = &survey{c: c, crds: map[string]metav1.Object{}}
	if s.kinds, err = c.Catalog(ctx); err != nil {
		return nil, fmt.Errorf("read the cluster's kinds: %w", err)
	}
	err = c.ListMetadata(ctx, kube.Selection{Resource: meta.CRDs()}, func(crd *metav1.PartialObjectMetadata) error {
		s.crds[crd.Name] = crd
		return nil
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("list CRDs: %w", err)
	}
	return s, nil
}

// OfRelease returns the kinds that a release provides, controls or has custom resources of.
func OfRelease(ctx context.Context, c *kube.Cluster, release plan.Release) ([]plan.API, error) {
	return ofRelease(ctx, c, release, true)
}

// OfReleaseAlone is OfRelease for a caller that asks about every release in turn. It does not read the records of other
// releases, so a kind that another release's controller registers has no known provider.
func OfReleaseAlone(ctx context.Context, c *kube.Cluster, release plan.Release) ([]plan.API, error) {
	return ofRelease(ctx, c, release, false)
}

func ofRelease(ctx context.Context, c *kube.Cluster, release plan.Release, askOthers bool) ([]plan.API, error) {
	s, err := newSurvey(ctx, c)
	if err != nil {
		return nil, err
	}
	own, err := s.relatedKinds(ctx, release)
	if err != nil {
		return nil, err
	}
	// The records of other releases are read only if the marks on the CRDs leave some kind's provider unknown.
	var others []relatedKinds
	if askOthers && slices.ContainsFunc(slices.Collect(maps.Values(own)), func(api plan.API) bool { return api.Provider == plan.ByOther }) {
		if others, err = s.everyRelease(ctx, release); err != nil {
			return nil, err
		}
	}
	for _, other := range others {
		for kind, theirs := range other {
			if api := own[kind]; api.Provider == plan.ByOther && theirs.Provider != plan.ByOther {
				api.Provider, api.Releases, api.Controller = plan.ByRelease, theirs.Releases, theirs.Controller
				own[kind] = api
			}
		}
	}
	return s.describe(ctx, own, s.state)
}

// OfCluster returns every kind that is served and not built in, and those that a release lacks.
func OfCluster(ctx context.Context, c *kube.Cluster) ([]plan.API, error) {
	s, err := newSurvey(ctx, c)
	if err != nil {
		return nil, err
	}
	all, err := s.everyKind(ctx)
	if err != nil {
		return nil, err
	}
	return s.describe(ctx, all, s.state)
}

// Providers is OfCluster without each kind's storage version and count. It reads
// the releases of one namespace, or of all if that is empty.
func Providers(ctx context.Context, c *kube.Cluster, namespace string) ([]plan.API, error) {
	s, err := newSurvey(ctx, c)
	if err != nil {
		return nil, err
	}
	s.namespace = namespace
	all, err := s.everyKind(ctx)
	if err != nil {
		return nil, err
	}
	return s.describe(ctx, all, func(_ context.Context, api plan.API) plan.API { return s.presence(api) })
}

func (s *survey) everyKind(ctx context.Context) (relatedKinds, error) {
	releases, err := s.everyRelease(ctx, plan.Release{})
	if err != nil {
		return nil, err
	}
	all := relatedKinds{}
	for _, kind := range s.servedCustomKinds() {
		s.use(all, kind)
	}
	for group := range s.kinds.Down {
		if !meta.BuiltIn(group) {
			s.use(all, schema.GroupKind{Group: group})
		}
	}
	rank := []plan.Provider{plan.ByOther, plan.ByRelease, plan.ByController, plan.ByBundle}
	for _, release := range releases {
		for kind, api := range release {
			if slices.Index(rank, api.Provider) > slices.Index(rank, all[kind].Provider) {
				all[kind] = api
			}
		}
	}
	// ByRelease means "another release", which makes no sense in a list of the whole cluster. Such a kind is from some
	// release's bundle.
	for kind, api := range all {
		if api.Provider == plan.ByRelease {
			api.Provider = plan.ByBundle
			all[kind] = api
		}
	}
	return all, nil
}

// everyRelease reads the kinds of all releases but one, as far as the user has permission.
func (s *survey) everyRelease(ctx context.Context, but plan.Release) ([]relatedKinds, error) {
	// A record in a newer format comes as an error beside the others, and must not hide them.
	summaries, err := engine.List(ctx, s.c, s.namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		s.unread = append(s.unread, strings.Split(err.Error(), "\n")...)
	}
	var all []relatedKinds
	for _, summary := range summaries {
		if summary.Release == but {
			continue
		}
		// Releases are read one at a time, since each needs its whole bundle in memory.
		t, err := s.relatedKinds(ctx, summary.Release)
		if err != nil && !errors.Is(err, engine.ErrNotFound) {
			s.unread = append(s.unread, fmt.Sprintf("%s: %v", summary.Release, err))
		}
		all = append(all, t)
	}
	return all, ctx.Err()
}

// describe returns the kinds in order, each completed by fill.
func (s *survey) describe(ctx context.Context, t relatedKinds, fill func(context.Context, plan.API) plan.API) ([]plan.API, error) {
	kinds := slices.SortedFunc(maps.Keys(t), func(a, b schema.GroupKind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind))
	})
	return kube.Map(ctx, kinds, func(kind schema.GroupKind) (plan.API, error) {
		api := t[kind]
		api.Group, api.Kind = kind.Group, kind.Kind
		api = fill(ctx, api)
		if api.Provider == plan.ByOther && api.Message == "" && len(s.unread) > 0 {
			api.Message = "a release that cannot be read may provide it: " + strings.Join(s.unread, "; ")
		}
		return api, nil
	})
}
