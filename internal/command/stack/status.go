package stack

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/labels"

	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// ReleaseStatus is the live state of one release of a stack.
type ReleaseStatus struct {
	Release plan.Release `json:"release"`
	// Status is nil if the release is not installed.
	Status *plan.Status `json:"status,omitempty"`
	// Left is set for a release that is installed, and that the file no longer has or has disabled.
	Left bool `json:"left,omitempty"`
}

// Status reads the stack's releases from the cluster, in the order of the file. It loads no source.
func (c *Cluster) Status(ctx context.Context, s *Stack, selectors []labels.Selector) ([]ReleaseStatus, error) {
	selected, err := s.selected(selectors)
	if err != nil {
		return nil, err
	}
	releases := enabled(selected)
	if len(selectors) == 0 {
		found, err := c.readMembership(ctx, s)
		if err != nil {
			return nil, err
		}
		releases = append(releases, found.left(s)...)
	}
	return kube.Map(ctx, membersOf(releases), func(m *member) (ReleaseStatus, error) {
		status, err := engine.Open(c.kube, m.id()).Status(ctx)
		if err != nil && !errors.Is(err, engine.ErrNotFound) {
			return ReleaseStatus{}, m.wrap(err)
		}
		return ReleaseStatus{Release: m.id(), Status: status, Left: m.Disabled}, nil
	})
}

// HealthOf returns the worst health among the releases that the file has. One that is not installed is missing.
func HealthOf(releases []ReleaseStatus) plan.Health {
	health := plan.Ready
	for _, release := range releases {
		switch {
		case release.Left:
		case release.Status == nil:
			health = engine.Worse(health, plan.Missing)
		default:
			health = engine.Worse(health, release.Status.Health)
		}
	}
	return health
}
