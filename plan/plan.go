// Package plan holds what Dunnage decides and reports: steps, the edges
// between them, findings and events. It is data only, and its JSON form is
// what the command line prints with -o json.
package plan

import (
	"slices"

	"dunnage.dev/dunnage/bundle"
)

// Release names one installation of a bundle. Its record is stored in its namespace, which is also the default namespace
// of its objects.
type Release struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// String returns "namespace/name".
func (r Release) String() string { return r.Namespace + "/" + r.Name }

// Operation is what a run was asked to do.
type Operation string

// The operations of a run. Later versions may add more.
const (
	OpInstall  Operation = "install"
	OpUpgrade  Operation = "upgrade"
	OpRollback Operation = "rollback"
	OpDelete   Operation = "delete"
	OpForget   Operation = "forget"
	// OpCRDs changes CRDs that belong to no release. Its Release only names its lock and backups.
	OpCRDs Operation = "crds"
	// OpTest runs a release's test hooks, and makes no revision.
	OpTest Operation = "test"
)

// Plan lists the steps that take a cluster from its live objects to the desired ones.
type Plan struct {
	Release   Release   `json:"release"`
	Operation Operation `json:"operation"`
	// From is the latest revision, or zero. To is the revision that the run
	// makes: equal to From if it makes none, and zero for a delete.
	From int `json:"from"`
	To   int `json:"to"`
	// BackTo is the revision whose objects a rollback applies, or zero.
	BackTo int `json:"backTo,omitempty"`
	// Summary is nil in a plan that release 0.1.0 made.
	Summary *Effects `json:"summary,omitempty"`
	// Steps lists each step after those that it waits for.
	Steps    []Step   `json:"steps"`
	Findings Findings `json:"findings"`
}

// HasChanges reports whether carrying out the plan would write anything, even if only the release's record.
func (p *Plan) HasChanges() bool {
	return p.From != p.To || slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Action.Writes() })
}

// Action is what a step does.
type Action string

// The actions of a step. Later versions may add more.
const (
	None Action = "none" // The object is as it should be.
	Wait Action = "wait" // Wait for an object, a kind or a webhook to be ready.
	Gate Action = "gate" // No work: joins many steps, so that others can wait for all of them.

	Create   Action = "create"
	Update   Action = "update"
	Adopt    Action = "adopt"    // Take over an object that exists.
	Recreate Action = "recreate" // Delete and create, to change an immutable field.
	RunHook  Action = "hook"     // Create a hook and wait for it to finish.
	Delete   Action = "delete"
	Orphan   Action = "orphan"  // Delete a custom resource without running its finalizers, and keep its dependents.
	Restore  Action = "restore" // Return an adopted object to what it was.
	Forget   Action = "forget"  // Leave an object running, and stop managing it.
	Repair   Action = "repair"  // Bring back the unchanged objects that the pre hooks turn out to delete or change.
	Backup   Action = "backup"
	Exempt   Action = "exempt" // Exempt the run's record and lock from the release's own webhook or policy, if that blocks them.

	Claim       Action = "claim"        // Use a CRD as it is, and mark it as needed by the release.
	Unclaim     Action = "unclaim"      // Leave a CRD in the cluster, and remove the release's mark.
	Widen       Action = "widen"        // Make a CRD accept both the old and the new objects.
	MoveStorage Action = "move-storage" // Change a CRD's storage version.
	Repoint     Action = "repoint"      // Move owner references off the versions that CRDs stop serving.
	Migrate     Action = "migrate"      // Rewrite stored objects and trim storedVersions.
	Narrow      Action = "narrow"       // Check the stored objects again, and give a CRD its final form.
	Detach      Action = "detach"       // Make a CRD work without its conversion webhook.
)

// Writes reports whether a step with this action changes the cluster.
func (a Action) Writes() bool { return a != None && a != Wait && a != Gate }

// Step is one unit of work.
type Step struct {
	// ID is unique within the plan, and the same in every plan for the same work.
	ID     string        `json:"id"`
	Action Action        `json:"action"`
	Ref    bundle.Ref    `json:"object,omitzero"` // Zero for a gate or a backup.
	Origin bundle.Origin `json:"origin,omitzero"`
	// Title names a step that is not about one object, such as a gate. The title of a step that deletes a set of objects
	// says how many they are.
	Title string `json:"title,omitempty"`
	// Notes are lines for the reader. One that describes a change to a CRD starts with a sign, as a line of a diff does:
	// "+ v1, now stored".
	Notes []string `json:"notes,omitempty"`
	// MinorNotes says how many of the last Notes describe what is harmless, such as a field that a CRD gains.
	MinorNotes int      `json:"minorNotes,omitempty"`
	Changes    []Change `json:"changes,omitempty"`
	// Count is the number of stored objects that the step works on.
	Count int `json:"count,omitempty"`
	// Digest identifies in full what Notes and Count only summarise: the change to a CRD, or the objects that the step
	// deletes.
	Digest string `json:"digest,omitempty"`
	// Takes counts what Kubernetes deletes along with the step's objects. The findings name those that contain data.
	Takes []KindCount `json:"takes,omitempty"`
	After []Edge      `json:"after,omitempty"`
}

// KindCount is a number of objects of one kind.
type KindCount struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
	Count int    `json:"count"`
}

// Edge says that a step starts only when another has finished.
type Edge struct {
	Step string `json:"step"`
	// Reason completes "after ...", as in "its CRD".
	Reason string `json:"reason"`
	// Soft marks an edge that is only a preference: the planner drops such an edge if it would close a cycle.
	Soft bool `json:"soft,omitempty"`
}

// Change is one field that differs. Before and After are its whole values, as JSON unless they are one line of text. They are
// empty where the field is absent, and with "(hidden)" for each secret unless the run shows secrets. Text that
// reads as JSON is quoted if the other value is no text, as in 8080 and "8080".
type Change struct {
	Field  string `json:"field"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	// Diff is set for values that are too long to compare by eye. It is a unified diff of their lines or, for a role, of their rules.
	Diff string `json:"diff,omitempty"`
	// BeforeDigest identifies the whole of the old value, where Before hides a part of it.
	// It is keyed with the live object's UID, so it confirms no guess to someone who cannot read that object.
	BeforeDigest string `json:"beforeDigest,omitempty"`
}
