package code

import "dunnage.dev/dunnage/plan"

// Findings of a check of a bundle.
const (
	Duplicate       plan.Code = "duplicate"
	DeprecatedAPI   plan.Code = "deprecated-api"
	OutsideKind     plan.Code = "outside-kind"
	MissingService  plan.Code = "missing-service"
	HelmCRDs        plan.Code = "helm-crds"
	OwnedNotShipped plan.Code = "owned-not-shipped"
)

// Findings of a check against an older bundle or a cluster.
const (
	CRDNarrows           plan.Code = "crd-narrows"
	CRDRemoved           plan.Code = "crd-removed"
	StoredVersionRemoved plan.Code = "stored-version-removed"
	NoCRDs               plan.Code = "no-crds"
)

// Findings about writing a bundle as files.
const (
	HookLeftOut   plan.Code = "hook-left-out"
	HookKept      plan.Code = "hook-kept"
	SecretWritten plan.Code = "secret-written"
	ForeignFile   plan.Code = "foreign-file"
)
