package engine

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

const (
	discoveryPause = 250 * time.Millisecond
	// maxDiscoveryWaits makes about ten seconds. A difference that lasts longer is not lag, and the plan reports it.
	maxDiscoveryWaits = 40
)

// awaitDiscovery returns errReplan, after a pause, while discovery is behind the CRDs.
// A custom resource whose kind discovery does not list yet would otherwise seem not to exist.
func (r *Release) awaitDiscovery(ctx context.Context, desired *model.Desired, observed *model.Observed) error {
	lags := slices.ContainsFunc(desired.Items, func(item *model.DesiredItem) bool { return discoveryLags(item, desired.Catalog, observed) })
	if !lags {
		return nil
	}
	return r.replanAfterPause(ctx)
}

// replanAfterPause gives discovery time to catch up, and returns errReplan. It returns nil once the run has waited long enough.
func (r *Release) replanAfterPause(ctx context.Context) error {
	if r.discoveryWaits == maxDiscoveryWaits {
		return nil
	}
	if err := (kube.Backoff{First: discoveryPause}).Wait(ctx, r.discoveryWaits); err != nil {
		return err
	}
	r.discoveryWaits++
	return errReplan
}

// discoveryLags reports whether a custom resource's CRD serves other versions than discovery has listed.
func discoveryLags(item *model.DesiredItem, served *catalog.Catalog, observed *model.Observed) bool {
	if kube.NotServed(observed.Objects[item.Ref].ReadErr) {
		return true
	}
	if served.Down[item.Ref.Group] != nil {
		return false
	}
	crd := observed.CRDs[item.Kind.CRDName()]
	if crd != nil && !meta.Established(crd) {
		return false
	}
	provider := item.Provider
	if crd == nil && provider != nil && observed.Objects[provider.Ref].KnownToMatch {
		crd = provider.CRD // Only the live CRD's metadata was read, which shows it to be as the bundle has it.
	}
	return crd != nil && !sets.New(catalog.OfCRD(crd).Versions...).Equal(sets.New(item.Kind.Versions...))
}
