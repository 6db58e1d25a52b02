package plan

// Activity is what a restore or a migration is busy with.
type Activity string

// The activities. Later versions may add more.
const (
	AwaitingLock Activity = "awaiting-lock" // Another run has locked a CRD. Message names that run.
	BackingUp    Activity = "backing-up"    // The custom resources of a CRD are being saved.
	Rewriting    Activity = "rewriting"     // The custom resources of a CRD are being stored in its storage version.
	Rewritten    Activity = "rewritten"     // A CRD has been migrated.
	Restoring    Activity = "restoring"     // The objects of a backup are being written.
)

// Progress reports how far a restore or a migration has got.
type Progress struct {
	Activity Activity `json:"activity"`
	// CRD names the CRD that a migration is working on.
	CRD string `json:"crd,omitempty"`
	// Done and Total count objects.
	Done    int    `json:"done,omitempty"`
	Total   int    `json:"total,omitempty"`
	Message string `json:"message,omitempty"`
}
