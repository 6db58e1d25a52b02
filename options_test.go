package dunnage_test

import (
	"context"
	"strings"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/plan"
)

func TestAnUnknownChoiceIsRefused(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(sized))
	for want, run := range map[string]func(context.Context) (*plan.Result, error){
		"unknown scope": func(ctx context.Context) (*plan.Result, error) {
			return s.client.Apply(ctx, s.release, nil, dunnage.Options{Scope: "x"})
		},
		"unknown choice for instances": func(ctx context.Context) (*plan.Result, error) {
			return s.client.Delete(ctx, s.release, dunnage.DeleteOptions{Options: dunnage.Options{Instances: "x"}})
		},
		"unknown phase": func(ctx context.Context) (*plan.Result, error) {
			return s.client.ApplyCRDs(ctx, s.Namespace, nil, dunnage.CRDOptions{Phase: "x"})
		},
		"unknown installer": func(ctx context.Context) (*plan.Result, error) {
			return s.client.Forget(ctx, s.release, dunnage.ForgetOptions{To: "x"})
		},
	} {
		if result, err := run(t.Context()); err == nil || !strings.Contains(err.Error(), want) || result.Outcome != plan.Refused {
			t.Errorf("want %q, got %s, %v", want, result.Outcome, err)
		}
	}
}
