package report

import (
	"cmp"
	"fmt"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/show"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// Notes is a chart's text for the user.
type Notes struct {
	Notes string `json:"notes"`
}

func (d Notes) print(p *page) {
	for _, line := range lines(d.Notes) {
		p.line(plain.of(line))
	}
}

// Diff is what differs between two revisions.
type Diff struct{ *show.Diff }

func (d Diff) print(p *page) {
	p.prose(indent, plain.of("Release "), bold.of(d.Release.String()), plain.of(fmt.Sprintf(", from revision %d to %d", d.From, d.To)))
	p.summary(d.Summary)
	for _, values := range d.Values {
		p.gap()
		p.line(yellow.of("~ "), bold.of("values of "+values.Chart))
		if values.Patch == "" {
			p.line(faint.of(indent + "a hidden value differs"))
		}
		p.patch(indent, values.Patch)
	}
	signs := map[plan.Action]span{plan.Create: green.of("+ "), plan.Update: yellow.of("~ "), plan.Delete: red.of("- ")}
	for _, object := range d.Differences {
		p.gap()
		p.line(signs[object.Action], bold.of(name(object.Ref)))
		for _, note := range object.Notes {
			p.block(indent, faint, note)
		}
		for _, change := range object.Changes {
			if change.Before == change.After { // The patch cannot show this one.
				p.line(plain.of(indent+change.Field+": "), faint.of("a hidden value differs"))
			}
		}
		p.patch(indent, object.Patch)
	}
	p.gap()
	if len(d.Differences) == 0 {
		p.line(bold.of("The objects are the same."))
	} else {
		p.line(bold.of("Differences in " + tally.Of(len(d.Differences), "object") + "."))
	}
}

// chartColumns returns a revision's first chart with its version, and the version of its application.
func chartColumns(charts []bundle.Chart) (chart, appVersion span) {
	if len(charts) == 0 {
		return plain.of("-"), plain.of("-")
	}
	text := strings.TrimSuffix(charts[0].Name+"-"+charts[0].Version, "-")
	if len(charts) > 1 {
		text += fmt.Sprintf(" (+%d)", len(charts)-1)
	}
	return plain.of(text), plain.of(cmp.Or(charts[0].AppVersion, "-"))
}
