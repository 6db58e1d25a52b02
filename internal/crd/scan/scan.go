// Package scan finds out what a change to a CRD would do to its stored objects.
package scan

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/stream"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Options adjust a scan.
type Options struct {
	// Project returns an object as the plan will leave it: the same pointer if it
	// stays as it is, and nil if the plan removes it.
	Project func(obj *unstructured.Unstructured) *unstructured.Unstructured
	// OnProgress is told how many objects have been judged, after each page and at the end.
	OnProgress func(done int)
	// Rewrites says that the run is yet to rewrite every object in target's storage
	// version. That is taken for granted where a stored version or its webhook goes.
	Rewrites bool
}

// Report is the result of a scan.
type Report struct {
	// Objects is how many are stored, those that the plan removes included.
	Objects  int
	Findings plan.Findings
}

// Run judges the objects that are stored under live, which is the CRD as the
// server has it now, against target. It writes nothing, and keeps two pages of
// each version that it reads in memory.
//
// A conversion webhook that is down is an error, which kube.WebhookDown
// recognises, only if the objects cannot be judged without it.
func Run(ctx context.Context, c *kube.Cluster, live, target *meta.CRD, opts Options) (Report, error) {
	var mu sync.Mutex // Guards the tallies, and keeps the caller's functions to one goroutine at a time.
	options := crdschema.JudgeOptions{Rewrites: opts.Rewrites}
	if opts.Project != nil {
		options.Project = func(obj *unstructured.Unstructured) *unstructured.Unstructured {
			mu.Lock()
			defer mu.Unlock()
			return opts.Project(obj)
		}
	}
	judge, err := crdschema.NewJudge(live, target, options)
	if err != nil {
		return Report{}, err
	}
	oneSchema := crdschema.OneSchema(live, target)
	harmsTo := func(ctx context.Context, views []*unstructured.Unstructured) ([]crdschema.Harm, error) {
		if oneSchema && staysAsItIs(options, views[0]) {
			return nil, ctx.Err()
		}
		return judge.Object(ctx, views...)
	}
	progress := opts.OnProgress
	if progress == nil {
		progress = func(int) {}
	}
	objects, harms := 0, Harms{}
	var unread []unreadVersion
	err = stream.FanOut(ctx, runtime.GOMAXPROCS(0), func(ctx context.Context, workers *stream.Workers) (err error) {
		unread, err = each(ctx, c, live, judge, func(views []*unstructured.Unstructured) error {
			workers.Go(func() error {
				found, err := harmsTo(ctx, views)
				mu.Lock()
				defer mu.Unlock()
				harms.Add(bundle.Object{Unstructured: views[0]}.Ref(), found)
				objects++
				if objects%kube.PageSize == 0 {
					progress(objects)
				}
				return err
			})
			return nil
		})
		return err
	})
	if err != nil {
		return Report{}, fmt.Errorf("scan the objects of %s: %w", live.Name, err)
	}
	progress(objects)
	findings := append(harms.Findings(live.Name, objects), notScanned(live.Name, judge, unread, objects)...)
	return Report{Objects: objects, Findings: findings}, nil
}

func staysAsItIs(options crdschema.JudgeOptions, obj *unstructured.Unstructured) bool {
	return options.Project == nil || options.Project(obj) == obj
}
