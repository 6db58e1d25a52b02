package report

import (
	"fmt"
	"path/filepath"
	"strings"

	"dunnage.dev/dunnage/internal/object/printable"
	"dunnage.dev/dunnage/plan"
)

// Run is how an apply, a rollback or a delete ended. Its text leaves out the plan, which the reader saw before the run,
// and Error, which is printed as a Failure.
type Run struct {
	Cluster Cluster      `json:"cluster,omitzero"`
	Release plan.Release `json:"release,omitzero"`
	plan.Result
	// Notes is the bundle's text for the user, after a run that succeeded.
	Notes string `json:"notes,omitempty"`
	Error string `json:"error,omitempty"`
	// BackupFiles is set when Result.Backups names files.
	BackupFiles bool `json:"-"`
	// Unrecorded is set for the removal of a source's objects, which have no release.
	Unrecorded bool `json:"-"`
}

const dryRunEnding = "This was a dry run. Nothing was changed."

func (d Run) print(p *page) {
	if d.Error == "" {
		p.findings(d.Findings)
	}
	p.gap()
	for _, line := range lines(d.Notes) {
		p.line(plain.of(line))
	}
	for _, backup := range d.Backups {
		p.backedUp(backup, d.BackupFiles)
	}
	p.gap()
	switch {
	case d.Outcome == plan.Done:
		p.line(green.strong().of(d.done()))
	case d.Outcome == plan.Planned:
		p.line(plain.of(dryRunEnding))
	case d.Outcome == plan.Unchanged && d.Unrecorded:
		p.line(plain.of("Nothing of this source is there to delete."))
	case d.Outcome == plan.Unchanged && d.Plan == nil:
		p.line(plain.of(fmt.Sprintf("Release %s does not exist; there is nothing to delete.", d.Release)))
	}
}

func (d Run) done() string {
	switch {
	case d.Unrecorded:
		return "Deleted the source's objects."
	case d.Plan.Operation == plan.OpCRDs:
		return "Changed the CRDs."
	case d.Plan.Operation == plan.OpForget:
		return fmt.Sprintf("Forgot %s. Its objects keep running.", d.Release)
	case d.Plan.Operation == plan.OpDelete && d.Revision == 0:
		return fmt.Sprintf("Deleted %s.", d.Release)
	case d.Plan.Operation == plan.OpDelete:
		return fmt.Sprintf("Deleted a part of %s; the rest is revision %d.", d.Release, d.Revision)
	case d.Plan.Operation == plan.OpInstall:
		return fmt.Sprintf("Installed %s, revision %d.", d.Release, d.Revision)
	case d.Plan.Operation == plan.OpRollback && d.Revision == 0:
		return fmt.Sprintf("Rolled back %s: it had never been installed, and is removed.", d.Release)
	case d.Plan.Operation == plan.OpRollback:
		return fmt.Sprintf("Rolled back %s, now revision %d.", d.Release, d.Revision)
	default:
		return fmt.Sprintf("Applied %s, now revision %d.", d.Release, d.Revision)
	}
}

// backedUp says where a backup went, "namespace/name" or a file, and how to restore it.
func (p *page) backedUp(where string, file bool) {
	args := printable.ShellWord(filepath.Clean(where))
	if namespace, name, ok := strings.Cut(where, "/"); ok && !file {
		args = printable.ShellWord(name) + " -n " + printable.ShellWord(namespace)
	}
	p.gap()
	p.prose(indent, plain.of("Backed up to "), bold.of(where), plain.of(". To restore it, with --overwrite for what still exists:"))
	p.line(cyan.of(indent + "dunnage backup restore " + args))
}
