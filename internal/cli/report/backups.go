package report

import (
	"fmt"
	"strings"

	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// Backups is the backups of a namespace, of all, or of a folder.
type Backups struct {
	Backups []plan.BackupInfo `json:"backups"`
}

func (d Backups) print(p *page) {
	if len(d.Backups) == 0 {
		return
	}
	rows := [][]span{heading("BACKUP", "RELEASE", "KINDS", "OBJECTS", "LAST COPIES", "TIME", "REASON")}
	pinned, size := 0, 0
	var unencrypted []string
	for _, b := range d.Backups {
		release, last := "-", plain.of("-")
		if b.Release != (plan.Release{}) {
			release = b.Release.String()
		}
		if b.LastCopies > 0 {
			last = yellow.of(fmt.Sprintf("%d (%s)", b.LastCopies, byteSize(b.Bytes)))
			pinned, size = pinned+1, size+b.Bytes
		}
		if b.Unencrypted {
			unencrypted = append(unencrypted, b.Location())
		}
		rows = append(rows, []span{
			bold.of(b.Location()), plain.of(release), number(len(b.Kinds)), number(b.Objects), last, moment(b.Time), plain.of(b.Reason),
		})
	}
	p.table("", rows)
	if pinned > 0 {
		p.gap()
		p.prose("", plain.of(fmt.Sprintf("Last copies are in %s, of %s in all. Only 'dunnage backup delete' deletes such a backup.",
			tally.Of(pinned, "backup"), byteSize(size))))
	}
	if len(unencrypted) > 0 {
		p.gap()
		p.prose("", yellow.of("Objects of other namespaces are not encrypted yet in: "+strings.Join(unencrypted, ", ")+
			". The next backup in the same namespace encrypts them, and so does the next run of a release that 0.1.0 installed there."))
	}
}

func byteSize(bytes int) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}

// BackedUp is a backup that has just been made, or copied to a file.
type BackedUp struct {
	plan.BackupInfo
}

func (d BackedUp) print(p *page) {
	var rows [][]span
	for _, k := range d.Kinds {
		row := []span{plain.of(k.Name), plain.of(tally.Of(k.Objects, "object"))}
		if len(k.Unread) > 0 {
			row = append(row, yellow.of("without any field that only "+strings.Join(k.Unread, " or ")+" shows, which could not be read"))
		}
		rows = append(rows, row)
	}
	p.table("", rows)
	p.madeBackup(&d.BackupInfo)
}

func (p *page) madeBackup(info *plan.BackupInfo) {
	if info == nil {
		return
	}
	p.backedUp(info.Location(), info.File != "")
	if len(info.Dropped) > 0 {
		p.prose(indent, plain.of("Deleted to make room: "+strings.Join(info.Dropped, ", ")))
	}
}

// Intent is a small change that is about to be confirmed.
type Intent struct {
	Cluster Cluster
	// Title comes before the cluster's name.
	Title string
	Lines []string
}

func (d Intent) print(p *page) {
	p.title(d.Title, d.Cluster)
	for _, line := range d.Lines {
		p.line(plain.of(indent + line))
	}
}

func (p *page) title(text string, on Cluster) {
	p.prose(indent, plain.of(text+" on "), bold.of(on.String()))
}

// DeletedBackups names backups that have been deleted, as "namespace/name".
type DeletedBackups struct {
	Deleted []string `json:"deleted"`
}

func (d DeletedBackups) print(p *page) {
	p.line(green.strong().of("Deleted " + tally.Of(len(d.Deleted), "backup") + "."))
}

// RestorePlan is what a restore will do.
type RestorePlan struct {
	Cluster Cluster           `json:"cluster"`
	Backup  plan.BackupInfo   `json:"backup"`
	Plan    *plan.RestorePlan `json:"plan"`
}

func (d RestorePlan) print(p *page) {
	p.title("Restore "+d.Backup.Location()+", made "+moment(d.Backup.Time).text+",", d.Cluster)
	p.gap()
	for _, name := range d.Plan.Namespaces {
		p.line(green.of("+ "), plain.of("Namespace "+name))
	}
	for _, k := range d.Plan.Kinds {
		switch k.CRD {
		case plan.CreateCRD:
			p.line(green.of("+ "), plain.of("CustomResourceDefinition "+k.Name))
		case plan.WidenCRD:
			p.line(yellow.of("~ "), plain.of("CustomResourceDefinition "+k.Name), faint.of("   widened to accept the objects"))
		}
		if k.Created > 0 {
			p.line(green.of("+ "), plain.of(tally.Of(k.Created, "object")+" of "+k.Name))
		}
		if k.Overwritten > 0 {
			p.line(yellow.of("~ "), plain.of(tally.Of(k.Overwritten, "object")+" of "+k.Name), faint.of("   overwritten, after a backup"))
		}
		if k.Skipped > 0 {
			p.line(plain.of("  "+tally.Of(k.Skipped, "object")+" of "+k.Name),
				faint.of("   in the cluster already; --overwrite would replace what is there"))
		}
	}
	p.findings(d.Plan.Findings)
}

// Restore is how a restore ended. Its text leaves out the plan, and Error, which is printed as a Failure.
type Restore struct {
	RestorePlan
	// Result is nil if nothing was attempted.
	Result *plan.Restored `json:"result,omitempty"`
	Error  string         `json:"error,omitempty"`
}

func (d Restore) print(p *page) {
	if d.Result == nil {
		if d.Error == "" && !d.Plan.HasChanges() {
			p.line(plain.of("There is nothing to restore."))
		}
		return
	}
	if d.Error == "" {
		p.findings(d.Result.Findings)
		p.gap()
		p.line(green.strong().of(fmt.Sprintf("Restored %s.", tally.Of(d.Result.Created+d.Result.Overwritten, "object"))))
	}
	p.madeBackup(d.Result.Backup)
	for _, later := range d.Result.LaterBackups {
		p.madeBackup(&later)
	}
}
