package planner

import (
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// InstallOrder returns the plan that would create all the desired objects if none of them existed.
// CRDs has the cluster's CRDs by name, as far as they are known; they tell which custom resources report readiness.
func InstallOrder(desired *model.Desired, crds map[string]*meta.CRD) *model.Plan {
	return Order(createAll(desired, crds))
}

func createAll(desired *model.Desired, crds map[string]*meta.CRD) *model.Decisions {
	d := undecided(desired, &model.Observed{CRDs: crds})
	for _, item := range d.Items {
		switch {
		case item.IsHook() && len(d.HookForms(item)) > 0:
			item.Action = plan.RunHook
		case !item.IsHook() && item.Desired != nil:
			item.Action = plan.Create
		}
	}
	d.TopologyAfter = topologyAfter(d)
	return d
}

// RenderedRelease is the release that a bundle is resolved for when it is only rendered or checked.
func RenderedRelease(namespace string) plan.Release {
	return plan.Release{Namespace: namespace, Name: "render"}
}

// Render returns a bundle's objects as it gave them, without duplicates, in
// an order that a first install could write them in. Hooks that an install does
// not run come last. It needs no cluster, so it takes every kind to exist.
func Render(b *bundle.Bundle, namespace string) ([]bundle.Object, plan.Findings) {
	d := createAll(ResolveBundle(b, RenderedRelease(namespace), nil), nil)
	for _, item := range d.Items {
		item.KindPending = false
	}
	p := Order(d)
	if p.Findings.Refused() {
		return nil, p.Findings
	}
	var objects []bundle.Object
	listed := map[*model.DesiredObject]bool{}
	add := func(form *model.DesiredObject) {
		if !listed[form] {
			listed[form] = true
			given := form.Object
			given.Unstructured = form.Given
			objects = append(objects, given)
		}
	}
	// Tools that apply a file from top to bottom do best with Namespaces and CRDs first.
	for _, first := range []func(bundle.Ref) bool{meta.IsNamespace, meta.IsCRD} {
		for _, item := range d.Items {
			if first(item.Ref) && !item.IsHook() && len(item.Desired.DependsOn) == 0 {
				add(item.Desired)
			}
		}
	}
	for _, task := range p.Tasks {
		switch job := task.Job.(type) {
		case model.Apply:
			add(job.Item.Desired)
		case model.RunHook:
			add(job.Form)
		}
	}
	for _, item := range d.Items {
		for _, form := range item.Hooks {
			add(form)
		}
	}
	return objects, p.Findings
}
