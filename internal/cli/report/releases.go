package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// Releases is the releases of one namespace, or of all.
type Releases struct {
	Releases []plan.Summary `json:"releases"`
}

func (d Releases) print(p *page) {
	if len(d.Releases) == 0 {
		return
	}
	rows := [][]span{heading("NAMESPACE", "NAME", "REVISION", "STATE", "OBJECTS", "UPDATED", "CHART", "APP VERSION", "SOURCE")}
	for _, s := range d.Releases {
		r, condition := s.Revision, state(s.Revision.State)
		chart, appVersion := chartColumns(r.Charts)
		if len(s.Damage) > 0 {
			condition = red.of("damaged")
		}
		rows = append(rows, []span{
			plain.of(s.Release.Namespace), bold.of(s.Release.Name), number(r.Number), condition,
			number(r.Objects), moment(r.Time), chart, appVersion, plain.of(sources(r.Sources)),
		})
	}
	p.table("", rows)
	for _, s := range d.Releases {
		p.damage(s)
	}
}

// damage names what is wrong with a release's record, if anything is, and how to repair it.
func (p *page) damage(s plan.Summary) {
	if len(s.Damage) == 0 {
		return
	}
	p.gap()
	p.prose(indent, plain.of("The record of "), bold.of(s.Release.String()), plain.of(" is "), red.of("damaged"), plain.of(":"))
	for _, cause := range tally.First(s.Damage) {
		p.block(indent, plain, cause)
	}
	p.block(indent, plain, record.RepairHint(s.Release))
}

// History is the revisions of a release, oldest first.
type History struct {
	Release   plan.Release    `json:"release"`
	Revisions []plan.Revision `json:"revisions"`
}

func (d History) print(p *page) {
	rows := [][]span{heading("REVISION", "OPERATION", "STATE", "OBJECTS", "TIME", "CHART", "APP VERSION", "SOURCE", "MESSAGE")}
	for _, r := range d.Revisions {
		message, _, _ := strings.Cut(r.Message, "\n")
		chart, appVersion := chartColumns(r.Charts)
		if r.Damage != "" {
			message = strings.TrimPrefix(message+"; cannot be rolled back to: "+r.Damage, "; ")
		}
		rows = append(rows, []span{
			number(r.Number), plain.of(string(r.Operation)), state(r.State), number(r.Objects),
			moment(r.Time), chart, appVersion, plain.of(sources(r.Sources)), plain.of(message),
		})
	}
	p.table("", rows)
}

// Status is the live state of a release.
type Status struct {
	Cluster Cluster `json:"cluster"`
	*plan.Status
}

func (d Status) print(p *page) {
	r := d.Revision
	p.prose(indent, plain.of("Release "), bold.of(d.Release.String()), plain.of(" on "), bold.of(d.Cluster.String()),
		healthVerb(d.Health), health(d.Health))
	p.prose(indent, plain.of(fmt.Sprintf("Revision %d: %s, ", r.Number, r.Operation)), state(r.State), plain.of(", "), moment(r.Time))
	p.block(indent, plain, r.Message)
	for _, s := range r.Sources {
		p.line(plain.of("From "+s.Location+" "), faint.of(s.Resolved))
	}
	p.damage(d.Summary)
	p.runUnderWay(d.Run)
	p.gap()
	var rows [][]span
	ready, edited := 0, 0
	for _, o := range d.Objects {
		if o.Health == plan.Ready {
			ready++
		}
		if o.Edited {
			edited++
		}
		if len(d.Objects) <= longList || o.Health != plan.Ready || o.Edited {
			rows = append(rows, objectRow(o))
		}
	}
	p.table("", rows)
	p.gap()
	if len(rows) < len(d.Objects) {
		p.prose("", faint.of("With -o json, those that are ready are listed too."))
	}
	total := fmt.Sprintf("%d of %s ready.", ready, tally.Of(len(d.Objects), "object"))
	if edited > 0 {
		total += fmt.Sprintf(" %d edited since the last apply; dunnage plan shows how.", edited)
	}
	p.prose("", bold.of(total))
}

// runUnderWay shows the run of another process, in the words of that run's own terminal.
func (p *page) runUnderWay(run *plan.Run) {
	if run == nil {
		return
	}
	p.gap()
	if run.Abandoned {
		p.prose("", yellow.of("A run stopped part way."), plain.of(" Run the same command again to finish it."))
		return
	}
	heading := "A run is in progress"
	if run.Total > 0 {
		heading += fmt.Sprintf(", with %d of %s done", run.Done, tally.Of(run.Total, "step"))
	}
	p.prose("", yellow.of(heading+"."))
	p.block(indent, plain, run.Unreported)
	for _, wait := range run.Waits {
		line := wait.Action.Doing() + " " + subject(wait.Title, wait.Ref)
		if wait.Message != "" {
			line += ": " + wait.Message
		}
		p.block(indent, plain, line)
	}
	if run.Omitted > 0 {
		p.block(indent, faint, fmt.Sprintf("and %d more", run.Omitted))
	}
}

func objectRow(o plan.ObjectStatus) []span {
	row := []span{health(o.Health), plain.of(name(o.Ref))}
	if o.Health != plan.Ready {
		row = append(row, plain.of(o.Message))
	}
	if o.Edited {
		row = append(row, yellow.of("edited"))
	}
	return row
}

func health(h plan.Health) span {
	switch h {
	case plan.Ready:
		return green.of(string(h))
	case plan.Missing, plan.Failing:
		return red.of(string(h))
	default:
		return yellow.of(string(h))
	}
}

func state(s plan.RevisionState) span {
	switch s {
	case plan.Succeeded:
		return green.of(string(s))
	case plan.Failed:
		return red.of(string(s))
	default:
		return yellow.of(string(s))
	}
}

func number(n int) span { return plain.of(strconv.Itoa(n)) }

func moment(t time.Time) span { return plain.of(t.UTC().Format(time.RFC3339)) }

func sources(all []bundle.Source) string {
	switch len(all) {
	case 0:
		return "-"
	case 1:
		return all[0].Location
	default:
		return fmt.Sprintf("%s (+%d)", all[0].Location, len(all)-1)
	}
}

// healthVerb joins a subject to its health. "Release shop is unknown" would read as if there were no such release.
func healthVerb(h plan.Health) span {
	if h == plan.Unknown {
		return plain.of(" has the health ")
	}
	return plain.of(" is ")
}
