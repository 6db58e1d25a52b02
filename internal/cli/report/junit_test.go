package report

import (
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/plan"
)

func TestJUnitPassesOnlyWhatPassed(t *testing.T) {
	const hostile = "<a> & ]]> \x1b[2J \x00"
	found := plan.Findings{{Severity: plan.Error, Code: "field-lost", Summary: hostile}}
	for want, d := range map[string]Rehearsal{
		"4 1 0 2: a b(skipped) c(failure) d(skipped)": {Error: "failed at c", Report: &verdict.Report{Steps: []verdict.Step{
			{Name: "a", Verdict: verdict.Passed}, {Name: "b", Verdict: verdict.Unchecked},
			{Name: "c", Verdict: verdict.Failed, Summary: hostile, Findings: found}, {Name: "d", Verdict: verdict.Skipped},
		}}},
		"1 0 1 0: rehearsal(error)":   {Error: "refused", Report: &verdict.Report{Findings: found}},
		"2 0 1 0: a rehearsal(error)": {Error: "interrupted", Report: &verdict.Report{Findings: found, Steps: []verdict.Step{{Name: "a", Verdict: verdict.Passed}}}},
	} {
		var out strings.Builder
		if err := JUnit(&out, d); err != nil {
			t.Fatal(err)
		}
		var read struct {
			Suite struct {
				Tests    int `xml:"tests,attr"`
				Failures int `xml:"failures,attr"`
				Errors   int `xml:"errors,attr"`
				Skipped  int `xml:"skipped,attr"`
				Cases    []struct {
					Name  string `xml:"name,attr"`
					Notes []struct {
						XMLName xml.Name
						Text    string `xml:",chardata"`
					} `xml:",any"`
				} `xml:"testcase"`
			} `xml:"testsuite"`
		}
		if err := xml.Unmarshal([]byte(out.String()), &read); err != nil {
			t.Fatal(err)
		}
		s := read.Suite
		got, texts := fmt.Sprintf("%d %d %d %d:", s.Tests, s.Failures, s.Errors, s.Skipped), ""
		for _, c := range s.Cases {
			got += " " + c.Name
			for _, note := range c.Notes {
				if texts += note.Text; note.XMLName.Local != "system-out" {
					got += "(" + note.XMLName.Local + ")"
				}
			}
		}
		if got != want || !strings.Contains(texts, `error[field-lost] <a> & ]]> \x1b[2J \x00`) {
			t.Errorf("got %s, want %s, in\n%s", got, want, &out)
		}
	}
}
