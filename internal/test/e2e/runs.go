package e2e

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/plan"
)

// During calls do once, when the run starts a step with this action.
func (s *Scene) During(action plan.Action, do func()) {
	var once sync.Once
	s.Options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventStarted && e.Action == action {
			once.Do(do)
		}
	}
}

// Ran returns the names of the hooks that a run finishes, in order, with "app" where the Deployment turned ready.
func (s *Scene) Ran(run func() Ending) string {
	var names []string
	s.Options.OnEvent = func(e plan.Event) {
		if e.Type != plan.EventFinished {
			return
		}
		deploymentReady := e.Action == plan.Wait && e.Ref.Kind == "Deployment"
		if e.Action == plan.RunHook || deploymentReady {
			names = append(names, e.Ref.Name)
		}
	}
	run().Is(plan.Done)
	return strings.Join(names, " ")
}

// ApplyCRDs runs `crds apply`.
func (s *Scene) ApplyCRDs(phase dunnage.Phase, parts ...any) Ending {
	s.Helper()
	b := s.Load(parts...)
	return s.Do(func(ctx context.Context) (*plan.Result, error) {
		return s.Client.ApplyCRDs(ctx, s.Namespace, b, dunnage.CRDOptions{Options: s.Options, Phase: phase})
	})
}

// Forget runs `forget`.
func (s *Scene) Forget() Ending {
	return s.Do(func(ctx context.Context) (*plan.Result, error) {
		return s.Client.Forget(ctx, s.Release, dunnage.ForgetOptions{Options: s.Options})
	})
}

// OnRollback calls do when a run begins its automatic rollback.
func (s *Scene) OnRollback(do func()) {
	s.Options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventGoingBack {
			do()
		}
	}
}

// After calls do once, when the run has finished a step with this action.
func (s *Scene) After(action plan.Action, do func()) {
	var done atomic.Bool
	s.Options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventFinished && e.Action == action && !done.Swap(true) {
			do()
		}
	}
}

// Do runs a call of the client, and returns how it ended and what it wrote.
func (s *Scene) Do(do func(context.Context) (*plan.Result, error)) Ending {
	s.Drain()
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	s.Interrupt = cancel
	result, err := do(ctx)
	return Ending{s, result, err, s.Writes()}
}

// Try applies the parts, which are as for Load, and accepts any outcome.
func (s *Scene) Try(parts ...any) Ending {
	s.Helper()
	b := s.Load(parts...)
	return s.Do(func(ctx context.Context) (*plan.Result, error) { return s.Client.Apply(ctx, s.Release, b, s.Options) })
}

// Apply applies the parts, and fails the test unless the run succeeds with changes.
func (s *Scene) Apply(parts ...any) Ending {
	s.Helper()
	return s.Try(parts...).Is(plan.Done)
}

// Steady checks that applying changes nothing and writes nothing.
func (s *Scene) Steady(parts ...any) {
	s.Helper()
	s.Try(parts...).Is(plan.Unchanged)
}

// Plan plans the parts, and checks that planning wrote nothing.
func (s *Scene) Plan(parts ...any) Ending {
	s.Helper()
	b := s.Load(parts...)
	e := s.Do(func(ctx context.Context) (*plan.Result, error) {
		p, err := s.Client.Plan(ctx, s.Release, b, s.Options)
		return &plan.Result{Plan: p}, err
	})
	s.Check(e.Err)
	if len(e.Writes) > 0 {
		s.Fatalf("a plan wrote: %v", e.Writes)
	}
	return e
}

// Rollback runs `rollback`.
func (s *Scene) Rollback(revision int) Ending {
	return s.Do(func(ctx context.Context) (*plan.Result, error) {
		return s.Client.Rollback(ctx, s.Release, revision, s.Options)
	})
}

// Delete runs `delete`, with or without --crds.
func (s *Scene) Delete(crds bool) Ending {
	return s.Do(func(ctx context.Context) (*plan.Result, error) {
		return s.Client.Delete(ctx, s.Release, dunnage.DeleteOptions{Options: s.Options, CRDs: crds})
	})
}

// Allow adds --allow CODE=NAME to the runs that follow.
func (s *Scene) Allow(code plan.Code, name string) {
	s.Options.Allow = append(s.Options.Allow, plan.Permit{Code: code, Object: name})
}

// KillAt ends a run just before its first write to a path with this part.
func (s *Scene) KillAt(part string, parts ...any) {
	var dead atomic.Bool
	s.OnRequest(func(r *http.Request) error {
		fatal := IsWrite(r) && strings.Contains(r.URL.Path, part)
		if fatal || dead.Load() {
			dead.Store(true)
			return errors.New("killed")
		}
		return nil
	})
	s.Try(parts...).Is(plan.Stopped)
	s.OnRequest(nil)
	s.ExpireLease()
}
