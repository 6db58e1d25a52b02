package schema

import "slices"

// Route has the forms that a CRD takes on its way to one that narrows it. Each is to be written as Storable returns it.
type Route struct {
	// Wide is the bridge, which accepts the objects of both CRDs.
	Wide CRD
	// Moved is Wide with the new storage version. It is nil if the storage version stays.
	Moved CRD
	// Migrated has only the new CRD's versions, still with wide schemas. It is nil if no migration is needed.
	Migrated CRD
	// Dropped lists the versions that the new CRD lacks.
	Dropped []string
	// Rewrites is set if the stored objects have to be rewritten in the new storage version.
	Rewrites bool
	// Early is set if the objects migrate through the old CRD's conversion webhook, which stays until they have.
	Early bool
}

// NewRoute lays out the way from one CRD to another. webhookIsReady says that the controller
// which runs now is the one behind from's conversion webhook, if there is one, and so knows all of from's versions.
func NewRoute(from, to CRD, webhookIsReady bool) (Route, error) {
	wide, err := Bridge(from, to)
	if err != nil {
		return Route{}, err
	}
	route := Route{Wide: wide, Rewrites: Rewrites(from, to)}
	route.Dropped = versionsWhere(from, func(_ CRD, name string) bool { return versionOf(to, name) == nil })

	storage := storageOf(to)
	losesWebhook := hasWebhook(from) && !hasWebhook(to)
	migrates := len(route.Dropped) > 0 || losesWebhook || route.Rewrites
	route.Early = migrates && webhookIsReady && hasWebhook(from) && versionOf(from, storage) != nil
	if !route.Early {
		wide.Spec.Conversion = to.Spec.Conversion
	}
	if hasWebhook(wide) {
		// The server allows no webhook beside this old setting. The bridge's schemas keep unknown fields without it.
		wide.Spec.PreserveUnknownFields = false
	}
	if storage != storageOf(from) {
		route.Moved = withStorageVersion(wide, storage)
	}
	if migrates {
		route.Migrated = WithVersionsOf(to, wide)
	}
	return route, nil
}

// withStorageVersion shares its schemas with crd, because they are large.
func withStorageVersion(crd CRD, storage string) CRD {
	out := *crd
	out.Spec.Versions = slices.Clone(crd.Spec.Versions)
	for i := range out.Spec.Versions {
		out.Spec.Versions[i].Storage = out.Spec.Versions[i].Name == storage
	}
	return &out
}

// WithVersionsOf returns a CRD with the versions, storage version and conversion of target, and the schemas of wide.
func WithVersionsOf(target, wide CRD) CRD {
	out := withStorageVersion(wide, storageOf(target))
	out.Spec.Conversion = target.Spec.Conversion
	out.Spec.Versions = slices.DeleteFunc(out.Spec.Versions, func(v crdVersion) bool { return versionOf(target, v.Name) == nil })
	return out
}
