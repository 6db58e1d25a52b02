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
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

// survey is what a cluster serves.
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

// OfRelease returns the kinds that a release provides, controls or has instances of.
func OfRelease(ctx context.Context, c *kube.Cluster, release plan.Release) ([]plan.API, error) {
	return ofRelease(ctx, c, release, true)
}

// OfReleaseAlone is OfRelease for a caller that asks about every release in turn. It reads
// no other's record, so a kind that another's controller registers has no known provider.
func OfReleaseAlone(ctx context.Context, c *kube.Cluster, release plan.Release) ([]plan.API, error) {
	return ofRelease(ctx, c, release, false)
}

func ofRelease(ctx context.Context, c *kube.Cluster, release plan.Release, askOthers bool) ([]plan.API, error) {
	s, err := newSurvey(ctx, c)
	if err != nil {
		return nil, err
	}
	own, err := s.ties(ctx, release)
	if err != nil {
		return nil, err
	}
	// The records of the others are read only if a CRD's claims leave a provider unknown.
	var others []ties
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

func (s *survey) everyKind(ctx context.Context) (ties, error) {
	releases, err := s.everyRelease(ctx, plan.Release{})
	if err != nil {
		return nil, err
	}
	all := ties{}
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
	// With no release to speak for, a claim is a bundle's.
	for kind, api := range all {
		if api.Provider == plan.ByRelease {
			api.Provider = plan.ByBundle
			all[kind] = api
		}
	}
	return all, nil
}

// everyRelease reads all releases but one, as far as the user may.
func (s *survey) everyRelease(ctx context.Context, but plan.Release) ([]ties, error) {
	// A record in a newer format comes as an error beside the others, and must not hide them.
	summaries, err := store.List(ctx, s.c, s.namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		s.unread = append(s.unread, strings.Split(err.Error(), "\n")...)
	}
	var all []ties
	for _, summary := range summaries {
		if summary.Release == but {
			continue
		}
		// One at a time, since each holds a whole bundle in memory.
		t, err := s.ties(ctx, summary.Release)
		if err != nil && !errors.Is(err, engine.ErrNotFound) {
			s.unread = append(s.unread, fmt.Sprintf("%s: %v", summary.Release, err))
		}
		all = append(all, t)
	}
	return all, ctx.Err()
}

func (s *survey) describe(ctx context.Context, t ties, fill func(context.Context, plan.API) plan.API) ([]plan.API, error) {
	kinds := slices.SortedFunc(maps.Keys(t), func(a, b schema.GroupKind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind))
	})
	return kube.Map(ctx, kinds, func(kind schema.GroupKind) (plan.API, error) {
		api := t[kind]
		api.Group, api.Kind = kind.Group, kind.Kind
		if api = fill(ctx, api); api.Provider == plan.ByOther && api.Message == "" && len(s.unread) > 0 {
			api.Message = "a release that cannot be read may provide it: " + strings.Join(s.unread, "; ")
		}
		return api, nil
	})
}
