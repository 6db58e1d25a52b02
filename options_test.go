package dunnage_test

import (
	"context"
	"strings"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestAnUnknownChoiceIsRefused(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized))
	for want, run := range map[string]func(context.Context) (*plan.Result, error){
		"unknown scope": func(ctx context.Context) (*plan.Result, error) {
			return s.Client.Apply(ctx, s.Release, nil, dunnage.Options{Scope: "x"})
		},
		"unknown choice for instances": func(ctx context.Context) (*plan.Result, error) {
			return s.Client.Delete(ctx, s.Release, dunnage.DeleteOptions{Options: dunnage.Options{Instances: "x"}})
		},
		"unknown phase": func(ctx context.Context) (*plan.Result, error) {
			return s.Client.ApplyCRDs(ctx, s.Namespace, nil, dunnage.CRDOptions{Phase: "x"})
		},
		"unknown installer": func(ctx context.Context) (*plan.Result, error) {
			return s.Client.Forget(ctx, s.Release, dunnage.ForgetOptions{To: "x"})
		},
	} {
		if result, err := run(t.Context()); err == nil || !strings.Contains(err.Error(), want) || result.Outcome != plan.Refused {
			t.Errorf("want %q, got %s, %v", want, result.Outcome, err)
		}
	}
}
