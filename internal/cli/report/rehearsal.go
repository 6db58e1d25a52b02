package report

import (
	"fmt"
	"strings"

	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/printable"
	"dunnage.dev/dunnage/internal/sandbox/wire"
	"dunnage.dev/dunnage/plan"
)

// Rehearsal is what a rehearsal has shown. Its text leaves out Error, which is printed as a Failure.
type Rehearsal struct {
	*verdict.Report
	// Sandbox is set if the sandbox keeps running, as with --keep.
	Sandbox *Sandbox `json:"sandbox,omitempty"`
	Error   string   `json:"error,omitempty"`
}

func (d Rehearsal) print(p *page) {
	var rows [][]span
	for _, s := range d.Steps {
		rows = append(rows, stepRow(s))
	}
	p.table("", rows)
	d.printUpgrade(p)
	if d.Impact != nil {
		operatorImpact(*d.Impact).print(p)
	}
	if d.StandIns != nil {
		Simulated(*d.StandIns).print(p)
	}
	p.findings(d.AllFindings())
	p.gap()
	switch d.Verdict {
	case verdict.Passed:
		p.line(green.strong().of("The rehearsal passed, in " + seconds(d.Seconds) + "."))
	case verdict.Unchecked:
		p.prose("", yellow.strong().of("Nothing failed, in "+seconds(d.Seconds)+", but a part of the rehearsal is unchecked."))
	}
	if d.Sandbox != nil {
		p.gap()
		d.Sandbox.print(p)
	}
}

func stepRow(s verdict.Step) []span {
	t := yellow
	switch s.Verdict {
	case verdict.Passed:
		t = green
	case verdict.Failed:
		t = red
	case verdict.Skipped:
		t = faint
	}
	took := ""
	if s.Verdict != verdict.Skipped {
		took = seconds(s.Seconds)
	}
	summary, _, _ := strings.Cut(s.Summary, "\n")
	return []span{t.of(string(s.Verdict)), bold.of(s.Name), faint.of(took), plain.of(summary)}
}

func seconds(s float64) string { return fmt.Sprintf("%.1fs", s) }

// Simulated lists what a sandbox simulated instead of running it.
type Simulated wire.Report

func (d Simulated) print(p *page) {
	var webhooks, conversions []string
	for _, w := range d.Webhooks {
		webhooks = append(webhooks, w.Name)
	}
	for _, c := range d.Conversions {
		conversions = append(conversions, c.CRD+" ("+tally.Of(c.Objects, "object")+")")
	}
	p.gap()
	if len(d.Images)+len(webhooks)+len(conversions)+len(d.APIServices) == 0 {
		p.line(plain.of("Nothing was simulated."))
	} else {
		p.line(bold.of("Simulated, and so not tested:"))
	}
	list := func(noun, effect string, names []string) {
		if len(names) > 0 {
			p.prose(indent+indent, plain.of(indent+tally.Of(len(names), noun)), faint.of(", which "+effect))
			p.list(indent+indent, names)
		}
	}
	list("image", "did not run", d.Images)
	list("admission webhook", "allowed everything", webhooks)
	list("conversion webhook", "changed only the apiVersion", conversions)
	list("APIService", "served nothing", d.APIServices)
	p.gap()
	for _, w := range d.Warnings {
		p.prose(indent, yellow.strong().of("warning"), plain.of(" "), bold.of(w.Object), plain.of(": "+w.Message))
	}
}

// Sandbox is a sandbox that is ready for use.
type Sandbox struct {
	Server     string `json:"server"`
	Kubeconfig string `json:"kubeconfig"`
	Console    string `json:"console,omitempty"`
	// ConsoleToken is the token that is also in the console's address.
	ConsoleToken string `json:"consoleToken,omitempty"`
}

func (d Sandbox) print(p *page) {
	p.prose("", plain.of("The sandbox is ready at "), bold.of(d.Server), plain.of(". Ctrl-C ends it. In another terminal:"))
	p.line(cyan.of(indent + "export KUBECONFIG=" + printable.ShellWord(d.Kubeconfig)))
	if d.Console != "" {
		p.line(plain.of("Its console is at "), cyan.of(d.Console))
	}
}

// Rehearsing shows the steps of a rehearsal while it runs.
type Rehearsing struct{ RunProgress }

// Step shows that a step starts or, if it has a verdict, that it has ended.
func (r *Rehearsing) Step(s verdict.Step) {
	if s.Verdict == "" {
		r.Title = "Rehearsing: " + s.Name
	}
	r.Progress.Begin(r.Title, 0)
	if s.Verdict != "" {
		r.Progress.Finish("", fmt.Sprintf("%s: %s", s.Name, s.Verdict))
	}
}

// Event shows an event of a step's run, on a terminal. A log has one line for
// each step, and not one for each object each time.
func (r *Rehearsing) Event(e plan.Event) {
	if r.Progress.size != nil {
		r.RunProgress.Event(e)
	}
}
