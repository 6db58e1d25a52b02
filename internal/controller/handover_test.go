package controller_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

func (s *scene) byHand(value string) (*plan.Result, error) {
	b := &bundle.Bundle{Objects: []bundle.Object{{Unstructured: s.settings("settings", value)}}}
	return s.library.Apply(s.Context(), s.named("app"), b, dunnage.Options{})
}

func controlled(p *plan.Plan, severity plan.Severity) bool {
	return slices.ContainsFunc(p.Findings, func(f plan.Finding) bool { return f.Code == code.Controlled && f.Severity == severity })
}

func TestAReleaseMovesToTheControllerAndBack(t *testing.T) {
	s := newScene(t)
	ctx, name, settings := t.Context(), s.named("app"), s.settings("settings", "1")
	_, err := s.byHand("1")
	s.check(err)
	r := s.install("app", "", settings)
	s.hasHistory("app", "install:succeeded")

	for verb, run := range map[string]func() (*plan.Result, error){
		"apply":    func() (*plan.Result, error) { return s.byHand("2") },
		"rollback": func() (*plan.Result, error) { return s.library.Rollback(ctx, name, 1, dunnage.Options{}) },
		"delete":   func() (*plan.Result, error) { return s.library.Delete(ctx, name, dunnage.DeleteOptions{}) },
		"dry run":  func() (*plan.Result, error) { return s.library.Rollback(ctx, name, 1, dunnage.Options{DryRun: true}) },
		"forget":   func() (*plan.Result, error) { return s.library.Forget(ctx, name, dunnage.ForgetOptions{}) },
	} {
		if result, err := run(); !errors.Is(err, dunnage.ErrRefused) || !controlled(result.Plan, plan.Error) || !strings.Contains(result.Plan.Findings[len(result.Plan.Findings)-1].Hint, "suspend") {
			t.Errorf("%s: %v, %+v", verb, err, result.Plan)
		}
	}
	if p, err := s.library.Plan(ctx, name, &bundle.Bundle{Objects: []bundle.Object{{Unstructured: settings}}}, dunnage.Options{}); err != nil || !controlled(p, plan.Warning) {
		t.Errorf("plan: %v, %+v", err, p)
	}
	if status, err := s.library.Status(ctx, name); err != nil || status.Health != plan.Ready {
		t.Errorf("status: %v, %+v", err, status)
	}

	s.patch(r, "spec: {suspend: true}")
	s.await(r, v1.ReasonSuspended)
	if result, err := s.byHand("2"); err != nil || !controlled(result.Plan, plan.Warning) {
		t.Fatalf("while suspended: %v, %+v", err, result.Plan)
	}
	s.hasHistory("app", "install:succeeded upgrade:succeeded")
	s.patch(r, "spec: {suspend: false, deletion: {policy: Keep}}")
	s.await(r, v1.ReasonSucceeded, "revision 3")
	s.kube.Await(settings, value, "1")

	s.kube.Delete(r)
	if result, err := s.byHand("3"); err != nil || len(result.Plan.Findings) > 0 {
		t.Fatalf("afterwards: %v, %+v", err, result.Plan)
	}
}

func TestDeletingAReleaseThatNeverRanLeavesTheCommandLines(t *testing.T) {
	s := newScene(t)
	_, err := s.byHand("1")
	s.check(err)
	r := s.create("app", "", s.settings("twice", "1"), s.settings("twice", "2"))
	s.await(r, v1.ReasonRefused)
	s.kube.Delete(r)
	s.hasHistory("app", "install:succeeded")
}

func TestASuspendedReleaseIsNotRemoved(t *testing.T) {
	s := newScene(t)
	r := s.install("app", "", s.settings("settings", "1"))
	s.patch(r, "spec: {suspend: true}")
	s.remove(r)
	s.await(r, v1.ReasonDeletionBlocked, "suspended")
	s.patch(r, "spec: {suspend: false}")
	if s.kube.AwaitGone(r); s.recorded("app") {
		t.Error("the record is left")
	}
}

func TestTheRecordIsNotWrittenWhileAnotherRunHasTheLock(t *testing.T) {
	for name, locked := range map[string]bool{"free": false, "locked": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			r := s.install("app", "deletion: {policy: Keep}", s.settings("settings", "1"))
			cluster, err := kube.New(sandboxtest.Config(t))
			s.check(err)
			if locked {
				held, err := lock.Acquire(t.Context(), cluster, s.Namespace, "app", lock.Options{})
				s.check(err)
				defer func() { s.check(held.Release(t.Context())) }()
			}
			s.kube.Delete(r)
			rec, err := store.New(cluster, s.named("app")).Load(t.Context())
			s.check(err)
			if unchanged := rec.Controller != nil; unchanged != locked {
				t.Errorf("the record's controller is %v", rec.Controller)
			}
			holder, err := lock.Holder(t.Context(), cluster, s.Namespace, "app")
			s.check(err)
			if hasHolder := holder != ""; hasHolder != locked {
				t.Errorf("the lock's holder is %q", holder)
			}
		})
	}
}
