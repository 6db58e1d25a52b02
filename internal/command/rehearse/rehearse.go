// Package rehearse takes a bundle through its whole lifecycle in a sandbox, and
// checks each step from outside, as a user of the cluster would.
package rehearse

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/plan"
)

// Options say what to rehearse.
type Options struct {
	Release plan.Release
	// Bundle is the bundle to rehearse. From, if set, is installed first and upgraded from. With, if set, has the
	// objects that other users create.
	Bundle, From, With Loader
	// Stack, if set, is rehearsed in place of Release and its bundles.
	Stack   *Stack
	Sandbox sandbox.Options
	Allow   []plan.Permit
	NoHooks bool
	// ShowSecrets leaves secrets in the report and the events.
	ShowSecrets bool
	// Timeout is the longest time without progress. Zero means five minutes.
	Timeout time.Duration
	// Settle is how long nothing may change before a real operator counts as settled. Zero means DefaultSettle.
	Settle time.Duration
	// OnStep, if set, is told of each step as it starts, when it has no verdict, and as it ends.
	OnStep func(verdict.Step)
	// OnEvent, if set, receives the events of each run.
	OnEvent func(plan.Event)
	// Keep, if set, leaves out the last steps that roll back or delete the bundle. Run
	// passes it the sandbox, if one came up, and stopping that is then the caller's job.
	Keep func(*sandbox.Sandbox)

	// original is set by RunLike.
	original *original
}

// rehearsal is one rehearsal with its sandbox.
type rehearsal struct {
	Options
	report  *verdict.Report
	sandbox *sandbox.Sandbox
	// client does the work, and writes sees its requests. The checks go through cluster.
	client  *dunnage.Client
	writes  *writeLog
	cluster *kube.Cluster
	// stacks does the work in place of client if a stack is rehearsed. releases are those that the rehearsal has run.
	stacks   *stack.Cluster
	releases sets.Set[plan.Release]

	// witnesses are the objects of With.
	witnesses []*witness
	// made is every object that a run has created.
	made map[bundle.Ref]bool
	// converted counts, for each CRD, the objects that went through a simulated conversion webhook.
	converted map[string]int
	upgraded  bool
	// installed has the bundles that were last applied. operated is set once a workload of a bundle has really run.
	installed map[plan.Release]*bundle.Bundle
	operated  bool
}

// Run rehearses in a sandbox of its own. The report is never nil, and says why
// a rehearsal failed; an error means that it could not be run to its end.
func Run(ctx context.Context, opts Options) (*verdict.Report, error) {
	opts.Sandbox.Rehearsal = true
	var own *sandbox.Sandbox
	defer func() {
		if own != nil && opts.Keep != nil {
			opts.Keep(own)
		} else if own != nil {
			own.Stop()
		}
	}()
	return run(ctx, opts, func(ctx context.Context) (_ *sandbox.Sandbox, err error) {
		own, err = sandbox.Start(ctx, opts.Sandbox)
		return own, err
	})
}

// RunIn is Run in a sandbox that the caller has started, with sandbox.Options.Rehearsal set, and will stop. A rehearsal
// that passes or is refused leaves the sandbox fit for the next.
func RunIn(ctx context.Context, s *sandbox.Sandbox, opts Options) (*verdict.Report, error) {
	return run(ctx, opts, func(context.Context) (*sandbox.Sandbox, error) { return s, nil })
}

func run(ctx context.Context, opts Options, start func(context.Context) (*sandbox.Sandbox, error)) (*verdict.Report, error) {
	began := time.Now()
	opts.Timeout, opts.Settle = cmp.Or(opts.Timeout, 5*time.Minute), cmp.Or(opts.Settle, DefaultSettle)
	r := &rehearsal{
		Options: opts, report: verdict.NewReport(opts.Release),
		writes: &writeLog{}, made: map[bundle.Ref]bool{}, converted: map[string]int{}, releases: sets.New[plan.Release](),
	}
	if opts.Stack != nil {
		r.report.Stack = opts.Stack.name()
	}
	defer func() { r.report.Seconds = secondsSince(began) }()
	if err := r.prepare(ctx, start); errors.Is(err, dunnage.ErrRefused) {
		return r.report, nil
	} else if err != nil {
		return r.report, err
	}
	r.perform(ctx)

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	simulated, err := r.sandbox.Report(last)
	if err == nil {
		r.report.StandIns = &simulated
	}
	err = cmp.Or(ctx.Err(), err)
	if err == nil {
		r.report.Verdict = verdict.Overall(r.report.Steps)
	}
	return r.report, err
}

// prepare starts the sandbox and meanwhile reads the sources, so that bad input does not wait for it.
func (r *rehearsal) prepare(ctx context.Context, start func(context.Context) (*sandbox.Sandbox, error)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		r.sandbox, err = start(ctx)
		return err
	})
	group.Go(func() error { return r.tryLoading(ctx) })
	if err := group.Wait(); err != nil {
		return err
	}
	var err error
	if r.cluster, err = kube.New(r.sandbox.Config()); err != nil {
		return err
	}
	config := r.sandbox.Config()
	config.Wrap(r.writes.wrap)
	if r.Stack != nil {
		r.stacks, err = stack.Connect(config)
		return err
	}
	r.client, err = dunnage.New(config)
	return err
}

func (r *rehearsal) perform(ctx context.Context) {
	script := r.script()
	if r.Keep != nil {
		script = script[:1+slices.IndexFunc(script, func(s scene) bool { return s.name == applyAgainStep })]
	}
	for _, s := range script {
		step := verdict.Step{Name: s.name, Verdict: verdict.Skipped}
		if ctx.Err() == nil && verdict.Overall(r.report.Steps) != verdict.Failed {
			r.tell(verdict.Step{Name: s.name})
			step = r.take(ctx, s)
			r.tell(step)
		}
		r.report.Add(step)
	}
}

func (r *rehearsal) tell(step verdict.Step) {
	if r.OnStep != nil {
		r.OnStep(step)
	}
}

// take does one step, and checks what it left of the other users' objects.
func (r *rehearsal) take(ctx context.Context, s scene) verdict.Step {
	began := time.Now()
	step := verdict.Step{Name: s.name}
	err := s.do(ctx, &step)
	if err == nil && step.Verdict != verdict.Skipped && !step.Findings.Refused() {
		err = r.inspect(ctx, &step)
	}
	if step.Verdict != verdict.Skipped {
		step.Verdict = verdict.Of(step.Findings)
	}
	switch {
	case err == nil:
	case ctx.Err() != nil:
		step.Verdict, step.Summary = verdict.Failed, "interrupted"
	case errors.Is(err, dunnage.ErrRefused):
		step.Verdict, step.Summary = verdict.Failed, "refused before any write"
	default:
		step.Verdict, step.Summary = verdict.Failed, err.Error()
	}
	// Each run has hidden the secrets of its bundle already. This hides those that the checks between the runs may
	// quote.
	secrets := redact.New().Unless(r.ShowSecrets)
	step.Summary, step.Findings = secrets.Text(step.Summary), secrets.Findings(step.Findings)
	step.Seconds = secondsSince(began)
	return step
}

func secondsSince(t time.Time) float64 { return float64(time.Since(t).Milliseconds()) / 1000 }
