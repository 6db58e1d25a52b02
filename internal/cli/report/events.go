package report

import (
	"cmp"
	"strings"

	"dunnage.dev/dunnage/plan"
)

// Lines is a writer that shows what another program prints, a whole line at a time.
type Lines struct {
	Progress *Progress
	rest     string
}

// Write implements io.Writer.
func (l *Lines) Write(data []byte) (int, error) {
	text := l.rest + string(data)
	end := strings.LastIndexByte(text, '\n') + 1
	l.Progress.Say(text[:end])
	l.rest = text[end:]
	return len(data), nil
}

// RunProgress shows the events of one run.
type RunProgress struct {
	Progress *Progress
	// Title names the work, such as "Applying".
	Title string
}

// Event shows one event. A waiting event's message is a clause, which follows the step's label and a colon. Findings are
// not shown here, since the run's result has them too.
func (w *RunProgress) Event(e plan.Event) {
	p, what := w.Progress, subject(e.Title, e.Ref)
	message, _, _ := strings.Cut(e.Message, "\n")
	switch e.Type {
	case plan.EventWalking:
		p.Begin(w.Title, countSteps(e.Plan))
	case plan.EventGoingBack:
		w.Title = "Rolling back"
		p.Begin(w.Title, 0)
		p.Print(remark{yellow, "Rolling back: " + message})
	case plan.EventStarted:
		p.Update(e.Step, activityOf(e), "")
	case plan.EventWaiting:
		p.Update(e.Step, activityOf(e), message)
	case plan.EventFinished:
		line := cmp.Or(message, words(e.Action).done) + " " + what
		if e.Action == plan.Wait && message == "" {
			line = what + " is ready"
		}
		p.Finish(e.Step, line)
	case plan.EventFailed:
		p.Finish(e.Step, "")
		p.Print(remark{red, failureOf(e)})
	}
}

// countSteps counts the steps of a plan that have events.
func countSteps(p *plan.Plan) (total int) {
	for _, s := range p.Steps {
		if s.Action.HasEvents() {
			total++
		}
	}
	return total
}

// activityOf words what the step of an event is doing.
func activityOf(e plan.Event) string {
	if e.Step == "" {
		return "waiting for a lock"
	}
	return e.Action.Doing() + " " + subject(e.Title, e.Ref)
}

func failureOf(e plan.Event) string {
	message, _, _ := strings.Cut(e.Message, "\n")
	if e.Action == plan.Wait {
		return "Failed: " + subject(e.Title, e.Ref) + ": " + message // It is the object that failed, and not the waiting.
	}
	return "Failed " + activityOf(e) + ": " + message
}
