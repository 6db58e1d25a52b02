package model

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/plan"
)

// Verdicts is what the API server, or its schemas, said about the writes of some Decisions.
type Verdicts struct {
	// ByRef has a verdict for each item that was checked.
	ByRef map[bundle.Ref]Verdict
	// Findings are about the server, or about many items at once.
	Findings plan.Findings
	// AcceptedCRDs are the new CRDs whose dry run need not be repeated.
	AcceptedCRDs AcceptedCRDs
}

// AcceptedCRDs has the API server's warnings for each new CRD that it has accepted in a dry run, by the CRD's digest.
type AcceptedCRDs map[string][]string

// Verdict is what the check of one item found.
type Verdict struct {
	Findings plan.Findings
	// Exact is set when a dry run has said what an update changes, which is then in Changes.
	Exact   bool
	Changes []fields.Change
	// NoOp is set when the update is not worth a write.
	NoOp bool
	// MovesOwnership is set when the update would change which fields the release owns.
	MovesOwnership bool
	// Unions names the fields that keep the apply from working until their union is switched.
	Unions []string
	// Immutable names what cannot be changed in an object that could be created as the bundle has it.
	Immutable []string
	// RefusedFields has the paths of the fields for which an update was refused.
	RefusedFields []string
	// KeptFields has those that cannot be reverted to the bundle's values. Body is then what to apply, and has their live values.
	KeptFields []string
	Body       *unstructured.Unstructured
}

// Scans has, for each CRD that narrows, what the check of its stored objects found.
type Scans map[bundle.Ref]Scan

// Scan is what the check of one CRD's stored objects found.
type Scan struct {
	Objects  int
	Findings plan.Findings
}

// UnmanagedVerdicts is what the API server said about the writes to objects that the release does not manage:
// moving or removing their owner references, and rewriting them for a CRD that loses its conversion webhook.
type UnmanagedVerdicts struct {
	References References
	Findings   plan.Findings
}
