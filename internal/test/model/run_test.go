package model

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// member is an object that a bundle of the release may have.
type member struct {
	kind            kind
	namespace, name string
}

func (w *world) members() (all []member) {
	for range 9 {
		k := pick(w, w.configMap, w.secret, w.store, w.store, w.note, w.vault, w.claim, w.deployment, w.statefulSet)
		all = append(all, member{k, pick(w, w.home, w.home, w.other), w.unique("member")})
	}
	return all
}

func (w *world) bundleOf(members []member) *bundle.Bundle {
	b := &bundle.Bundle{Objects: []bundle.Object{{Unstructured: crdOf(w.store)}}}
	for _, m := range members {
		if w.chance(0.7) {
			b.Objects = append(b.Objects, bundle.Object{Unstructured: w.build(m.kind, m.namespace, m.name, pick(w, "old", "new"))})
		}
	}
	return b
}

// disturbance is all that others do during one run.
type disturbance struct {
	*world
	// failAt is the write of the run that the server refuses, or zero.
	failAt int32
	writes atomic.Int32

	// steps is held by a writer while it writes, so that none does once the walk's last step has ended.
	steps   sync.Mutex
	running int
	objects []object
}

// onEvent adds dependents between a plan and its walk, and counts the steps that run.
func (d *disturbance) onEvent(e plan.Event) {
	d.steps.Lock()
	defer d.steps.Unlock()
	switch e.Type {
	case plan.EventWalking:
		d.running, d.objects = 0, d.addDependents(d.intN(2))
	case plan.EventStarted:
		d.running++
	case plan.EventFinished:
		d.running--
	case plan.EventFailed:
		d.running = -1 << 20 // The steps that are cut off have no event.
	}
}

func (d *disturbance) writeTo(wanted func(object) bool) {
	d.steps.Lock()
	defer d.steps.Unlock()
	candidates := slices.DeleteFunc(slices.Clone(d.objects), func(o object) bool { return !wanted(o) })
	if d.running > 0 && len(candidates) > 0 {
		d.write(pick(d.world, candidates...))
	}
}

func (d *disturbance) keepWriting(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(25 * time.Millisecond) {
		d.writeTo(func(object) bool { return true })
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// transport has a writer get in at the worst moment: just before the run writes to an object, or to its owner.
func (d *disturbance) transport(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		name := path.Base(r.URL.Path)
		if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") || !strings.HasPrefix(name, "member") {
			return next.RoundTrip(r)
		}
		if d.writes.Add(1) == d.failAt {
			return status(r, http.StatusBadRequest), nil
		}
		if d.chance(0.4) {
			d.writeTo(func(o object) bool { return o.GetName() == name })
		}
		d.writeTo(func(o object) bool { return len(o.GetOwnerReferences()) > 0 && o.GetOwnerReferences()[0].Name == name })
		return next.RoundTrip(r)
	})
}

// command is one of the things that a user does to the release.
type command struct {
	name  string
	fails bool
	run   func(*dunnage.Client, dunnage.Options) (*plan.Result, error)
}

func (w *world) command(members []member) command {
	release, b, crds := plan.Release{Namespace: w.home, Name: "app"}, w.bundleOf(members), w.chance(0.3)
	apply := func(c *dunnage.Client, o dunnage.Options) (*plan.Result, error) {
		return c.Apply(w.Context(), release, b, o)
	}
	client, err := dunnage.New(w.config)
	w.must(err)
	history, err := client.History(w.Context(), release)
	good := slices.DeleteFunc(history, func(r plan.Revision) bool { return r.State != plan.Succeeded || r.Operation == plan.OpDelete })
	choices := []command{{"apply", false, apply}, {"apply", false, apply}, {"apply", false, apply}, {"failed apply", true, apply}}
	if errors.Is(err, dunnage.ErrNotFound) || len(good) == 0 {
		return pick(w, choices...)
	}
	revision := pick(w, good...).Number
	return pick(w, append(choices,
		command{"failed apply", true, apply},
		command{fmt.Sprint("rollback to ", revision), false, func(c *dunnage.Client, o dunnage.Options) (*plan.Result, error) {
			return c.Rollback(w.Context(), release, revision, o)
		}},
		command{fmt.Sprint("delete, with CRDs: ", crds), false, func(c *dunnage.Client, o dunnage.Options) (*plan.Result, error) {
			return c.Delete(w.Context(), release, dunnage.DeleteOptions{Options: o, CRDs: crds})
		}},
	)...)
}

// attempt runs a command once, while others write.
func (w *world) attempt(cmd command, options dunnage.Options, wrap func(http.RoundTripper) http.RoundTripper) (*plan.Result, error) {
	d := &disturbance{world: w}
	if cmd.fails {
		d.failAt = int32(1 + w.intN(4))
	}
	config := rest.CopyConfig(w.config)
	config.Wrap(wrap)
	config.Wrap(d.transport)
	client, err := dunnage.New(config)
	w.must(err)
	ctx, stop := context.WithCancel(w.Context())
	var writer sync.WaitGroup
	writer.Go(func() { d.keepWriting(ctx) })
	defer writer.Wait()
	defer stop()
	options.Timeout, options.OnEvent = 90*time.Second, d.onEvent
	return cmd.run(client, options)
}

// answer chooses as a user would what to do about the refusals of a run, and returns the claims that it lets go.
// It reports false if one of them is nothing that a flag is for.
func (w *world) answer(findings plan.Findings, options *dunnage.Options) (allowed []string, answered bool) {
	for _, f := range findings {
		switch {
		case f.Severity != plan.Error:
			continue
		case f.Code == code.VolumeData && w.chance(0.5):
			options.KeepVolumes = true
		case f.Code == code.VolumeData:
			for _, claim := range f.Affected {
				allowed = append(allowed, claim.Kind+"/"+claim.Namespace+"/"+claim.Name)
				options.Allow = append(options.Allow, plan.Permit{Code: f.Code, Object: allowed[len(allowed)-1]})
			}
		case f.Code == code.SuspiciousPrune:
			options.Allow = append(options.Allow, f.Remedies[len(f.Remedies)-1].Permit)
		case f.Code == code.ForeignInstances:
			options.Instances = pick(w, dunnage.DeleteInstances, dunnage.KeepInstances, dunnage.OrphanInstances)
		default:
			return allowed, false
		}
		answered = true
	}
	return allowed, answered
}

// play runs random commands, and returns what the first of them to lose anything has lost.
func (w *world) play(commands int, wrap func(http.RoundTripper) http.RoundTripper) (lost []string) {
	members := w.members()
	for range commands {
		w.addDependents(2 + w.intN(3))
		cmd, options := w.command(members), dunnage.Options{}
		var allowed []string
		// A user reads a refusal, and runs the command again with a flag.
		for again := true; again; {
			w.round++
			result, err := w.attempt(cmd, options, wrap)
			w.tell("%s, keeping volumes: %t, custom resources: %q, allowing %v: %s, %v", cmd.name, options.KeepVolumes, options.Instances, options.Allow, result.Outcome, err)
			if lost := w.losses(allowed); len(lost) > 0 {
				return lost
			}
			findings := result.Findings
			if result.Plan != nil {
				findings = append(findings, result.Plan.Findings...)
			}
			var more []string
			more, again = w.answer(findings, &options)
			allowed = append(allowed, more...)
			if err != nil && !again && !strings.Contains(fmt.Sprint(findings), "refused on purpose") {
				w.Fatalf("%s failed for no reason that a flag answers: %v\n%+v\n%s", cmd.name, err, findings, strings.Join(w.diary, "\n"))
			}
		}
	}
	return nil
}
