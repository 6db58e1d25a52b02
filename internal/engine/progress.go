package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// These bound what a run publishes on its Lease.
const (
	maxWaits        = 12
	maxBlocks       = 5
	maxWaitMessage  = 600 // In characters.
	maxProgressSize = 16 << 10
	// slowStep is how long a step that gives no reason must have run to count as a wait.
	slowStep = time.Second
)

// progress follows a run's events, so that each renewal of its Lease can tell other processes what the run waits for.
// The zero value is ready, and safe for concurrent use.
type progress struct {
	mu    sync.Mutex
	steps []plan.Step
	done  int
	// active has the steps that have begun and not ended, by their IDs. The wait for a CRD's lock has the empty ID.
	active map[string]plan.StepWait
}

// publish notes an event for the Lease. Its readers may have no access to Secrets, so --show-secrets does not apply.
func (r *run) publish(event plan.Event) {
	if event.Type != plan.EventWaiting || r.mayQuoteSecret(event.Ref) {
		event.Message = ""
	}
	event.Message = r.secrets.Text(event.Message)
	r.progress.note(event)
}

func (p *progress) note(event plan.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch event.Type {
	case plan.EventWalking:
		p.steps, p.done, p.active = event.Plan.Steps, 0, nil
	case plan.EventStarted, plan.EventWaiting:
		message, _, _ := strings.Cut(event.Message, "\n")
		wait := plan.StepWait{
			Action: event.Action, Ref: event.Ref, Title: event.Title,
			Message: fmt.Sprintf("%.*s", maxWaitMessage, message), Since: cmp.Or(p.active[event.Step].Since, event.Time),
		}
		if event.Step == "" {
			wait.Action, wait.Title = plan.Wait, "a lock"
		}
		if p.active == nil {
			p.active = map[string]plan.StepWait{}
		}
		p.active[event.Step] = wait
	case plan.EventFinished:
		p.done++
		delete(p.active, event.Step)
	case plan.EventFailed:
		delete(p.active, event.Step)
	}
}

// reset forgets the waits that no event ends: that for a lock, and those of a walk that was stopped.
func (p *progress) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.steps, p.done, p.active = nil, 0, nil
}

// encode returns a plan.RunProgress as JSON, of at most maxProgressSize bytes.
func (p *progress) encode() string {
	current := p.snapshot(time.Now())
	for {
		data, _ := json.Marshal(current) // It has only strings, numbers and times of our own clock.
		if len(data) <= maxProgressSize {
			return string(data)
		}
		current.Waits = current.Waits[:len(current.Waits)-1]
		current.Omitted++
	}
}

func (p *progress) snapshot(now time.Time) plan.RunProgress {
	p.mu.Lock()
	steps, done, active := p.steps, p.done, maps.Clone(p.active)
	p.mu.Unlock()

	maps.DeleteFunc(active, func(_ string, wait plan.StepWait) bool { return wait.Message == "" && now.Sub(wait.Since) < slowStep })
	ids := slices.SortedFunc(maps.Keys(active), func(a, b string) int {
		return cmp.Or(cmp.Compare(rankOfWait(active[a]), rankOfWait(active[b])), strings.Compare(a, b))
	})
	current := plan.RunProgress{Done: done, Waits: []plan.StepWait{}, Omitted: max(0, len(ids)-maxWaits)}
	for _, step := range steps {
		if step.Action.HasEvents() {
			current.Total++
		}
	}
	for _, id := range ids[:len(ids)-current.Omitted] {
		wait, blocked := active[id], writtenAfter(steps, id)
		blocked.Delete(wait.Ref)
		wait.Since = wait.Since.UTC().Truncate(time.Second)
		wait.Blocks, wait.Blocked = slices.SortedFunc(maps.Keys(blocked), bundle.Ref.Compare)[:min(len(blocked), maxBlocks)], len(blocked)
		current.Waits = append(current.Waits, wait)
	}
	return current
}

// rankOfWait puts first the waits that are likeliest to be the cause of the others.
func rankOfWait(wait plan.StepWait) int {
	switch {
	case wait.Message == "":
		return 2
	case meta.IsWorkload(wait.Ref):
		return 0
	}
	return 1
}

// writtenAfter returns the objects whose writes follow a step, with nothing but waits and barriers in between.
// It needs only one pass, since a plan lists each step after those that it waits for.
func writtenAfter(steps []plan.Step, id string) sets.Set[bundle.Ref] {
	heldUp, objects := sets.New(id), sets.New[bundle.Ref]()
	for _, step := range steps {
		follows := slices.ContainsFunc(step.After, func(edge plan.Edge) bool { return heldUp.Has(edge.Step) })
		writesObject := step.Action.Writes() && step.Ref.Name != ""
		if follows && writesObject {
			objects.Insert(step.Ref)
		} else if follows {
			heldUp.Insert(step.ID)
		}
	}
	return objects
}
