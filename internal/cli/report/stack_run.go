package report

import (
	"fmt"

	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/plan"
)

// StackRun is how a run of a stack ended. Its text leaves out the plan, which the reader saw before the run, and Error,
// which is printed as a Failure.
type StackRun struct {
	StackHeading
	Outcome plan.Outcome `json:"outcome"`
	// Releases is empty if the plan was not carried out.
	Releases []StackRelease `json:"releases"`
	Plan     *StackPlan     `json:"plan"`
	Error    string         `json:"error,omitempty"`
	// BackupFiles is set when the releases' backups are files.
	BackupFiles bool `json:"-"`
}

// StackRelease is how one release's run ended.
type StackRelease struct {
	stack.ReleaseResult
	Error string `json:"error,omitempty"`
}

func (d StackRun) print(p *page) {
	if d.Outcome == plan.Planned {
		p.line(plain.of(dryRunEnding))
	}
	for _, r := range d.Releases {
		d.printRelease(p, r)
	}
	if len(d.Releases) == 0 || d.Outcome == plan.Unchanged {
		return
	}
	rows := [][]span{heading("RELEASE", "RESULT")}
	for _, r := range d.Releases {
		rows = append(rows, []span{bold.of(r.Release.String()), stackResult(r.ReleaseResult)})
	}
	p.gap()
	p.table("", rows)
}

// printRelease writes what came up in a release's run, and its notes. The findings of one that has failed go with the error.
func (d StackRun) printRelease(p *page, r StackRelease) {
	var findings plan.Findings
	if r.Error == "" {
		findings = r.Findings
	}
	notes := lines(r.Notes)
	if len(findings)+len(r.Backups)+len(notes) == 0 {
		return
	}
	p.gap()
	p.line(plain.of("Release "), bold.of(r.Release.String()))
	p.findings(findings)
	for _, backup := range r.Backups {
		p.backedUp(backup, d.BackupFiles)
	}
	p.gap()
	for _, line := range notes {
		p.line(plain.of(indent + line))
	}
}

// stackResult words how a release's run ended.
func stackResult(r stack.ReleaseResult) span {
	switch {
	case r.Outcome == stack.NotStarted && len(r.BlockedBy) > 0:
		return yellow.of("not started: it waits for " + releaseNames(r.BlockedBy) + ", which did not finish")
	case r.Outcome == stack.NotStarted:
		return yellow.of("not started: the run was interrupted")
	case r.Outcome == plan.Unchanged:
		return faint.of("unchanged")
	case r.Outcome == plan.WentBack:
		return red.of("failed, and rolled back")
	case r.Outcome == plan.Stopped:
		return red.of("stopped part way")
	case r.Outcome != plan.Done:
		return red.of("failed, with nothing changed")
	case r.Plan.Operation == plan.OpDelete:
		return green.of("deleted")
	case r.Plan.Operation == plan.OpForget:
		return green.of("forgotten; its objects keep running")
	case takesOver(r.Plan):
		return green.of(fmt.Sprintf("adopted, revision %d", r.Revision))
	case r.Plan.Operation == plan.OpInstall:
		return green.of(fmt.Sprintf("installed, revision %d", r.Revision))
	}
	return green.of(fmt.Sprintf("applied, now revision %d", r.Revision))
}

// StackStatus is the live state of a stack. Its text leaves out Error, which is printed as a Failure.
type StackStatus struct {
	StackHeading
	// Health is the worst among the releases that the file has.
	Health   plan.Health           `json:"health"`
	Releases []stack.ReleaseStatus `json:"releases"`
	Error    string                `json:"error,omitempty"`
}

func (d StackStatus) print(p *page) {
	p.prose(indent, append(d.spans(), healthVerb(d.Health), health(d.Health))...)
	rows := [][]span{heading("RELEASE", "HEALTH", "READY", "REVISION", "STATE", "UPDATED")}
	for _, r := range d.Releases {
		rows = append(rows, statusRow(r))
	}
	p.gap()
	p.table("", rows)
	for _, r := range d.Releases {
		if r.Status == nil {
			continue
		}
		var objects [][]span
		for _, o := range r.Status.Objects {
			if o.Health != plan.Ready || o.Edited {
				objects = append(objects, objectRow(o))
			}
		}
		if len(objects) > 0 {
			p.gap()
			p.line(plain.of("Release "), bold.of(r.Release.String()))
			p.table(indent, objects)
		}
		p.damage(r.Status.Summary)
	}
}

func statusRow(r stack.ReleaseStatus) []span {
	if r.Status == nil {
		return []span{bold.of(r.Release.String()), red.of("not installed")}
	}
	ready := 0
	for _, o := range r.Status.Objects {
		if o.Health == plan.Ready {
			ready++
		}
	}
	revision := r.Status.Revision
	row := []span{
		bold.of(r.Release.String()), health(r.Status.Health), plain.of(fmt.Sprintf("%d/%d", ready, len(r.Status.Objects))),
		number(revision.Number), state(revision.State), moment(revision.Time),
	}
	if r.Left {
		row = append(row, yellow.of("has left the stack"))
	}
	return row
}
