package engine

import (
	"context"
	"slices"
	"time"

	"dunnage.dev/dunnage/internal/engine/model"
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
func (r *Release) awaitDiscovery(ctx context.Context, desired *model.Desired, observed *model.Observed) error {
	lags := slices.ContainsFunc(desired.Items, func(item *model.DesiredItem) bool { return undiscovered(item, desired.Catalog, observed) })
	if !lags || r.staleReads == discoveryTries {
		return nil
	}
	r.staleReads++
	if err := kube.Sleep(ctx, discoveryPause); err != nil {
		return err
	}
	return errReplan
}

// undiscovered reports whether an instance's CRD serves other versions than discovery has listed.
func undiscovered(item *model.DesiredItem, served *catalog.Catalog, observed *model.Observed) bool {
	crd := observed.CRDs[item.Kind.CRDName()]
	switch provider := item.Provider; {
	case served.Down[item.Ref.Group] != nil, crd != nil && !meta.Established(crd):
		return false
	case crd == nil && provider != nil && provider.Matches(observed.Objects[provider.Ref].Meta):
		crd = provider.CRD // It was not read in full, and is as the bundle has it.
	}
	return crd != nil && !slices.Equal(slices.Sorted(slices.Values(catalog.OfCRD(crd).Versions)), slices.Sorted(slices.Values(item.Kind.Versions)))
}
