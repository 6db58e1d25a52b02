package report

import (
	"cmp"
	"encoding/xml"
	"io"

	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
)

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Seconds  float64     `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
	Output   string      `xml:"system-out,omitempty"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	Seconds float64    `xml:"time,attr"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
	Output  string     `xml:"system-out,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit writes a rehearsal as one test suite, with a case for each step. The
// format has no word for unchecked, so such a step is skipped, never passed.
func JUnit(w io.Writer, d Rehearsal) error {
	suite := junitSuite{Name: "dunnage rehearse " + Safe(cmp.Or(d.Stack, d.Release.String())), Seconds: d.Seconds}
	for _, step := range d.Steps {
		suite.addStep(step)
	}
	// An error outside any step, such as a sandbox that does not start, needs a case of its own, or the suite would
	// pass.
	if d.Error != "" && suite.Failures == 0 {
		suite.Errors++
		suite.Cases = append(suite.Cases, junitCase{Name: "rehearsal", Class: suite.Name,
			Error: &junitNote{Safe(d.Error), Text(Failure{Findings: d.Findings}, Style{})}})
	}
	suite.Tests = len(suite.Cases)
	if d.Impact != nil {
		suite.Output = Text(operatorImpact(*d.Impact), Style{}) + "\n"
	}
	if d.StandIns != nil {
		suite.Output += Text(Simulated(*d.StandIns), Style{})
	}
	data, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(data)+"\n")
	}
	return err
}

func (s *junitSuite) addStep(step verdict.Step) {
	c := junitCase{Name: step.Name, Class: s.Name, Seconds: step.Seconds}
	summary, findings := Safe(step.Summary), Text(Failure{Findings: step.Findings}, Style{})
	switch step.Verdict {
	case verdict.Failed:
		s.Failures, c.Failure = s.Failures+1, &junitNote{summary, findings}
	case verdict.Unchecked:
		s.Skipped, c.Skipped = s.Skipped+1, &junitNote{"unchecked: " + summary, findings}
	case verdict.Skipped:
		s.Skipped, c.Skipped = s.Skipped+1, &junitNote{Message: cmp.Or(summary, "the rehearsal ended before it")}
	default:
		c.Output = summary + "\n" + findings
	}
	s.Cases = append(s.Cases, c)
}
