package engine

import (
	"errors"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

var (
	// ErrNotFound means that the release does not exist.
	ErrNotFound = errors.New("release not found")
	// ErrRefused means that the plan has a finding that is an error.
	ErrRefused = errors.New("refused")
)

// Goal is the state that a run is to bring a release to.
type Goal struct {
	model.Policy
	model.Mode
	// Operation is OpUpgrade for any apply. It becomes OpInstall if nothing is installed.
	Operation plan.Operation
	// Bundle is what is applied or, for a delete with no record, what is removed.
	Bundle *bundle.Bundle
	// Revision is the one to roll back to. Zero means the last good one before the latest.
	Revision int
	// Expected is what the plans of other releases will have changed before the steps that depend on it.
	// In a run, Options.AwaitTurn has to make that true.
	Expected model.Expected
	// Served, if set, is the cluster's kinds, which the first plan then does not read.
	Served *catalog.Catalog

	// onlyReads is set for a plan that may send nothing but reads. Asking for the user's permissions takes a POST, so that is skipped.
	onlyReads bool
	// failedRevision is, in an automatic rollback, the revision that has just failed.
	failedRevision int
}

// Release is one run's access to one release. It remembers what must outlast a single plan, since a run may plan several times.
type Release struct {
	cluster *kube.Cluster
	name    plan.Release
	store   *store.Store
	// stored has the location of each object that is known to be in the store, by digest.
	stored map[string]record.Content
	// discoveryWaits counts the plans that were given up because discovery was behind.
	discoveryWaits int
	// unlisted names the kinds that could not be listed when a lost inventory was rebuilt.
	unlisted []string
	// headDeleted caches the answer of headWasDeleted. It is nil until that is first asked.
	headDeleted *bool
	// unchanged is the last plan of PlanAhead, if that had no changes.
	unchanged *prepared
	// acceptedCRDs comes from the dry runs of the last plan, in a stack.
	acceptedCRDs model.AcceptedCRDs
	// secrets knows the secret values in all that the plans so far have read.
	secrets *redact.Redactor
}

// Open returns access to a release, which need not exist. It makes no request.
func Open(c *kube.Cluster, name plan.Release) *Release {
	return &Release{cluster: c, name: name, store: store.New(c, name), stored: map[string]record.Content{}}
}
