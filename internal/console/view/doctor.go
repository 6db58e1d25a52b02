package view

import (
	"time"

	"dunnage.dev/dunnage/plan"
)

// Diagnosis is what the doctor has found in the cluster.
type Diagnosis struct {
	// Examined is when the examination began. It is zero if a quick read has left it out.
	Examined time.Time `json:"examined"`
	// CRDs and Objects count what was examined.
	CRDs    int `json:"crds"`
	Objects int `json:"objects"`
	// Findings has the worst first.
	Findings []Trouble `json:"findings"`
	// Unchecked says what could not be examined, and so may be in trouble too.
	Unchecked []Trouble `json:"unchecked"`
}

// Trouble is one finding. Its summary is the cause.
type Trouble struct {
	plan.Finding
	// Repairs has the best first. Any one of them is enough.
	Repairs []Repair `json:"repairs,omitempty"`
}

// Repair is a command that repairs a finding.
type Repair struct {
	Action string `json:"action"`
	// Line is the command, quoted for a POSIX shell.
	Line string `json:"line"`
}

// Count returns the number of findings that have a severity.
func (d *Diagnosis) Count(severity plan.Severity) (n int) {
	for _, finding := range d.Findings {
		if finding.Severity == severity {
			n++
		}
	}
	return n
}
