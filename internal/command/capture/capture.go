// Package capture turns the CRDs that a controller registers into objects for
// a bundle, by running it against a sandbox or by reading a cluster.
package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox"
)

// The defaults of Options.Settle and Options.Timeout.
const (
	DefaultSettle  = 3 * time.Second
	DefaultTimeout = 2 * time.Minute
)

const pollTime = 100 * time.Millisecond

// Options say what to run.
type Options struct {
	// Command is the controller and its arguments.
	Command []string
	// Bundle takes the place of Command if Sandbox pulls images. Its workloads are started, and its CRDs are not captured,
	// but for the seeds.
	Bundle  []bundle.Object
	Sandbox sandbox.Options
	// With are objects for the controller to find. Each is created as soon as
	// the server accepts it, and the CRDs among them are not captured.
	With []bundle.Object
	// Namespace is the controller's, and that of the objects that name none. Empty means "default".
	Namespace string
	// Settle is how long the CRDs must stay as they are. Timeout bounds the wait for that.
	Settle, Timeout time.Duration
	// OnProgress, if set, receives a clause that says how far the capture is.
	OnProgress func(string)
}

// Error says that the controller failed, or that its CRDs did not appear and settle.
type Error struct {
	Cause string
	// Output is the end of what the controller printed.
	Output string
}

func (e *Error) Error() string {
	if e.Output == "" {
		return e.Cause + "\nIt printed nothing."
	}
	return e.Cause + "\nIts last output:\n" + e.Output
}

// Run starts a controller against a sandbox, and returns the CRDs that it
// registers. The controller and its children have ended when it returns.
func Run(ctx context.Context, opts Options) ([]bundle.Object, error) {
	opts.Namespace = cmp.Or(opts.Namespace, metav1.NamespaceDefault)
	opts.Settle, opts.Timeout = cmp.Or(opts.Settle, DefaultSettle), cmp.Or(opts.Timeout, DefaultTimeout)
	if opts.Settle >= opts.Timeout {
		return nil, fmt.Errorf("the CRDs cannot settle for %s within a timeout of %s", opts.Settle, opts.Timeout)
	}
	opts, err := prepare(opts)
	if err != nil {
		return nil, err
	}
	box, err := sandbox.Start(ctx, opts.Sandbox)
	if err != nil {
		return nil, err
	}
	defer box.Stop()
	cluster, err := kube.New(box.Config())
	if err != nil {
		return nil, err
	}
	w := &watch{Options: opts, cluster: cluster, given: newGiven(cluster, opts)}
	w.controller = &program{Options: opts, sandbox: box, cluster: cluster}
	if opts.Sandbox.Pull.Any() {
		w.controller = workloads{cluster, w.given.secrets}
	}
	if _, err := w.given.create(ctx); err != nil {
		return nil, err
	}
	if err := w.controller.start(ctx); err != nil {
		return nil, fmt.Errorf("start the command: %w", err)
	}
	crds, err := w.settle(ctx)
	if failure, ok := errors.AsType[*Error](err); ok {
		failure.Output = w.controller.output(ctx)
	}
	return crds, err
}

// prepare checks the command or the bundle before a sandbox is started for it.
func prepare(opts Options) (_ Options, err error) {
	if opts.Sandbox.Pull.Any() {
		opts.Bundle, err = toStart(opts.Bundle, opts.Sandbox.Pull)
		return opts, err
	}
	if len(opts.Command) == 0 {
		return opts, errors.New("there is no command to run")
	}
	if _, err := exec.LookPath(opts.Command[0]); err != nil {
		return opts, fmt.Errorf("find the command: %w", err)
	}
	opts.Sandbox.Run = []sandbox.Run{{Image: name, Command: opts.Command[:1]}}
	opts.Sandbox.Confinement = sandbox.Unconfined // A command such as "go run" needs the user's network.
	return opts, nil
}

// controller is what registers the CRDs: a local command, or a bundle's workloads.
type controller interface {
	start(context.Context) error
	// state returns an error if the controller has failed.
	state(context.Context) (state, error)
	// output returns the end of what the controller has printed.
	output(context.Context) string
}

