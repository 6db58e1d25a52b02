// Package code lists the codes of findings. They are promised for good, and
// docs/reference/findings.md gives each with its remedy.
package code

import "dunnage.dev/dunnage/plan"

// Findings about the bundle itself.
const (
	EmptySource       plan.Code = "empty-source"
	InvalidObject     plan.Code = "invalid-object"
	DuplicateConflict plan.Code = "duplicate-conflict"
	Cycle             plan.Code = "cycle"
	InvalidHint       plan.Code = "invalid-hint"
)

// Findings about a bundle in a cluster.
const (
	UnknownKind    plan.Code = "unknown-kind"
	RuntimeKind    plan.Code = "runtime-kind"
	RemovedAPI     plan.Code = "removed-api"
	Unreadable     plan.Code = "unreadable"
	Forbidden      plan.Code = "forbidden"
	NotOurs        plan.Code = "not-ours"
	NoNamespace    plan.Code = "no-namespace"
	Terminating    plan.Code = "terminating"
	Denied         plan.Code = "denied"
	NotValidated   plan.Code = "not-validated"
	ServerWarning  plan.Code = "server-warning"
	ImmutableField plan.Code = "immutable-field"
	FieldKept      plan.Code = "field-kept"
	UsedAsIs       plan.Code = "used-as-is"
	CRDConflict    plan.Code = "crd-conflict"
	CRDStaysWide   plan.Code = "crd-stays-wide"
)

// Findings about other installers, and about a saved plan.
const (
	Reconciled  plan.Code = "reconciled"
	Controlled  plan.Code = "controlled"
	HelmRelease plan.Code = "helm-release"
	StalePlan   plan.Code = "stale-plan"
)

// Findings about a removal.
const (
	ForeignInstances plan.Code = "foreign-instances"
	ControllerDown   plan.Code = "controller-down"
	CRDKept          plan.Code = "crd-kept"
	NamespaceKept    plan.Code = "namespace-kept"
	VolumeData       plan.Code = "volume-data"
	ObjectKept       plan.Code = "object-kept"
	NoCleanUp        plan.Code = "no-clean-up"
	StrayWebhook     plan.Code = "stray-webhook"
)

// Findings of a run that is in progress.
const (
	StepFailed     plan.Code = "step-failed"
	NotReady       plan.Code = "not-ready"
	Finalizer      plan.Code = "finalizer"
	WebhookSkipped plan.Code = "webhook-skipped"
)
