package plan

import "dunnage.dev/dunnage/bundle"

// TestState is how a test hook ended.
type TestState string

// The states of a test hook. Later versions may add more.
const (
	TestPassed  TestState = "passed"
	TestCreated TestState = "created" // It is neither a Pod nor a Job, and only serves the other tests.
	TestFailed  TestState = "failed"  // That includes a timeout, and a Job that was deleted before its result could be read.
	TestNotRun  TestState = "not-run" // An earlier test failed, or the run was refused or interrupted.
)

// TestResult is what a run of a release's test hooks found.
type TestResult struct {
	// Revision is the one whose hooks ran.
	Revision int `json:"revision"`
	// Tests are in the order in which they run.
	Tests    []Test   `json:"tests"`
	Findings Findings `json:"findings,omitempty"`
}

// Test is one test hook.
type Test struct {
	Ref   bundle.Ref `json:"object"`
	State TestState  `json:"state"`
	Logs  []Log      `json:"logs,omitempty"`
}

// Log is what one container has logged.
type Log struct {
	Pod       string `json:"pod"`
	Container string `json:"container"`
	Text      string `json:"text"`
	// Cut is set if the text is only a part of the log. Error is set if the log could not be read.
	Cut   bool   `json:"cut,omitempty"`
	Error string `json:"error,omitempty"`
}
