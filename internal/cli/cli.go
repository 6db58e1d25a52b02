// Package cli is the command line. It reads flags, calls the library and hands
// what comes back to package report.
package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/plan"
)

// Streams are the standard streams of the process.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// app is the state of one invocation.
type app struct {
	Streams
	// progress is the only writer of Err.
	progress *report.Progress
	output   choice
	conn     connection
	// warnings are findings from loading that nothing has shown yet.
	warnings plan.Findings
	// showSecrets is --show-secrets, for the findings and errors of loading. A run has the flag in its own options.
	showSecrets bool
	// unfold is --unfold, for the text of a plan.
	unfold bool
	// stdinTaken is set when a source or values are read from In, so that a prompt cannot read its answer there.
	stdinTaken bool
	// reported is set once Out has its JSON document.
	reported bool
	// writing is set once the cluster may have been changed.
	writing atomic.Bool
}

// Run carries out a command line, which starts with the program's name, and
// returns the exit code. It takes over the process's interrupt signals and global
// flags, and silences klog. The caller must exit when it returns: after a second
// signal the work is still under way.
func Run(ctx context.Context, args []string, streams Streams) int {
	klog.SetLogger(logr.Discard())
	// The control plane's packages register flags such as --version here, and cobra adds them to every command.
	pflag.CommandLine = pflag.NewFlagSet("", pflag.ContinueOnError)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)

	a := &app{Streams: streams, progress: newProgress(streams.Err)}
	done := make(chan int, 1)
	go func() { done <- a.execute(ctx, args[0], args[1:]) }()
	for stopping := false; ; stopping = true {
		select {
		case code := <-done:
			return code
		case <-signals:
		}
		if stopping {
			return a.abandon()
		}
		a.progress.Say("Stopping. Interrupt again to exit at once.")
		cancel()
	}
}

// abandon ends the program at the second interrupt, without waiting for the command.
func (a *app) abandon() int {
	a.progress.End()
	if a.writing.Load() {
		a.progress.Print(report.Failure{Error: "interrupted\n" + runAgain})
		return exitStopped
	}
	a.progress.Print(report.Failure{Error: "interrupted"})
	return exitRefused
}

// startWriting notes that the cluster is about to change. From here on, a
// reader of the output that goes away, such as head, does not kill the run.
func (a *app) startWriting() {
	if !a.writing.Swap(true) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}
}