type state struct {
	// starting says what has not started yet, if anything.
	starting string
	// pulling is set while an image is being pulled, which does not count against the timeout.
	pulling bool
	// ended is set once the controller has exited with 0.
	ended bool
}

// watch follows what a program does to the sandbox's CRDs.
type watch struct {
	Options
	cluster    *kube.Cluster
	controller controller
	given      *given
	// registered has the generation of each CRD that the program has created. changed is when that map last changed.
	registered map[string]int64
	changed    time.Time
	deadline   time.Time
}

// settle waits until the program's CRDs have stopped changing, and returns them.
func (w *watch) settle(ctx context.Context) ([]bundle.Object, error) {
	w.deadline = time.Now().Add(w.Timeout)
	if err := (kube.Backoff{First: pollTime}).Poll(ctx, func() (bool, error) { return w.settled(ctx) }); err != nil {
		return nil, err
	}
	return w.read(ctx)
}

// settled looks once at the program and its CRDs. It returns an *Error if they can no longer settle in time.
func (w *watch) settled(ctx context.Context) (bool, error) {
	// This comes before the CRDs are listed, so that the list has everything that the program did before it ended.
	now, err := w.controller.state(ctx)
	if err != nil {
		return false, err
	}
	if err := w.refresh(ctx); err != nil {
		return false, err
	}
	if now.pulling {
		w.deadline = time.Now().Add(w.Timeout)
	}
	if now.starting != "" {
		w.changed = time.Now()
	}
	pending, quiet, ended := cmp.Or(now.starting, w.pending()), time.Since(w.changed) >= w.Settle, now.ended
	noMoreChanges := quiet || ended
	// A CRD that the program registered before it ended may take a moment to be served.
	nothingToWaitFor := quiet || len(w.registered) == 0
	switch {
	case quiet && now.starting == "" && len(w.given.later) > 0:
		w.given.left, w.given.later = append(w.given.left, w.given.later...), nil
	case pending == "" && noMoreChanges:
		return true, nil
	case pending != "" && ended && nothingToWaitFor:
		return false, &Error{Cause: "the command ended, and " + pending}
	case time.Now().After(w.deadline):
		return false, &Error{Cause: fmt.Sprintf("after %s, %s", w.Timeout, cmp.Or(pending, "the controller is still changing its CRDs"))}
	case w.OnProgress != nil:
		w.OnProgress(cmp.Or(pending, "registered "+strings.Join(slices.Sorted(maps.Keys(w.registered)), ", ")))
	}
	return false, nil
}

// refresh creates the given objects that can be created now, and lists the CRDs again.
func (w *watch) refresh(ctx context.Context) error {
	created, err := w.given.create(ctx)
	if err != nil {
		return err
	}
	now := map[string]int64{}
	err = w.cluster.ListMetadata(ctx, kube.Selection{Resource: meta.CRDs()}, func(crd *metav1.PartialObjectMetadata) error {
		if !w.given.crds[crd.Name] && crd.DeletionTimestamp == nil {
			now[crd.Name] = crd.Generation
		}
		return nil
	})
	if created || !maps.Equal(now, w.registered) {
		w.registered, w.changed = now, time.Now()
	}
	return err
}

// pending says what has yet to happen before the CRDs can settle, or "".
func (w *watch) pending() string {
	switch waiting := w.given.waiting(); {
	case waiting != "":
		return waiting
	case len(w.registered) == 0:
		return "no CRD has been registered"
	}
	return ""
}

// read returns the CRDs once the server has established them all. A CRD whose names conflict with another's is never
// established, and is an error.
func (w *watch) read(ctx context.Context) ([]bundle.Object, error) {
	var established []bundle.Object
	err := kube.Backoff{First: pollTime}.Poll(ctx, func() (bool, error) {
		crds, err := readCRDs(ctx, w.cluster, slices.Collect(maps.Keys(w.registered)))
		if err != nil {
			return false, err
		}
		problem, final := unserved(crds)
		switch {
		case problem == "":
			established = seeds(crds)
			return true, nil
		case final || time.Now().After(w.deadline):
			return false, &Error{Cause: problem}
		}
		return false, nil
	})
	return established, err
}
