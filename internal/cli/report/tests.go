package report

import (
	"fmt"

	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// Tests is how a run of test hooks ended. Its text leaves out Error, which is printed as a Failure.
type Tests struct {
	Cluster Cluster      `json:"cluster"`
	Release plan.Release `json:"release"`
	plan.TestResult
	Error string `json:"error,omitempty"`
}

func (d Tests) print(p *page) {
	states := map[plan.TestState]span{
		plan.TestPassed: green.of("passed"), plan.TestCreated: faint.of("created"),
		plan.TestFailed: red.of("failed"), plan.TestNotRun: yellow.of("not run"),
	}
	var rows [][]span
	passed := 0
	for _, test := range d.Tests {
		for _, log := range test.Logs {
			p.log(log)
		}
		rows = append(rows, []span{states[test.State], plain.of(name(test.Ref))})
		if test.State == plan.TestPassed {
			passed++
		}
	}
	p.gap()
	p.table("", rows)
	if d.Error != "" {
		return
	}
	p.findings(d.Findings)
	p.gap()
	subject := fmt.Sprintf("%s, revision %d", d.Release, d.Revision)
	if passed == 0 {
		p.line(plain.of("There is no test to run in " + subject + "."))
	} else {
		p.line(green.strong().of(tally.Of(passed, "test") + " passed in " + subject + "."))
	}
}

func (p *page) log(log plan.Log) {
	p.gap()
	p.line(plain.of("Log of Pod "), bold.of(log.Pod), plain.of(", container "+log.Container+":"))
	for _, line := range lines(log.Text) {
		p.line(plain.of(indent + line))
	}
	switch {
	case log.Error != "":
		p.block(indent, yellow, "It cannot be read: "+log.Error)
	case log.Cut:
		p.line(faint.of(indent + "This is only a part of it."))
	case log.Text == "":
		p.line(faint.of(indent + "It is empty."))
	}
}
