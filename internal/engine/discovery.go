package engine

import (
	"context"
	"slices"
	"time"

	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

const (
	discoveryPause = 250 * time.Millisecond
	// discoveryTries makes about ten seconds. What is still amiss then is no lag, and is for the plan to report.
	discoveryTries = 40
)

// awaitDiscovery returns errReplan, after a pause, while discovery is behind the CRDs.
// Read through a version that is gone, or through none, an instance would seem not to exist.
func (r *Release) awaitDiscovery(ctx context.Context, s *work.State) error {
	if r.staleReads == discoveryTries || !slices.ContainsFunc(s.Items, func(item *work.Item) bool { return undiscovered(s, item) }) {
		return nil
	}
	r.staleReads++
	if err := kube.Sleep(ctx, discoveryPause); err != nil {
		return err
	}
	return errReplan
}

// undiscovered reports whether an instance's CRD serves other versions than discovery has listed.
func undiscovered(s *work.State, item *work.Item) bool {
	crd := s.CRDs[item.Kind.CRDName()]
	switch p := item.Provider; {
	case s.Catalog.Down[item.Ref.Group] != nil, crd != nil && !meta.Established(crd):
		return false
	case crd == nil && p != nil && p.Settled():
		crd = p.Target // It was not read in full, and is as the bundle has it.
	}
	return crd != nil && !slices.Equal(slices.Sorted(slices.Values(catalog.OfCRD(crd).Versions)), slices.Sorted(slices.Values(item.Kind.Versions)))
}
