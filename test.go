package dunnage

import (
	"context"
	"time"

	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/plan"
)

// TestOptions say which of a release's test hooks run, and how. The zero value runs all.
type TestOptions struct {
	// Only, if set, names the hooks to run. Skip names those to leave out.
	Only, Skip []string
	// Timeout is the longest time without progress. Zero means five minutes.
	Timeout time.Duration
	// ShowSecrets leaves secrets in the logs and findings.
	ShowSecrets bool
	// OnEvent, if set, receives the progress.
	OnEvent func(plan.Event)
}

// Test runs the Helm test hooks of the release's latest revision one at a time, and stops at the first that fails, which
// is an error. It takes the release's lock, and makes no revision. The result is never nil.
func (c *Client) Test(ctx context.Context, release plan.Release, opts TestOptions) (*plan.TestResult, error) {
	goal := engine.TestGoal{Policy: model.Policy{ShowSecrets: opts.ShowSecrets}, Only: opts.Only, Skip: opts.Skip}
	return engine.Open(c.cluster, release).Test(ctx, goal, engine.Options{Timeout: opts.Timeout, OnEvent: opts.OnEvent})
}
