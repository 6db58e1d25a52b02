package report

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// StackProgress shows the run of a stack, with a line for each release. A terminal has the line from the release's start, and
// keeps it once it has ended. A log gets one when a release starts to write, waits, fails or ends.
// Start, Event and End must be called one at a time.
type StackProgress struct {
	progress *Progress
	title    string
	// quiet is set if the plan has no changes, so that a line for each release would only repeat it.
	quiet   bool
	left    atomic.Int64
	running map[plan.Release]*releaseProgress
}

// releaseProgress is how far one release has got.
type releaseProgress struct {
	doing       string
	done, total int
	// active are the last events of the steps that are under way, in the order in which those started.
	active []plan.Event
}

// NewStackProgress starts to show the run of a plan. The title names the work, such as "Applying".
func NewStackProgress(progress *Progress, title string, p *stack.Plan) *StackProgress {
	s := &StackProgress{progress: progress, title: title, quiet: !p.HasChanges(), running: map[plan.Release]*releaseProgress{}}
	s.left.Store(int64(len(p.Releases)))
	s.Resume()
	return s
}

// Resume shows the run again after a prompt, and counts the releases that are left.
func (s *StackProgress) Resume() { s.progress.Begin(s.title, int(s.left.Load())) }

// Observer returns what tells this of a run.
func (s *StackProgress) Observer() stack.Observer {
	return stack.Observer{OnStart: s.Start, OnEvent: s.Event, OnEnd: s.End}
}

// Start shows that a release's turn has come.
func (s *StackProgress) Start(release plan.Release) {
	s.running[release] = &releaseProgress{doing: strings.ToLower(s.title)}
	s.update(release)
}

// Event shows an event of a release's run.
func (s *StackProgress) Event(release plan.Release, e plan.Event) {
	r := s.running[release]
	i := slices.IndexFunc(r.active, func(active plan.Event) bool { return active.Step == e.Step })
	switch e.Type {
	case plan.EventWalking:
		r.done, r.total, r.active = 0, countSteps(e.Plan), nil
		if s.progress.size == nil && e.Plan.HasChanges() {
			s.progress.Say(fmt.Sprintf("%s: %s, %s", release, r.doing, tally.Of(r.total, "step")))
		}
	case plan.EventGoingBack:
		*r = releaseProgress{doing: "rolling back"}
	case plan.EventStarted, plan.EventWaiting:
		if i < 0 {
			r.active = append(r.active, e)
		} else {
			r.active[i] = e
		}
	case plan.EventFinished, plan.EventFailed:
		r.done++
		if i >= 0 {
			r.active = slices.Delete(r.active, i, i+1)
		}
		if e.Type == plan.EventFailed {
			s.progress.Print(remark{red, release.String() + ": " + failureOf(e)})
		}
	}
	s.update(release)
}

// update gives a release's line the step that has waited longest. If none waits, a terminal shows the oldest one under way.
func (s *StackProgress) update(release plan.Release) {
	r, onTerminal := s.running[release], s.progress.size != nil
	label, detail := release.String(), ""
	waiting := slices.IndexFunc(r.active, func(e plan.Event) bool { return e.Type == plan.EventWaiting })
	switch {
	case waiting >= 0:
		message, _, _ := strings.Cut(r.active[waiting].Message, "\n")
		detail = activityOf(r.active[waiting]) + ": " + message
	case onTerminal && len(r.active) > 0:
		detail = activityOf(r.active[0])
	}
	if onTerminal && r.total > 0 {
		label += fmt.Sprintf(": %s, %d of %d", r.doing, r.done, r.total)
	}
	s.progress.Update(release.String(), label, detail)
}

// End shows how a release has ended, or that it will not start.
func (s *StackProgress) End(r stack.ReleaseResult) {
	s.left.Add(-1)
	delete(s.running, r.Release)
	name, result := r.Release.String(), stackResult(r)
	if s.quiet && r.Outcome == plan.Unchanged {
		s.progress.Finish(name, "")
		return
	}
	s.progress.Finish(name, name+": "+result.text)
	if s.progress.size != nil {
		s.progress.Print(remark{result.tone, name + ": " + result.text})
	}
}
