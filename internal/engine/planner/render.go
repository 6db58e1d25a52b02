package planner

import (
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Render returns a bundle's objects as it gave them, with duplicates folded, in
// an order that a first install could write them in. Hooks that an install does
// not run come last. It needs no cluster, so it takes every kind to exist.
func Render(b *bundle.Bundle, namespace string) ([]bundle.Object, plan.Findings) {
	s := Resolve(work.Request{Release: plan.Release{Namespace: namespace, Name: "render"}, Operation: plan.OpInstall, Bundle: b},
		work.Snapshot{Catalog: &catalog.Catalog{}})
	for _, item := range s.Items {
		item.Pending, item.Action = false, plan.Create
		if item.IsHook() {
			item.Action = plan.RunHook
		}
	}
	s.Wanted = wantedTopology(s)
	tasks := Order(s)
	if s.Findings.Refused() {
		return nil, s.Findings
	}
	var objects []bundle.Object
	listed := map[*work.Want]bool{}
	add := func(want *work.Want) {
		if !listed[want] {
			listed[want] = true
			objects = append(objects, bundle.Object{Unstructured: want.Given, Origin: want.Origin, Locate: want.Locate})
		}
	}
	// Tools that apply a file from top to bottom do best with these first.
	for _, first := range []func(bundle.Ref) bool{meta.IsNamespace, meta.IsCRD} {
		for _, item := range s.Items {
			if first(item.Ref) && !item.IsHook() && len(item.Want.DependsOn) == 0 {
				add(item.Want)
			}
		}
	}
	for _, task := range tasks {
		switch job := task.Job.(type) {
		case work.Apply:
			add(job.Item.Want)
		case work.RunHook:
			add(job.Want)
		}
	}
	for _, item := range s.Items {
		for _, form := range item.Hooks {
			add(form)
		}
	}
	return objects, s.Findings
}
