package plan

import "slices"

// MigrationPlan is what a migration of stored objects will do, as its dry run has found.
type MigrationPlan struct {
	CRDs     []MigratedCRD `json:"crds"`
	Findings Findings      `json:"findings,omitempty"`
}

// HasChanges reports whether any of the CRDs lists an old version in status.storedVersions.
func (p *MigrationPlan) HasChanges() bool {
	return slices.ContainsFunc(p.CRDs, func(crd MigratedCRD) bool { return len(crd.From) > 0 })
}

// MigratedCRD is one CRD's part in a migration.
type MigratedCRD struct {
	Name    string `json:"name"`
	Storage string `json:"storageVersion"`
	// From are the other versions that status.storedVersions listed.
	From    []string `json:"from,omitempty"`
	Objects int      `json:"objects"`
	// Migrated is set once this run has trimmed status.storedVersions.
	Migrated bool `json:"migrated"`
	// Backup contains the CRD's custom resources as they were before the rewrite.
	Backup *BackupInfo `json:"backup,omitempty"`
}

// MigrationResult is how a migration ended.
type MigrationResult struct {
	Outcome Outcome `json:"outcome"`
	// Plan is nil if the migration ended before it had one.
	Plan *MigrationPlan `json:"plan,omitempty"`
	// CRDs are those of the plan, each as far as the migration got with it.
	CRDs []MigratedCRD `json:"crds,omitempty"`
	// Findings say why one of the CRDs could not be migrated after all. Each has that CRD as its Ref.
	Findings Findings `json:"findings,omitempty"`
}
