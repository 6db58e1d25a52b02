package stack

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/plan"
)

var errPeerFailed = errors.New("the release has failed")

// state is how far a member's run has got. Other members wait for its steps, or for its end.
type state struct {
	// steps has each step of the stack's plan for the member, and startStep. The map itself never changes.
	steps map[string]*stepState
	// ended is closed once result is set.
	ended  chan struct{}
	result ReleaseResult
	// walked is set by the first plan that is walked. A second one is that of the automatic rollback.
	walked bool
}

type stepState struct {
	subject string
	once    sync.Once
	// done is closed once the step has finished or never will. failed is set before that.
	done   chan struct{}
	failed bool
}

func newState(m *member) *state {
	s := &state{ended: make(chan struct{}), steps: map[string]*stepState{startStep: {subject: "its start", done: make(chan struct{})}}}
	if m.plan != nil {
		for _, step := range m.plan.Steps {
			s.steps[step.ID] = &stepState{subject: cmp.Or(step.Title, step.Ref.String()), done: make(chan struct{})}
		}
	}
	return s
}

// settle ends the waits for a step. Only the first call counts.
func (s *state) settle(id string, failed bool) {
	if step := s.steps[id]; step != nil {
		step.once.Do(func() {
			step.failed = failed
			close(step.done)
		})
	}
}

func (s *state) settleAll(failed bool) {
	for id := range s.steps {
		s.settle(id, failed)
	}
}

// follow settles the steps that an event of the member's run concerns.
func (s *state) follow(event plan.Event) {
	switch event.Type {
	case plan.EventWalking:
		if !s.walked {
			s.walked = true
			s.settleNeedless(event.Plan)
		}
	case plan.EventFinished:
		s.settle(event.Step, false)
	case plan.EventFailed, plan.EventGoingBack:
		s.settleAll(true)
	}
}

// settleNeedless settles the start, and each step for which the plan that really runs has no work.
func (s *state) settleNeedless(walked *plan.Plan) {
	remaining := sets.New[string]()
	for _, step := range walked.Steps {
		if hasWork(step) {
			remaining.Insert(step.ID)
		}
	}
	for id := range s.steps {
		if !remaining.Has(id) {
			s.settle(id, false)
		}
	}
}

func (s *state) end(result ReleaseResult) {
	s.result = result
	s.settleAll(!result.Succeeded())
	close(s.ended)
}

func (s *state) isSettled(id string) bool {
	select {
	case <-s.steps[id].done:
		return true
	default:
		return false
	}
}

// await returns once a step has finished, and errPeerFailed if it never will.
func (s *state) await(ctx context.Context, id string) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.steps[id].done:
	}
	if s.steps[id].failed {
		return errPeerFailed
	}
	return nil
}
