package stacks_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/source/load"
	"dunnage.dev/dunnage/internal/source/remotetest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestMain(m *testing.M) { e2e.Main(m) }

// scene runs stacks whose releases are in one namespace.
type scene struct {
	*e2e.Scene
	cluster *stack.Cluster
	options stack.Options
}

func newScene(t *testing.T) *scene {
	s := &scene{Scene: e2e.NewScene(t), options: stack.Options{Timeout: 90 * time.Second}}
	config := rest.CopyConfig(s.Config)
	config.Wrap(s.Spy)
	var err error
	s.cluster, err = stack.Connect(config)
	s.Check(err)
	return s
}

func (s *scene) id(name string) plan.Release { return plan.Release{Namespace: s.Namespace, Name: name} }

// release returns an entry with these objects.
func (s *scene) release(name string, parts ...any) *stack.Release {
	b := s.Load(parts...)
	return &stack.Release{Release: s.id(name), Load: func(context.Context, load.Options) (*bundle.Bundle, plan.Findings, error) { return b, nil, nil }}
}

// chart returns an entry whose chart has one template.
func (s *scene) chart(name, template string) *stack.Release {
	dir := s.TempDir()
	template = strings.NewReplacer("$NS", s.Namespace, "$GROUP", s.Group).Replace(template)
	remotetest.Write(s.T, dir, "-- Chart.yaml --\n{apiVersion: v2, name: "+name+", version: 1.0.0}\n-- templates/all.yaml --\n"+template)
	return &stack.Release{Release: s.id(name), Load: func(ctx context.Context, options load.Options) (*bundle.Bundle, plan.Findings, error) {
		return load.Locations(ctx, []string{dir}, options)
	}}
}

func (s *scene) needing(release *stack.Release, names ...string) *stack.Release {
	for _, name := range names {
		release.Needs = append(release.Needs, stack.Need{Release: s.id(name)})
	}
	return release
}

func (s *scene) plan(releases ...*stack.Release) *stack.Plan {
	s.Helper()
	p, err := s.cluster.PlanApply(s.Context(), &stack.Stack{File: "stack.yaml", Place: "here", Releases: releases}, s.options)
	s.Check(err)
	return p
}

// run carries a plan out. No release may turn out to do more than that plan has shown.
func (s *scene) run(p *stack.Plan) *stack.Result {
	s.Helper()
	if p.Refused() {
		s.Fatalf("the stack is refused: %v", errorsOf(p))
	}
	return p.Run(s.Context(), stack.Observer{Confirm: func(_ context.Context, now *plan.Plan) error {
		s.Errorf("%s goes beyond the stack's plan: %+v", now.Release, now.Steps)
		return nil
	}})
}

// apply runs a stack that must succeed, and returns its plan.
func (s *scene) apply(releases ...*stack.Release) *stack.Plan {
	s.Helper()
	p := s.plan(releases...)
	if result := s.run(p); result.Outcome != plan.Done {
		s.Fatalf("got %+v", result)
	}
	return p
}

// steady checks that a stack has nothing to do, and writes nothing.
func (s *scene) steady(releases ...*stack.Release) {
	s.Helper()
	s.Drain()
	result := s.run(s.plan(releases...))
	if writes := s.Writes(); result.Outcome != plan.Unchanged || len(writes) > 0 {
		s.Errorf("got %+v, and the writes %q", result, writes)
	}
}

func (s *scene) delete(releases ...*stack.Release) *stack.Plan {
	s.Helper()
	p, err := s.cluster.PlanDelete(s.Context(), &stack.Stack{File: "stack.yaml", Releases: releases}, s.options)
	s.Check(err)
	if result := s.run(p); result.Outcome != plan.Done {
		s.Fatalf("got %+v", result)
	}
	return p
}

func errorsOf(p *stack.Plan) plan.Findings {
	all := slices.Clone(p.Findings)
	for _, release := range p.Releases {
		all = append(all, release.Findings...)
		if release.Plan != nil {
			all = append(all, release.Plan.Findings...)
		}
	}
	return slices.DeleteFunc(all, func(f plan.Finding) bool { return f.Severity != plan.Error })
}

// refuses checks that a stack has errors of one code alone, and that neither its plan nor its run writes anything.
func (s *scene) refuses(want plan.Code, releases ...*stack.Release) {
	s.Helper()
	s.Drain()
	p := s.plan(releases...)
	found := errorsOf(p)
	if len(found) == 0 || slices.ContainsFunc(found, func(f plan.Finding) bool { return f.Code != want }) {
		s.Fatalf("want %s, got %v", want, found)
	}
	if result, writes := p.Run(s.Context(), stack.Observer{}), s.Writes(); result.Outcome != plan.Refused || len(writes) > 0 {
		s.Errorf("got %+v, and the writes %q", result, writes)
	}
}

// hasOrder compares a plan with a line such as "db, app<db, a+b": each release, what it needs, and with what it runs.
func (s *scene) hasOrder(p *stack.Plan, want string) {
	s.Helper()
	var got []string
	for _, release := range p.Releases {
		text := release.Release.Name
		for _, need := range release.Needs {
			text += "<" + need.Release.Name
		}
		for _, peer := range release.With {
			text += "+" + peer.Name
		}
		got = append(got, text)
	}
	if strings.Join(got, ", ") != want {
		s.Errorf("the order is %q, want %q", strings.Join(got, ", "), want)
	}
}

func outcomes(result *stack.Result) string {
	got := string(result.Outcome) + ":"
	for _, release := range result.Releases {
		got += fmt.Sprintf(" %s=%s", release.Release.Name, release.Outcome)
		for _, blocker := range release.BlockedBy {
			got += "<" + blocker.Name
		}
	}
	return got
}
